"""The parts of one thread's scratch. Admission sizes them for the widest tier; none grows with a frame's area."""

from __future__ import annotations

from itertools import accumulate
from typing import NamedTuple

from lanewise.ops.preproc.filters import FILTERS
from lanewise.ops.preproc.request import MAX_SIDE, Params

MOST_LANES = 32
"""Pixels in a block, on the widest tier."""
MARGIN = 256
"""Bytes that vectors may reach on either side of the samples of a staged row."""
MOST_SLOTS = 256
# Beyond this, keeping resized rows for the next output row is worth less than the cache that they would take.
_ROW_CACHE_BYTES = 1 << 19


class Scratch(NamedTuple):
    """Where each part starts, in bytes."""

    starts: int
    """The first tap of each visible column."""
    offsets: int
    masks: int
    """With `offsets`: the windows that fetch each column's taps."""
    weights: int
    ends: int
    """Where each block's weights end, if their number varies."""
    rows: int
    """`slots` rows that are resized along x, then one finished row."""
    sums: int
    stages: int
    """Three source rows, for those that cannot be read where they lie, each `stage_bytes` long."""
    spares: int
    """Three rows of a plane, for those that a vector could overrun, each `stage_bytes` long."""
    size: int
    stage_bytes: int
    slots: int


def plan_scratch(params: Params, width: int, placement: tuple[int, ...] | None) -> Scratch:
    """`placement` is None for regions, which may have any size."""
    columns = width + -width % MOST_LANES
    row_bytes = 2 * params.channels * columns
    source_width, source_height = placement[2:4] if placement else (MAX_SIDE, MAX_SIDE)
    taps, weights, slots = 2, columns, 2
    if filter := FILTERS.get(params.resize):
        scaled_width, scaled_height = placement[6:] if placement else (1, 1)
        taps = filter.most_taps(source_width, scaled_width) + 1
        weights = columns * taps
        if not placement:
            # The more columns a region is resized to, the fewer taps each has.
            weights = min(weights, MOST_LANES * taps + 4 * MAX_SIDE + 8 * columns)
        wanted = min(filter.most_taps(source_height, scaled_height), max(_ROW_CACHE_BYTES // row_bytes, 8))
        slots = min(1 << max(wanted - 1, 1).bit_length(), MOST_SLOTS)
    stage_bytes = _whole_lines(4 * (source_width + taps) + 8 * MARGIN)
    sums = 4 * max(params.channels * columns, stage_bytes) if filter else 0
    tables = (4 * columns, 4 * columns, 16 * columns, 4 * weights, columns + 8)
    parts = (*tables, (slots + 1) * row_bytes, sums, 3 * stage_bytes, 3 * stage_bytes)
    return Scratch._make((*accumulate(map(_whole_lines, parts), initial=0), stage_bytes, slots))


def _whole_lines(size: int) -> int:
    return size + -size % 64
