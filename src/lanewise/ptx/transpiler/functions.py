"""Writes one kernel or device function."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from lanewise import lang
from lanewise.ptx.checker.operands import names_in
from lanewise.ptx.table import Role
from lanewise.ptx.text import tree
from lanewise.ptx.text.printer import print_statement
from lanewise.ptx.transpiler import parameters
from lanewise.ptx.transpiler.calls import translate_call
from lanewise.ptx.transpiler.expressions import constant, negated, operation
from lanewise.ptx.transpiler.flags import with_flags
from lanewise.ptx.transpiler.flow import Block, Flow, Test
from lanewise.ptx.transpiler.instructions import translate
from lanewise.ptx.transpiler.operands import Operands
from lanewise.ptx.transpiler.registers import Registers
from lanewise.ptx.transpiler.signatures import Signature, decorator
from lanewise.ptx.transpiler.source import INDENT, Names
from lanewise.ptx.transpiler.steps import Item, Key, Step
from lanewise.ptx.transpiler.structure import ExitIf, Jump, Loop, Node, Place, SetFlag, Structure, Unless, When
from lanewise.ptx.transpiler.symbols import Symbols
from lanewise.ptx.transpiler.waits import registers_in_flight


def translate_function(function: tree.Function, items: list[Item], symbols: Symbols, pointers: set[Key]) -> list[str]:
    first_line, hints = decorator(function, symbols)
    steps = [item for item in items if isinstance(item, Step)]
    declared = [*function.results, *function.parameters, *(item for item in items if isinstance(item, tree.Variable))]
    in_memory, addressed = parameters.in_memory(declared, steps), parameters.addressed(steps)
    flow = Flow(function, items)
    structure, registers = Structure(flow), Registers(flow, Names(symbols.names))

    def write() -> list[str]:
        operands = Operands(function, symbols, registers, in_memory)
        return _Writer(flow, structure, operands, Signature(operands, addressed, pointers)).lines()

    write()
    registers.settle(Names(symbols.names))
    return [*map(hint_comment, hints), first_line, *write()]


def hint_comment(hint: tree.Directive | tree.Pragma) -> str:
    return f"# A hint that the kernel language cannot give: {print_statement(hint)!a}"


class _Writer:
    def __init__(self, flow: Flow, structure: Structure, operands: Operands, signature: Signature) -> None:
        self._flow, self._operands, self._signature = flow, operands, signature
        self._registers = operands.registers
        flagged = with_flags(structure.nodes)
        self._top_level = flagged or structure.nodes
        self._target_maker, prefix = ("lang.var(lang.boolean)", "skip_to_") if flagged else ("lang.Label()", "")
        fresh = self._registers.names.fresh
        self._targets = {block: fresh(prefix + (block.label or "label")) for block in structure.labelled}
        self._in_flight = registers_in_flight(flow, operands)
        self._body: list[str] = []
        self._statements = 0

    def lines(self) -> list[str]:
        signature = self._signature
        self._nodes(self._top_level)
        if signature.result and self._flow.exit not in self._flow.sources:
            self._add(f"return {constant(0, signature.result).text}  # never reached")
        for block in self._flow.unreached:
            first, last = (_line(step) for step in (block.steps[0], block.steps[-1]))
            self._add(f"# Nothing reaches the PTX on line{f' {first}' if first == last else f's {first} to {last}'}.")
        targets = [f"{name} = {self._target_maker}" for name in self._targets.values()]
        top = [*self._operands.prologue, *self._registers.declarations(), *targets]
        top += [""] * bool(top) + signature.lines + ["pass"] * (not top and not self._statements)
        return [signature.header, *(line and INDENT + line for line in top), *self._body]

    def _add(self, *lines: str) -> None:
        self._body += [INDENT * len(self._registers.scopes) + line for line in lines]
        self._statements += sum(not line.startswith("#") for line in lines)

    @contextmanager
    def _within(self, opening: str) -> Iterator[None]:
        self._add(f"with lang.{opening}:")
        statements = self._statements
        self._registers.scopes.append(object())
        yield
        if statements == self._statements:
            self._add("pass")
        self._registers.scopes.pop()

    def _nodes(self, nodes: list[Node]) -> None:
        for node in nodes:
            match node:
                case Block():
                    self._block(node, is_last=node is self._top_level[-1])
                case Place(block) if block in self._targets:
                    self._add(f"{self._targets[block]}.place()")
                case Loop(_, body):
                    with self._within("loop_while()"):
                        self._nodes(body)
                case When(test, then, otherwise):
                    with self._within(f"when({self._condition(test)})"):
                        self._nodes(then)
                    if otherwise:
                        with self._within("otherwise()"):
                            self._nodes(otherwise)
                case Jump("leave", target, Test() as test):
                    self._nodes([When(test, [Jump("leave", target)])])
                case Jump(word, target, optional):
                    owner = self._targets[target] if word == "jump" else "lang"
                    self._add(f"{owner}.{word}({self._condition(optional) if optional else ''})")
                case SetFlag(target, value):
                    text = self._condition(value) if isinstance(value, Test) else value
                    self._add(f"{self._targets[target]}.value = {text}")
                case Unless(flags, body):
                    with self._within(f"when({' & '.join(f'~{self._targets[flag]}.value' for flag in flags)})"):
                        self._nodes(body)
                case ExitIf(flags):
                    self._add(f"lang.exit_loop({' | '.join(f'{self._targets[flag]}.value' for flag in flags)})")

    def _condition(self, test: Test) -> str:
        step, guard = test.step, test.step.instruction.guard
        if test.case is not None:
            index = self._operands.typed(step, step.operands[0], lang.u32)
            return operation(index, "!=" if test.is_negated else "==", constant(test.case, lang.u32)).text
        assert guard is not None
        value = self._operands.value(step, guard.operand if isinstance(guard, tree.Not) else guard, lang.boolean)
        return (negated(value) if test.is_negated != isinstance(guard, tree.Not) else value).text

    def _block(self, block: Block, *, is_last: bool) -> None:
        self._registers.block = block
        for run in _guarded_runs(block.steps):
            if isinstance(run[0], Step) and run[0].instruction.guard:
                with self._within(f"when({self._condition(Test(run[0]))})"):
                    self._steps(run)
            else:
                self._steps(run)
        if block is self._flow.exit:
            lines, value = self._signature.leaving()
            self._add(*lines, *([f"return {value}"] * bool(value) if is_last else [f"lang.leave({value})"]))

    def _steps(self, steps: list[Step | tree.Pragma]) -> None:
        for step in steps:
            if isinstance(step, tree.Pragma):
                self._add(hint_comment(step))
            elif step.form.opcode == "call":
                self._add(*translate_call(self._operands, step))
            else:
                self._add(*translate(self._operands, step, self._in_flight.get(step, ())))


def _line(step: Step | tree.Pragma) -> int:
    return step.instruction.line if isinstance(step, Step) else step.line


def _guarded_runs(steps: list[Step | tree.Pragma]) -> list[list[Step | tree.Pragma]]:
    """Neighbours share a `when` if they have the same guard and the earlier ones leave it alone."""
    runs: list[list[Step | tree.Pragma]] = []
    open_guard: object = None
    for step in steps:
        guard, may_change = None, False
        if isinstance(step, Step) and (written := step.instruction.guard):
            (name,) = names_in(written)
            guard, may_change = (written, step.key(name)), name.name in _results(step)
        if guard is None or guard != open_guard:
            runs.append([])
        runs[-1].append(step)
        open_guard = None if may_change else guard
    return runs


def _results(step: Step) -> set[str]:
    pairs = step.leaves() if step.form.family.strict else ()
    written = [operand for wanted, operand in pairs if wanted.role is not Role.IN] or step.operands[:1]
    return {name.name for operand in written for name in names_in(operand)}
