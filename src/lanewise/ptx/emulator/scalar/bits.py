"""Logic, shifts, bit fields and moves. NumPy's shifts by the width or more leave only zeros, or the sign."""

from __future__ import annotations

import numpy as np

from lanewise.ptx.emulator.lanes import Array
from lanewise.ptx.emulator.scalar import Builder, Function, split
from lanewise.ptx.emulator.scalar.integer import as_unsigned
from lanewise.ptx.emulator.symbols import unsigned
from lanewise.ptx.table import Form

LOGIC: dict[str, Function] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert}

_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], np.uint8)
# What each mode of `prmt` selects, for the four values of its selector, written as the plain form's selectors.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _shift(form: Form) -> Function:
    shift: Function = np.left_shift if form.opcode == "shl" else np.right_shift
    return lambda a, b: shift(a, np.minimum(b, 64).astype(a.dtype, copy=False))


def _concatenated(low: Array, high: Array) -> Array:
    both: Array = high.astype(np.uint64) << 32 | low
    return both


def _amount(form: Form, value: Array) -> Array:
    return np.minimum(value, 32) if form.fields["mode"] == "clamp" else value & 31


def _funnel(form: Form) -> Function:
    if form.fields["direction"] == "l":
        return lambda a, b, c: (_concatenated(a, b) << _amount(form, c) >> 32).astype(np.uint32)
    return lambda a, b, c: (_concatenated(a, b) >> _amount(form, c)).astype(np.uint32)


def _look_up(form: Form) -> Function:
    def function(a: Array, b: Array, c: Array, table: Array, q: Array | None = None) -> Array | tuple[Array, Array]:
        d = np.zeros(1, np.uint32)
        for row in range(8):
            if table[0] >> row & 1:
                d = d | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c)
        return d if q is None else (d, LOGIC[form.fields["bool"]](d != 0, q))

    return function


def _bit_length(values: Array) -> Array:
    for power in range((8 * values.itemsize).bit_length() - 1):
        values = values | values >> (1 << power)
    return np.bitwise_count(values).astype(np.uint32)


def _find_highest(form: Form) -> Function:
    def function(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a))
        return np.where((length > 0) & ("shiftamt" in form.fields), 8 * a.itemsize - length, length - 1)

    return function


def _find_nth(mask: Array, base: Array, offset: Array) -> Array:
    positions, base, offset = np.arange(32), base.astype(np.int64)[:, None], offset.astype(np.int64)[:, None]
    is_set = mask[:, None] >> positions & 1 == 1
    upward, downward = is_set & (positions >= base), is_set & (positions <= base) & (base < 32)
    found = (offset == 0) & upward & downward
    found |= upward & (upward.cumsum(axis=1) == offset)
    found |= downward & (downward[:, ::-1].cumsum(axis=1)[:, ::-1] == -offset)
    return np.where(found.any(axis=1), found.argmax(axis=1), -1).astype(np.uint32)


def _low_bits(a: Array, count: Array) -> Array:
    """The lowest bits, extended by the type's own signedness. No bits give zero."""
    unused = (8 * a.itemsize - np.minimum(count, 8 * a.itemsize)).astype(a.dtype)
    kept: Array = a << unused >> unused
    return kept


def _ones(like: Array, start: Array, length: Array) -> Array:
    ones: Array = ~(~np.zeros(1, like.dtype) << length) << start
    return ones


def _insert(a: Array, b: Array, start: Array, length: Array) -> Array:
    field = _ones(a, start & 255, length & 255)
    inserted: Array = b & ~field | a << (start & 255) & field
    return inserted


def _permute(form: Form) -> Function:
    selectors = np.array(_PERMUTATIONS[form.fields["mode"]], np.uint32) if "mode" in form.fields else None

    def function(a: Array, b: Array, c: Array) -> Array:
        source, c = _concatenated(a, b), c if selectors is None else selectors[c & 3]
        d: Array = np.zeros(1, np.uint32)
        for place in range(4):
            selector = c >> 4 * place
            byte = (source >> 8 * (selector & 7)).astype(np.uint32) & 255
            if (selector & 8).any():
                byte = np.where(selector & 8, (byte >> 7) * 255, byte)
            d = d | byte << 8 * place
        return d

    return function


def _move(form: Form) -> Function:
    sources, results = form.inputs[0].count or 1, form.results[0].count or 1
    if sources == results:
        return (lambda a: a) if sources == 1 else lambda *parts: tuple(part.copy() for part in parts)
    if results > 1:
        return lambda a: tuple(split(a.copy(), f"u{a.itemsize // results}").T)

    def pack(*parts: Array) -> Array:
        rows = np.empty((max(map(len, parts)), sources), parts[0].dtype)
        for position, part in enumerate(parts):
            rows[:, position] = part
        return rows.view(unsigned(rows[0].nbytes))[:, 0]

    return pack


BUILDERS: dict[str, Builder] = {
    "logic/and logic/or logic/xor logic/not": lambda form: LOGIC[form.opcode],
    "logic/cnot": lambda form: lambda a: (a == 0).astype(a.dtype),
    "logic/lop3": _look_up,
    "logic/shf": _funnel,
    "logic/shl logic/shr": _shift,
    "integer/popc": lambda form: np.bitwise_count,
    "integer/clz": lambda form: lambda a: 8 * a.itemsize - _bit_length(a),
    "integer/bfind": _find_highest,
    "integer/fns": lambda form: _find_nth,
    "integer/brev": lambda form: lambda a: _REVERSED_BYTES[split(a, "u1")].view(a.dtype)[:, 0].byteswap(),
    "integer/bfe": lambda form: lambda a, start, length: _low_bits(a >> (start & 255).astype(a.dtype), length & 255),
    "integer/bfi": lambda form: _insert,
    "integer/szext": lambda form: lambda a, b: as_unsigned(_low_bits(a, _amount(form, b))),
    "integer/bmsk": lambda form: lambda start, length: _ones(start, _amount(form, start), _amount(form, length)),
    "movement/prmt": _permute,
    "movement/mov": _move,
}
