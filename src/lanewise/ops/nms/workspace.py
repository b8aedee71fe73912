"""The scratch of a suppression, which BoxDecode shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Value, f32, i32, u32, u64
from lanewise.ops.nms.equations import Box
from lanewise.ops.nms.rotated import Rotated

RANK_BITS = 22
MAX_BOXES = 1 << RANK_BITS
WIDTH = 16
"""Entries in a block."""

_Candidate = lang.Record(corners=lang.Array(f32, 4), group=i32, slot=u32)
_SHAPE_FIELDS = len(Rotated._fields)

# A leaf holds boxes. In a block above, an entry is the bounds of one child. The classes of an entry lie in a range.
Block = lang.Record(
    **{edge: lang.Array(f32, WIDTH) for edge in Box._fields},
    least_group=lang.Array(i32, WIDTH),
    greatest_group=lang.Array(i32, WIDTH),
    alive=u32,
    first_child=u32,
    rest_of_cache_line=lang.Array(u32, 14),
)


Arrays = Sequence[tuple[Any, Any]]
"""Elements and lengths. The lengths are numbers when planning, and traced in a kernel."""


def aligned_bytes(arrays: Arrays) -> Any:
    """The room for arrays that each start on a cache line."""
    return sum((length * element.size + 63) & -64 for element, length in arrays)


def carve(memory: Pointer, arrays: Arrays) -> tuple[list[Pointer], Pointer]:
    """Where each array starts, and the memory after them."""
    starts = []
    for element, length in arrays:
        starts.append(memory.cast(element).within(0, length * element.size))
        memory = memory.offset(aligned_bytes([(element, length)]))
    return starts, memory


def _arrays(keys: Any, boxes: Any, rotated: bool) -> Arrays:
    # A fifteenth is the sum of all the levels, and each of up to six rounds up.
    blocks = boxes // (WIDTH - 1) + 8
    by_box = [(u64, boxes), (_Candidate, boxes), (f32, boxes * (_SHAPE_FIELDS * rotated)), (u32, boxes)]
    return [(u64, keys), (u64, keys), *by_box, (u32, blocks), (Block, blocks)]


def workspace_bytes(keys: int, boxes: int, *, rotated: bool) -> int:
    """For sorting up to `keys` scores and suppressing among up to `boxes <= keys` of them."""
    return int(aligned_bytes(_arrays(keys, boxes, rotated)))


class Workspace:
    """The arrays in `workspace_bytes` of scratch. A box's rank is its place by score; its slot, its place in a leaf."""

    def __init__(self, memory: Pointer, keys: Value, boxes: Value, *, rotated: bool) -> None:
        arrays, _ = carve(memory, _arrays(keys, boxes, rotated))
        self.keys, self.spare, self.order, self.candidates, self._shapes, self.kept, self.queue, self.blocks = arrays
        self.rotated = rotated

    def put(self, rank: Value, corners: Value, group: Value | int) -> None:
        """Enter a finite box, given as four lanes. Only boxes of one group suppress each other."""
        self.candidates[rank].corners.store(corners)
        self.candidates[rank].group = group

    def put_shape(self, rank: Value, shape: Rotated) -> None:
        """Enter the rotated box of which `put` got the hull."""
        for field, value in enumerate(shape):
            self._shapes[rank * _SHAPE_FIELDS + field] = value

    def box(self, rank: Value) -> Box:
        return Box(*[self.candidates[rank].corners[edge] for edge in range(4)])

    def shape(self, rank: Value) -> Rotated:
        return Rotated(*[self._shapes[rank * _SHAPE_FIELDS + field] for field in range(_SHAPE_FIELDS)])

    def rank_at(self, slot: Value) -> Value:
        rank: Value = (self.order[slot] & MAX_BOXES - 1).to(lang.i64)
        return rank


def boxes_of(block: Any, first: int = 0, lanes: int = WIDTH) -> Box:
    return Box(*[(getattr(block, edge) + first).load(lanes) for edge in Box._fields])
