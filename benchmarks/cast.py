"""Cast beside PyTorch and NumPy, and the cost of one checked call."""

from functools import partial

import numpy as np

import lanewise as lw
from benchmarks.harness import Race, case, gpu, optional, prepared
from benchmarks.harness.inputs import aligned, normal
from lanewise.ops import cast

torch = optional("torch")

TENSOR = (3, 640, 640)
FEATURES = (64, 160, 120)


def as_torch(array):
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def planes(shape, dtype, channels_last=False):
    """Zeros of shape `[channels, height, width]`, in either order in memory."""
    return aligned((*shape[1:], shape[0]), dtype).transpose(2, 0, 1) if channels_last else aligned(shape, dtype)


@case("cast/small", "float32", "float16", shape=(4, 8, 8))
@case("cast/nchw-to-nhwc", "float32", "float16", to_channels_last=True)
@case("cast/nhwc-to-nchw-64", "float16", "float32", shape=FEATURES, channels_last=True)
@case("cast/nhwc-to-nchw", "float32", "float16", channels_last=True)
@case("cast/float16-to-bfloat16", "float16", "bfloat16")
@case("cast/from-float8-e5m2", "float8_e5m2", "float32")
@case("cast/from-float8", "float8_e4m3fn", "float32")
@case("cast/from-bfloat16", "bfloat16", "float32")
@case("cast/from-float16", "float16", "float32")
@case("cast/float8-e5m2", "float32", "float8_e5m2")
@case("cast/float8", "float32", "float8_e4m3fn")
@case("cast/float16", "float32", "float16")
@case("cast/bfloat16", "float32", "bfloat16")
def convert(source, dtype, shape=TENSOR, channels_last=False, to_channels_last=False):
    x = planes(shape, source, channels_last)
    x[...] = normal(*shape)
    out, theirs = planes(shape, dtype, to_channels_last), planes(shape, dtype, to_channels_last)
    return Race(
        ours=lambda: lw.cast(x, dtype, out=out),
        peers={
            "torch": prepared(lambda: partial(as_torch(theirs).copy_, as_torch(x))),
            "numpy": lambda: np.copyto(theirs, x, casting="unsafe"),
        },
        verify=lambda result: result.tobytes() == x.astype(dtype).tobytes(),
        read=x.nbytes,
        written=out.nbytes,
    )


@case("cuda/cast/one-image", "float32", "float16", TENSOR)
@case("cuda/cast/from-float16", "float16", "float32")
@case("cuda/cast/float8", "float32", "float8_e4m3fn")
@case("cuda/cast/bfloat16", "float32", "bfloat16")
@case("cuda/cast/float16", "float32", "float16")
def convert_on_gpu(source, dtype, shape=(64, *TENSOR)):
    """The default shape is larger than any GPU's cache."""
    gpu.runtime()
    x = normal(*shape).astype(source)
    request = lw.make_request("cast", [lw.TensorSpec.of(x)], params={"dtype": dtype})
    return gpu.race(request, [x], lambda x: partial(torch.empty_like(x, dtype=getattr(torch, dtype)).copy_, x))


@case("call/checked")
def checked_call():
    x, y, copy = normal(6), aligned((6,), "bfloat16"), aligned((6,), "float32")
    plan = cast.check_inference(cast.Request([lw.TensorSpec.of(x)], [lw.TensorSpec.of(y)], cast.Params()))
    return Race(
        ours=lambda: cast.execute(plan, [x], [y]),
        peers={"numpy copyto": lambda: np.copyto(copy, x)},
        verify=lambda _: y.tobytes() == x.astype(y.dtype).tobytes(),
    )
