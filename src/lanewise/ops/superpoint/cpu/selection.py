"""Finds the best points of the heat map.

A pixel's fate depends only on pixels that are at least as hot. So pixels below the threshold are never visited, and
where `max_points` will be reached, a higher threshold finds the same best points sooner.

Probabilities are compared as i32, which keeps their order. Suppressing a pixel sets its sign bit.
"""

from __future__ import annotations

from lanewise import lang
from lanewise.lang import Value, f32, i32, i64, u64
from lanewise.ops.superpoint.cpu.heatmap import DROPPED
from lanewise.ops.superpoint.cpu.image import HostImage
from lanewise.ops.superpoint.cpu.windows import Heat
from lanewise.ops.superpoint.equations import CELL, pack_position, unpack_position
from lanewise.ops.superpoint.points import ROUNDS, judge
from lanewise.ops.superpoint.scratch import Verdict

_CELLS_A_GRAIN = 1500
# Peaks are counted in 16 bins an octave, up to the bits of 1.0.
_BIN_SHIFT = 19
_BINS = (0x3F800000 >> _BIN_SHIFT) + 1

# A cell has more local maxima than this only on a plateau, where reading the window of each would be slow.
_MOST_WITHOUT_TIES = 16
_INNER_COLUMNS = 0x7E7E7E7E7E7E7E7E


def select_points(image: HostImage) -> tuple[Value, Value]:
    """Leave the best points' keys in order at the start of `keys`.

    Returns their number, which is above `max_points` if there are more, and the number of things dropped.
    """
    constants = image.constants
    heat = Heat.of(image)
    dropped = lang.var(i64)
    lowest = (constants.score + 0.0).view(i32)
    # XFeat's scores are not its probabilities, so its best points may be anywhere above the threshold.
    threshold = lang.var(lowest if image.profile == "xfeat" else lang.maximum(_guess_threshold(image), lowest))
    points = _Points(image, dropped)
    with lang.loop_while():
        cells = _list_active_cells(image, threshold.value, dropped)
        points.count.value = 0
        search = _select_greedily if image.profile == "superpoint_greedy" else _select_maxima
        search(image, heat, cells, threshold.value, points)
        lang.exit_loop((points.count.value > constants.max_points) | (threshold.value == lowest))
        heat.restore(CELL * constants.rows)
        threshold.value = lowest
    points.sort()
    return points.count.value, dropped.value


def _guess_threshold(image: HostImage) -> Value:
    """A threshold that leaves about two cells for each point that is wanted."""
    constants = image.constants
    peaks = image.shared("peaks", i32)
    bins = lang.local(i32, _BINS)
    lang.zero_bytes(bins, 4 * _BINS)
    with lang.loop(constants.rows * constants.span) as cell:
        bins[lang.maximum(peaks[cell], 0) >> _BIN_SHIFT] += 1
    missing = lang.var(2 * constants.max_points + 16)
    level = lang.var(i32, _BINS)
    with lang.loop_while(lambda: (missing.value > 0) & (level.value > 0)):
        level.value -= 1
        missing.value -= bins[level.value].to(i64)
    bits: Value = level.value << _BIN_SHIFT
    return bits


def _list_active_cells(image: HostImage, threshold: Value, dropped: lang.Var) -> Value:
    """Fill `active` with the corners of the cells that have a pixel above the threshold, and count them."""
    constants = image.constants
    peaks = image.shared("peaks", f32)
    active = image.shared("active", i32)
    count = lang.var(i64)
    dropped.value = 0
    with lang.loop(constants.rows) as row, lang.loop(constants.columns) as column:
        peak = peaks[row * constants.span + column]
        active[count.value] = (CELL * pack_position(column, row)).to(i32)
        count.value += (peak.view(i32) > threshold).to(i64)
        dropped.value += (peak == DROPPED).to(i64)
    total: Value = count.value
    return total


def _select_maxima(image: HostImage, heat: Heat, cells: Value, threshold: Value, points: _Points) -> None:
    """Each round keeps the pixels that nothing in their window beats, and then suppresses those windows."""
    active = image.shared("active", i32)
    verdicts = image.shared("verdicts", Verdict)
    rounds = ROUNDS[image.profile]
    remaining = lang.var(cells)
    with lang.loop(rounds) as turn:
        count = remaining.value
        remaining.value = 0
        with image.call.bands(count, grain=_CELLS_A_GRAIN) as band, lang.loop(band.start, band.stop) as k:
            corner = active[k].to(i64)
            kept = lang.var(u64)
            above, unbeaten = heat.above_and_unbeaten(corner, threshold)
            candidates = above & unbeaten
            with lang.when(lang.count_ones(candidates) > _MOST_WITHOUT_TIES, likely=False):
                kept.value = candidates & heat.above(corner, _highest_near(image, corner) - 1)
            with lang.each_set_bit(candidates & ~kept.value) as bit:
                kept.value |= heat.is_maximum(_pixel(corner, bit)).to(u64) << bit.to(u64)
            verdicts[k].kept = kept.value
            verdicts[k].waiting = above & ~kept.value
        with lang.loop(count) as k:
            corner = active[k]
            with lang.each_set_bit(verdicts[k].kept) as bit:
                position = _pixel(corner.to(i64), bit)
                points.add(position, heat.probability(position))
            with lang.when(turn < rounds - 1), lang.each_set_bit(_ends_of_runs(verdicts[k].kept, heat.radius)) as bit:
                heat.suppress(_pixel(corner.to(i64), bit))
            active[remaining.value] = corner
            remaining.value += (verdicts[k].waiting != 0).to(i64)


def _highest_near(image: HostImage, corner: Value) -> Value:
    """The bits of the highest peak in the cells that a cell's windows touch. What equals it needs no window read."""
    constants = image.constants
    peaks = image.shared("peaks", i32)
    column, row = (pixel // CELL for pixel in unpack_position(corner))
    reach = lang.ceil_div(constants.radius, CELL)
    highest = lang.var(i32)
    with lang.loop(lang.maximum(row - reach, 0), lang.minimum(row + reach + 1, constants.rows)) as y:
        with lang.loop(lang.maximum(column - reach, 0), lang.minimum(column + reach + 1, constants.columns)) as x:
            highest.value = lang.maximum(highest.value, peaks[y * constants.span + x])
    bits: Value = highest.value
    return bits


def _ends_of_runs(kept: Value, radius: Value) -> Value:
    """The kept pixels of a cell whose windows together cover those of all.

    From a radius of 3 on, the windows of a run's two ends meet, even if it crosses the whole cell.
    """
    across = kept & ~((kept << 1) & (kept >> 1) & _INNER_COLUMNS)
    corners = across & ~((across << CELL) & (across >> CELL))
    return lang.select(radius >= 3, corners, kept)


def _select_greedily(image: HostImage, heat: Heat, cells: Value, threshold: Value, points: _Points) -> None:
    active = image.shared("active", i32)
    keys = image.shared("keys", u64)
    count = lang.var(i64)
    with lang.loop(cells) as k:
        corner = active[k].to(i64)
        with lang.each_set_bit(heat.above(corner, threshold)) as bit:
            position = _pixel(corner, bit)
            keys[count.value] = lang.score_key(heat.probability(position), position)
            count.value += 1
    lang.sort_keys(keys, image.shared("spare", u64), count.value)
    # The points overwrite the candidates that have been passed.
    with lang.loop(count.value) as k:
        lang.exit_loop(points.count.value > image.constants.max_points)
        position = lang.key_position(keys[k])
        with lang.when(heat.at(position)[0] > 0):
            points.add(position, heat.probability(position))
            heat.suppress(position)


def _pixel(corner: Value, bit: Value) -> Value:
    return corner + pack_position(bit % CELL, bit // CELL)


class _Points:
    """The keys of the points found so far. When they fill their memory, only the best stay."""

    def __init__(self, image: HostImage, dropped: lang.Var) -> None:
        self._image = image
        self._dropped = dropped
        self.count = lang.var(i64)

    def add(self, position: Value, probability: Value) -> None:
        image = self._image
        constants = self._image.constants
        reliability = image.heads[2] if image.profile == "xfeat" else None
        score, counts, is_dropped = judge(constants, image.placement, reliability, position, probability)
        self._dropped.value += is_dropped.to(i64)
        image.shared("keys", u64)[self.count.value] = lang.score_key(score, position)
        self.count.value += counts.to(i64)
        with lang.when(self.count.value == constants.key_capacity, likely=False):
            self.sort()

    def sort(self) -> None:
        image = self._image
        most = self._image.constants.max_points + 1
        lang.sort_keys(image.shared("keys", u64), image.shared("spare", u64), self.count.value, best=most)
        self.count.value = lang.minimum(self.count.value, most)
