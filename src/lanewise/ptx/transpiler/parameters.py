"""Works out how the `.param` variables are used: as values or as memory, and as numbers or as pointers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from lanewise.ptx import table
from lanewise.ptx.checker.operands import names_in
from lanewise.ptx.text import tree
from lanewise.ptx.transpiler.steps import Key, Step

# The inputs through which an address can reach an instruction's result.
_CARRIERS = {"mov": (1,), "selp": (1, 2), "add": (1, 2), "sub": (1,), "mad": (3,)}


def addressed(steps: Iterable[Step]) -> set[int]:
    """The ids of the parameters that are named for more than a load, a store or a call."""
    return {
        id(found)
        for step in steps
        if not step.moves_parameter and step.form.opcode != "call"
        for found in step.names.values()
        if isinstance(found, tree.Variable) and found.space == "param"
    }


def in_memory(declared: Iterable[tree.Variable], steps: list[Step]) -> set[int]:
    """The ids of the parameters that a register cannot stand for: arrays, and those addressed or written in part."""
    found = addressed(steps) | {id(variable) for variable in declared if variable.dimensions or variable.vector > 1}
    for step in steps:
        if step.moves_parameter:
            found.update(id(step.names[name.name]) for name in names_in(step.address) if not _is_simple(step))
    return found


def _is_simple(step: Step) -> bool:
    address, size = step.address, table.bits(step.form.fields["type"]) // 8
    if not isinstance(address, tree.Address) or "vec" in step.form.fields:
        return False
    variable = step.variable(address.base)
    if variable is None or variable.type == "pred" or not 0 <= address.offset <= variable.nbytes - size:
        return False
    return step.form.opcode == "ld" or size == variable.nbytes


def pointers(steps: Iterable[Step], functions: Mapping[str, tree.Function]) -> set[Key]:
    """The registers and parameters, of the whole module, whose value ends up as the base of an address."""
    sources: dict[Key, list[Key]] = defaultdict(list)
    users: dict[Key, list[Key]] = defaultdict(list)
    bases: list[Key] = []
    converted: list[Key] = []
    for step in steps:
        for destination, source in _copies(step, functions):
            sources[destination].append(source)
            users[source].append(destination)
        if step.form.opcode == "cvta":
            converted += map(step.key, names_in(step.operands[0]))
            bases += map(step.key, names_in(step.operands[1]))
        elif not step.moves_parameter:
            places = (operand.base for operand in step.operands if isinstance(operand, tree.Address))
            bases += [step.key(place) for place in places if place]
    # What is added to the result of a `cvta` is an offset, so the search stops there.
    return _reached(bases, sources, _reached(converted, users, set()))


def _copies(step: Step, functions: Mapping[str, tree.Function]) -> Iterator[tuple[Key, Key]]:
    opcode = step.form.opcode
    for position in (1,) if step.moves_parameter else _CARRIERS.get(opcode, ()):
        for destination in names_in(step.operands[0]):
            yield from ((step.key(destination), step.key(source)) for source in names_in(step.operands[position]))
    if opcode == "call":
        written = {wanted.name: operand for wanted, operand in step.leaves()}
        callee, arguments = written.get("function"), written.get("arguments")
        if isinstance(callee, tree.Name) and isinstance(arguments, tree.Arguments):
            for formal, actual in zip(functions[callee.name].parameters, arguments.items, strict=False):
                yield from (((id(formal), formal.name), step.key(source)) for source in names_in(actual))


def _reached(starts: list[Key], edges: Mapping[Key, list[Key]], stops: set[Key]) -> set[Key]:
    seen, work = set(starts), list(starts)
    while work:
        key = work.pop()
        for other in edges.get(key, ()):
            # A register that a `cvta` overwrites in place still leads back to the parameter that it was loaded from.
            if other not in seen and (key not in stops or len(edges[key]) == 1):
                seen.add(other)
                work.append(other)
    return seen
