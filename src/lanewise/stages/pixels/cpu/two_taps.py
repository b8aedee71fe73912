"""`linear` and `nearest`: two source rows are resized along x, and their lerp goes straight to the tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Value, i8, i16, i32, i64, u8, u16
from lanewise.stages.pixels import filters
from lanewise.stages.pixels.cpu import windows
from lanewise.stages.pixels.cpu.rows import Picture, Room, RowCache, Scratch, Write, block_lanes, column_order
from lanewise.stages.pixels.cpu.source import OpenRows

_TABLE_ROWS = 16


def scratch_parts(room: Room) -> dict[str, Any]:
    return windows.scratch_parts(room) | {"weights": 4 * room.columns, "rows": 2 * room.resized_row_bytes}


def _stored_weights(first: Value, second: Value) -> tuple[Value, Value]:
    """A block's i16 weights in the form that `_weighted_sums` takes."""
    if lang.target().family != "x86":
        return first, second
    # x86 multiplies bytes twice as fast, so a weight is 16 * coarse + fine. A coarse 128 fits a byte only as -128.
    pairs = lang.interleave(first, second)
    return (-(pairs >> 4)).to(i8).view(i16), (pairs & 15).to(i8).view(i16)


def _weighted_sums(pairs: Value, weights: Sequence[Value]) -> Value:
    """`(p0 * a0 + p1 * a1) >> 4`, as i16."""
    if lang.target().family != "x86":
        p0 = (pairs.view(u16) & 255).view(i16)
        p1 = (pairs.view(u16) >> 8).view(i16)
        a0, a1 = weights
        return ((p0.to(i32) * a0.to(i32) + p1.to(i32) * a1.to(i32)) >> 4).to(i16)
    minus_coarse, fine = (lang.multiply_add_pairs(pairs, part.view(i8)) for part in weights)
    return (fine >> 4) - minus_coarse


def _doubled_mean(pairs: Value, takes_both: Value) -> Value:
    """`p0 + p1`, or `p0 + p0`, as i16."""
    if lang.target().family != "x86":
        words = pairs.view(u16)
        return ((words & 255) + lang.select(takes_both, words >> 8, words & 255)).view(i16)
    weights = i16.x(block_lanes())(lang.select(takes_both, i16(0x0101), 0x0002))
    return lang.multiply_add_pairs(pairs, weights.view(i8))


class TwoTapRows:
    def __init__(self, resize: str, picture: Picture, scratch: Scratch, open_source: OpenRows, is_quick: Value) -> None:
        """`is_quick` is the store's. Loops for whole ratios with its slow conversion would only add compile time."""
        self._resize = resize
        self._picture = picture
        self._blocks = picture.visible.blocks
        starts = scratch.part("starts", i32.x(block_lanes()))
        self._weights = scratch.part("weights", i16.x(block_lanes()))
        first = filters.column_pair(resize, picture.first_column, picture.columns).start
        blends = lang.var(lang.boolean, False)
        with lang.loop(self._blocks) as block:
            start, a0, a1 = filters.column_pair(resize, picture.column_indices(block), picture.columns)
            starts[block] = start - first
            blends.value |= lang.any_true(a1 != 0)
            self._weights[2 * block], self._weights[2 * block + 1] = _stored_weights(a0.to(i16), a1.to(i16))
        self._source = open_source(first, starts[self._blocks - 1][-1] + 2)
        if self._source.can_pick:
            self._has_picked_pairs = self._pick_columns(starts, first, blends.value.to(i32)) & blends.value
        self._channels = len(self._source.layout.components)
        self._windows = windows.plan_windows(self._source.layout, scratch, self._blocks)
        self._ahead = lang.local(i32)
        """The row to prefetch while one is resized along x. The pass along y keeps the memory busy with its stores."""
        self._cache = RowCache(
            scratch.parts["rows"], i64(2), self._blocks * self._channels, self._source.row, self._resize_along_x
        )
        self._row_taps = [lang.local(i32, _TABLE_ROWS) for _ in range(4)]
        self._first_tabulated = lang.var(i32, -_TABLE_ROWS)
        columns, rows = picture.columns, picture.rows
        self._takes_means = is_quick & (columns.source % columns.scaled == 0) & (rows.source % rows.scaled == 0)
        self._takes_both_columns = (columns.source // columns.scaled % 2 == 0) & (resize == "linear")

    def _pick_columns(self, starts: Pointer, first: Value, second_taps: Value) -> Value:
        """Whether the source leaves out the columns that no tap reads. `second_taps` is 1 if any has weight, else 0."""
        picture = self._picture

        def columns(places: Value) -> Value:
            index = (places >> second_taps) + picture.first_column
            return filters.column_pair(self._resize, index, picture.columns).start - first + (places & second_taps)

        is_picked = self._source.keep_only(picture.visible.pixels << second_taps.to(i64), columns)
        with lang.when(is_picked), lang.loop(self._blocks) as block:
            starts[block] = (picture.column_indices(block) - picture.first_column) << second_taps
        return is_picked

    def _resize_along_x(self, row: Pointer, sums: Pointer) -> None:
        def body(fetch: windows.Fetch) -> None:
            prefetch = self._source.prefetcher(self._ahead[0])
            with lang.loop(self._blocks) as block:
                prefetch(block)
                weights = self._weights[2 * block], self._weights[2 * block + 1]
                for channel, pairs in enumerate(fetch(row, block)):
                    sums[block * self._channels + channel] = _weighted_sums(pairs, weights)

        if self._source.can_pick:
            with lang.when(self._has_picked_pairs):
                body(self._picked_pairs)
                lang.leave()
        self._windows.sweep(body)

    def _picked_pairs(self, row: Pointer, block: Value) -> list[Value]:
        """A row of just the taps needs no look-up."""
        first = row + 2 * self._picture.visible.offset(block)
        planes = [first + channel * self._source.layout.plane_bytes for channel in range(self._channels)]
        return [lang.shuffle(plane.cast(u16).load(block_lanes()), column_order()).view(u8) for plane in planes]

    def draw_row(self, index: Value, write: Write) -> None:
        # Rows are drawn top to bottom, and each also needs the taps of the next.
        with lang.when(index + 1 - self._first_tabulated.value >= _TABLE_ROWS):
            self._tabulate_rows(index)
        entry = index - self._first_tabulated.value
        upper, lower = (table[entry] for table in self._row_taps[:2])
        weights = [table[entry].to(i16) for table in self._row_taps[2:]]
        following = [table[entry + 1] for table in self._row_taps[:2]]
        with lang.when(self._takes_means):
            prefetchers = [self._source.prefetcher(y) for y in following]
            first = self._source.row(upper.to(i64))
            with lang.when(upper == lower):
                self._draw_means([first], prefetchers[:1], write)
            with lang.otherwise():
                self._draw_means([first, self._source.row(lower.to(i64), 1)], prefetchers, write)
        with lang.otherwise():
            step = lang.maximum(following[0] - upper, 2)
            self._ahead[0] = upper + step
            first = self._cache.row(upper)
            self._ahead[0] = lower + step
            second = self._cache.row(lower)

            def lerp(block: Value) -> list[Value]:
                places = [block * self._channels + channel for channel in range(self._channels)]
                return [filters.lerp_rows(first[at], second[at], *weights) for at in places]

            write(lerp)

    def _tabulate_rows(self, first: Value) -> None:
        """Each index's rows and weights. A second row with no weight is the first again, and is not read."""
        axis = self._picture.rows
        start, b0, b1 = filters.row_pair(self._resize, lang.iota(i32.x(_TABLE_ROWS)) + first, axis)
        taps = axis.clamped(start), axis.clamped(start + (b1 != 0).to(i32)), b0, b1
        for table, values in zip(self._row_taps, taps, strict=True):
            table.store(values)
        self._first_tabulated.value = first

    def _draw_means(self, rows: list[Pointer], prefetchers: Sequence[Callable[[Value], None]], write: Write) -> None:
        """At whole ratios each weight is 0, 1/2 or 1, so the equation gives the rounded mean of 1, 2 or 4 pixels."""

        def means(fetch: windows.Fetch, block: Value) -> list[Value]:
            for prefetch in prefetchers:
                prefetch(block)
            quadruples = []
            for pairs in zip(*(fetch(row, block) for row in rows), strict=True):
                sums = [_doubled_mean(each, self._takes_both_columns) for each in pairs]
                quadruples.append(sums[0] + sums[-1])
            return [filters.rounded_quarter(total) for total in quadruples]

        self._windows.sweep(lambda fetch: write(functools.partial(means, fetch), is_known_quick=True))
