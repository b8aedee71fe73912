"""Launches and NumPy's results for asynchronous.cu."""

import numpy as np

from tests.ptx.corpus.case import CudaFile, Launch, integers

kernel = CudaFile("asynchronous")


@kernel
def double_buffered_sum(rng):
    x = integers(rng, (5, 64, 4))
    return Launch(1, 64, [x, np.int32(5), np.zeros(64, np.int32)], {2: x.sum(axis=(0, 2))[::-1]})


@kernel
def mbarrier_rotate(rng):
    x = integers(rng, (2, 64))
    return Launch(2, 64, [x], {0: np.roll(x, -35, axis=1)})


@kernel.sm_90
def bulk_copy_pipeline(rng):
    x = integers(rng, (2, 5, 32))
    return Launch(2, 64, [x, np.zeros(64, np.int32), np.int32(5)], {1: x.sum(axis=1)[:, ::-1]})


@kernel.sm_90
def cluster_exchange(rng):
    x = integers(rng, (3, 64))
    return Launch(6, 32, [x], {0: x[:, ::-1].copy()})
