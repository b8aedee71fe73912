"""Elementary functions as fixed polynomials, so that every target gives the same bits."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.lang.arithmetic import clamp, round_small
from lanewise.lang.types import f32
from lanewise.lang.values import Value, coerce

_LOG2_E = 1.4426950408889634
# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = 0.6931471805599453 - _LN2_HIGH
# A minimax fit of (e**r - 1 - r) / r**2 for |r| <= ln(2) / 2, lowest power first.
_EXP_TAIL = (0.49999994, 0.1666652, 0.041668393, 0.008368781, 0.0013814467)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The sum of `coefficients[k] * x**k`, by Horner's rule."""
    total: Value = x.type(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def exp(x: Value) -> Value:
    """e**x for f32, within 1 unit in the last place. It overflows to infinity and underflows gradually."""
    x = clamp(coerce(x, x.type.of(f32)), -104.0, 89.0)
    n = round_small(x * _LOG2_E)
    r = (x - n.to(f32) * _LN2_HIGH) - n.to(f32) * _LN2_LOW
    near_one = (polynomial(r, _EXP_TAIL) * (r * r) + r) + 1.0
    # 2**n itself may be out of range where the result is not.
    return near_one * _power_of_two(n >> 1) * _power_of_two(n - (n >> 1))


def sigmoid(x: Value) -> Value:
    """1 / (1 + exp(-x)), within 2.5 units in the last place. Below -88.72, where it would be denormal, it is 0."""
    return 1.0 / (1.0 + exp(-x))


def _power_of_two(exponent: Value) -> Value:
    return (exponent + 127 << 23).view(f32)
