"""What happens before each timed call."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import machine
from benchmarks.harness.cases import Call
from benchmarks.harness.inputs import CACHE_LINE, onnx_session

MODES = {"warm": "warm caches", "cold": "cold caches", "inference": "between inference calls"}
ASSUMED_CACHE_BYTES = 64 * 2**20
DYNAMIC_SIDE = 640


def disturbance(mode: str, *, model: Path | None, threads: int) -> Call | None:
    if mode == "warm":
        return None
    if mode == "cold":
        return cache_sweep(2 * max(machine.cache_bytes().values(), default=ASSUMED_CACHE_BYTES))
    if model is None:
        raise ValueError(f"mode {mode!r} needs a model")
    return inference(model, threads)


def cache_sweep(size: int) -> Call:
    """Read a byte of every cache line in a large buffer. Reading leaves no dirty lines for the timed call to evict."""
    return np.ones(size, np.uint8)[::CACHE_LINE].max


def inference(model: Path, threads: int) -> Call:
    session = onnx_session(model, threads=threads)
    return partial(session.run, None, {port.name: model_input(port) for port in session.get_inputs()})


def model_input(port: Any) -> Any:
    """Noise for an input of the model. A dynamic batch is 1, and any other dynamic axis is a picture's side."""
    defaults = [1] + [DYNAMIC_SIDE] * len(port.shape)
    shape = [size if isinstance(size, int) else default for size, default in zip(port.shape, defaults, strict=False)]
    element = port.type.removeprefix("tensor(").removesuffix(")")
    return np.random.default_rng(0).random(shape).astype("float32" if element == "float" else element)
