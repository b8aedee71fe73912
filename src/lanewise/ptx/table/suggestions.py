"""Why a spelling is illegal, and the legal ones nearest to it."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache

from lanewise.ptx.table.family import Family, Fields, Slot, Syntax, terms
from lanewise.ptx.table.grammar import match, places
from lanewise.ptx.table.schema import Form
from lanewise.ptx.table.types import TYPE_NAMES

Lookup = Callable[[str], Sequence[Form]]

_SUGGESTIONS = 3
_ROWS_TRIED = 6
_REPAIR_STEPS = 3
_REPAIR_WIDTH = 12


def diagnose(
    spelling: str, opcodes: Mapping[str, Sequence[Family]], lookup: Lookup
) -> tuple[str, list[str], str | None]:
    """The reason, the nearest legal spellings, and the ISA section of the first of them."""
    words = spelling.split(".")
    lowered = words[0].lower()
    known = [lowered] if lowered in opcodes else difflib.get_close_matches(lowered, opcodes, 6, 0.5)
    # An open family takes any modifiers, so it would always seem near.
    members = [member for opcode in known for member in opcodes[opcode] if member.strict or opcode == known[0]]
    rows = [(member, row) for member in members for row in member.rows]
    rows.sort(key=lambda pair: _misfit(words, *pair))
    found = {candidate for member, row in rows[:_ROWS_TRIED] for candidate in _repairs(words, member, row, lookup)}

    def rank(candidate: str) -> tuple[bool, float, bool, str]:
        withdrawn = lookup(candidate)[0].availability.withdrawn is not None
        return withdrawn, _distance(words, candidate.split(".")), ".rn." not in candidate, candidate

    dotted = (f"{spelling[:place]}.{spelling[place:]}" for place in range(1, len(spelling)))
    restored = [text for text in dotted if any(form.family.strict for form in lookup(text))]
    nearest = list(dict.fromkeys([*restored, *sorted(found, key=rank)]))[:_SUGGESTIONS]
    section = lookup(nearest[0])[0].section if nearest else None
    if words[0] not in opcodes:
        return f"there is no opcode `{words[0]}`", nearest, section
    return _reason(words, rows), nearest, section


def _reason(words: Sequence[str], rows: Sequence[tuple[Family, Syntax]]) -> str:
    vocabulary = {word for member, row in rows for word in (*member.head, *places(row))}
    for word in words:
        if word not in vocabulary:
            return f"`{words[0]}` has no modifier `.{word}`"
    for member, row in rows:
        fields = match(row, words[len(member.head) :]) if tuple(words[: len(member.head)]) == member.head else None
        if fields is not None and (condition := row.forbidding(fields)):
            present = [f"`.{fields[slot.field]}`" for slot in _slots_in(row, condition) if slot.field in fields]
            absent = [_describe(slot) for slot in _slots_in(row, condition) if slot.field not in fields]
            if absent:
                return f"{' with '.join(present) or 'it'} needs {' or '.join(absent)}"
            return f"{' and '.join(present)} cannot be combined"
    member, row = next((pair for pair in rows if _types_fit(words, pair[1])), rows[0])
    missing = [slot for slot in row.slots if not slot.optional and not set(slot.values) & set(words)]
    if missing and all(word in member.head or word in places(row) for word in words):
        return f"it lacks {' and '.join(map(_describe, missing))}"
    return "its modifiers do not go together in this number and order"


def _types_fit(words: Sequence[str], row: Syntax) -> bool:
    types = [word for word in words if word in TYPE_NAMES]
    slots = [slot for slot in row.slots if slot.values[0] in TYPE_NAMES]
    return len(types) == len(slots) and all(word in slot.values for word, slot in zip(types, slots, strict=True))


def _describe(slot: Slot) -> str:
    shown = ", ".join(f"`.{value}`" for value in slot.values[:6]) + (", ..." if len(slot.values) > 6 else "")
    return f"one of {shown}" if len(slot.values) > 1 else shown


def _slots_in(row: Syntax, condition: str) -> list[Slot]:
    named = {field for field, _, _ in terms(condition)}
    return [slot for slot in row.slots if slot.field in named]


def _misfit(words: Sequence[str], member: Family, row: Syntax) -> int:
    foreign = sum(word not in member.head and word not in places(row) for word in words)
    unfilled = sum(not slot.optional and not set(slot.values) & set(words) for slot in row.slots)
    return foreign + unfilled + sum(word not in words for word in member.head) + 2 * (not _types_fit(words, row))


def _repairs(words: Sequence[str], member: Family, row: Syntax, lookup: Lookup) -> list[str]:
    """Keep every word that the row takes, replace the rest, and then change the fields that break a rule."""
    if not member.strict:
        return [".".join((member.name, *words[len(member.head) :]))]

    def spell(fields: Fields) -> list[str]:
        return [*member.head, *(fields[slot.field] for slot in row.slots if slot.field in fields)]

    frontier = _fill([word for word in words[1:] if word not in member.head], row)
    for _ in range(_REPAIR_STEPS):
        legal = [text for text in (".".join(spell(fields)) for fields in frontier) if lookup(text)]
        if legal:
            return legal
        changed = {tuple(spell(each)): each for fields in frontier for each in _changes(fields, row)}
        ranked = sorted(changed, key=lambda new: (row.forbidding(changed[new]) is not None, _distance(words, new)))
        frontier = [changed[new] for new in ranked[:_REPAIR_WIDTH]]
    return []


def _fill(words: list[str], row: Syntax) -> list[Fields]:
    kept = {}
    for slot in row.slots:
        if word := next((word for word in words if word in slot.values), None):
            kept[slot.field] = word
            words.remove(word)
    choices: list[Fields] = [kept]
    for slot in row.slots:
        if slot.field not in kept:
            likeness = {value: max((_likeness(word, value) for word in words), default=0) for value in slot.values}
            best = sorted(slot.values, key=lambda value: -likeness[value])[:_SUGGESTIONS]
            extended: list[Fields] = [{**each, slot.field: value} for value in best for each in choices]
            if not slot.optional:
                choices = extended[:_REPAIR_WIDTH]
            elif likeness[best[0]] >= 0.6:
                choices = extended[: len(choices)] + choices
    return choices


def _changes(fields: Fields, row: Syntax) -> Iterator[Fields]:
    for slot in _slots_in(row, row.forbidding(fields) or ""):
        if slot.optional:
            yield {field: value for field, value in fields.items() if field != slot.field}
        for value in slot.values:
            yield {**fields, slot.field: value}


@lru_cache(maxsize=4096)
def _likeness(first: str, second: str) -> float:
    return difflib.SequenceMatcher(None, first.lower(), second.lower()).ratio()


def _distance(words: Sequence[str], candidate: Sequence[str]) -> float:
    """Words dropped or added cost 1 each, and 2 if they are types; a word replaced by a similar one costs less."""
    added = list(candidate)
    dropped = []
    for word in words:
        if word in added:
            added.remove(word)
        else:
            dropped.append(word)
    cost = 0.0
    for word in dropped:
        weight = 2 if word in TYPE_NAMES else 1
        twin = max(added, key=lambda other: _likeness(word, other), default="")
        cost += weight * (1 - _likeness(word, twin) / 2)
        if twin:
            added.remove(twin)
    # Types in another order are another instruction: cvt.f32.f16 is far from cvt.f16.f32.
    types = [[word for word in each if word in TYPE_NAMES] for each in (words, candidate)]
    reordered = types[0] != types[1] and sorted(types[0]) == sorted(types[1])
    return cost + len(added) + 2 * reordered
