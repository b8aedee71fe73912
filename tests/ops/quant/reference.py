"""Quant and Dequant by NumPy, and by ONNX Runtime."""

import numpy as np

_ROUND = {"nearest": np.rint, "toward_zero": np.trunc, "up": np.ceil, "down": np.floor}


def _along(numbers, dtype, axis, rank):
    shape = [-1 if axis is not None and k == axis % rank else 1 for k in range(rank)]
    return np.asarray(numbers, dtype).reshape(shape)


def quantize(x, scale, zero_point, dtype, axis=None, rounding="nearest"):
    with np.errstate(all="ignore"):
        whole = _ROUND[rounding](x.astype(np.float32) / _along(scale, np.float32, axis, x.ndim))
        code = np.where(np.isnan(whole), 0, whole).astype(np.float64) + _along(zero_point, np.int64, axis, x.ndim)
    return np.asarray(np.clip(code, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


def dequantize(q, scale, zero_point, dtype="float32", axis=None):
    steps = q.astype(np.int64) - _along(zero_point, np.int64, axis, q.ndim)
    with np.errstate(all="ignore"):
        return np.asarray((steps.astype(np.float32) * _along(scale, np.float32, axis, q.ndim)).astype(dtype))


def onnx_runtime(op, x, scale, zero_point, dtype, axis=None):
    from benchmarks.harness.inputs import onnx_node

    constants = {"scale": scale, "zero_point": zero_point}
    return onnx_node(op, {"x": x}, constants, dtype, axis=axis or 0).run(None, {"x": x})[0]
