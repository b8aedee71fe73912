"""Arithmetic that loses nothing a rounding needs. A result is the nearest float64 and the sign of its error."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from lanewise.ptx.emulator.lanes import Array
from lanewise.ptx.emulator.scalar.formats import to_odd

Result: TypeAlias = tuple[Array, Array]

# Between these sizes, no step of an error-free transformation overflows or underflows.
_TINY, _HUGE = 2.0**-400, 2.0**400


def two_sum(a: Array, b: Array) -> Result:
    """Knuth's sum, whose error is exact. The error of an infinity is NaN, which moves no rounding."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _two_product(a: Array, b: Array) -> Result:
    """Dekker's product, whose error is exact."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(value: Array) -> Result:
    scaled = value * (2.0**27 + 1)
    high = scaled - (scaled - value)
    return high, value - high


def fma(a: Array, b: Array, c: Array) -> Result:
    """Boldo and Melquiond's emulation: the two small terms are added with rounding to odd."""
    product, product_error = _two_product(a, b)
    total, total_error = two_sum(c, product)
    nearest, error = two_sum(total, to_odd(*two_sum(total_error, product_error)))
    # A finite product may overflow in float64, and yet it cannot cancel an infinite addend.
    plain = np.where(np.isinf(c) & np.isfinite(a) & np.isfinite(b), c, product + c)
    ordinary = np.isfinite(a) & np.isfinite(b) & np.isfinite(c) & (a != 0) & (b != 0)
    nearest, error = np.where(ordinary & (nearest != 0), nearest, plain), np.where(ordinary, error, 0)
    return _redo_extremes(nearest, error, ordinary, lambda x, y, z: x * y + z, a, b, c)


def divide(a: Array, b: Array) -> Result:
    nearest = a / b
    product, product_error = _two_product(nearest, b)
    ordinary = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    error = np.where(ordinary, (a - product - product_error) * np.sign(b), 0)
    return _redo_extremes(nearest, error, ordinary, lambda x, y: x / y, a, b)


def sqrt(a: Array) -> Result:
    mantissas, exponents = np.frexp(a)
    scaled = np.ldexp(mantissas, exponents & 1)
    root = np.sqrt(scaled)
    square, square_error = _two_product(root, root)
    return np.sqrt(a), scaled - square - square_error


def from_integer(values: Array) -> Result:
    return two_sum((values >> 32).astype(np.float64) * 2.0**32, (values & 0xFFFF_FFFF).astype(np.float64))


def _redo_extremes(
    nearest: Array, error: Array, ordinary: Array, formula: Callable[..., Fraction], *operands: Array
) -> Result:
    """Works out with fractions the few results whose operands are very large or very small."""
    spread = np.broadcast_arrays(*operands)
    sizes = np.abs(spread)
    extreme = ordinary & ((sizes > _HUGE) | ((sizes < _TINY) & (sizes > 0))).any(axis=0)
    for index in zip(*np.nonzero(extreme), strict=True):
        value = formula(*(Fraction(operand[index]) for operand in spread))
        try:
            rounded = float(value)
        except OverflowError:
            rounded = math.inf if value > 0 else -math.inf
        nearest[index], error[index] = rounded, (value > rounded) - (value < rounded)
    return nearest, error
