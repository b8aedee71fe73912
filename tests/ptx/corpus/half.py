"""Launches and NumPy's results for half.cu."""

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

from tests.ptx.corpus.case import CudaFile, Launch, floats, integers

kernel = CudaFile("half")


@kernel
def half2_fma(rng):
    a, b, c = floats(rng, (3, 256), 4, np.float16)
    return Launch(2, 64, [a, b, c], {2: a.astype(np.float64) * b + c})


@kernel
def half_leaky_relu(rng):
    x = floats(rng, 128, 10, np.float16)
    return Launch(1, 128, [x], {0: np.where(x > 0, x, x * np.float16(0.1))})


@kernel
def narrow_floats(rng):
    x = floats(rng, 256) * np.exp2(integers(rng, 256, -28, 13)).astype(np.float32)
    return Launch(1, 128, [x, np.zeros(256, np.float16), np.zeros(256, bfloat16)], {1: x, 2: x})


@kernel
def bfloat16_add_max(rng):
    a, b = floats(rng, (2, 128), 3, bfloat16)
    return Launch(1, 128, [a, b, np.zeros(128, np.float32)], {2: np.maximum(a + b, b)})


@kernel
def narrow_to_fp8(rng):
    x = floats(rng, 256) * np.exp2(integers(rng, 256, -18, 18)).astype(np.float32)
    e4m3 = np.clip(x, -448, 448).astype(float8_e4m3fn).view(np.uint8)
    e5m2 = np.clip(x, -57344, 57344).astype(float8_e5m2).view(np.uint8)
    return Launch(2, 128, [x, np.zeros(256, np.uint8), np.zeros(256, np.uint8)], {1: e4m3, 2: e5m2})


@kernel
def half_atomic_sum(rng):
    x = integers(rng, (16, 4), -20, 20).astype(np.float16)
    return Launch(1, 64, [x, np.zeros(4, np.float16)], {1: x.sum(axis=0)})
