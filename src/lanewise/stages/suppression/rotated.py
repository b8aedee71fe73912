"""Rotated boxes: their hull, the exact area that two of them share, and their ProbIoU."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.lang import Value, f32, f64, i32
from lanewise.stages.placement import PYTHON
from lanewise.stages.suppression.upright import Box

_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(6)]


class Rotated(NamedTuple):
    """A rotated box, in float32, though the centre may be float64."""

    x: Value
    y: Value
    half_width: Value
    half_height: Value
    cos: Value
    sin: Value


def rotated_box(x: Value, y: Value, width: Value, height: Value, angle: Value) -> Rotated:
    """The box of this centre, size and angle. A negative side counts as 0."""
    return Rotated(x, y, lang.maximum(width, 0.0) * 0.5, lang.maximum(height, 0.0) * 0.5, *cos_and_sin(angle))


def cos_and_sin(angle: Value) -> tuple[Value, Value]:
    """The cosine and sine, by series in float64 about the nearest quarter turn, rounded to float32."""
    turns = angle.to(f64) * (2 / math.pi)
    quarter = lang.rint(turns)
    rest = (turns - quarter) * (math.pi / 2)
    cos = lang.polynomial(rest * rest, _COSINE).to(f32)
    sin = (lang.polynomial(rest * rest, _SINE) * rest).to(f32)
    quadrant = quarter.to(i32)
    is_odd = (quadrant & 1) != 0
    sign = lang.select((quadrant & 2) != 0, f32(-1), 1.0)
    return lang.select(is_odd, -sin, cos) * sign, lang.select(is_odd, cos, sin) * sign


def hull(box: Rotated) -> Box:
    reach_x = box.half_width * abs(box.cos) + box.half_height * abs(box.sin)
    reach_y = box.half_width * abs(box.sin) + box.half_height * abs(box.cos)
    return _around(box, reach_x, reach_y)


def _around(box: Rotated, reach_x: Value, reach_y: Value) -> Box:
    reach_x = reach_x.to(box.x.type)
    reach_y = reach_y.to(box.y.type)
    return Box(box.x - reach_x, box.y - reach_y, box.x + reach_x, box.y + reach_y)


def rotated_area(box: Rotated) -> Value:
    return box.half_width * box.half_height * 4.0


def rotated_overlap(a: Rotated, b: Rotated) -> Value:
    """The shared area, as the integral of y dx round `b` with x and y clamped to `a`, in `a`'s own axes.

    Unlike polygon clipping it has no cases, so edges that coincide or only touch need no care. A lane is an edge.
    """
    dx = (b.x - a.x).to(f32)
    dy = (b.y - a.y).to(f32)
    cos = b.cos * a.cos + b.sin * a.sin
    sin = b.sin * a.cos - b.cos * a.sin
    along = f32.x(4)([-1, 1, 1, -1]) * b.half_width
    across = f32.x(4)([1, 1, -1, -1]) * b.half_height
    x0 = (dx * a.cos + dy * a.sin) + (along * cos - across * sin)
    y0 = (dy * a.cos - dx * a.sin) + (along * sin + across * cos)
    x1 = lang.shuffle(x0, (1, 2, 3, 0))
    y1 = lang.shuffle(y0, (1, 2, 3, 0))
    start, stop = (lang.clamp(x, -a.half_width, a.half_width) for x in (x0, x1))
    first, last = (y0 + (y1 - y0) * ((x - x0) / (x1 - x0)) for x in (start, stop))
    strips = lang.select(start == stop, 0.0, (stop - start) * _mean_clamped(first, last, a.half_height))
    shared = lang.reduce(lambda p, q: p + q, strips)
    return lang.minimum(shared, lang.minimum(rotated_area(a), rotated_area(b)))


def _mean_clamped(first: Value, last: Value, limit: Value) -> Value:
    """The mean of y clamped to within `limit` of 0, as y goes evenly from `first` to `last`."""
    low = lang.minimum(first, last)
    high = lang.maximum(first, last)
    bottom = lang.clamp(low, -limit, limit)
    top = lang.clamp(high, -limit, limit)
    below = lang.minimum(high, -limit) - lang.minimum(low, -limit)
    above = lang.maximum(high, limit) - lang.maximum(low, limit)
    whole = below + (top - bottom) + above
    return lang.select(whole > 0.0, ((above - below) * limit + (top - bottom) * (top + bottom) * 0.5) / whole, bottom)


def _variances(box: Rotated) -> tuple[Value, Value]:
    """The variances of a point that is spread evenly over the box, along its width and along its height."""
    return box.half_width * box.half_width / 3.0, box.half_height * box.half_height / 3.0


def probiou(a: Rotated, b: Rotated) -> Value:
    """One less the Hellinger distance between the Gaussians that have the boxes' means and covariances.

    Written in each box's own axes, every sum has only positive terms, so thin boxes lose no precision.
    """
    a_along, a_across = _variances(a)
    b_along, b_across = _variances(b)
    cos = b.cos * a.cos + b.sin * a.sin
    sin = b.sin * a.cos - b.cos * a.sin
    # Of the sum of the two covariances.
    determinant = (
        (a_along * a_across + b_along * b_across)
        + cos * cos * (a_along * b_across + a_across * b_along)
        + sin * sin * (a_along * b_along + a_across * b_across)
    )
    dx, dy = b.x - a.x, b.y - a.y
    distance = (_adjugate_form(a, dx, dy) + _adjugate_form(b, dx, dy)) / determinant * 0.25
    likeness = rotated_area(a) * rotated_area(b) / 36.0 / determinant
    bhattacharyya = lang.exp(-distance) * lang.sqrt(likeness)
    return 1.0 - lang.sqrt(1.0 - lang.select(bhattacharyya > 1.0, 1.0, bhattacharyya))


def _adjugate_form(box: Rotated, dx: Value, dy: Value) -> Value:
    along, across = _variances(box)
    u = dx * box.cos + dy * box.sin
    v = dy * box.cos - dx * box.sin
    return across * u * u + along * v * v


def probiou_reach(threshold: Any, numbers: Any = PYTHON) -> Any:
    """Two boxes whose ProbIoU is above `threshold` are nearer than this times the sum of their deviations.

    The Bhattacharyya coefficient is at most `exp(-dx**2 / 4 / (variance_a + variance_b))`, along any axis.
    """
    # Float32 cannot tell a smaller coefficient from 0.
    coefficient = numbers.maximum(1 - (1 - threshold) * (1 - threshold), 2.0**-26)
    return 2 * numbers.sqrt(-numbers.log(coefficient * 0.99))


def probiou_bounds(box: Rotated, reach: Value) -> Box:
    """The upright box of `reach` deviations each way."""
    along, across = _variances(box)
    deviation_x = lang.sqrt(along * box.cos * box.cos + across * box.sin * box.sin)
    deviation_y = lang.sqrt(along * box.sin * box.sin + across * box.cos * box.cos)
    return _around(box, deviation_x * reach, deviation_y * reach)
