import pickle

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw
from lanewise import TensorSpec


def test_a_spec_agrees_with_numpy_on_any_view():
    random = np.random.default_rng(0)
    for _ in range(300):
        rank = random.integers(7)
        whole = np.zeros(random.integers(1, 5, rank), random.choice(["uint8", "float16", "int64"]))
        steps = [slice(None, None, step) for step in random.choice([1, 1, 1, -1, 2], rank)]
        view = whole[(*steps, ...)].transpose(random.permutation(rank))
        spec = TensorSpec.of(view)
        assert (spec.shape, spec.dtype, spec.size, spec.itemsize) == (view.shape, view.dtype, view.size, view.itemsize)
        assert spec.dense == view.flags.c_contiguous
        assert spec.extent == tuple(bound - view.ctypes.data for bound in np.lib.array_utils.byte_bounds(view))
        assert TensorSpec.of(spec.empty()) == pickle.loads(pickle.dumps(spec)) == eval(repr(spec)) == spec


def test_spellings_of_one_spec_are_equal():
    spellings = {
        TensorSpec((1, 3), "bfloat16"),
        TensorSpec([1, 3], ml_dtypes.bfloat16, strides=[-999, 2]),
        TensorSpec(np.array([1, 3]), np.dtype(ml_dtypes.bfloat16)),
    }
    assert len(spellings) == 1
    assert spellings.isdisjoint({TensorSpec((1, 3), "float16"), TensorSpec((1, 3), "bfloat16", (0, 4))})


def test_an_empty_tensor_is_dense_and_has_no_extent():
    spec = TensorSpec((5, 0), "float32", (-3, 77))
    assert (spec.size, spec.dense, spec.extent, spec.empty().shape) == (0, True, (0, 0), (5, 0))


def test_a_new_array_starts_on_a_cache_line():
    assert {TensorSpec((n,), "uint8").empty().ctypes.data % 64 for n in range(1, 40)} == {0}


@pytest.mark.parametrize(
    ("arguments", "field", "message"),
    [
        ((3, "uint8"), "shape", "sequence of integers"),
        (((2.0,), "uint8"), "shape", "sequence of integers"),
        (((-1, 3), "uint8"), "shape", "negative"),
        (((1,) * 7, "uint8"), "shape", "at most 6 axes"),
        (((2**46 + 1,), "float32"), "shape", r"2\*\*48"),
        ((np.array([2**32, 2**32]), "uint8"), "shape", r"2\*\*48"),
        (((2**70, 0), "uint8"), "shape", r"2\*\*48"),
        (((2,), "complex64"), "dtype", "must be one of"),
        (((2,), np.dtype(">f4")), "dtype", "native byte order"),
        (((2,), ["float32"]), "dtype", "must be one of"),
        (((2, 2), "uint8", (2,)), "strides", "needs 2 strides"),
        (((2,), "float32", (1,)), "strides", "count bytes"),
        (((2, 2), "uint8", (2**47, -(2**47))), "strides", r"2\*\*48"),
    ],
)
def test_a_bad_spec_names_its_field(arguments, field, message):
    with pytest.raises(lw.InvalidRequest, match=message) as refusal:
        TensorSpec(*arguments)
    assert refusal.value.field == field
