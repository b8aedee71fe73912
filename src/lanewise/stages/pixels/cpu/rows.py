"""What the CPU's stages share: blocks of pixels, the picture that is being drawn, and the scratch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from lanewise import lang
from lanewise.lang import Pointer, Value, i16, i32, i64
from lanewise.stages.pixels.filters import Axis

MOST_LANES = 32
"""Pixels in a block, on the widest tier. Scratch is sized for that tier."""
MARGIN = 256
"""Bytes that vectors may reach on either side of the samples of a row in the scratch."""
MOST_CACHED_ROWS = 256
ZERO_INDEX = 0x80
"""`lookup_blocks` gives 0 for this index and those above it."""


def block_lanes() -> int:
    """The pixels of a block: one register of i16 levels."""
    return lang.native_lanes(i16)


def column_order() -> list[int]:
    """Which of a block's columns each lane holds. The order is its own inverse, and reads the same mirrored.

    With avx2 the middle quarters change places, so that `widen_blocks` gives the columns in order:

        lane     0 1 2 3   4 5  6  7   8 9 10 11   12 13 14 15
        column   0 1 2 3   8 9 10 11   4 5  6  7   12 13 14 15

    A wider register would have its neighbours too far apart for one window.
    """
    lanes = block_lanes()
    return [*range(4), *range(8, 12), *range(4, 8), *range(12, 16)] if lanes == 16 else list(range(lanes))


class Span(NamedTuple):
    """Consecutive pixels of a row, cut into blocks. The last block moves back to end with them, if it can.

    pixels    . . . . . . . . . .
    blocks    0 0 0 0 1 1 1 1
                          2 2 2 2
    """

    start: Value
    pixels: Value

    @property
    def blocks(self) -> Value:
        return lang.ceil_div(self.pixels, block_lanes())

    @property
    def last_offset(self) -> Value:
        return lang.maximum(self.pixels - block_lanes(), 0)

    def offset(self, block: Value) -> Value:
        """The pixels from the span's start to a block's."""
        return lang.minimum(block * block_lanes(), self.last_offset)


class Picture(NamedTuple):
    """One item's region, resized, on its canvas."""

    source_x: Value
    """The region's i64 corner in the frame."""
    source_y: Value
    columns: Axis
    rows: Axis
    top: Value
    """The i64 row of the canvas at which the picture starts."""
    visible: Span
    """The canvas's columns that show the picture."""
    first_column: Value
    """The least i32 column of the resized picture that is shown. A flip is the store's work."""

    def column_indices(self, block: Value) -> Value:
        """The block's positions in the resized picture. Lanes beyond the visible ones repeat the last."""
        visible = self.visible
        indices = i32.x(block_lanes())(column_order()) + visible.offset(block).to(i32)
        return lang.minimum(indices, (visible.pixels - 1).to(i32)) + self.first_column


Levels = Callable[[Value], Sequence[Value]]
"""Gives a block's i16 levels in `column_order`, a register for each channel."""


class Write(Protocol):
    def __call__(self, levels: Levels, *, is_known_quick: bool = False) -> None:
        """Stores a row of the picture; see `StoredRows.write`."""


class ResampledRows(Protocol):
    def draw_row(self, index: Value, write: Write) -> None:
        """Calls `write` with the resized picture's row that has this i32 index. Rows are drawn top to bottom."""


def least(first: Any, second: Any) -> Any:
    """The minimum of two sizes, which are numbers when planning and may be traced in a kernel."""
    return lang.minimum(first, second) if isinstance(first, Value) or isinstance(second, Value) else min(first, second)


def greatest(first: Any, second: Any) -> Any:
    return first + second - least(first, second)


def round_up(size: Any, power_of_two: int) -> Any:
    return (size + (power_of_two - 1)) & -power_of_two


class Room(NamedTuple):
    """The sizes that the scratch follows from. They are numbers when planning, and traced in a kernel."""

    frame_width: Any
    region_width: Any
    taps: Any
    """The most that a resized pixel has along either axis."""
    columns: Any
    """The canvas's, in whole blocks."""
    channels: int

    @property
    def column_taps(self) -> Any:
        """Taps are read in pairs, so an odd number gets one more."""
        return least(self.taps, self.region_width) + 1

    @property
    def source_row_bytes(self) -> Any:
        """Room for a row of a source with up to four bytes a pixel, and for a margin around each of its channels."""
        return round_up(4 * (self.region_width + self.column_taps) + 8 * MARGIN, 64)

    @property
    def resized_row_bytes(self) -> Any:
        return i16.size * self.channels * self.columns


class Scratch(NamedTuple):
    """One thread's scratch: the parts that its stages asked for."""

    room: Room
    parts: dict[str, Pointer]

    def part(self, name: str, element: lang.Type | lang.Record) -> Pointer:
        return self.parts[name].cast(element)

    def piece(self, name: str, number: Value | int, size: Value) -> Pointer:
        """One of the equal pieces of a part."""
        return self.parts[name].offset(number * size).within(0, size)


class RowCache:
    """The latest source rows that were resized along x. A row holds, block after block, a register for each channel."""

    def __init__(
        self,
        memory: Pointer,
        slots: Value,
        registers: Value,
        source_row: Callable[[Value], Pointer],
        resize_row: Callable[[Pointer, Pointer], None],
    ) -> None:
        """`slots` is a power of two from 2 to `MOST_CACHED_ROWS`, and a row has `registers`."""
        self._memory = memory.cast(i16.x(block_lanes()))
        self._slots = slots
        self._registers = registers
        self._source_row = source_row
        self._resize_row = lang.function(resize_row)
        self._cached = lang.local(i32, MOST_CACHED_ROWS)
        with lang.loop(slots) as slot:
            self._cached[slot] = -1

    def row(self, y: Value) -> Pointer:
        """Row y, an i32. Fetching it leaves its two neighbours in place."""
        slot = y.to(i64) & (self._slots - 1)
        row: Pointer = self._memory + slot * self._registers
        with lang.when(self._cached[slot] != y):
            self._resize_row(self._source_row(y.to(i64)), row)
            self._cached[slot] = y
        return row
