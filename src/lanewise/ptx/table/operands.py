"""The notation for operands in the family files.

out d, a, b               a result and two inputs, all of the type in the field `type`; also `inout`
a:u32   a:$atype          another type, fixed or from a field
a:b32*4   a*$vec          a group in braces; a field gives its digits ("v4", "x4", "4d") or, if absent, a scalar
lut:b32=0..255            a constant: `=any`, `=4|8|16`, `=24..256/8`
id:u32~0..15              a register, or a constant in this range
[a:global]   [a:$space]   an address; "generic" if the field is absent
[@map:generic, c:s32*2]   a bracket with parts, in which `@` marks an address
out d | p:pred?           a pair, whose second half may be left out
c:u32?                    optional, together with every optional operand after it
policy:b64 if hint        present when the condition holds
!c:pred                   negatable
_                         only the sink
name:label  args:list     a label or function name; a call's list
out d sink wider          flags, named as in `schema.Operand`
a .b[0-7]{4}              the selectors that the register may carry
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from lanewise.ptx.table.family import Fields, holds
from lanewise.ptx.table.schema import Kind, Operand, Role
from lanewise.ptx.table.types import has_constants

_COMMA = re.compile(r",(?![^\[]*\])")
_FIELD = re.compile(r"(\*)?\$(\w+)")
_VALUE = re.compile(r"(!)?(\w+)(?::(\w+))?(?:\*(\d+))?(?:([=~])(\S+))?")
_KINDS = {"label": Kind.LABEL, "list": Kind.LIST, "any": Kind.ANY}


def operand_lists(notation: str, fields: Fields) -> tuple[tuple[Operand, ...], ...]:
    """Every operand list that the notation allows with these modifiers, shortest first."""

    def fill(match: re.Match[str]) -> str:
        value = fields.get(match[2])
        if not match[1]:
            return value or "generic"
        return "*" + "".join(filter(str.isdigit, value)) if value else ""

    present = []
    for text in _COMMA.split(notation) if notation else ():
        text, _, condition = text.partition(" if ")
        if holds(condition, fields):
            present.append(_FIELD.sub(fill, text.strip()))
    return _expand(tuple(present), fields.get("type", ""))


@cache
def _expand(texts: tuple[str, ...], default_type: str) -> tuple[tuple[Operand, ...], ...]:
    operands = [_operand(text, default_type) for text in texts]
    cuts = [index for index, operand in enumerate(operands) if operand.optional]
    lists = []
    for cut in [*cuts, len(operands)]:
        kept = tuple(operand for index, operand in enumerate(operands) if index < cut or not operand.optional)
        if kept and kept[0].kind is Kind.PAIR and kept[0].parts[1].optional:
            lists.append((kept[0].parts[0], *kept[1:]))
        lists.append(kept)
    return tuple(lists)


def _operand(text: str, default_type: str) -> Operand:
    if " | " in text:
        first, second = (_operand(half, default_type) for half in text.split(" | "))
        return Operand(first.name, Kind.PAIR, first.role, parts=(first, replace(second, role=first.role)))
    if text == "_":
        return Operand("_", Kind.SINK, Role.OUT, sink=True)
    if text.endswith("?"):
        return replace(_operand(text[:-1], default_type), optional=True)
    if text.startswith("[") and "," in text:
        parts = tuple(_operand(part.strip(), default_type) for part in text[1:-1].split(","))
        # ptxas reads a constant between square brackets only inside braces.
        parts = tuple(replace(part, register=True) if part.shape == "x" else part for part in parts)
        return Operand(parts[0].name, Kind.BRACKET, parts=parts)
    if text.startswith(("[", "@")):
        name, _, space = text.strip("[@]").partition(":")
        return Operand(name, Kind.ADDRESS, space=space)
    return _value(text.split(), default_type)


def _value(words: list[str], default_type: str) -> Operand:
    role = Role(words.pop(0)) if words[0] in ("out", "inout") else Role.IN
    match = _VALUE.fullmatch(words[0])
    assert match, f"cannot read the operand {words[0]!r}"
    negatable, name, type_name, count, relation, values = match.groups()
    if type_name in _KINDS:
        return Operand(name, _KINDS[type_name], role)
    flags = words[1:]
    type_name = type_name or default_type
    return Operand(
        name,
        Kind.CONSTANT if relation == "=" else Kind.VALUE,
        role,
        type_name,
        int(count) if count else None,
        values=_values(values),
        negatable=bool(negatable),
        sink="sink" in flags,
        wider="wider" in flags,
        register="register" in flags or not has_constants(type_name),
        symbol="symbol" in flags,
        special="special" in flags,
        selector=next((flag[1:] for flag in flags if flag.startswith(".")), ""),
    )


def _values(text: str | None) -> Sequence[int] | None:
    if text is None or text == "any":
        return None
    if ".." not in text:
        return tuple(map(int, text.split("|")))
    bounds, _, step = text.partition("/")
    low, high = bounds.split("..")
    return range(int(low), int(high) + 1, int(step or 1))
