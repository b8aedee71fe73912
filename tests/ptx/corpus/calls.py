"""Launches and NumPy's results for calls.cu and recursion.cu."""

import numpy as np

from tests.ptx.corpus.case import CudaFile, Launch, floats, integers

kernel = CudaFile("calls")
recursion = CudaFile("recursion")


@kernel
def call_mixed_arguments(rng):
    x, index = floats(rng, 64), np.arange(64)
    v = x.astype(np.float64)
    return Launch(1, 64, [x, np.zeros(64)], {1: np.where(index % 3, v - 0.5 * index - index, 1 + 2 * v - 3)})


@kernel
def call_with_structure(rng):
    x = integers(rng, (64, 5))
    rows = [row[: index % 5 + 1].astype(np.int64) for index, row in enumerate(x)]
    return Launch(2, 32, [x, np.zeros(64, np.int64)], {1: [row.sum() * np.ptp(row) for row in rows]})


@kernel
def call_with_generic_pointers(rng):
    x = integers(rng, 128)
    return Launch(2, 64, [x], {0: x + 20100 + np.choose(np.arange(128) % 3, [1000, 100000, 10])})


@kernel
def call_with_barrier(rng):
    x = integers(rng, (2, 64))
    return Launch(2, 64, [x], {0: np.roll(x, -2, axis=1)})


@kernel
def structure_parameter(rng):
    layout = np.dtype([("scale", "f4", 3), ("flip", "i1"), ("shift", "f8")], align=True)
    affine, x = np.array(([2, 3, 5], 1, 0.25), layout)[()], floats(rng, (20, 3))
    return Launch(1, 60, [affine, x, np.zeros(60)], {2: -((x * affine["scale"]).astype(np.float64) + 0.25)})


@recursion
def recursive_fibonacci(rng):
    n = integers(rng, 64, 0, 9)
    return Launch(1, 64, [n, np.zeros_like(n)], {1: np.array([0, 1, 1, 2, 3, 5, 8, 13, 21])[n]})


@recursion
def function_pointers(rng):
    x = integers(rng, 64)
    return Launch(1, 64, [x], {0: np.choose(np.arange(64) % 3, [2 * x, x * x, -x])})
