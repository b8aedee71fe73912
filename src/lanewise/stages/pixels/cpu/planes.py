"""A frame's planes on the CPU, a register of samples at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.lang import Pointer, Ptr, Value, i16, i32, i64, u8, u16
from lanewise.stages.pixels.cpu.rows import MARGIN, round_up
from lanewise.stages.pixels.planes import PlaneAddress

_STRIP_LINES = 64
"""The most bytes of each column that a strip of a turned plane holds: one cache line."""
_STRIPS = 2
"""A filter's taps may lie on both sides of the edge between two strips."""
_SIDE = 16
"""Bytes along each side of the squares that are transposed."""


class Samples(NamedTuple):
    """One component's samples, where they lie in the loaded bytes. LLVM does not always merge two shuffles into one."""

    loaded: Value
    places: Sequence[int]
    to_upper_byte: int = 1
    """Of a 16-bit sample, from its place."""

    def packed(self) -> Value:
        return lang.shuffle(self.loaded, self.places)

    def widened(self, chosen: Sequence[int]) -> Value:
        """Some of the samples, as i32."""
        return lang.shuffle(self.loaded, [at for k in chosen for at in (self.places[k], None, None, None)]).view(i32)

    def centred_pairs(self, chosen: Sequence[int]) -> Value:
        """Some of the samples, each as two i16: `sample - 128`, and 256 times that."""
        places = [at for k in chosen for at in (self.places[k], None, None, self.places[k])]
        words = lang.shuffle(self.loaded, places).view(u16)
        centred: Value = words - words.type([128, 128 * 256] * len(chosen))
        return centred.view(i16)

    def deep(self, shift_x: int) -> Value:
        """16-bit samples as i32, one for each pixel."""
        places = [place for place in self.places for _ in range(1 << shift_x)]
        both_bytes = [at for place in places for at in (place, place + self.to_upper_byte)]
        return lang.shuffle(self.loaded, both_bytes).view(u16).to(i32)


class PlaneRows:
    """A plane whose rows are a stride apart."""

    def __init__(self, address: PlaneAddress) -> None:
        self.form = address.form
        self._address = address
        self._low, self._high = address.extent()
        self._tensor = address.tensor.within(self._low, self._high)

    def sample(self, x: Value, y: Value) -> Pointer:
        """The sample of the frame's pixel (x, y). Outside the frame, it must not be read."""
        along = (x >> self.form.shift_x) * (self.form.step or self._address.stride)
        return self._tensor.offset(self._address.row_offset(y) + along)

    def holds(self, start: Pointer, size: Value, y: Value) -> Value:
        """Whether so many bytes, in or near row y, can be read. The padding between rows can."""
        offset = (start.address - self._tensor.address).to(i64)
        inside: Value = (offset >= self._low) & (offset + size <= self._high)
        return inside

    def copy(self, destination: Pointer, first: Pointer, count: Value) -> None:
        """Copies the bytes of one or more samples, and none beyond them."""
        step = self.form.step
        lowest = (count - 1) * min(step, 0)
        size = (count - 1) * abs(step) + max(self.form.components) + self.form.size
        lang.copy_bytes(destination + lowest, first + lowest, size)

    def readable(self, x: Value, y: Value, pixels: Value, spare: Pointer) -> Pointer:
        """The samples of `pixels` pixels from (x, y), where `load` may overrun them; if need be, a copy in `spare`."""
        step = self.form.step
        first = self.sample(x, y)
        count = ((pixels - 1) >> self.form.shift_x) + 1
        if not step:
            with lang.loop(count) as k:
                for byte in range(self.form.size):
                    spare[k * self.form.size + byte] = first.offset(k * self._address.stride)[byte]
            return spare
        size = count * abs(step) + MARGIN
        before = size if step < 0 else i64(0)
        found = lang.var(first)
        with lang.when(~self.holds(first - before, size + abs(step), y), likely=False):
            found.value = spare + before
            self.copy(found.value, first, count)
        samples: Pointer = found.value
        return samples

    def load(self, samples: Pointer, x: Value, pixels: int) -> list[Samples]:
        """Each component's samples for `pixels` pixels, from pixel x of what `readable` gave."""
        step = self.form.step or self.form.size
        count = pixels >> self.form.shift_x
        lowest = (count - 1) * min(step, 0)
        loaded = (samples + ((x >> self.form.shift_x) * step + lowest)).load(count * abs(step))
        places = [k * step - lowest for k in range(count)]
        return [Samples(loaded, [place + at for place in places]) for at in self.form.components]


class ListedRows(PlaneRows):
    """Packed pixels in strips that lie anywhere. The tensor's address is that of a list of the rows' addresses.

    list     strip 0          strip 1
    0 -----> row 0
    1 -----> row 1
    2 ----------------------> row 2
    """

    def __init__(self, address: PlaneAddress) -> None:
        super().__init__(address)
        self._last_row = address.axes.lengths[0] - 1
        self._row_bytes = address.axes.lengths[1] * self.form.step
        self._list = address.tensor.cast(Ptr[u8]).within(0, 8 * (self._last_row + 1))

    def _row(self, y: Value) -> Pointer:
        row: Pointer = self._list[lang.clamp(y, 0, self._last_row)]
        return row

    def _readable_bytes(self, y: Value) -> Value:
        """From the start of row y: its own, and those of the next row if that follows at once."""
        is_followed = self._row(y + 1).address == (self._row(y) + self._row_bytes).address
        return lang.select(is_followed, 2 * self._row_bytes, self._row_bytes)

    def sample(self, x: Value, y: Value) -> Pointer:
        return self._row(y).within(0, self._readable_bytes(y)) + x * self.form.step

    def holds(self, start: Pointer, size: Value, y: Value) -> Value:
        offset = (start.address - self._row(y).address).to(i64)
        inside: Value = (offset >= 0) & (offset + size <= self._readable_bytes(y))
        return inside


def strips_bytes(frame_width: Any) -> Any:
    """The scratch that `TurnedRows` needs."""
    return _STRIPS * _STRIP_LINES * _strip_pitch(frame_width)


def _strip_pitch(frame_width: Any) -> Any:
    """An odd number of cache lines, so that a strip's lines use every set of the cache."""
    return (round_up(frame_width, 64) + 64) | 64


class TurnedRows(PlaneRows):
    """A plane that is turned by a quarter, as a view of a portrait photo is: a column's samples lie side by side.

    Reading such a row alone would take a cache line for each sample. So a strip of rows is transposed at once, into a
    line of the scratch for each of its bytes:

        memory                                    strip
        column 0:  R0 G0 B0 R1 G1 B1 ...          line 0:  R0 of columns 0, 1, 2 ...
        column 1:  R0 G0 B0 R1 G1 B1 ...          line 1:  G0 of columns 0, 1, 2 ...
                   (the digit is the row)         line 3:  R1 of columns 0, 1, 2 ...

    All calls of `readable` must be for the same columns.
    """

    def __init__(self, address: PlaneAddress, strips: Pointer, frame_width: Value) -> None:
        super().__init__(address)
        row_step = self.form.row_step
        self._strips = strips
        self._pitch = _strip_pitch(frame_width)
        self._rows = _STRIP_LINES // abs(row_step) // _SIDE * _SIDE
        """The rows of the plane in one strip."""
        self._lines = self._rows * abs(row_step)
        self._lowest = (self._rows - 1) * min(row_step, 0)
        """The bytes from a strip's first row to its first line."""
        self._cached = lang.local(i64, _STRIPS)
        for slot in range(_STRIPS):
            self._cached[slot] = -1

    def readable(self, x: Value, y: Value, pixels: Value, spare: Pointer) -> Pointer:
        form = self.form
        row = y >> form.shift_y
        number = row // self._rows
        slot = number % _STRIPS
        strip = self._strips + slot * _STRIP_LINES * self._pitch
        with lang.when(self._cached[slot] != number):
            self._cached[slot] = number
            first_row = self.sample(x, (number * self._rows) << form.shift_y)
            self._transpose(strip, first_row + self._lowest, ((pixels - 1) >> form.shift_x) + 1, y)
        line = row % self._rows * form.row_step - self._lowest
        samples: Pointer = strip + line * self._pitch
        return samples

    def load(self, samples: Pointer, x: Value, pixels: int) -> list[Samples]:
        count = pixels >> self.form.shift_x
        first = samples + (x >> self.form.shift_x)

        def line(at: int) -> Value:
            loaded: Value = (first + at * self._pitch).load(count)
            return loaded

        if self.form.size == 1:
            return [Samples(line(at), range(count)) for at in self.form.components]
        return [Samples(lang.concat(line(at), line(at + 1)), range(count), count) for at in self.form.components]

    def _transpose(self, strip: Pointer, first: Pointer, columns: Value, y: Value) -> None:
        """A register of columns at a time. Bytes beyond the tensor's ends belong to no row, and are skipped."""
        lanes = lang.native_lanes(u8)
        stride = self._address.stride
        lines = i64(self._lines)
        with lang.loop(0, columns, lanes) as x:
            left = first.offset(x * stride)
            right = left.offset((lanes - 1) * stride)
            # No processor follows a stride of a whole row by itself.
            with lang.loop(lanes, 2 * lanes) as k:
                for end in (0, self._lines - 1):
                    left.offset(k * stride + end).prefetch()
            with lang.when(self.holds(left, lines, y) & self.holds(right, lines, y)):
                with lang.loop(0, self._lines, _SIDE) as top:
                    for below, samples in enumerate(_transposed(left + top, stride)):
                        (strip + ((top + below) * self._pitch + x)).store(samples)
            with lang.otherwise(), lang.loop(lang.minimum(columns - x, lanes)) as k, lang.loop(self._lines) as line:
                byte = left.offset(k * stride + line)
                with lang.when(self.holds(byte, i64(1), y)):
                    strip[line * self._pitch + x + k] = byte[0]


def _transposed(first: Pointer, stride: Value) -> list[Value]:
    """Lane k of register j is byte j of the column at `k * stride`. Each 16-byte block is a square of its own."""
    squares = range(0, lang.native_lanes(u8), _SIDE)
    rows = [lang.concat(*(first.offset((left + k) * stride).load(_SIDE) for left in squares)) for k in range(_SIDE)]
    half = _SIDE // 2
    for _ in range(_SIDE.bit_length() - 1):
        rows = [mixed for k in range(half) for mixed in lang.interleave_blocks(rows[k], rows[k + half])]
    return rows
