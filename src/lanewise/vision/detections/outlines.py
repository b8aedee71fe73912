"""The outlines of masks, along the edges of their pixels.

An outline turns at a corner: a point where one or three of the four pixels around it are set. Where two are set and
touch only there, two corners coincide. Along a row of points the corners pair up into horizontal edges, and along a
column into vertical ones. Each edge is directed so that the set pixels lie on its right:

    0 --> 1
    ^ # # |
    | # # v
    2 <-- 3
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise import lang
from lanewise.contract.binding import address_of
from lanewise.contract.errors import InvalidRequest
from lanewise.contract.first_use import once
from lanewise.lang import Pointer, Ptr, Value, i32, i64, u8, u64
from lanewise.lang.native import ctypes_function, load_functions

_WORD = 64
_NONE = -1
_Window = lang.Record(x1=i32, y1=i32, x2=i32, y2=i32)
# `walks` counts the walks that have passed. `next_hole` chains the holes that start in one column.
_Corner = lang.Record(x=i32, y=i32, following=i64, next_hole=i64, walks=i64)
_Ring = lang.Record(mask=i64, start=i64, stop=i64, area=i64)


def outlines(
    window: NDArray[np.int32], pixels: NDArray[np.bool_], *, join_holes: bool
) -> list[list[NDArray[np.int32]]]:
    """For each mask, rings of frame points `[m, 2]` by falling signed area. A piece holds together at corners too.

    `pixels` holds the windows' images, one after another.
    """
    window = np.array(window, np.int32, order="C")
    pixels = np.ascontiguousarray(pixels)
    sides = np.subtract(window[:, 2:], window[:, :2], dtype=np.int64)
    if sides.min(initial=0) < 0 or sides[:, 0] @ sides[:, 1].astype(np.float64) > pixels.size:
        raise InvalidRequest("masks.window no longer has the sizes of the masks' images", field="window")
    columns = np.empty((2, sides.max(initial=0) + 1), np.int64)
    # Smooth masks have about two corners for each pixel of their windows' width and height.
    capacity = 4 * int(sides.sum()) + 2 * columns.size
    while True:
        corners = np.empty(capacity * _Corner.size, np.uint8)
        points = np.empty((capacity, 2), np.int32)
        rings = np.empty((capacity // 4, len(_Ring.fields)), np.int64)
        arrays = window, pixels, columns[0], columns[1], corners, points, rings
        count = _compiled()(*map(address_of, arrays), len(window), capacity, join_holes)
        if count != _NONE:
            break
        capacity *= 4
    polygons: list[list[NDArray[np.int32]]] = [[] for _ in range(len(window))]
    for mask, start, stop, _ in sorted(rings[:count].tolist(), key=itemgetter(3), reverse=True):
        polygons[mask].append(points[start:stop].copy())
    return polygons


@once
def _compiled() -> Callable[..., int]:
    return ctypes_function(lanewise_outlines, *load_functions(lanewise_outlines))


def lanewise_outlines(
    windows: Ptr[_Window],
    pixels: Ptr[u8],
    columns: Ptr[i64],
    row_bits: Ptr[u64],
    corners: Ptr[_Corner],
    points: Ptr[i32],
    rings: Ptr[_Ring],
    masks: i64,
    capacity: i64,
    join_holes: i32,
) -> i64:
    """Returns the number of rings, or `_NONE` if there may be more than `capacity` points."""
    image = lang.var(pixels)
    ring_count = lang.var(i64, 0)
    point_count = lang.var(i64, 0)
    with lang.loop(masks) as number:
        window = windows[number]
        mask = _Mask(image.value, (window.x2 - window.x1).to(i64), (window.y2 - window.y1).to(i64), corners, columns)
        image.value += mask.width * mask.height
        # A hole has at least four corners, and its cut adds three.
        mask.find_corners(row_bits, room=(capacity - point_count.value) // 2)
        with lang.when(join_holes != 0):
            mask.join_holes()
        with mask.each_ring(walks=(join_holes != 0).to(i64)) as first:
            ring = rings[ring_count.value]
            ring_count.value += 1
            ring.mask = number
            ring.start = point_count.value
            area = lang.var(i64, 0)
            with mask.walk(first, walks=2) as corner:
                following = corners[corner.following]
                area.value += corner.x.to(i64) * (following.y - corner.y).to(i64)
                (points + 2 * point_count.value).store(i32.x(2)([corner.x + window.x1, corner.y + window.y1]))
                # A cut may begin at a corner, which would then stand twice.
                point_count.value += ((corner.x != following.x) | (corner.y != following.y)).to(i64)
            ring.stop = point_count.value
            ring.area = area.value
    return ring_count.value


class _Mask:
    """One mask's corners, in the order of its rows. Each names the one that follows it."""

    def __init__(self, pixels: Pointer, width: Value, height: Value, corners: Pointer, columns: Pointer) -> None:
        self.width = width
        self.height = height
        self._pixels = pixels
        self._corners = corners
        self._columns = columns
        self._count = lang.var(i64, 0)

    def find_corners(self, row_bits: Pointer, room: Value) -> None:
        words = self.width // _WORD + 1
        lang.zero_bytes(row_bits, words * u64.size)
        with lang.loop(self.height + 1) as y:
            with lang.when(self._count.value + 2 * (self.width + 1) > room, likely=False):
                lang.leave(i64(_NONE))
            width = lang.select(y < self.height, self.width, 0)
            carries = [lang.var(u64, 0), lang.var(u64, 0)]
            with lang.loop(words) as word:
                left = word * _WORD
                above = row_bits[word]
                below = lang.bitmask((self._pixels + y * self.width + left).load(_WORD, count=width - left) != 0)
                row_bits[word] = below
                above_left = (above << 1) | carries[0].value
                below_left = (below << 1) | carries[1].value
                carries[0].value = above >> (_WORD - 1)
                carries[1].value = below >> (_WORD - 1)
                edges_above = above ^ above_left
                edges_below = below ^ below_left
                doubles = edges_above & edges_below & (above ^ below)
                with lang.each_set_bit((edges_above ^ edges_below) | doubles) as bit:
                    flags = [((bits >> bit.to(u64)) & 1) != 0 for bits in (above_left, edges_above, doubles)]
                    self._add_corner(left + bit, y, *flags)

    def _add_corner(self, x: Value, y: Value, is_above_left: Value, has_edge_above: Value, is_double: Value) -> None:
        """`columns[x]` is the corner whose edge comes down this column."""
        first = self._count.value
        self._count.value += 1 + is_double.to(i64)
        for number in (first, first + 1):
            self._set(number, x, y, following=number ^ 1)
        # Of two corners that coincide, each turns round an unset pixel.
        lower_end = first + (is_double & is_above_left).to(i64)
        # Without an edge above, the link below only repeats the horizontal one.
        upper_end = lang.select(has_edge_above, self._columns[x], lower_end ^ 1)
        goes_down = has_edge_above & is_above_left
        source = lang.select(goes_down, upper_end, lower_end)
        self._corners[source].following = lang.select(goes_down, lower_end, upper_end)
        self._columns[x] = first + (is_double & ~is_above_left).to(i64)

    def _set(self, number: Value, x: Value, y: Value, following: Value) -> None:
        corner = self._corners[number]
        corner.x = x.to(i32)
        corner.y = y.to(i32)
        corner.following = following
        corner.walks = 0

    @lang.block
    def each_ring(self, walks: Value | int) -> Iterator[Value]:
        """Runs the block for the top left corner of each ring that has had no more than so many walks."""
        with lang.loop(self._count.value) as first, lang.when(self._corners[first].walks <= walks):
            yield first

    @lang.block
    def walk(self, first: Value, walks: int) -> Iterator[Any]:
        number = lang.var(first)
        with lang.loop_while():
            corner = self._corners[number.value]
            corner.walks = walks
            yield corner
            number.value = corner.following
            lang.exit_loop(number.value == first)

    def join_holes(self) -> None:
        """Links each hole's top left corner to the edge straight above it."""
        corners, first_holes, sorted_count = self._corners, self._columns, self._count.value
        with lang.loop(self.width) as x:
            first_holes[x] = _NONE
        with self.each_ring(walks=0) as first:
            corner = corners[first]
            # From its top left corner an outline goes right, and a hole goes down.
            with lang.when(corners[corner.following].y != corner.y):
                corner.next_hole = first_holes[corner.x]
                first_holes[corner.x] = first
            with self.walk(first, walks=1):
                pass
        # A cut goes in just after the start of its edge, so those of one edge must go in from right to left.
        with lang.loop(self.width - 1, -1, -1) as x:
            hole = lang.var(first_holes[x])
            with lang.loop_while(lambda: hole.value != _NONE):
                self._cut_to(hole.value, x, sorted_count)
                hole.value = corners[hole.value].next_hole

    def _cut_to(self, hole: Value, x: Value, sorted_count: Value) -> None:
        corners = self._corners
        y = corners[hole].y.to(i64)
        top = lang.var(y)
        with lang.loop_while(lambda: top.value > 0):
            lang.exit_loop(self._pixels[(top.value - 1) * self.width + x] == 0)
            top.value -= 1
        edge = corners[self._last_corner_up_to(x, top.value, sorted_count)]
        down = self._count.value
        self._count.value += 3
        self._set(down, x, top.value, following=hole)
        self._set(down + 1, x, y, following=down + 2)
        self._set(down + 2, x, top.value, following=edge.following)
        edge.following = down
        corners[hole + 1].following = down + 1

    def _last_corner_up_to(self, x: Value, y: Value, sorted_count: Value) -> Value:
        low = lang.var(i64, 0)
        high = lang.var(sorted_count)
        with lang.loop_while(lambda: high.value - low.value > 1):
            middle = (low.value + high.value) >> 1
            corner = self._corners[middle]
            is_after = (corner.y.to(i64) > y) | ((corner.y.to(i64) == y) & (corner.x.to(i64) > x))
            low.value = lang.select(is_after, low.value, middle)
            high.value = lang.select(is_after, middle, high.value)
        found: Value = low.value
        return found
