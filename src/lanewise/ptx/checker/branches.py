"""The operands that only branches and calls have: labels, functions and argument lists."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lanewise.ptx.checker.operands import Context, holds
from lanewise.ptx.checker.scope import Problem, Scope
from lanewise.ptx.text import tree


def check_branch(opcode: str, destination: tree.Operand, scope: Scope) -> None:
    found = scope.find(destination.name) if isinstance(destination, tree.Name) else None
    if opcode == "bra" and not isinstance(found, tree.Label):
        raise Problem("the target must be a label")
    if opcode == "brx" and not (isinstance(found, tree.Targets) and found.kind == "branchtargets"):
        raise Problem("the targets must be a `.branchtargets` list")


def check_call(operands: Mapping[str, tree.Operand], context: Context) -> None:
    """`operands` are named as in the table."""
    callee = operands.get("function") or operands["prototype"]
    if not isinstance(callee, tree.Name):
        raise Problem("it must name a function or, after a pointer, a prototype")
    found = context.scope.find(callee.name)
    if "function" in operands:
        if not isinstance(found, tree.Function) or found.kind != "func":
            raise Problem(f"`{callee.name}` is not a `.func`; a call through a pointer ends with a `.callprototype`")
    elif isinstance(found, tree.Targets | tree.Variable):
        return  # a list of callees, which has no signature of its own
    elif not isinstance(found, tree.Prototype):
        raise Problem(f"`{callee.name}` is not a `.callprototype` or a list of functions")
    _check_list(callee.name, "result", operands.get("results"), found.results, context.scope)
    _check_list(callee.name, "argument", operands.get("arguments"), found.parameters, context.scope)


def _check_list(
    callee: str, noun: str, written: tree.Operand | None, declared: Sequence[tree.Variable], scope: Scope
) -> None:
    items = written.items if isinstance(written, tree.Arguments) else ()
    variadic = bool(declared) and None in declared[-1].dimensions
    if len(items) != len(declared) and not (variadic and len(items) == len(declared) - 1):
        raise Problem(f"`{callee}` has {len(declared)} {noun}{'s' * (len(declared) != 1)}, not {len(items)}")
    for item, formal in zip(items, declared, strict=False):
        if not isinstance(item, tree.Name) or item.name == "_":
            continue
        actual = scope.find(item.name)
        if isinstance(actual, tree.Variable) and not item.part and not _fits(actual, formal):
            raise Problem(f"the {noun} `{item.name}` does not have the type and size of `{formal.name}` in `{callee}`")


def _fits(actual: tree.Variable, formal: tree.Variable) -> bool:
    if None in formal.dimensions:
        return True
    if actual.dimensions or formal.dimensions or actual.vector != formal.vector:
        return actual.nbytes == formal.nbytes
    return holds(actual.type, formal.type)
