"""Flattens the scopes of a function, and finds what each name and spelling in it stands for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from lanewise.ptx import table
from lanewise.ptx.checker.module import checked_form
from lanewise.ptx.checker.operands import Context, names_in
from lanewise.ptx.checker.scope import Declaration, Scope
from lanewise.ptx.errors import TranspileError
from lanewise.ptx.text import tree

# One declaration can make many registers, and two scopes can hold equal declarations.
Key: TypeAlias = tuple[int, str]


@dataclass(frozen=True, eq=False)
class Step:
    """An instruction with its form, and the declaration behind each name that it uses."""

    instruction: tree.Instruction
    form: table.Form
    names: dict[str, Declaration]
    cases: tuple[Declaration, ...] = ()
    """The labels that a `brx.idx` chooses from."""

    @property
    def operands(self) -> tuple[tree.Operand, ...]:
        return self.instruction.operands

    @property
    def moves_parameter(self) -> bool:
        return self.form.opcode in ("ld", "st") and self.form.fields.get("space", "").startswith("param")

    @property
    def address(self) -> tree.Operand:
        """Of a load or a store."""
        return self.operands[self.form.opcode == "ld"]

    def key(self, name: tree.Name) -> Key:
        return id(self.names[name.name]), name.name

    def variable(self, operand: tree.Operand | None) -> tree.Variable | None:
        """The declaration of the register or variable that the operand names, if it is just a name."""
        found = self.names.get(operand.name) if isinstance(operand, tree.Name) else None
        return found if isinstance(found, tree.Variable) else None

    def members(self, operand: tree.Operand) -> tuple[tree.Operand, ...]:
        """The scalars of a group in braces or of a whole vector register. Any other operand is its own one member."""
        if isinstance(operand, tree.Vector):
            return operand.items
        if isinstance(operand, tree.Name) and not operand.part:
            found = self.names.get(operand.name)
            count = found.count if isinstance(found, table.SpecialRegister) else 1
            count = found.vector if isinstance(found, tree.Variable) and found.space == "reg" else count or 1
            if count > 1:
                return tuple(tree.Name(operand.name, part) for part in "xyzw4567"[:count])
        return (operand,)

    def leaves(self) -> Iterator[tuple[table.Operand, tree.Operand]]:
        """Each of `form.leaves` with what is written in its place."""
        for wanted, written in zip(self.form.operands, self.operands, strict=True):
            if isinstance(written, tree.Pair):
                yield from zip(wanted.parts, (written.first, written.second), strict=True)
            elif isinstance(written, tree.Address) and wanted.parts:
                place = tree.Address(written.base, written.offset)
                first = place if wanted.parts[0].kind is table.Kind.ADDRESS else written.base
                yield from zip(wanted.parts, (first or tree.Integer(written.offset), *written.extras), strict=True)
            else:
                yield wanted, written

    def refuse(self, reason: str) -> NoReturn:
        raise TranspileError(f"`{self.instruction.spelling}`: {reason}", line=self.instruction.line)


Item: TypeAlias = Step | tree.Label | tree.Pragma | tree.Variable


def flatten(function: tree.Function, module: Context) -> list[Item]:
    """The body of a function that has passed `check`. Debugging directives are left out."""
    assert function.body is not None
    scope = Scope(module.scope)
    for parameter in (*function.results, *function.parameters):
        scope.declare(parameter.name, parameter)
    return list(_block(function.body, Context(scope, module.target, module.version)))


def _block(block: tree.Block, outer: Context) -> Iterator[Item]:
    context = Context(Scope(outer.scope), outer.target, outer.version)
    for statement in block.statements:
        if isinstance(statement, tree.Label | tree.Targets | tree.Prototype):
            context.scope.declare(statement.name if isinstance(statement, tree.Label) else statement.label, statement)
    for statement in block.statements:
        if isinstance(statement, tree.Variable):
            context.scope.declare(statement.name, statement)
        if isinstance(statement, tree.Block):
            yield from _block(statement, context)
        elif isinstance(statement, tree.Instruction):
            yield _step(statement, context)
        elif isinstance(statement, tree.Label | tree.Pragma | tree.Variable):
            yield statement


def _step(instruction: tree.Instruction, context: Context) -> Step:
    written = (*instruction.operands, *filter(None, [instruction.guard]))
    names = {name.name: context.scope.find(name.name) for operand in written for name in names_in(operand)}
    lists = [found for found in names.values() if isinstance(found, tree.Targets) and instruction.opcode == "brx"]
    cases = tuple(context.scope.find(name) for found in lists for name in found.names)
    forms = table.resolve(instruction.spelling)
    return Step(instruction, forms[0] if len(forms) == 1 else checked_form(instruction, context), names, cases)
