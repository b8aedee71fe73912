"""Inputs and peers' sessions that several cases share."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (gives NumPy names such as "bfloat16")
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from benchmarks.harness.cases import Skip
from benchmarks.harness.peers import optional

cv2 = optional("cv2")
onnx = optional("onnx")
onnxruntime = optional("onnxruntime")
photos = optional("skimage.data")

CACHE_LINE = 64


def photo(width: int, height: int) -> NDArray[np.uint8]:
    """A real RGB photo, `[height, width, 3]`."""
    return np.asarray(cv2.resize(photos.coffee(), (width, height), interpolation=cv2.INTER_CUBIC))


def aligned(shape: tuple[int, ...], dtype: DTypeLike, *, offset: int = 0) -> NDArray[Any]:
    """Zeros that start `offset` bytes after a cache line does."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    # np.zeros would map every page to the kernel's one page of zeros, which is always in cache.
    raw = np.full(size + CACHE_LINE + offset, 0, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE + offset
    return raw[start : start + size].view(dtype).reshape(shape)


def normal(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    """Aligned float32 values from the standard normal distribution."""
    values = aligned(shape, np.float32)
    values[...] = np.random.default_rng(seed).standard_normal(shape)
    return values


def model_path(name: str) -> Path:
    """A model in $LANEWISE_TEST_MODELS. The case is skipped if it is not there."""
    folder = os.environ.get("LANEWISE_TEST_MODELS")
    if not folder or not Path(folder, name).is_file():
        raise Skip(f"set LANEWISE_TEST_MODELS to a folder that holds {name}")
    return Path(folder, name)


def onnx_session(model: Path | bytes, *, threads: int = 1) -> Any:
    """An ONNX Runtime session on the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_node(
    op: str,
    inputs: Mapping[str, NDArray[Any]],
    constants: Mapping[str, ArrayLike],
    out_dtype: DTypeLike,
    *,
    threads: int = 1,
    **attributes: object,
) -> Any:
    """A session of one node, which takes the inputs and then the constants, and whose output is named `y`."""

    def port(name: str, dtype: DTypeLike) -> Any:
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)

    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, [*inputs, *constants], ["y"], **attributes)],
        op,
        [port(name, value.dtype) for name, value in inputs.items()],
        [port("y", out_dtype)],
        [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)], ir_version=10)
    return onnx_session(model.SerializeToString(), threads=threads)
