"""The horizontal pass of the antialiased filters, on a strip of rows at once.

Each row of the strip gets a 32-bit lane, which holds the i16 levels of two neighbouring pixels:

    rows                           register for red, pixels 0 and 1
    0:  R0 G0 B0 R1 G1 B1 ...      lane 0:  R0 R1 of row 0
    1:  R0 G0 B0 R1 G1 B1 ...      lane 1:  R0 R1 of row 1

All lanes then have the same taps, so two taps are one load and one multiply-add, with no shuffle. A pixel is moved
once, however many columns read it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Ptr, Value, i16, i32, i64, u8, u16, u32, u64
from lanewise.stages.pixels.cpu.rows import MOST_LANES, Room, Scratch, greatest, least
from lanewise.stages.pixels.cpu.source import RowLayout, SourceRows

MOST_STRIP_ROWS = MOST_LANES // 2
# So many transposed pixels stay in the first cache.
_CACHED_PIXELS = 256
# The least that are transposed in one go.
_BATCH_PIXELS = 64
_BYTES_AHEAD = 192


def strip_rows() -> int:
    return lang.native_lanes(i32)


def scratch_parts(room: Room) -> dict[str, Any]:
    # Four columns span at most four times the taps of one, and weights of 0 follow those.
    reach = least(4 * room.taps, room.region_width) + room.column_taps
    pixels = greatest(reach, _CACHED_PIXELS + room.column_taps) + 3 * _BATCH_PIXELS
    return {"transposed": pixels * room.channels * MOST_STRIP_ROWS * i16.size}


class Lookahead:
    """Prefetches the next strip in the order of its memory, which is faster than fetching all its rows abreast."""

    def __init__(self, source: SourceRows, first_row: Value) -> None:
        self._source = source
        self._row = lang.var(first_row)
        self._place = lang.var(source.address_in_frame(first_row))
        self._end = lang.var(u64, 0)

    def turn_at_row_end(self) -> None:
        with lang.when(self._place.value.address >= self._end.value, likely=False):
            self._place.value = self._source.address_in_frame(self._row.value)
            self._end.value = (self._place.value + self._source.size).address
            self._row.value += 1

    def advance(self, size: int) -> None:
        self._place.value.prefetch(size, level=2)
        self._place.value += size


class Strip:
    """A window of a strip's transposed pixels, which moves along the rows. Positions are i64 pixels."""

    def __init__(self, layout: RowLayout, scratch: Scratch, rows: Pointer, columns: Value) -> None:
        """`rows` lists the address of each row, which has so many columns."""
        self._layout = layout
        self._rows = rows
        self._columns = columns
        self._channels = len(layout.components)
        self._memory = scratch.part("transposed", i16.x(2 * strip_rows()))
        # Only a 64-byte register can pick bytes from anywhere in it, so the others load 16 bytes of each row.
        self._loads = 4 if lang.native_lanes(u8) == 64 else 1
        self._load_pixels = 16 if layout.step == 1 else 4
        self._step = self._loads * self._load_pixels
        self._start, self._stop = lang.var(i64, 0), lang.var(i64, 0)

    def cover(self, start: Value, stop: Value) -> None:
        """Moves the window so that it holds these pixels."""
        is_before = start < self._start.value
        with lang.when(is_before | (stop > self._stop.value)):
            with lang.when(is_before | (stop - self._start.value > _CACHED_PIXELS)):
                self._start.value = self._stop.value = start & -self._step
            wanted = lang.minimum(lang.maximum(stop, self._stop.value + _BATCH_PIXELS), self._columns)
            pairs = lang.var(self.at(pair_offset(self._stop.value, self._channels)))
            size = self._layout.step
            with lang.loop(self._stop.value * size, wanted * size, self._step * size) as offset:
                self._transpose(offset, pairs.value)
                pairs.value += self._step // 2 * self._channels
            self._stop.value = (wanted + (self._step - 1)) & -self._step

    def at(self, offset: Value) -> Pointer:
        """The registers of the pair at a `pair_offset`, one for each channel. Those of the next pair follow."""
        return self._memory.offset(-pair_offset(self._start.value, self._channels)).offset(offset)

    def _transpose(self, offset: Value, pairs: Pointer) -> None:
        """From so many bytes into each row."""
        step, components, plane_bytes = self._layout
        channels = self._channels
        if step == 1:
            with lang.loop(i64(channels)) as channel:
                pieces = self._quads(offset + channel * plane_bytes, lambda quad, pixel: 4 * quad + pixel)
                for number, pair in enumerate(pair for quads in pieces for quad in quads for pair in _pairs(quad)):
                    (pairs + channel)[number * channels] = pair
        else:
            pieces = self._quads(offset, lambda quad, pixel: pixel * step + components[quad % 3])
            for piece, quads in enumerate(pieces):
                for colour, quad in enumerate(quads[:channels]):
                    for number, pair in enumerate(_pairs(quad), 2 * piece):
                        pairs[number * channels + colour] = pair

    def _quads(self, offset: Value, place: Callable[[int, int], int]) -> Iterator[list[Value]]:
        """For each piece of the rows, four registers with four pixels in each row's lane.

        `place(quad, pixel)` is the byte of a piece that each of them takes.
        """
        order = [place(quad, pixel) for quad in range(4) for pixel in (0, 2, 1, 3)]
        every_fourth = [[self._rows[row] + offset for row in range(first, strip_rows(), 4)] for first in range(4)]
        for a, b, c, d in zip(*(self._pieces(rows, order) for rows in every_fourth), strict=True):
            halves = zip(lang.interleave_blocks(a, b), lang.interleave_blocks(c, d), strict=True)
            yield [quad for ab, cd in halves for quad in lang.interleave_blocks(ab.view(u64), cd.view(u64))]

    def _pieces(self, rows: Sequence[Pointer], order: list[int]) -> list[Value]:
        """For each piece, a register whose 16-byte blocks are that piece of each row, with its bytes in this order."""
        if self._loads == 1:
            loaded = lang.concat(*(row.load(16) for row in rows))
            return [lang.lookup_blocks(loaded, loaded.type(order * len(rows))).view(u32)]
        for row in rows:
            row.offset(_BYTES_AHEAD).prefetch()
        size = self._load_pixels * self._layout.step
        indices = u8.x(64)([piece * size + byte for piece in range(self._loads) for byte in order])
        return transposed_blocks([lang.lookup(row.load(64), indices).view(u32) for row in rows])


def pair_offset(x: Value, channels: int) -> Value:
    """The bytes from a strip's first pair of pixels to that of pixel x."""
    offset: Value = (x >> 1) * (channels * lang.native_lanes(u8))
    return offset


def transposed_blocks(registers: Sequence[Value]) -> list[Value]:
    """Block j of the k-th result is block k of the j-th register. There are as many registers as each has blocks."""
    result = [register.view(u64) for register in registers]
    count = len(result)
    for _ in range(count.bit_length() - 1):
        joined = [lang.concat(*result[k : k + 2]) for k in range(0, count, 2)]
        blocks = [range(first, 2 * count, 2) for first in (0, 1)]
        words = [[2 * block + word for block in chosen for word in (0, 1)] for chosen in blocks]
        result = [lang.shuffle(both, chosen) for chosen in words for both in joined]
    return [register.view(u32) for register in result]


def _pairs(quad: Value) -> tuple[Value, Value]:
    """Pixels 0 and 1, and pixels 2 and 3, from bytes in the order 0, 2, 1, 3."""
    words = quad.view(u16)
    return (words & 255).view(i16), (words >> 8).view(i16)


def row_list() -> Pointer:
    """Room for the addresses of a strip's rows."""
    return lang.local(Ptr[u8], strip_rows())
