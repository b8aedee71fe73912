"""Fetches two neighbouring source pixels for each column of a block, by byte look-ups in windows of the row.

The tables are built once for a picture and serve all its rows. A window is one load, and serves the columns whose
pixels it covers. Here, in a row of packed pixels, the first taps of two columns are pixels 4 and 6:

    window at byte 12    R4 G4 B4 R5 G5 B5 R6 G6 B6 R7 G7 B7 R8 G8 B8 R9
    mask                  0  3  6  9    1  4  7 10    2  5  8 11    unused
    looked up            R4 R5 R6 R7   G4 G5 G6 G7   B4 B5 B6 B7    unused      a run for each channel

Transposing the runs of four such registers gives one register of u8 for each channel:

    red                  R4 R5 R6 R7 ...      column 0's two levels, column 1's, and so on
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from lanewise import lang
from lanewise.lang import Pointer, Value, f64, i32, i64, u8, u16, u32, u64
from lanewise.stages.pixels.cpu.rows import ZERO_INDEX, Room, Scratch, block_lanes
from lanewise.stages.pixels.cpu.source import WIDEST_WINDOW, RowLayout

Fetch = Callable[[Pointer, Value], list[Value]]
"""Takes a row and a block, and gives each channel's pairs."""


class Windows(Protocol):
    def sweep(self, body: Callable[[Fetch], None]) -> None:
        """Run `body` with the best way to fetch. It may be traced once for each way."""


def scratch_parts(room: Room) -> dict[str, Any]:
    """`starts` is the first tap of each visible column, which the resampler fills in."""
    return {"starts": 4 * room.columns, "offsets": 4 * room.columns, "masks": 16 * room.columns}


def plan_windows(layout: RowLayout, scratch: Scratch, blocks: Value) -> Windows:
    """For the columns whose first taps are in the scratch's `starts`, counted from the row's first pixel."""
    starts = scratch.part("starts", i32.x(block_lanes()))
    kind = _PlanarWindows if layout.step == 1 else _PackedWindows
    return kind(layout, scratch, starts, blocks)


def _beyond_leader(starts: Value, group: int) -> Value:
    """How far each column starts after the first of its group."""
    return starts - lang.shuffle(starts, [lane - lane % group for lane in range(starts.lanes)])


def _spread(starts: Pointer, blocks: Value, group: int) -> Value:
    """The farthest that any column starts after the first of its group."""
    widest = lang.var(starts.type.pointee)
    with lang.loop(blocks) as block:
        widest.value = lang.maximum(widest.value, _beyond_leader(starts[block], group))
    return lang.reduce(lang.maximum, widest.value)


class _Shape(NamedTuple):
    size: int
    """The bytes of one window."""
    columns: int
    """How many columns find their pixels in it."""

    @property
    def run(self) -> int:
        """After the look-up a register is runs of this many columns' pairs: red, green, blue, unused, and again."""
        return max(self.columns, 2)


class _PackedWindows:
    """Four registers of windows are looked up, then transposed into one for each channel."""

    def __init__(self, layout: RowLayout, scratch: Scratch, starts: Pointer, blocks: Value) -> None:
        self._layout = layout
        self._register = u8.x(lang.native_lanes(u8))
        self._offsets = scratch.part("offsets", u32)
        self._masks = scratch.part("masks", self._register)
        # A 64-byte register has look-ups across one or two registers; the others have them within 16 bytes.
        shared = [_Shape(64, 8), _Shape(WIDEST_WINDOW, 8)] if self._register.size == 64 else [_Shape(16, 2)]
        self._shapes = [*shared, _Shape(8, 1)]
        needed = (_spread(starts, blocks, shared[0].columns) + 1) * layout.step + max(layout.components) + 1
        self._choice = sum(((needed > shape.size).to(i32) for shape in shared), i32(0))
        for number, shape in enumerate(self._shapes):
            with lang.when(self._choice == number), lang.loop(blocks) as block:
                self._tabulate(shape, block, starts[block])

    def _tabulate(self, shape: _Shape, block: Value, starts: Value) -> None:
        leaders = starts[:: shape.columns] * self._layout.step
        (self._offsets + block * leaders.lanes).store(leaders.to(u32))
        if shape.columns > 1:
            distances = (_beyond_leader(starts, shape.columns) * self._layout.step).to(u8)
            for quarter in range(4):
                columns = [self._column(shape, quarter, byte) for byte in range(self._register.lanes)]
                self._masks[4 * block + quarter] = lang.shuffle(distances, columns) + self._pattern(shape)

    @staticmethod
    def _column(shape: _Shape, quarter: int, byte: int) -> int:
        """The column whose level a byte of one of the four looked-up registers holds. With runs of two columns:

        byte         0  1  2  3    4 ... 15       16 17 18 19    20 ... 31
        quarter 0    0  0  1  1    the same        8  8  9  9    the same
        quarter 1    2  2  3  3    three times    10 10 11 11    three times
        """
        group = byte // (8 * shape.run)
        in_run = byte // 2 % shape.run
        return (4 * group + quarter) * shape.run + in_run

    def _pattern(self, shape: _Shape) -> Value:
        """Each byte's place in its window, if its column is the window's first."""
        step, components, _ = self._layout
        second_window = shape.size if shape.columns == 1 else 0
        places = []
        for byte in range(self._register.lanes):
            tap = byte % 2
            column = byte // 2 % 2
            # The unused fourth run repeats the first.
            channel = byte // (2 * shape.run) % 4 % 3
            places.append(column * second_window + tap * step + components[channel])
        pattern: Value = self._register(places)
        return pattern

    def sweep(self, body: Callable[[Fetch], None]) -> None:
        for number, shape in enumerate(self._shapes):
            with lang.when(self._choice == number):
                body(lambda row, block, shape=shape: self._fetch(shape, row, block))  # type: ignore[misc]

    def _fetch(self, shape: _Shape, row: Pointer, block: Value) -> list[Value]:
        offsets = self._offsets + block * (block_lanes() // shape.columns)
        quarters = []
        for quarter in range(4):
            columns = {self._column(shape, quarter, byte) for byte in range(self._register.lanes)}
            windows = [row + offsets[number] for number in sorted({column // shape.columns for column in columns})]
            if shape.columns == 1:
                # As floats, the two halves of a block load without passing through an integer register.
                table = f64.x(len(windows))([window.cast(f64)[0] for window in windows]).view(u8)
                mask = self._pattern(shape)
            else:
                table = lang.concat(*(window.load(shape.size) for window in windows))
                mask = self._masks[4 * block + quarter]
            quarters.append(lang.lookup_blocks(table, mask) if shape.size <= 16 else lang.lookup(table, mask))
        return _channels_of_runs(quarters, shape.run)


def _blocks_of(first: Value, second: Value, blocks: tuple[int, int]) -> Value:
    """Two 16-byte blocks of one 64-byte register, then the same two of another: one instruction."""
    words = [8 * register + 2 * block + word for register in (0, 1) for block in blocks for word in (0, 1)]
    return lang.shuffle(lang.concat(first.view(u64), second.view(u64)), words).view(u8)


def _channels_of_runs(quarters: list[Value], run: int) -> list[Value]:
    """Transposes the runs of four registers, and returns those of red, green and blue."""
    if run > 2:
        halves = [[_blocks_of(a, b, blocks) for blocks in ((0, 2), (1, 3))] for a, b in (quarters[:2], quarters[2:])]
        return [_blocks_of(halves[0][c % 2], halves[1][c % 2], (c // 2, c // 2 + 2)) for c in range(3)]
    first, second = (lang.interleave_blocks(a.view(u32), b.view(u32)) for a, b in (quarters[:2], quarters[2:]))
    both = [lang.interleave_blocks(a.view(u64), b.view(u64)) for a, b in zip(first, second, strict=True)]
    return [channel.view(u8) for channel in (*both[0], both[1][0])]


class _PlanarWindows:
    """Each 16-byte block of the result is eight columns, which come from 1, 2, 4 or 8 windows in turn.

    In each turn the mask zeroes the columns of the other turns, so the look-ups can be joined by `or`:

        turn 0    c0 c1 c2 c3  0  0  0  0
        turn 1     0  0  0  0 c4 c5 c6 c7
    """

    def __init__(self, layout: RowLayout, scratch: Scratch, starts: Pointer, blocks: Value) -> None:
        self._layout = layout
        self._parts = block_lanes() // 8
        self._offsets = scratch.part("offsets", u32)
        self._masks = scratch.part("masks", u16.x(block_lanes()))
        halvings = sum(((_spread(starts, blocks, group) + 2 > 16).to(i64) for group in (8, 4, 2)), i64(0))
        self._turns = 1 << halvings
        group = 8 >> halvings
        turn_of_column = (lang.iota(u16.x(block_lanes())) & 7) >> (3 - halvings).to(u16)
        with lang.loop(blocks) as block, lang.loop(self._turns) as turn:
            entry = block * self._turns + turn
            columns = (starts + block).cast(i32)
            leaders = i32.x(self._parts)([columns[8 * part + turn * group] for part in range(self._parts)])
            (self._offsets + entry * self._parts).store(leaders.to(u32))
            distance = (starts[block] - lang.shuffle(leaders, [lane // 8 for lane in range(block_lanes())])).to(u16)
            # A column's two bytes are `distance` and `distance + 1`.
            taps = distance * 0x101 + 0x100
            self._masks[entry] = lang.select(turn_of_column == turn.to(u16), taps, ZERO_INDEX * 0x101)

    def sweep(self, body: Callable[[Fetch], None]) -> None:
        body(self._fetch)

    def _fetch(self, row: Pointer, block: Value) -> list[Value]:
        planes = [row + channel * self._layout.plane_bytes for channel in range(len(self._layout.components))]
        found = [lang.var(u8.x(2 * block_lanes())) for _ in planes]
        with lang.loop(block * self._turns, (block + 1) * self._turns) as entry:
            mask = self._masks[entry].view(u8)
            offsets = [self._offsets[entry * self._parts + part] for part in range(self._parts)]
            for plane, pairs in zip(planes, found, strict=True):
                pairs.value |= lang.lookup_blocks(lang.concat(*((plane + at).load(16) for at in offsets)), mask)
        return [pairs.value for pairs in found]
