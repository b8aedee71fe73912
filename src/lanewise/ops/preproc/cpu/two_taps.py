"""`linear` and `nearest`: two source rows are resized along x, and their blend goes straight to the tensor."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise import lang
from lanewise.lang import Pointer, Value, i8, i16, i32, i64, u16
from lanewise.ops.preproc import filters
from lanewise.ops.preproc.cpu.picture import Levels, Picture, RowCache, Workspace, block_lanes
from lanewise.ops.preproc.cpu.source import OpenRows
from lanewise.ops.preproc.cpu.windows import Fetch, plan_windows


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
        p0, p1, (a0, a1) = (pairs.view(u16) & 255).view(i16), (pairs.view(u16) >> 8).view(i16), weights
        return (p0.to(i32) * a0.to(i32) + p1.to(i32) * a1.to(i32) >> 4).to(i16)
    minus_coarse, fine = (lang.multiply_add_pairs(pairs, part.view(i8)) for part in weights)
    return (fine >> 4) - minus_coarse


class TwoTaps:
    def __init__(self, resize: str, picture: Picture, workspace: Workspace, open_rows: OpenRows) -> None:
        self._resize, self._picture, self._blocks = resize, picture, picture.visible.blocks
        starts = workspace.part("starts", i32.x(block_lanes()))
        self._weights = workspace.part("weights", i16.x(block_lanes()))
        first = filters.column_pair(resize, picture.first_column, picture.columns).start
        with lang.loop(self._blocks) as block:
            start, a0, a1 = filters.column_pair(resize, picture.column_indices(block), picture.columns)
            starts[block] = start - first
            self._weights[2 * block], self._weights[2 * block + 1] = _stored_weights(a0.to(i16), a1.to(i16))
        self._source = open_rows(first, starts[self._blocks - 1][-1] + 2)
        self._channels = len(self._source.layout.components)
        self._windows = plan_windows(self._source.layout, workspace, self._blocks)
        self._cache = RowCache(workspace, self._blocks * self._channels, self._resize_along_x)

    def _resize_along_x(self, y: Value, sums: Pointer) -> None:
        row = self._source.row(y)

        def body(fetch: Fetch) -> None:
            with lang.loop(self._blocks) as block:
                weights = self._weights[2 * block], self._weights[2 * block + 1]
                for channel, pairs in enumerate(fetch(row, block)):
                    sums[block * self._channels + channel] = _weighted_sums(pairs, weights)

        self._windows.sweep(body)

    def row(self, index: Value) -> Levels:
        axis = self._picture.rows
        start, *weights = filters.row_pair(self._resize, index, axis)
        # At a whole ratio the second row has no weight, and is never read.
        upper, lower = (self._cache.row(axis.held(y)) for y in (start, start + (weights[1] != 0).to(i32)))
        upper_weight, lower_weight = (weight.to(i16) for weight in weights)

        def levels(block: Value) -> list[Value]:
            places = [block * self._channels + i64(channel) for channel in range(self._channels)]
            return [filters.blend_rows(upper[at], lower[at], upper_weight, lower_weight) for at in places]

        return levels
