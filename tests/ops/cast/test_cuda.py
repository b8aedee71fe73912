"""Cast's GPU kernel. `make test-gpu` runs every test_cuda*.py on the card, so they import no more than it has."""

import itertools

import numpy as np
import pytest

import lanewise as lw
from lanewise.ops import cast
from tests import harness
from tests.ops.cast.test_cast import DTYPES, NARROW, awkward


def check(x, dtype, outputs=None, saturate=False, **options):
    harness.run_on_device(cast, [x], cast.Params(dtype=dtype, saturate=saturate), outputs, **options)


def sample(dtype):
    """More than one tile of awkward values."""
    values = awkward(dtype)
    return np.resize(values[::7] if dtype == "float32" else values, max(17001, min(values.size, 65536)))


@pytest.mark.parametrize("dtype", NARROW)
def test_float32_and_each_narrow_format_give_the_bits_of_the_cpu(dtype):
    check(awkward("float32")[::5].copy(), dtype, misaligned=False)
    check(sample(dtype), "float32")


@pytest.mark.full
@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize(("source", "dtype"), list(itertools.product(DTYPES, DTYPES)))
def test_every_pair_gives_the_bits_of_the_cpu(source, dtype, saturate):
    check(np.resize(awkward(source), max(awkward(source).size, 17001)), dtype, saturate=saturate)


def test_saturation_gives_the_bits_of_the_cpu():
    check(sample("bfloat16"), "float8_e4m3fn", saturate=True)


CUBE = np.random.default_rng(0).normal(size=(5, 37, 72)).astype(np.float32)
VIEWS = {
    "empty": CUBE[:0],
    "scalar": CUBE[0, 0, 0, ...],
    "one tile and a bit": CUBE.ravel()[:4099],
    "padded rows": CUBE[:, :36, :64],
    "rows off 16 bytes": CUBE[:, :, :63],
    "transposed": CUBE.transpose(2, 0, 1),
    "reversed": CUBE[::-1, :, ::-2],
    "broadcast": np.broadcast_to(CUBE[:, :, :1], CUBE.shape),
}


@pytest.mark.parametrize("name", VIEWS)
def test_any_strides_of_the_input(name):
    check(VIEWS[name], "float16")


@pytest.mark.parametrize("strides", [(5920, 160, 2), (5402, 146, 2), (2, 10, 370), (-5328, 144, -2)])
def test_any_strides_of_the_output(strides):
    check(CUBE, "float16", [lw.TensorSpec(CUBE.shape, "float16", strides)])


def test_the_wider_side_moves_in_sixteen_bytes_and_nothing_spills():
    def assembled(x, dtype):
        return harness.assembled_ptx(cast, harness.request_for(cast, [x], cast.Params(dtype=dtype)))

    assert harness.wide_accesses(assembled(CUBE, "float8_e4m3fn"), "ld") == 4
    assert harness.wide_accesses(assembled(CUBE[:, :36, :64].astype(np.float16)[:, :30], "float32"), "st") == 4
