"""Dequant beside ONNX Runtime, PyTorch and NumPy."""

from functools import partial

import numpy as np

import lanewise as lw
from benchmarks.cast import FEATURES, TENSOR, as_torch, planes
from benchmarks.harness import Race, case, gpu, optional, prepared
from benchmarks.harness.inputs import aligned
from benchmarks.quant import affine, bound_node

torch = optional("torch")


@case("dequant/nhwc-to-nchw-64", "int8", shape=FEATURES, channels_last=True)
@case("dequant/nhwc-to-nchw", "uint8", channels_last=True)
@case("dequant/per-last-axis", "int8", shape=FEATURES[::-1], axis=2)
@case("dequant/per-axis", "int8", shape=FEATURES, axis=0)
@case("dequant/to-bfloat16", "int8", dtype="bfloat16")
@case("dequant/to-float16", "int8", dtype="float16")
@case("dequant/uint16", "uint16")
@case("dequant/int16", "int16")
@case("dequant/uint8", "uint8")
@case("dequant/int8", "int8")
def dequantize(codes, dtype="float32", shape=TENSOR, axis=None, channels_last=False):
    q, limits = planes(shape, codes, channels_last), np.iinfo(codes)
    q[...] = np.random.default_rng(0).integers(limits.min, limits.max, shape, endpoint=True)
    scale, zero_point, factor, offset = affine(shape, axis, codes)
    out, theirs, work = aligned(shape, dtype), aligned(shape, dtype), aligned(shape, "float32")

    def numpy():
        return np.multiply(np.subtract(q, offset, out=work), factor, out=theirs, casting="unsafe")

    @prepared
    def pytorch():
        source, result, times, less = as_torch(q), as_torch(theirs), torch.tensor(factor), torch.tensor(offset)
        return lambda: result.copy_(source).sub_(less).mul_(times)

    peers = {"numpy": numpy, "torch": pytorch}
    if dtype != "bfloat16" and not channels_last:
        node = partial(bound_node, "DequantizeLinear", q, scale.astype(dtype), zero_point, dtype, axis)
        peers["onnxruntime"] = prepared(node)
    return Race(
        ours=lambda: lw.dequantize(q, scale, zero_point, dtype, axis, out),
        peers=peers,
        verify=lambda result: result.tobytes() == numpy().tobytes(),
        read=q.nbytes,
        written=out.nbytes,
    )


@case("cuda/dequant/to-float16", "float16")
@case("cuda/dequant/int8", "float32")
def dequantize_on_gpu(dtype, shape=(64, *TENSOR), scale=0.02, zero_point=3):
    gpu.runtime()
    q = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    params = {"scale": scale, "zero_point": zero_point, "dtype": dtype}

    def pytorch(q):
        codes = torch._make_per_tensor_quantized_tensor(q, scale, zero_point)
        return lambda: codes.dequantize().to(getattr(torch, dtype))

    return gpu.race(lw.make_request("dequant", [lw.TensorSpec.of(q)], params=params), [q], pytorch)
