"""Launches and NumPy's results for elementwise.cu."""

import numpy as np

from tests.ptx.corpus.case import CudaFile, Launch, floats, integers

kernel = CudaFile("elementwise")


@kernel
def saxpy(rng):
    x, y = floats(rng, 1000), floats(rng, 1000)
    return Launch(8, 128, [np.float32(2.5), x, y, np.int32(1000)], {2: 2.5 * x.astype(np.float64) + y})


@kernel
def grid_stride_add(rng):
    a, b = floats(rng, (2, 777), dtype=np.float64)
    return Launch(3, 50, [a, b, np.zeros(777), np.int64(777)], {2: a + b})


@kernel
def relu_float4(rng):
    x = floats(rng, 512)
    return Launch(2, 64, [x, np.zeros_like(x)], {1: np.maximum(x, 0)})


@kernel
def rgb_to_gray(rng):
    rgb = integers(rng, (13, 21, 3), 0, 256, np.uint8)
    args = [rgb, np.zeros((13, 21), np.uint8), np.int32(21), np.int32(13)]
    return Launch((3, 4), (8, 4), args, {1: (rgb @ np.array([77, 150, 29]) + 128) >> 8})


@kernel
def quantize(rng):
    x, scale = floats(rng, 256, 8), np.float32(0.1)
    expected = np.clip(np.rint(x / scale) + 3, -128, 127)
    return Launch(2, 128, [x, np.zeros(256, np.int8), scale, np.int32(3)], {1: expected})


@kernel
def widen(rng):
    a, b = integers(rng, 64, -128, 128, np.int8), integers(rng, 64, -32768, 32768, np.int16)
    c = integers(rng, 64, 0, 65536, np.uint16)
    return Launch(1, 64, [a, b, c, np.zeros(64, np.int64)], {3: a.astype(np.int64) * b - c})


@kernel
def divide(rng):
    a, b = integers(rng, 64, -(2**31), 2**31), integers(rng, 64) | 1
    wide = integers(rng, 64, -(2**62), 2**62, np.int64) >> integers(rng, 64, 0, 50)
    small = np.stack([(a - np.fmod(a, b)) // b, np.fmod(a, b), (a - np.fmod(a, 7)) // 7], axis=1)
    large = np.stack([(wide - np.fmod(wide, b)) // b, (wide.view(np.uint64) % 1000003).astype(np.int64)], axis=1)
    return Launch(1, 64, [a, b, wide, np.zeros_like(small), np.zeros_like(large)], {3: small, 4: large})


@kernel
def bit_tricks(rng):
    x = integers(rng, 64, 0, 2**32, np.uint32) >> integers(rng, 64, 0, 33, np.uint32)
    rows = [
        [
            v.bit_count(),
            32 - v.bit_length(),
            int(f"{v:032b}"[::-1], 2),
            int.from_bytes(v.to_bytes(4, "little"), "big"),
            (v << 5 | v >> 27) % 2**32,
            v * 0x9E3779B9 >> 32,
        ]
        for v in x.tolist()
    ]
    return Launch(2, 32, [x, np.zeros((64, 6), np.uint32)], {1: rows})


@kernel
def hash64(rng):
    x = integers(rng, 64, 0, 2**64, np.uint64)
    v = (x ^ (x >> 31)) * np.uint64(0x7FB5D329728EA185)
    return Launch(1, 64, [x, np.zeros_like(x)], {1: (v << 17 | v >> 47) + 0x1234567})


@kernel
def multiply128(rng):
    a, b = integers(rng, (2, 64), 0, 2**64, np.uint64)
    sums = [divmod(x * y + x + y, 2**64)[::-1] for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    return Launch(1, 64, [a, b, np.zeros(128, np.uint64)], {2: np.array(sums, np.uint64)})


@kernel
def dot_bytes(rng):
    a, b = integers(rng, (2, 64, 4), -128, 128, np.int8)
    return Launch(1, 64, [a, b, np.zeros(64, np.int32)], {2: (a.astype(int) * b).sum(axis=1) + 5})


@kernel
def float_functions(rng):
    x = floats(rng, 96, 3)
    x[::16] = 60
    v = x.astype(np.float64)
    expected = np.stack([np.exp(v), np.log(abs(v) + 1), np.sin(v), np.tanh(v), (v * v + 1) ** -0.5], axis=1)
    return Launch(1, 96, [x, np.zeros((96, 5), np.float32)], {1: expected}, rtol=1e-6, atol=2e-7)


@kernel
def double_functions(rng):
    v = floats(rng, 64, 5, np.float64)
    expected = np.stack([np.exp(v), np.sqrt(abs(v)) / (v + 100), np.floor(v) + np.arctan(v)], axis=1)
    return Launch(1, 64, [v, np.zeros((64, 3))], {1: expected}, rtol=2e-15)


@kernel
def collatz(rng):
    def steps(v):
        return 0 if v == 1 else 1 + steps(3 * v + 1 if v % 2 else v // 2)

    start = integers(rng, 128, 1, 60, np.uint32)
    return Launch(2, 64, [start, np.zeros(128, np.int32)], {1: [steps(v) for v in start.tolist()]})


@kernel
def greatest_divisor(rng):
    a, b = integers(rng, (2, 128), 0, 10**6, np.uint32) * 6
    return Launch(1, 128, [a, b, np.zeros_like(a)], {2: np.gcd(a, b)})


@kernel
def binary_search(rng):
    ordered, keys = np.sort(floats(rng, 333)), floats(rng, 128, 2)
    return Launch(2, 64, [ordered, np.int32(333), keys, np.zeros(128, np.int32)], {3: np.searchsorted(ordered, keys)})


@kernel
def first_pair(rng):
    def search(row):
        pairs = ((i, j) for i in range(9) for j in range(i + 1, 9))
        return next((9 * i + j for i, j in pairs if row[i : j + 1].min() >= 0 and row[i] + row[j] == 12), -1)

    rows = integers(rng, (64, 9), -2, 12)
    return Launch(1, 64, [rows, np.int32(9), np.int32(12), np.zeros(64, np.int32)], {3: [search(row) for row in rows]})


@kernel
def calculator(rng):
    code, (a, b) = integers(rng, 128, 0, 8), integers(rng, (2, 128))
    expected = np.choose(code, [a + b, a - b, a * b, a & b, abs(a) ^ b, a ^ b, a >> 3, -1])
    return Launch(1, 128, [code, a, b, np.zeros_like(a)], {3: expected})


@kernel
def insertion_sort(rng):
    rows = integers(rng, (64, 12))
    return Launch(2, 32, [rows], {0: np.sort(rows)})


@kernel
def filter_tables(rng):
    x, index = integers(rng, 68), np.arange(64)
    expected = np.correlate(x, [1, -4, 6, -4, 1]) + 10 + 30 * (index % 2) + 10 * (index % 3)
    return Launch(1, 64, [x, np.zeros(64, np.int32), np.int32(5)], {1: expected})


@kernel
def index_3d(rng):
    expected = 1000 * np.arange(12)[:, None] + np.arange(30)
    return Launch((2, 3, 2), (5, 2, 3), [np.zeros(360, np.int32)], {0: expected})
