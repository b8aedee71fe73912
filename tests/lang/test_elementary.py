"""The error bounds that `exp` and `sigmoid` state, against float64."""

import numpy as np
import pytest

from lanewise import lang
from tests.harness import WIDEST, assert_same_bits
from tests.lang.evaluation import check, operands, vectorised

SIGMOID_ENDS = np.float32(-88.72283)


def both(x):
    return [lang.exp(x), lang.sigmoid(x)]


@pytest.fixture(scope="module")
def evaluate():
    (function,) = vectorised(both, [operands(16, "float32")], WIDEST[0])
    return lambda x: [result.ravel()[: x.size].reshape(x.shape) for result in function(in_rows(x))]


def in_rows(x):
    return (np.resize(x, x.size + -x.size % 16) if x.size % 16 else x).reshape(-1, 16)


def units_of_error(found, exact):
    """In units of float32's last place. The correctly rounded value, which may be infinity, counts as none."""
    unit = np.ldexp(1.0, np.maximum(np.frexp(exact)[1] - 24, -149))
    return np.where(found == exact.astype(np.float32), 0, abs(found - exact) / unit)


def assert_within_bounds(evaluate, codes):
    with np.errstate(all="ignore"):
        x = codes.astype(np.uint32).view(np.float32)
        x = x[x == x]
        (exp, sigmoid), wide = evaluate(x), x.astype(np.float64)
        assert (units_of_error(exp, np.exp(wide)) < 1).all()
        assert (units_of_error(sigmoid, np.where(x < SIGMOID_ENDS, 0, 1 / (1 + np.exp(-wide)))) < 2.5).all()


def test_the_error_bounds_hold_across_the_range(evaluate):
    assert_within_bounds(evaluate, np.arange(0, 2**32, 4099))


@pytest.mark.full
def test_the_error_bounds_hold_for_every_float32(evaluate):
    offsets = np.arange(2**18, dtype=np.uint32)
    for start in range(0, 2**32, offsets.size):
        codes = offsets + np.uint32(start)
        x = codes.view(np.float32)
        if abs(x[-1]) < 2.0**-30 or 128 <= abs(x[0]) < np.inf:
            # Both functions are flat here, so a block with one result is right throughout if its ends are.
            assert all(result.min() == result.max() for result in evaluate(x))
            codes = codes[[0, -1]]
        assert_within_bounds(evaluate, codes)


def test_special_values_are_exact(evaluate):
    exp, sigmoid = evaluate(np.float32([0, -0.0, np.inf, -np.inf, np.nan, 89, -104]))
    assert_same_bits(exp, np.float32([1, 1, np.inf, 0, np.nan, np.inf, 0]))
    assert_same_bits(sigmoid, np.float32([0.5, 0.5, 1, 0, np.nan, 1, 0]))


def test_every_tier_and_width_gives_the_same_bits(evaluate):
    x = np.linspace(-110, 95, 4800, dtype=np.float32)
    check(both, evaluate, [[x], [x.reshape(-1, 3)], [x.reshape(-1, 16)], operands(4, "float32")])
