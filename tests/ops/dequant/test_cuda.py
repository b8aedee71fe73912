"""Dequant's GPU kernel gives the CPU's bits."""

import itertools

import numpy as np
import pytest

from lanewise.ops import dequant
from tests import harness
from tests.ops.quant.values import CODES, every_code

PAIRS = harness.sample(itertools.product(CODES, ["float32", "float16", "bfloat16"]), ("int8", "float16"))


def check(q, scale, zero_point, dtype, axis=None):
    harness.run_on_device(dequant, [q], dequant.Params(scale=scale, zero_point=zero_point, dtype=dtype, axis=axis))


@pytest.mark.parametrize(("codes", "dtype"), PAIRS)
def test_every_code_with_denormal_and_infinite_results(codes, dtype):
    limits, q = np.iinfo(codes), every_code(codes)
    for scale, zero_point in ((0.0371, 3), (1e-42, limits.min), (1e37, limits.max), (3e-8, 0)):
        check(np.resize(q, max(q.size, 9001)), scale, zero_point, dtype)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_each_channel_has_its_own_scale_in_either_layout(order):
    rng = np.random.default_rng(0)
    q = rng.integers(0, 256, (2, 20, 7, 20), np.uint8).transpose(order)
    check(q, rng.uniform(0.1, 2, 20), rng.integers(0, 256, 20), "float32", axis=1)


@pytest.mark.parametrize(("codes", "dtype"), PAIRS)
def test_stores_have_sixteen_bytes_and_nothing_spills(codes, dtype):
    request = harness.request_for(dequant, [every_code(codes)], dequant.Params(scale=1, dtype=dtype))
    assert harness.wide_accesses(harness.assembled_ptx(dequant, request), "st") == 4
