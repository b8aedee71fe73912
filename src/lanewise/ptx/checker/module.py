"""Checks a whole module."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lanewise.contract.errors import Error
from lanewise.ptx import table
from lanewise.ptx.checker.branches import check_branch, check_call
from lanewise.ptx.checker.operands import Context, check_operand, check_space, names_in, shape
from lanewise.ptx.checker.scope import Problem, Scope
from lanewise.ptx.errors import CheckError
from lanewise.ptx.text import tree
from lanewise.ptx.text.parser import as_module

_GUARD = table.Operand("guard", table.Kind.VALUE, type="pred", negatable=True)
_CTA_GROUP = re.compile(r"tcgen05\..*\b(cta_group::[12])\b")


def check(module: tree.Module | str | bytes) -> None:
    """Raises `CheckError`, with its line, at the first statement that is illegal for the module's version and target.

    It checks each instruction's spelling, its operands' number, kinds, types and ranges, and that every name is
    declared. `module` is PTX text or the result of `parse`.
    """
    for problem in problems(module):
        raise problem


def problems(module: tree.Module | str | bytes) -> Iterator[CheckError]:
    """Everything that `check` would object to, at most one error for each statement."""
    module = as_module(module)
    if fault := _header_fault(module):
        yield CheckError(fault, line=module.target_line)
        return
    context = Context(Scope(), module.arch, module.version)
    for item in module.items:
        if isinstance(item, tree.Variable | tree.Function):
            yield from _declare(context.scope, item.name, item)
        if isinstance(item, tree.Function) and item.body is not None:
            parameters = Scope(context.scope)
            for parameter in (*item.results, *item.parameters):
                yield from _declare(parameters, parameter.name, parameter)
            yield from _block_problems(item.body, Context(parameters, context.target, context.version))
            yield from _cta_group_problems(item.body)


def _header_fault(module: tree.Module) -> str | None:
    version = table.version_text(module.version)
    if module.version not in table.VERSIONS:
        return f"there is no PTX ISA {version}; the latest known is {table.version_text(table.LATEST_VERSION)}"
    target = table.TARGETS.get(module.arch)
    if target is None:
        return f"`.target {', '.join(module.target)}` names no known architecture, such as sm_80 or sm_90a"
    if module.version < target.version:
        return f"{target.name} needs PTX ISA {table.version_text(target.version)}, but the version is {version}"
    return None


def _declare(
    scope: Scope, name: str, node: tree.Variable | tree.Function | tree.Label | tree.Targets | tree.Prototype
) -> Iterator[CheckError]:
    try:
        scope.declare(name, node)
    except Problem as problem:
        yield CheckError(str(problem), line=node.line)


def _block_problems(block: tree.Block, outer: Context) -> Iterator[CheckError]:
    context = Context(Scope(outer.scope), outer.target, outer.version)
    # A label can be used above its line; a register cannot.
    for statement in block.statements:
        if isinstance(statement, tree.Label):
            yield from _declare(context.scope, statement.name, statement)
        elif isinstance(statement, tree.Targets | tree.Prototype):
            yield from _declare(context.scope, statement.label, statement)
    for statement in block.statements:
        if isinstance(statement, tree.Block):
            yield from _block_problems(statement, context)
        elif isinstance(statement, tree.Variable):
            yield from _declare(context.scope, statement.name, statement)
        elif isinstance(statement, tree.Instruction | tree.Targets):
            yield from _statement_problems(statement, context)


def _cta_group_problems(body: tree.Block) -> Iterator[CheckError]:
    """A function uses tensor memory from single blocks or from pairs of them, never both."""
    first_lines: dict[str, int] = {}
    for statement in body.walk():
        if isinstance(statement, tree.Instruction) and (group := _CTA_GROUP.match(statement.spelling)):
            first_lines.setdefault(group[1], statement.line)
    if len(first_lines) == 2:
        (earlier, earlier_line), (later, line) = first_lines.items()
        message = f"`.{later}` cannot be used in a function that uses `.{earlier}`, as line {earlier_line} does"
        yield CheckError(message, line=line)


def _statement_problems(statement: tree.Instruction | tree.Targets, context: Context) -> Iterator[CheckError]:
    try:
        if isinstance(statement, tree.Instruction):
            checked_form(statement, context)
        else:
            for name in statement.names:
                context.scope.find(name)
    except Problem as problem:
        subject = statement.spelling if isinstance(statement, tree.Instruction) else statement.label
        yield CheckError(f"`{subject}`: {problem}", line=statement.line)
    except Error as error:
        yield CheckError(error.message, line=statement.line)


def checked_form(instruction: tree.Instruction, context: Context) -> table.Form:
    """The form that the instruction is legal as. Raises a `Problem` if there is none."""
    forms = table.resolve(instruction.spelling)
    for operand in instruction.operands:
        for name in names_in(operand):
            context.scope.find(name.name)
    if instruction.guard is not None:
        check_operand(_GUARD, instruction.guard, context)
    if not forms[0].family.strict:
        _check_availability(forms[0], context)
        return forms[0]
    # `table[i]` is an address where the instruction takes one, and that address as a value elsewhere.
    addresses = any(operand.kind is table.Kind.ADDRESS for operand in forms[0].operands)
    shapes = [
        "[]" if addresses and isinstance(operand, tree.Element) else shape(operand, context.scope)
        for operand in instruction.operands
    ]
    # Forms of one shape can still differ in their types, and one that passes is enough.
    faults = []
    for form in table.candidates(instruction.spelling, shapes):
        try:
            _check_form(form, instruction, context)
            return form
        except Problem as fault:
            faults.append(fault)
    raise faults[0]


def _check_form(form: table.Form, instruction: tree.Instruction, context: Context) -> None:
    _check_availability(form, context)
    for wanted, written in zip(form.operands, instruction.operands, strict=True):
        check_operand(wanted, written, context)
    if form.opcode == "call":
        check_call(dict(zip((each.name for each in form.operands), instruction.operands, strict=True)), context)
    elif form.opcode in ("bra", "brx"):
        check_branch(form.opcode, instruction.operands[-1], context.scope)
    elif form.opcode == "cvta":
        for name in names_in(instruction.operands[-1]):
            check_space(name, form.fields["space"], context.scope)


def _check_availability(form: table.Form, context: Context) -> None:
    if obstacle := form.availability.obstacle(context.target, context.version):
        raise Problem(f"it {obstacle} (PTX ISA section {form.section})")
