"""Scores the rows that the scan lists, and keeps the best finite candidates within the cap."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from lanewise import lang
from lanewise.lang import Value, f32, i32, i64, u8
from lanewise.ops.boxdecode import equations
from lanewise.ops.boxdecode.cpu.rows import CLASS_LANES, Image, Row
from lanewise.ops.boxdecode.cpu.scan import Scan
from lanewise.ops.boxdecode.scratch import Scratch
from lanewise.ops.boxdecode.tables import ALLOWED, RUNS, RunRecord
from lanewise.ops.nms.rotated import hull

_INFINITY = float("inf")


def gather_candidates(image: Image, scratch: Scratch) -> Value:
    """Returns their number. Their keys and boxes are then in the workspace, best first."""
    tally, space, constants = scratch.tally, scratch.space, image.constants
    tally.keys = tally.finite_keys = tally.dropped = tally.truncated = 0
    with lang.loop(constants.runs) as number:
        found = Scan(image, scratch, image.call.table(RUNS, RunRecord)[number]).find()
        with lang.loop(found) as k:
            _examine(image, scratch, scratch.suspects[k])
    with lang.when(tally.keys > constants.max_candidates, likely=False):
        _keep_the_best(image, scratch)
    lang.sort_keys(space.keys, space.spare, tally.keys)
    _drop_non_finite(image, scratch, i64(0), i64(1))
    count: Value = tally.keys
    return count


def row_and_class(image: Image, key: Value) -> tuple[Row, Value]:
    position, bits = lang.key_position(key), image.constants.class_bits
    row = Row(image, position >> bits)
    return row, row.read("label", 0).to(i32) if image.form.has("label") else (position & (1 << bits) - 1).to(i32)


def _examine(image: Image, scratch: Scratch, suspect: Any) -> None:
    form, threshold = image.form, image.constants.score
    row = Row(image, suspect.row.to(i64))
    first, stop = suspect.first_class.to(i64), suspect.stop_class.to(i64)
    if form.gate == "objectness" or form.activation == "softmax":
        first, stop = i64(0), image.constants.classes
    score_of = _score_rule(row, threshold)
    best, best_class = lang.var(f32.x(CLASS_LANES), threshold), lang.var(i32.x(CLASS_LANES))
    with lang.loop(first, stop, CLASS_LANES) as start:
        numbers, is_class = row.classes(start, stop)
        scores = score_of(numbers)
        # A NaN outranks every score, so that it is dropped and counted instead of passing unseen.
        scores = lang.minimum(_INFINITY, scores)
        if form.multi_label:
            with lang.each_set_bit(lang.bitmask((scores > threshold) & is_class)) as lane:
                _offer(scratch, row, start + lane, scores[lane])
        else:
            # Lanes past the last class repeat it, and lose the tie.
            classes = lang.iota(best_class.type) + start.to(i32)
            best_class.value = lang.select(scores > best.value, classes, best_class.value)
            best.value = lang.maximum(best.value, scores)
    if not form.multi_label:
        score = lang.reduce(lang.maximum, best.value)
        lang.next_iteration(score <= threshold)
        winner = lang.reduce(lang.minimum, lang.select(best.value == score, best_class.value, i32.limits[1]))
        _offer(scratch, row, winner.to(i64), score)


def _score_rule(row: Row, threshold: Value) -> Callable[[Value], Value]:
    """From class numbers to scores. Skips to the next suspect if the objectness rules this one out."""
    form = row.form
    if form.activation == "softmax":
        return _softmax(row)
    activated: Callable[[Value], Value] = lang.sigmoid if form.activation == "sigmoid" else lambda number: number
    if not form.has("objectness"):
        return activated
    objectness = activated(row.read("objectness", 0))
    lang.next_iteration(equations.combined(objectness, f32(1), geometric_mean=form.geometric_mean) <= threshold)
    return lambda numbers: equations.combined(objectness, activated(numbers), geometric_mean=form.geometric_mean)


def _softmax(row: Row) -> Callable[[Value], Value]:
    first = lang.minimum(row.constants.background, 0)
    stop = first + row.constants.classes + int(row.form.has_background)
    peaks, sums = lang.var(f32.x(CLASS_LANES), -_INFINITY), lang.var(f32.x(CLASS_LANES))
    with lang.loop(first, stop, CLASS_LANES) as start:
        peaks.value = lang.maximum(peaks.value, row.classes(start, stop)[0])
    peak = lang.reduce(lang.maximum, peaks.value)
    with lang.loop(first, stop, CLASS_LANES) as start:
        logits, is_class = row.classes(start, stop)
        sums.value += lang.select(is_class, lang.exp(logits - peak), 0.0)
    total = lang.reduce(lambda a, b: a + b, sums.value)
    return lambda logits: lang.exp(logits - peak) / total


def _offer(scratch: Scratch, row: Row, channel: Value, score: Value) -> None:
    """Skips to the next iteration of the loop around it if the candidate is not wanted."""
    image, tally, constants = row.image, scratch.tally, row.constants
    class_id, is_sound = channel, score < _INFINITY
    if row.form.has("label"):
        label = row.read("label", 0)
        class_id, is_sound = lang.maximum(label.to(i64), 0), is_sound & (label >= 0.0) & (label < 2.0**31)
    lang.next_iteration(image.call.table(ALLOWED, u8)[lang.minimum(class_id, constants.last_allowed)] == 0)
    if row.form.selection == "peaks":
        lang.next_iteration(~row.is_peak(channel))
    tally.dropped += (~is_sound).to(i64)
    lang.next_iteration(~is_sound)
    with lang.when(tally.keys == constants.key_capacity, likely=False):
        _keep_the_best(image, scratch)
    scratch.space.keys[tally.keys] = lang.score_key(score, row.number << constants.class_bits | channel)
    tally.keys += 1


@lang.function
def _keep_the_best(image: Image, scratch: Scratch) -> None:
    """Non-finite boxes go first, so that none takes a place from a sound one."""
    tally, cap = scratch.tally, image.constants.max_candidates
    _drop_non_finite(image, scratch, tally.finite_keys, i64(0))
    with lang.when(tally.keys > cap):
        lang.sort_keys(scratch.space.keys, scratch.space.spare, tally.keys, best=cap)
        tally.keys, tally.truncated = cap, 1
    tally.finite_keys = tally.keys


@lang.function
def _drop_non_finite(image: Image, scratch: Scratch, first: Value, rank_step: Value) -> None:
    """Decodes the keys from `first` on. Each box is entered at its rank, or with a `rank_step` of 0, forgotten."""
    tally, space, finite = scratch.tally, scratch.space, lang.var(first)
    with lang.loop(first, tally.keys) as k:
        space.keys[finite.value] = key = space.keys[k]
        (row, class_id), rank = row_and_class(image, key), finite.value * rank_step
        is_finite = lang.boolean(True)
        if image.form.has("angle"):
            shape, is_finite = row.rotated()
            space.put_shape(rank, shape)
            corners = f32.x(4)(list(hull(shape)))
        else:
            corners = row.corners()
        space.put(rank, corners, class_id * image.constants.per_class)
        finite.value += (is_finite & lang.all_true(lang.is_finite(corners))).to(i64)
    tally.dropped += tally.keys - finite.value
    tally.keys = finite.value
