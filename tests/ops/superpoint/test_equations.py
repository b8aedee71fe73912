import numpy as np

from lanewise import lang
from lanewise.lang import Ptr, f32, i64
from lanewise.lang.native import ctypes_function, load_functions
from lanewise.ops.superpoint.equations import softmax_term


def test_the_softmax_term_is_within_its_stated_error():
    def apply(values: Ptr[f32], count: i64):
        with lang.loop(count) as k:
            values[k] = softmax_term(values[k])

    x = np.concatenate([np.linspace(-87, 0, 1 << 20), -np.geomspace(1e-9, 1, 1 << 18)]).astype(np.float32)
    y = np.concatenate([x, np.float32([0, -87.7, -1e30, -np.inf, np.nan])])
    ctypes_function(apply, *load_functions(apply))(y.ctypes.data, y.size)
    assert (abs(y[: x.size] / np.exp(x.astype(np.float64)) - 1) < 3e-7 - 1e-7 * x).all()
    np.testing.assert_array_equal(y[x.size :], [1, 0, 0, 0, np.nan])
