"""Loads and stores that transpose: each lane is a short record in memory, and each vector is one field of them all."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.contract.errors import KernelError
from lanewise.lang.pointers import Index, Pointer
from lanewise.lang.shuffles import concat, shuffle, split
from lanewise.lang.types import Type, u8, u16
from lanewise.lang.values import Value


def load_columns(start: Pointer, step: Index, fields: int, lanes: int) -> list[Value]:
    """Lane k of vector f is element f of the record at `k * step` bytes. `fields` and `lanes` are multiples of 8."""
    side = _side(start.type.pointee, fields, lanes)
    records = [start.offset(step * lane) for lane in range(lanes)]
    columns: list[Value] = []
    for first in range(0, fields, side):
        pieces = [(record + first).load(side) for record in records]
        columns += _transpose_squares([concat(*pieces[row::side]) for row in range(side)])
    return columns


def store_columns(start: Pointer, step: Index, columns: Sequence[Value]) -> None:
    """The inverse of `load_columns`."""
    lanes = columns[0].lanes
    side = _side(start.type.pointee, len(columns), lanes)
    squares = [_transpose_squares(columns[first : first + side]) for first in range(0, len(columns), side)]
    pieces = [[split(row, lanes // side) for row in square] for square in squares]
    for lane in range(lanes):
        start.offset(step * lane).store(concat(*(square[lane % side][lane // side] for square in pieces)))


def _side(element: Type, fields: int, lanes: int) -> int:
    """Squares are at most 16 bytes wide, because shuffles within 16 bytes are the cheap ones on every tier."""
    if fields < 8 or fields % 8 or lanes < 8 or lanes % 8:
        raise KernelError(f"columns come in multiples of 8 fields and 8 lanes, got {fields} and {lanes}")
    return min(8, 16 // element.size)


def _transpose_squares(rows: Sequence[Value]) -> list[Value]:
    """Transpose each of the squares that lie side by side in `rows`."""
    side, vector = len(rows), rows[0].type
    if vector.bits == 8:
        wide = _transpose_squares([row.view(vector.of(u8)).to(u16) for row in rows])
        return [row.to(u8).view(vector) for row in wide]
    half, lanes = side // 2, vector.lanes
    zipped = [lane - lane % side + lane % side // 2 + lane % 2 * lanes for lane in range(lanes)]
    for _ in range(side.bit_length() - 1):
        pairs = [concat(rows[k], rows[k + half]) for k in range(half)]
        rows = [shuffle(pair, [lane + offset for lane in zipped]) for pair in pairs for offset in (0, half)]
    return list(rows)
