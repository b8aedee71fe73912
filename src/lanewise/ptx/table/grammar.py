"""Matches modifiers against a row, and lists the modifiers that a row allows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from lanewise.ptx.table.family import Fields, Syntax, holds, terms
from lanewise.ptx.table.types import TYPE_NAMES

_SPACES = ("global", "shared", "shared::cta", "shared::cluster")

# ptxas takes modifiers in any order, except that those of one sort are told apart by their order.
SORT_OF = {
    **dict.fromkeys(TYPE_NAMES, "type"),
    **dict.fromkeys(_SPACES, "space"),
    **dict.fromkeys(("row", "col"), "layout"),
    **dict.fromkeys(("L2::evict_last", "L2::evict_normal", "L2::evict_first", "L2::evict_unchanged"), "priority"),
    **dict.fromkeys(("and", "or", "xor", "popc"), "operation"),
}


@cache
def places(row: Syntax) -> dict[str, list[int]]:
    """For each modifier of the row, the slots that take it."""
    found: dict[str, list[int]] = {}
    for index, slot in enumerate(row.slots):
        for value in slot.values:
            found.setdefault(value, []).append(index)
    return found


def match(row: Syntax, modifiers: Sequence[str]) -> dict[str, str] | None:
    """The fields, in the row's order, if the modifiers fill its slots. `never` is not consulted."""
    slots_for = places(row)
    filled: dict[int, str] = {}
    last: dict[str, int] = {}
    for modifier in modifiers:
        sort = SORT_OF.get(modifier, modifier)
        index = next((i for i in slots_for.get(modifier, ()) if i > last.get(sort, -1) and i not in filled), None)
        if index is None:
            return None
        filled[index] = modifier
        last[sort] = index
    if any(not slot.optional and index not in filled for index, slot in enumerate(row.slots)):
        return None
    name = [filled[index] for index in sorted(filled) if row.slots[index].fixed]
    if list(modifiers[: len(name)]) != name:
        return None
    return {row.slots[index].field: filled[index] for index in sorted(filled)}


def grid(row: Syntax) -> Iterator[Fields]:
    """Every legal choice of the row's modifiers."""
    # Each rule is applied as soon as its last field is chosen, which keeps the large grids quick.
    position = {slot.field: index for index, slot in enumerate(row.slots)}
    rules: list[list[str]] = [[] for _ in row.slots]
    for condition in row.never:
        rules[max(position.get(field, 0) for field, _, _ in terms(condition))].append(condition)

    def extend(index: int, chosen: Fields) -> Iterator[Fields]:
        if index == len(row.slots):
            yield chosen
            return
        slot = row.slots[index]
        for fields in [chosen] * slot.optional + [{**chosen, slot.field: value} for value in slot.values]:
            if not any(holds(condition, fields) for condition in rules[index]):
                yield from extend(index + 1, fields)

    return extend(0, {})
