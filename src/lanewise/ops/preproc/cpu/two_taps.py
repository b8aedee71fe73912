"""`linear` and `nearest`: two source rows are resized along x, and their blend goes straight to the tensor."""

from __future__ import annotations

from lanewise import lang
from lanewise.lang import Pointer, Value, i8, i16, i32, i64
from lanewise.ops.preproc import filters
from lanewise.ops.preproc.cpu.picture import Levels, Picture, RowCache, Workspace, block_lanes
from lanewise.ops.preproc.cpu.source import OpenRows
from lanewise.ops.preproc.cpu.windows import Fetch, plan_windows


class TwoTaps:
    def __init__(self, resize: str, picture: Picture, workspace: Workspace, open_rows: OpenRows) -> None:
        self._resize, self._picture, self._blocks = resize, picture, picture.visible.blocks
        starts = workspace.part("starts", i32.x(block_lanes()))
        self._weights = workspace.part("weights", i8.x(2 * block_lanes()))
        first = filters.column_pair(resize, picture.first_column, picture.columns).start
        with lang.loop(self._blocks) as block:
            start, *weights = filters.column_pair(resize, picture.column_indices(block), picture.columns)
            starts[block] = start - first
            # A weight is 16 * coarse + fine, so that each part fits a byte; 128 does only as -128.
            pairs = lang.interleave(*(weight.to(i16) for weight in weights))
            self._weights[2 * block], self._weights[2 * block + 1] = (-(pairs >> 4)).to(i8), (pairs & 15).to(i8)
        self._source = open_rows(first, starts[self._blocks - 1][-1] + 2)
        self._channels = len(self._source.layout.components)
        self._windows = plan_windows(self._source.layout, workspace, self._blocks)
        self._cache = RowCache(workspace, self._blocks * self._channels, self._resize_along_x)

    def _resize_along_x(self, y: Value, sums: Pointer) -> None:
        """Stores `(p0 * a0 + p1 * a1) >> 4`."""
        row = self._source.row(y)

        def body(fetch: Fetch) -> None:
            with lang.loop(self._blocks) as block:
                minus_coarse, fine = self._weights[2 * block], self._weights[2 * block + 1]
                for channel, pairs in enumerate(fetch(row, block)):
                    total = (lang.multiply_add_pairs(pairs, fine) >> 4) - lang.multiply_add_pairs(pairs, minus_coarse)
                    sums[block * self._channels + channel] = total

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
