"""Launches and NumPy's results for cooperative.cu."""

import numpy as np

from tests.ptx.corpus.case import CudaFile, Launch, floats, integers, softmax

kernel = CudaFile("cooperative")


@kernel
def tree_sum(rng):
    x = integers(rng, (5, 128))
    return Launch(5, 128, [x, np.zeros(5, np.int32)], {1: x.sum(axis=1)}, shared_bytes=512)


@kernel
def warp_tail_sum(rng):
    x = integers(rng, (3, 64))
    return Launch(3, 64, [x, np.zeros(3, np.int32)], {1: x.sum(axis=1)})


@kernel
def shuffle_argmax(rng):
    x = floats(rng, (6, 32))
    return Launch(2, 96, [x, np.zeros(6, np.int32)], {1: x.argmax(axis=1)})


@kernel
def block_scan(rng):
    x = integers(rng, (3, 128))
    return Launch(3, 128, [x, np.zeros_like(x)], {1: x.cumsum(axis=1)})


@kernel
def segment_scan(rng):
    x = integers(rng, (8, 8), -(2**50), 2**50, np.int64)
    return Launch(1, 64, [x, np.zeros_like(x)], {1: x.cumsum(axis=1)})


@kernel
def bitonic_sort(rng):
    x = floats(rng, (2, 128))
    return Launch(2, 128, [x], {0: np.sort(x)})


@kernel
def warp_radix_sort(rng):
    x = integers(rng, (4, 32), 0, 256, np.uint32)
    return Launch(2, 64, [x], {0: np.sort(x)})


@kernel
def transpose(rng):
    x = floats(rng, (21, 35))
    return Launch((3, 2), (16, 16), [x, np.zeros_like(x), np.int32(21), np.int32(35)], {1: x.T})


@kernel
def tiled_matmul(rng):
    a, b = floats(rng, (2, 24, 24))
    return Launch((3, 3), (8, 8), [a, b, np.zeros_like(a), np.int32(24)], {2: a.astype(np.float64) @ b}, atol=1e-5)


@kernel
def histogram(rng):
    x = np.minimum(integers(rng, 3000, 0, 400), 255).astype(np.uint8)
    return Launch(3, 256, [x, np.int32(3000), np.zeros(256, np.uint32)], {2: np.bincount(x, minlength=256)})


@kernel
def atomic_statistics(rng):
    x = integers(rng, 256)
    args = [x, np.zeros(4, np.int32), np.zeros(1, np.uint64), np.zeros(1, np.float32)]
    out = [x.min(), x.max(), np.bitwise_xor.reduce(x), 256 % 100]
    return Launch(4, 64, args, {1: out, 2: int(abs(x).sum()) << 20, 3: (x & 15).sum()})


@kernel
def compare_and_swap_product(rng):
    x = integers(rng, (12, 8), 0, 2**32, np.uint32) | 1
    return Launch(2, 48, [x, np.ones(8, np.uint32)], {1: x.prod(axis=0, dtype=np.uint32)})


@kernel
def spin_lock(rng):
    return Launch(2, 8, [np.zeros(1, np.int32), np.zeros(1, np.int32)], {0: 0, 1: sum(range(16))})


@kernel
def compact(rng):
    x = integers(rng, 256)
    args = [x, np.zeros_like(x), np.zeros(1, np.int32)]
    return Launch(2, 128, args, {1: np.maximum(x, 0), 2: (x > 0).sum()}, any_order=True)


@kernel
def last_block_sums(rng):
    x = integers(rng, (5, 96))
    args = [x, np.zeros(5, np.int32), np.zeros(1, np.uint32), np.zeros(1, np.int32)]
    return Launch(5, 96, args, {1: (x > 0).sum(axis=1), 3: (x > 0).sum()})


@kernel
def warp_census(rng):
    x = integers(rng, (4, 32), 0, 9) + np.array([[-5], [-3], [1], [0]], np.int32)
    expected = np.zeros((4, 32, 4), int)
    expected[..., 0] = (x[:, :, None] == x[:, None, :]).sum(axis=2)
    votes = (x == 0).any(axis=1) + 2 * (x >= -3).all(axis=1)
    expected[..., 1:] = np.stack([x.sum(axis=1), x.min(axis=1), votes], axis=1)[:, None]
    return Launch(2, 64, [x, np.zeros((128, 4), np.int32)], {1: expected})


@kernel
def divergent_shuffle(rng):
    x, index = integers(rng, 64), np.arange(64)
    expected = np.where(index & 1, x[index ^ 2] + 100, x[index ^ 4] * 2)[index ^ 1]
    return Launch(1, 64, [x, np.zeros_like(x)], {1: expected})


@kernel
def row_softmax(rng):
    x = floats(rng, (3, 128), 2)
    return Launch(3, 128, [x, np.zeros_like(x)], {1: softmax(x)}, rtol=5e-6)


@kernel
def named_barriers(rng):
    x = integers(rng, (3, 32))
    return Launch(1, 64, [x, np.zeros_like(x)], {1: x[:, ::-1]})
