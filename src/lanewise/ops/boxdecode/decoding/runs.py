"""Plans the scan: evenly spaced runs of rows, each with the least raw code that can give a candidate.

An export learns its score and its canvas only when it is called, so the last three functions plan in traced code.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise import lang
from lanewise.authoring import numpy_dtype
from lanewise.lang import Pointer, Value, Var, f32, f64, i16, i32, i64
from lanewise.ops.boxdecode.decoding.equations import OBJECTNESS_POWER
from lanewise.ops.boxdecode.decoding.tables import RUN_ROWS, Access, Field, RunRecord
from lanewise.ops.boxdecode.heads.layout import Heads, Level
from lanewise.ops.boxdecode.profile import Part
from lanewise.stages.placement import PYTHON

ROW_VECTOR_BYTES = 32
_CACHE_LINE = 64
_LEAST_CUTOFF = 1e-30


class _Run(NamedTuple):
    port: int
    offset: int
    length: int
    step: int
    channel: int
    first_row: int
    row_step: int
    least: int
    flip: int


def plan_scan(heads: Heads) -> tuple[Access, bytes]:
    """How to read the score channel, and the packed `RunRecord`s."""
    score_channel = _score_channel(heads)
    dtype = numpy_dtype(heads.dtypes[score_channel])
    runs = []
    for level in heads.levels:
        field = level.fields[score_channel]
        test = _least_code(heads, field, dtype)
        for offset, length, step, row, row_step in _spans(level, field, heads.profile.anchor_major):
            for skipped in range(0, length, RUN_ROWS):
                start = offset + skipped * step
                first_row = row + skipped * row_step
                count = min(length - skipped, RUN_ROWS)
                runs.append(_Run(field.port, start, count, step, field.channel, first_row, row_step, *test))
    row_bytes = dtype.itemsize * (heads.classes if score_channel == "classes" else 1)
    access: Access = "far" if all(abs(run.step) >= _CACHE_LINE for run in runs) else "near"
    if all(run.step == dtype.itemsize or run.length == 1 for run in runs):
        access = "planes"
    elif row_bytes >= ROW_VECTOR_BYTES and all(run.channel == dtype.itemsize for run in runs):
        access = "rows"
    return access, b"".join(RunRecord.layout.pack(*run) for run in runs)


def _score_channel(heads: Heads) -> Part:
    return "objectness" if "objectness" in heads.dtypes else "classes"


def lengths_of(runs: NDArray[np.uint8]) -> list[int]:
    """The rows in each of the packed `RunRecord`s."""
    return [_Run(*fields).length for fields in RunRecord.layout.iter_unpack(runs.tobytes())]


def _spans(level: Level, field: Field, anchor_major: bool) -> Iterator[tuple[int, int, int, int, int]]:
    """Offset, length, step, first row and row step. Lines and anchors that continue one another become one span."""
    cell_rows, anchor_rows = (1, level.cells) if anchor_major else (level.anchors, 1)
    is_seamless = level.lines == 1 or field.line == level.columns * field.cell
    lines, cells = (1, level.cells) if is_seamless else (level.lines, level.columns)
    for line in range(lines):
        offset = field.offset + line * field.line
        row = level.first_row + line * cells * cell_rows
        if not anchor_major and field.cell == level.anchors * field.anchor:
            yield offset, cells * level.anchors, field.anchor, row, 1
        else:
            for anchor in range(level.anchors):
                yield offset + anchor * field.anchor, cells, field.cell, row + anchor * anchor_rows, cell_rows


def _cutoff(numbers: Any, heads: Heads, score: Any) -> Any:
    """No number at or below this gives a candidate. With softmax the number is a logit less the background's.

    The margins are far wider than any rounding error; what they let through is then scored exactly.
    """
    profile = heads.profile
    cutoff = score
    if _score_channel(heads) == "objectness" and profile.combine != "product":
        cutoff = numbers.pow(cutoff, 1 / OBJECTNESS_POWER[profile.combine]) * 0.999
    if profile.activation == "none":
        return cutoff
    lowered = numbers.maximum(cutoff, _LEAST_CUTOFF) * 0.999
    logit = numbers.log(lowered / (1 - lowered))
    has_no_bound = (cutoff < _LEAST_CUTOFF) | (profile.activation == "softmax" and profile.background == "none")
    return numbers.select(has_no_bound, -math.inf, logit - 0.001 * abs(logit))


def _least_code(heads: Heads, field: Field, dtype: np.dtype[np.generic]) -> tuple[int, int]:
    cutoff = _cutoff(PYTHON, heads, float(np.float32(heads.params.score)))
    if heads.profile.activation == "softmax" and heads.profile.background != "none":
        cutoff = cutoff / field.scale
        dtype = np.dtype(np.float32)
    elif dtype == np.float64:
        dtype = np.dtype(np.float32)
    elif dtype.itemsize == 1:
        codes = np.sort(np.arange(256, dtype=np.uint8).view(dtype)).astype(np.float32)
        too_low = np.count_nonzero((codes - np.float32(field.zero_point)) * np.float32(field.scale) <= cutoff)
        return int(codes[min(int(too_low), 255)]), 0
    # As signed integers, positive floats are in order. Negative ones are too, once their other bits are flipped.
    bits = int(np.array(np.float32(cutoff + 0.0), dtype).view(f"i{dtype.itemsize}"))
    flip = (1 << (8 * dtype.itemsize - 1)) - 1 if bits < 0 else 0
    return bits ^ flip, flip


def packed_spans(heads: Heads, number: int) -> bytes:
    """One level's runs before they are cut to `RUN_ROWS`, and with no code to test against."""
    level = heads.levels[number]
    field = level.fields[_score_channel(heads)]
    spans = _spans(level, field, heads.profile.anchor_major)
    runs = [
        _Run(field.port, offset, length, step, field.channel, row, row_step, least=0, flip=0)
        for offset, length, step, row, row_step in spans
    ]
    return b"".join(RunRecord.layout.pack(*run) for run in runs)


def traced_least_code(numbers: Any, heads: Heads, level: Level, score: Value) -> tuple[Value, Value]:
    """`_least_code` for an f32 score."""
    field = level.fields[_score_channel(heads)]
    element = lang.element_type(heads.dtypes[_score_channel(heads)])
    cutoff = _cutoff(numbers, heads, score.to(f64))
    if heads.profile.activation == "softmax" and heads.profile.background != "none":
        cutoff = cutoff / field.scale
        element = f32
    elif element == f64:
        element = f32
    elif element.is_integer:
        lowest, highest = element.limits
        least = lang.var(i32, lowest)
        with lang.loop(i32(lowest), i32(highest)) as code:
            least.value += ((code.to(f32) - field.zero_point) * field.scale <= cutoff.to(f32)).to(i32)
        return least.value, i32(0)
    bits = (cutoff + 0.0).to(f32).to(element).view(i16 if element.bits == 16 else i32).to(i32)
    flip = lang.select(bits < 0, i32((1 << (element.bits - 1)) - 1), 0)
    return bits ^ flip, flip


def write_runs(span: Any, test: tuple[Value, Value], table: Pointer, count: Var) -> None:
    """Cuts a span into runs, and adds them to the `count` that are in the table."""
    with lang.loop(i64(0), span.count, RUN_ROWS) as skipped:
        run = table[count.value]
        for name in ("port", "step", "channel", "row_step"):
            setattr(run, name, getattr(span, name))
        run.offset = span.offset + skipped * span.step
        run.first_row = span.first_row + skipped * span.row_step
        run.count = lang.minimum(span.count - skipped, RUN_ROWS)
        run.least, run.flip = test
        count.value += 1
