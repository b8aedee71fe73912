"""Resampling a map on the CPU: along its lines first, and then between two of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.lang import Pointer, Value, f32, f64, i32, i64
from lanewise.stages.maps.ports import Map
from lanewise.stages.maps.sampling import Axis, lerp

MOST_LANES = 16
"""The floats in the widest register. A line in memory has room for this many beyond its cells."""

# Frame columns that are drawn together, top to bottom. Their taps and two resampled lines stay on the stack.
_STRIP = 2048
_PIXEL_LANES = 32
_BYTES_AHEAD = 4096

Blend = Callable[[Value, Value, Value], Value]


@lang.block
def planes_in(band: Any, height: Value) -> Iterator[tuple[Value, Value, Value]]:
    """For a band of the rows of many planes, runs the block for each plane and its range of rows."""
    with lang.loop(band.start // height, lang.ceil_div(band.stop, height)) as plane:
        yield plane, lang.maximum(band.start - plane * height, 0), lang.minimum(band.stop - plane * height, height)


def read_line(source: Map, line: Pointer, numbers: Pointer, convert: Callable[[Value], Value] = lambda x: x) -> None:
    """Writes a line's cells as float32, in whole registers."""
    lanes = lang.native_lanes(f32)
    cells = source.across.cells
    with lang.loop(0, cells, lanes) as x:
        if source.form.has_dense_lines:
            codes = (line + x).load(lanes, count=cells - x)
        else:
            codes = lang.gather(line, lang.minimum(lang.iota(i64.x(lanes)) + x, cells - 1) * source.cell_stride)
        (numbers + x).store(convert(source.numbers(codes)))


class Taps(NamedTuple):
    """Tables of `Axis.taps` for a run of frame columns."""

    before: Pointer
    after: Pointer
    fraction: Pointer

    def fill(self, across: Axis, left: Value, width: Value, padded: Value) -> None:
        """Entries from `width` up to `padded` repeat the last column."""
        lanes = lang.native_lanes(f32)
        with lang.loop(0, padded, lanes) as x:
            pixel = lang.minimum(lang.iota(i32.x(lanes)) + x.to(i32), width.to(i32) - 1) + left.to(i32)
            for table, values in zip(self, across.taps(pixel), strict=True):
                (table + x).store(values)


class Picker:
    """Fetches from any line the cells that a register of taps names.

    Unless the map is shrunk a lot, a few registers hold them all, and their shuffles are far quicker than a gather.
    """

    def __init__(self, taps: Pointer, cells: Value) -> None:
        self._lanes = lanes = lang.native_lanes(f32)
        self._taps = taps.load(lanes)
        first, last = taps[0], taps[lanes - 1]
        self._last_start = lang.maximum(cells.to(i32) - lanes, 0)
        self._start = lang.minimum(lang.minimum(first, last), self._last_start)
        self._reach = lang.maximum(first, last) - self._start

    def __call__(self, line: Pointer) -> Value:
        """`line` has 32-bit cells, and at least a register's worth."""
        lanes, taps = self._lanes, self._taps
        if lang.target().name == "baseline":
            # Its shuffle of a run-time pattern is no quicker than four loads.
            return lang.gather(line, taps * f32.size)

        def from_register_at(start: Value) -> Value:
            return lang.lookup((line + start).load(lanes), (taps - start) & (lanes - 1))

        picked = lang.var(from_register_at(self._start))
        with lang.when(self._reach >= lanes):
            with lang.when(self._reach < lanes * lanes // 2), lang.loop(lanes, self._reach + 1, lanes) as step:
                start = lang.minimum(self._start + step, self._last_start)
                picked.value = lang.select(taps >= start, from_register_at(start), picked.value)
            with lang.otherwise():
                picked.value = lang.gather(line, taps * f32.size)
        found: Value = picked.value
        return found


class _AlongLines:
    """Resamples lines for a strip of frame columns.

    Where the map is not shrunk much, both taps of a register of columns lie within one window of cells. Otherwise each
    column loads its own pair.
    """

    def __init__(self, across: Axis, left: Value, width: Value, blend: Blend) -> None:
        self._lanes = lanes = lang.native_lanes(f32)
        # avx2 looks up in one register at a time, and baseline's look-up is no quicker than loads.
        self._window = {"baseline": 0, "avx2": lanes}.get(lang.target().name, 2 * lanes)
        self._last_cell = across.cells.to(i32) - 1
        self._blend = blend
        self._padded = (width + (_PIXEL_LANES - 1)) & -_PIXEL_LANES
        self._taps = taps = Taps(*(lang.local(element, _STRIP, align=64) for element in (i32, i32, f32)))
        taps.fill(across, left, width, self._padded)
        self._starts = lang.local(i32, _STRIP // lanes)
        reach = lang.var(i32, 0)
        with lang.loop(0, self._padded, lanes) as x:
            lowest = lang.minimum(taps.before[x], taps.before[x + (lanes - 1)])
            highest = lang.maximum(taps.after[x], taps.after[x + (lanes - 1)])
            self._starts[x // lanes] = lang.minimum(lowest, across.cells.to(i32) - self._window)
            reach.value = lang.maximum(reach.value, highest - lowest)
        self._is_near = (reach.value < self._window) & (across.cells >= self._window)
        on_last_cell = lang.var(i64, 0)
        starts_on_last_cell = taps.before[0] == self._last_cell
        with lang.loop(0, self._padded, lanes) as x:
            before, after = ((table + x).load(lanes) for table in taps[:2])
            with lang.when(self._is_near):
                (taps.before + x).store(before - self._starts[x // lanes])
                (taps.after + x).store(after - self._starts[x // lanes])
            with lang.otherwise():
                (taps.before + x).store(lang.maximum(after - 1, 0))
                on_last_cell.value += lang.count_true(before == after)
        edge = lang.select(starts_on_last_cell, 0, self._padded - on_last_cell.value)
        self._edge = edge, edge + on_last_cell.value
        """The columns with both taps on the last cell, which starts no pair. They are at one end of the strip."""

    def __call__(self, cells: Pointer, resampled: Pointer, prefetch: Callable[[Value], None]) -> None:
        """`cells` has at least a register's worth."""
        lanes, taps = self._lanes, self._taps

        def store(x: Value, first: Value, second: Value) -> None:
            (resampled + x).store(self._blend(first, second, (taps.fraction + x).load(lanes)))

        if self._window:
            with lang.when(self._is_near), lang.loop(self._padded // lanes) as register:
                x = register * lanes
                prefetch(x)
                near = (cells + self._starts[register]).load(self._window)
                store(x, *(lang.lookup(near, (table + x).load(lanes)) for table in taps[:2]))
        with lang.loop(0, lang.select(self._is_near, 0, self._padded), lanes) as x:
            places = [cells + taps.before[x + lane] for lane in range(lanes)]
            places[0].offset(_BYTES_AHEAD).prefetch()
            store(x, *_pairs_at(places))
        with lang.loop(*self._edge) as x:
            resampled[x] = self._blend(cells[self._last_cell], cells[self._last_cell], f32(0))


def _pairs_at(places: list[Pointer]) -> list[Value]:
    """The cell at each place, and the next one. A pair is loaded into the 16 bytes in which its lane ends."""
    lanes = len(places)
    order = sorted(range(lanes), key=lambda lane: lane & 2)
    pairs = f64.x(lanes)([places[lane].cast(f64)[0] for lane in order]).view(f32)
    return [lang.shuffle(pairs, [2 * order.index(lane) + tap for lane in range(lanes)]) for tap in (0, 1)]


def resample(
    line_at: Callable[[Value], Pointer],
    across: Axis,
    down: Axis,
    rows: tuple[Value | int, Value],
    write: Callable[[Value, Value, Value, Value], None],
    blend: Blend = lerp,
    prefetch: Callable[[Value, Value], None] = lambda y, x: None,
) -> None:
    """Resamples one channel for a range of the window's rows. `line_at(line)` gives a line's float32 cells.

    `write(y, x, values, count)` stores a vector, or `count` lanes if that is fewer. Some pixels are written twice.
    `prefetch(y, x)` is called for each register while a line is enlarged, when the memory is otherwise idle.
    """
    # An even line of cells is kept in the first half and an odd one in the second, so moving down replaces only one.
    lines = lang.local(f32, 2 * _STRIP, align=64)
    cached = lang.local(i32, 2)
    registers = _PIXEL_LANES // lang.native_lanes(f32)
    with lang.loop(0, across.length, _STRIP) as left:
        width = lang.minimum(across.length - left, _STRIP)
        along_line = _AlongLines(across, left, width, blend)
        cached[0] = cached[1] = -1
        with lang.loop(*rows) as y:
            above, below, lower_fraction = down.taps(y)
            with lang.loop(above, below + 1) as line:
                lang.next_iteration(cached[line & 1] == line)
                cached[line & 1] = line
                along_line(line_at(line), lines + (line & 1) * _STRIP, lambda x: prefetch(y, left + x))
            fractions = f32.x(_PIXEL_LANES // registers)(lower_fraction)
            top = lines + (above & 1) * _STRIP
            bottom = lines + (below & 1) * _STRIP
            with lang.loop(0, width, _PIXEL_LANES) as wanted:
                x = lang.maximum(lang.minimum(wanted, width - _PIXEL_LANES), 0)
                upper, lower = (lang.split((line + x).load(_PIXEL_LANES), registers) for line in (top, bottom))
                # By registers, since LLVM would pack a blend's masks only to unpack them again.
                values = lang.concat(*(blend(*both, fractions) for both in zip(upper, lower, strict=True)))
                write(y, left + x, values, width)
