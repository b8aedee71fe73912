"""Quant's GPU kernel gives the CPU's bits."""

import itertools

import numpy as np
import pytest

from lanewise.ops import quant
from tests import harness
from tests.ops.quant.values import AXES, CODES, near_every_step


def check(x, scale, zero_point, dtype, **options):
    harness.run_on_device(quant, [x], quant.Params(scale=scale, zero_point=zero_point, dtype=dtype, **options))


@pytest.mark.parametrize(
    ("source", "dtype", "rounding"),
    harness.sample(
        itertools.product(["float32", "float16", "bfloat16"], CODES, ["nearest", "toward_zero", "up", "down"]),
        ("float16", "uint8", "nearest"),
        ("float32", "int16", "down"),
    ),
)
def test_values_near_every_step(source, dtype, rounding):
    with np.errstate(all="ignore"):
        x = near_every_step(0.37).astype(source)
    for zero_point in (np.iinfo(dtype).min, 100):
        check(x, 0.37, zero_point, dtype, rounding=rounding)


@pytest.mark.parametrize("scale", [1e-45, 1 / 255, 2.0**125, 3.4e38])
def test_a_value_near_a_tie_is_exact_when_no_neighbour_forces_a_division(scale):
    values = near_every_step(scale, reach=130)
    x = np.zeros((values.size, 4), np.float32)
    x[np.arange(values.size), np.arange(values.size) % 4] = values
    check(x, scale, -2, "int8")


# The last two fill whole tiles with vectors: with a scale for each vector, and for each element.
_AXES = [*AXES, ((2, 3, 40, 36), 1, (0, 1, 2, 3)), ((130, 64), 1, (0, 1))]


@pytest.mark.parametrize(("shape", "axis", "order"), harness.sample(_AXES, *_AXES[-3:]))
def test_each_index_along_an_axis_has_its_own_scale(shape, axis, order):
    rng = np.random.default_rng(2)
    x = rng.standard_normal(shape, np.float32).transpose(order)
    length = x.shape[axis]
    check(x, rng.uniform(0.005, 0.1, length), rng.integers(-50, 50, length), "int8", axis=axis)


def test_scalars_and_empty_tensors():
    check(np.array(2.5, np.float32), 1, 0, "int8")
    check(np.zeros((4, 0), np.float32), [], [], "int8", axis=1)


@pytest.mark.parametrize(
    ("source", "dtype", "axis"),
    harness.sample(
        itertools.product(["float32", "bfloat16"], ["int8", "uint16"], [None, 0, 1]), ("float32", "int8", None)
    ),
)
def test_loads_have_sixteen_bytes_and_nothing_spills(source, dtype, axis):
    request = harness.request_for(quant, [np.zeros((64, 64), source)], quant.Params(scale=1, dtype=dtype, axis=axis))
    assert harness.wide_accesses(harness.assembled_ptx(quant, request), "ld") >= 4
