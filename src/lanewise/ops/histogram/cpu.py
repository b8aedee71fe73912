"""Histogram's CPU kernels.

Adding to a counter must wait for the last addition to it. So each of up to 16 bytes in a row has a table of its own,
and even a constant image keeps that many additions in flight. A table of 16-bit levels is too large to have
such copies, so those are counted straight into the output. Where it can, `one_hot` counts bytes without any table.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.authoring import Call, Plan, Program
from lanewise.lang import Pointer, Value, i32, i64, u8, u16
from lanewise.ops.histogram import one_hot
from lanewise.ops.histogram.rows import LEVELS, WIDE_LEVELS, rows_of

_TABLES = 16
# One cache line more than a table, for a load seems to depend on any store that is a multiple of 4,096 bytes away.
_TABLE_PITCH = LEVELS + 16
_BYTES_A_GRAIN = 1 << 17
_WIDE_PIXELS = 8
_MOST_STEP = 4
_BYTES_AHEAD = 2048
_LEAST_WIDTH = 16

_Rows = lang.Record(height=i64, width=i64, pitch=i64, pixel_stride=i64)


class Chunk(NamedTuple):
    """The bytes that one turn of the inner loop counts."""

    channels: int
    pixels: int
    is_packed: bool
    """Whether they are adjacent, so that a few wide loads fetch them."""
    step: int
    """The bytes from pixel to pixel if they are few and rows are long, so that a channel fills registers; or else 0."""


def program(plan: Plan[None]) -> Program:
    image = plan.request.inputs[0]
    height, width, pitch, pixel_stride = rows_of(image)
    constants = _Rows.layout.pack(height, width, pitch, pixel_stride)
    if image.dtype == "uint16":
        return Program(wide_kernel, (), constants)
    channels = image.shape[3]
    channel_stride = image.strides[3]
    together = max(1, min(channels, _TABLES)) if abs(channel_stride) < abs(pixel_stride) else 1
    # Three channels take 12 tables, not 15, to make whole words.
    pixels = 4 if together == 3 else _TABLES // together
    is_packed = (together == 1 or channel_stride == 1) and (pixels == 1 or pixel_stride == together)
    step = pixel_stride if 1 <= pixel_stride <= _MOST_STEP and width >= _LEAST_WIDTH else 0
    return Program(kernel, (Chunk(together, pixels, is_packed, step),), constants)


def wide_kernel(call: Call) -> None:
    image = call.input(0, u16)
    rows = call.constants(_Rows)
    channels = image.shape[3]
    height, width, pitch, pixel_stride = rows.height, rows.width, rows.pitch, rows.pixel_stride
    grain = _BYTES_A_GRAIN // (height * width + WIDE_LEVELS)
    with call.bands(image.shape[0] * channels, grain=grain) as band, lang.loop(band.start, band.stop) as unit:
        totals = call.output(0, i32).at(unit // channels, unit % channels)
        origin = image.at(unit // channels, 0, 0, unit % channels)
        lang.zero_bytes(totals, 4 * WIDE_LEVELS)
        with lang.loop(height) as y:
            row = origin.offset(y * pitch)
            rest = width - width % _WIDE_PIXELS
            with lang.loop(0, rest, _WIDE_PIXELS) as x:
                for level in [row.offset((x + step) * pixel_stride)[0] for step in range(_WIDE_PIXELS)]:
                    totals[level] += 1
            with lang.loop(rest, width) as x:
                totals[row.offset(x * pixel_stride)[0]] += 1


def kernel(call: Call, chunk: Chunk) -> None:
    image = call.input(0, u8)
    counts = call.output(0, i32)
    rows = call.constants(_Rows)
    batch = image.shape[0]
    channels = image.shape[3]
    area = rows.height * rows.width
    groups = lang.ceil_div(channels, chunk.channels)
    count = _count_pixels
    if chunk.step and one_hot.is_available():
        count = _count_registers
        chunk = chunk._replace(pixels=1)
    lang.zero_bytes(counts.data, batch * channels * (4 * LEVELS))
    with call.bands(batch * groups * area, grain=_BYTES_A_GRAIN // chunk.channels) as band:
        tables = lang.local(i32, chunk.channels * chunk.pixels * _TABLE_PITCH, align=64)
        # A unit is one group of channels in one image.
        with lang.loop(band.start // area, lang.ceil_div(band.stop, area)) as unit:
            number = unit // groups
            first_new = unit % groups * chunk.channels
            # The last group of channels reaches back into the one before it.
            first = lang.minimum(first_new, channels - chunk.channels)
            start = lang.maximum(band.start - unit * area, 0)
            stop = lang.minimum(band.stop - unit * area, area)
            lang.zero_bytes(tables, 4 * chunk.channels * chunk.pixels * _TABLE_PITCH)
            count(tables, image.at(number, 0, 0, first), rows, image.strides[3], start, stop, chunk)
            with lang.loop(first_new - first, chunk.channels) as channel:
                totals = counts.at(number, first + channel)
                _add_up(totals, tables + channel * _TABLE_PITCH, chunk, is_shared=stop - start < area)


@lang.block
def _each_row(rows: Any, start: Value, stop: Value) -> Iterator[tuple[Value, Value, Value]]:
    """For a range of an image's pixels, runs the block for each row's offset and its range of columns."""
    width = rows.width
    with lang.loop(start // width, lang.ceil_div(stop, width)) as y:
        yield y * rows.pitch, lang.maximum(start - y * width, 0), lang.minimum(stop - y * width, width)


def _count_registers(
    tables: Pointer, origin: Pointer, rows: Any, channel_stride: Value, start: Value, stop: Value, chunk: Chunk
) -> None:
    lanes, step = one_hot.LANES, chunk.step
    counter = one_hot.Counter()
    with lang.loop(start, stop, one_hot.MOST_PIXELS) as first, lang.loop(chunk.channels) as channel:
        counter.clear()
        with _each_row(rows, first, lang.minimum(first + one_hot.MOST_PIXELS, stop)) as (offset, left, right):
            row = origin + (offset + channel * channel_stride)
            # A whole load would pass the last pixel's byte, so the last register is always a partial one.
            last = right - 1 - (right - 1 - left) % lanes
            with lang.loop(left, last, lanes) as x:
                (row + x * step).offset(_BYTES_AHEAD).prefetch(lanes * step)
                counter.take((row + x * step).load(lanes * step)[::step])
            size = (right - 1 - last) * step + 1
            registers = [
                (row + (last * step + at)).load(lanes, count=size - at) for at in range(0, lanes * step, lanes)
            ]
            counter.take(lang.concat(*registers)[::step], right - last)
        counter.add_to(tables + channel * _TABLE_PITCH)


def _count_pixels(
    tables: Pointer, origin: Pointer, rows: Any, channel_stride: Value, start: Value, stop: Value, chunk: Chunk
) -> None:
    pixel_stride = rows.pixel_stride
    with _each_row(rows, start, stop) as (offset, left, right):
        row = origin + offset
        rest = right - (right - left) % chunk.pixels
        with lang.loop(left, rest, chunk.pixels) as x:
            _tally(tables, _levels(row + x * pixel_stride, pixel_stride, channel_stride, chunk))
        if chunk.pixels > 1:
            with lang.loop(rest, right) as x:
                levels = _levels(row + x * pixel_stride, pixel_stride, channel_stride, chunk._replace(pixels=1))
                _tally(tables + (x - rest) * (chunk.channels * _TABLE_PITCH), levels)


def _levels(first: Pointer, pixel_stride: Value, channel_stride: Value, chunk: Chunk) -> Iterator[Value]:
    count = chunk.channels * chunk.pixels
    words = count // 4 if chunk.is_packed else 0
    # All are loaded before the first count. A processor may hold a load back until it knows where earlier stores go.
    for word in [first.cast(lang.u32)[number] for number in range(words)]:
        yield from ((word >> shift) & 0xFF for shift in (0, 8, 16, 24))
    for number in range(4 * words, count):
        pixel, channel = divmod(number, chunk.channels)
        yield first[number if chunk.is_packed else pixel * pixel_stride + channel * channel_stride]


def _tally(tables: Pointer, levels: Iterable[Value]) -> None:
    for number, level in enumerate(levels):
        (tables + number * _TABLE_PITCH)[level] += 1


def _add_up(totals: Pointer, tables: Pointer, chunk: Chunk, *, is_shared: Value) -> None:
    """Add one channel's tables to its totals. `is_shared` says that other bands count the same channel."""
    lanes = lang.native_lanes(i32)
    with lang.loop(0, LEVELS, lanes) as level:
        parts = [(tables + level + pixel * chunk.channels * _TABLE_PITCH).load(lanes) for pixel in range(chunk.pixels)]
        (tables + level).store(sum(parts[1:], parts[0]))
    with lang.when(is_shared):
        with lang.loop(LEVELS) as level:
            lang.atomic_update(totals + level, "add", tables[level], order="relaxed")
    with lang.otherwise():
        lang.copy_bytes(totals, tables, 4 * LEVELS)
