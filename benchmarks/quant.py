"""Quant beside ONNX Runtime and NumPy."""

from functools import partial

import numpy as np

import lanewise as lw
from benchmarks.cast import FEATURES, TENSOR, planes
from benchmarks.harness import Race, case, gpu, optional, prepared
from benchmarks.harness.inputs import aligned, normal, onnx_node

torch = optional("torch")

ROUND = {"nearest": np.rint, "down": np.floor}


def bound_node(op, x, scale, zero_point, dtype, axis):
    """One ONNX Runtime node that writes to a reused buffer."""
    session = onnx_node(op, {"x": x}, {"scale": scale, "zero": zero_point}, dtype, axis=axis or 0)
    binding, result = session.io_binding(), aligned(x.shape, dtype)
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, result.dtype.type, result.shape, result.ctypes.data)
    return lambda: (session.run_with_iobinding(binding), result)


def affine(shape, axis, codes):
    """The scale and the zero point, then both shaped to broadcast."""
    if axis is None:
        scale, zero_point = np.float32(0.02 if np.dtype(codes).itemsize == 1 else 2e-4), np.dtype(codes).type(3)
        return scale, zero_point, scale, np.float32(zero_point)
    scale, zero_point = np.linspace(0.01, 0.04, shape[axis], dtype=np.float32), np.full(shape[axis], 3, codes)
    along = [-1 if k == axis else 1 for k in range(len(shape))]
    return scale, zero_point, scale.reshape(along), np.float32(zero_point).reshape(along)


@case("quant/small", "int8", shape=(4, 8, 8))
@case("quant/nhwc-to-nchw-64", "int8", shape=FEATURES, channels_last=True)
@case("quant/nhwc-to-nchw", "int8", channels_last=True)
@case("quant/per-last-axis", "int8", shape=FEATURES[::-1], axis=2)
@case("quant/per-axis", "int8", shape=FEATURES, axis=0)
@case("quant/down", "int8", rounding="down")
@case("quant/from-bfloat16", "int8", source="bfloat16")
@case("quant/from-float16", "int8", source="float16")
@case("quant/uint16", "uint16")
@case("quant/int16", "int16")
@case("quant/uint8", "uint8")
@case("quant/int8", "int8")
def quantize(dtype, source="float32", shape=TENSOR, axis=None, rounding="nearest", channels_last=False):
    x, limits = planes(shape, source, channels_last), np.iinfo(dtype)
    x[...] = normal(*shape)
    scale, zero_point, divisor, offset = affine(shape, axis, dtype)
    out, theirs, work = aligned(shape, dtype), aligned(shape, dtype), aligned(shape, "float32")

    def numpy():
        np.add(ROUND[rounding](np.divide(x, divisor, out=work), out=work), offset, out=work)
        return np.clip(work, limits.min, limits.max, out=theirs, casting="unsafe")

    peers = {"numpy": numpy}
    if rounding == "nearest" and source != "bfloat16" and not channels_last:
        # Its scale has the input's type.
        node = partial(bound_node, "QuantizeLinear", x, scale.astype(source), zero_point, dtype, axis)
        peers["onnxruntime"] = prepared(node)
    return Race(
        ours=lambda: lw.quantize(x, scale, zero_point, dtype, axis, out, rounding=rounding),
        peers=peers,
        verify=lambda result: np.testing.assert_array_equal(result, numpy()),
        read=x.nbytes,
        written=out.nbytes,
    )


@case("cuda/quant/one-image", shape=TENSOR)
@case("cuda/quant/per-axis", axis=1)
@case("cuda/quant/from-float16", source="float16")
@case("cuda/quant/int8")
def quantize_on_gpu(source="float32", shape=(64, *TENSOR), axis=None):
    gpu.runtime()
    x = normal(*shape).astype(source)
    scale, zero_point, *_ = affine(shape, axis, "int8")
    params = {"scale": scale.tolist(), "zero_point": zero_point.tolist(), "axis": axis, "dtype": "int8"}

    def pytorch(x):
        if axis is None:
            return lambda: torch.quantize_per_tensor(x.float(), scale.item(), zero_point.item(), torch.qint8)
        scales, zero_points = (torch.tensor(each.tolist(), device=x.device) for each in (scale, zero_point))
        return lambda: torch.quantize_per_channel(x, scales, zero_points, axis, torch.qint8)

    return gpu.race(lw.make_request("quant", [lw.TensorSpec.of(x)], params=params), [x], pytorch)
