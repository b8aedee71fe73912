"""SuperPoint's GPU kernels: the heat map, rounds of selection, a sort, then the outputs. No count goes to the host."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from lanewise.authoring import Plan
from lanewise.authoring.device import DeviceProgram, Route, Step
from lanewise.ops.superpoint.cuda import heatmap, ordering, results, selection
from lanewise.ops.superpoint.cuda.job import LANES, POINTS, REST, SPARE, Constants, Counters, Listing
from lanewise.ops.superpoint.equations import CELL
from lanewise.ops.superpoint.plan import Facts
from lanewise.ops.superpoint.points import ROUNDS
from lanewise.ops.superpoint.settings import settings_of

# Any number gives the same points. Each costs two launches, and shortens the walk that one warp makes.
_GREEDY_ROUNDS = 4
# A list is seldom as long as it could be, so a step that goes through one has at most these threads for each image.
_MOST_THREADS = 1 << 14
_MOST_WRITING_BLOCKS = 1 << 12


def program(plan: Plan[Facts]) -> DeviceProgram:
    params, (heads, has_placement, _) = plan.request.params, plan.facts
    profile, points, (_, _, rows, columns) = params.profile, params.selection.max_points, heads[0].shape
    steps, is_greedy = _Steps(plan), profile == "superpoint_greedy"
    tiles = [_parts(CELL * cells, selection.SIDE) for cells in (columns, rows)]
    cell_blocks = [_parts(cells, size) for cells, size in zip((columns, rows), heatmap.BLOCK, strict=True)]
    steps.add(heatmap.write_heatmap, (heads[0].dtype,), cell_blocks, heatmap.BLOCK)
    reliability = heads[2].dtype if profile == "xfeat" else None
    for turn in range(_GREEDY_ROUNDS if is_greedy else ROUNDS[profile]):
        if turn:
            steps.add(selection.clear_windows, (), tiles, selection.THREADS)
        steps.add(selection.keep_maxima, (is_greedy, reliability), tiles, selection.THREADS)
    if is_greedy:
        steps.add(selection.clear_windows, (), tiles, selection.THREADS, lists_rest=True)
        steps.add(selection.walk_greedily, (), [1], LANES, source=steps.sort(REST, best=steps.pixels))
    options = profile, heads[1].dtype, len(heads) if has_placement else None
    blocks = min(_parts(points, results.WARPS), _MOST_WRITING_BLOCKS)
    steps.add(results.write_results, options, [blocks], results.WARPS * LANES, source=steps.sort(POINTS, best=points))
    return DeviceProgram(steps.steps, scratch_bytes=steps.scratch_bytes, zeroed_bytes=steps.counter_bytes)


def _parts(size: int, part: int) -> int:
    return -(-size // part)


class _Steps:
    """The launches so far, and the scratch that they share."""

    def __init__(self, plan: Plan[Facts]) -> None:
        self._batch, _, rows, columns = plan.facts.heads[0].shape
        self.pixels = rows * columns * CELL**2
        self.counter_bytes = self._batch * Counters.size
        # Every part is a multiple of 32 bytes, so the heat map's rows start on one.
        marks = 4 * self.pixels
        keys = marks + 4 * CELL * rows * _parts(CELL * columns, LANES)
        image_bytes = keys + 8 * self.pixels * (3 if plan.request.params.profile == "superpoint_greedy" else 2)
        first_image = 256 * _parts(self.counter_bytes, 256)
        self.scratch_bytes = first_image + self._batch * image_bytes
        parts = {"first_image": first_image, "image_bytes": image_bytes, "marks": marks, "keys": keys}
        self._values = settings_of(plan) | parts
        self.steps: list[Step] = []

    def add(
        self,
        kernel: Callable[..., None],
        options: tuple[Hashable, ...],
        blocks: list[int],
        block: Any,
        *,
        lists_rest: bool = False,
        **listing: int,
    ) -> None:
        """A launch with these blocks for each image."""
        packed = Listing.pack(**dict.fromkeys(Listing.fields, 0) | listing)
        constants = Constants.pack(**self._values, lists_rest=lists_rest, listing=packed)
        self.steps.append(Step(kernel, options, (self._batch, *blocks), block, constants=constants))

    def sort(self, number: int, *, best: int) -> int:
        """Put the least keys of a list in order. Returns the list that then holds them."""
        run, source, target = ordering.FIRST_RUN, number, SPARE
        blocks = min(_parts(self.pixels, run), _MOST_THREADS // ordering.SORTING_THREADS)
        self.add(ordering.sort_runs, (), [blocks], ordering.SORTING_THREADS, counted=number, source=number)
        while run < self.pixels:
            blocks = _parts(min(self.pixels, _MOST_THREADS), ordering.MERGING_THREADS)
            lists = {"counted": number, "source": source, "target": target, "run": run, "best": best}
            self.add(ordering.merge_runs, (), [blocks], ordering.MERGING_THREADS, lists_rest=False, **lists)
            run, source, target = run * ordering.MERGED_RUNS, target, source
        return source


ROUTE = Route("lanewise.superpoint", program)
