"""Launches and NumPy's results for triton_kernels.py. Triton is imported only when a program is compiled."""

import functools
import importlib
import importlib.metadata
import json
import tempfile
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn

from lanewise import ptx
from tests.ptx import toolchain
from tests.ptx.corpus.case import ARCHS, Launch, Program, floats, integers, softmax

THREADS = 128
PROGRAMS = []


def _add(entry, make_launch, types, constants, variant="", archs=ARCHS, warps=4):
    for arch in archs:
        compiled = functools.cache(functools.partial(_compile, entry, types, constants, arch, warps))

        def launch(rng, compiled=compiled):
            found = make_launch(rng)
            found.shared_bytes = compiled()["shared"]
            # Triton appends two pointers: to scratch memory for each block, and to a profiler's.
            found.args += [np.zeros(compiled()["scratch"] * np.prod(found.grid), np.uint8), None]
            return found

        source = "-".join(filter(None, ("triton", entry, variant)))
        PROGRAMS.append(Program(entry, source, arch, False, lambda compiled=compiled: compiled()["ptx"], launch))


def _compile(entry, types, constants, arch, warps):
    def make():
        import triton
        from triton.backends.compiler import GPUTarget

        function = getattr(importlib.import_module("tests.ptx.corpus.triton_kernels"), entry)
        signature = dict(zip(function.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
        aligned = {(index,): [["tt.divisibility", 16]] for index, name in enumerate(types) if name[0] in "*i"}
        source = triton.compiler.ASTSource(function, signature, constants, aligned)
        with tempfile.TemporaryDirectory() as cache, triton.knobs.cache.scope():
            triton.knobs.cache.dir = cache
            kernel = triton.compile(source, target=GPUTarget("cuda", int(arch[3:5]), 32), options={"num_warps": warps})
            sizes = {"shared": kernel.metadata.shared, "scratch": kernel.metadata.global_scratch_size}
            return json.dumps({"ptx": kernel.asm["ptx"], **sizes})

    sources = Path(__file__).with_name("triton_kernels.py").read_text(encoding="utf-8")
    key = (importlib.metadata.version("triton"), sources, entry, types, constants, arch, warps)
    return json.loads(toolchain.cached_text(key, make))


def kernel(*types, archs=ARCHS, warps=4, **constants):
    return lambda make_launch: _add(make_launch.__name__, make_launch, types, constants, archs=archs, warps=warps)


@kernel("*fp32", "*fp32", "*fp32", "i32", BLOCK=512)
def masked_add(rng):
    a, b = floats(rng, (2, 1200))
    return Launch(3, THREADS, [a, b, np.zeros_like(a), np.int32(1200)], {2: a + b})


@kernel("*fp32", "*fp32", "i32", BLOCK=512)
def softmax_rows(rng):
    x = floats(rng, (3, 400), 2)
    return Launch(3, THREADS, [x, np.zeros_like(x), np.int32(400)], {1: softmax(x)}, rtol=5e-6)


@kernel("*fp16", "*fp16", BLOCK=1024)
def layer_norm(rng):
    x = floats(rng, (2, 1024), 3, np.float16)
    v = x.astype(np.float64)
    expected = (v - v.mean(axis=1, keepdims=True)) / np.sqrt(v.var(axis=1, keepdims=True) + 1e-5)
    return Launch(2, THREADS, [x, np.zeros_like(x)], {1: expected}, rtol=5e-4, atol=1e-6)


@kernel("*i32", "*i32", BLOCK=512)
def cumulative_sum(rng):
    x = integers(rng, (2, 512))
    return Launch(2, THREADS, [x, np.zeros_like(x)], {1: x.cumsum(axis=1)})


@kernel("*fp32", "*fp32", BLOCK=256)
def sort_rows(rng):
    x = floats(rng, (2, 256))
    return Launch(2, THREADS, [x, np.zeros_like(x)], {1: np.sort(x)})


@kernel("*i32", "*fp32", "*fp32", BLOCK=256)
def scatter_add(rng):
    index, values = integers(rng, 512, 0, 16), integers(rng, 512).astype(np.float32)
    return Launch(2, THREADS, [index, values, np.zeros(16, np.float32)], {2: np.bincount(index, values, 16)})


@kernel("*fp16", "*fp16", SIZE=64)
def transpose_tile(rng):
    x = floats(rng, (64, 64), dtype=np.float16)
    return Launch(1, THREADS, [x, np.zeros_like(x)], {1: x.T})


@kernel("*fp16", "*fp16", "*fp16", "*fp32", SIZE=64)
def chained_matmul(rng):
    a, b, c = integers(rng, (3, 64, 64), -3, 4)
    args = [*(matrix.astype(np.float16) for matrix in (a, b, c)), np.zeros((64, 64), np.float32)]
    return Launch(1, THREADS, args, {3: a @ b @ c})


@kernel(*["tensordesc<fp16[64, 64]>"] * 3, "i32", TILE=64, STEP=64, archs=("sm_90a",))
def descriptor_matmul(rng):
    """No side is a multiple of the tile, so the copies must fill and clip."""
    a, b = integers(rng, (100, 208), -3, 4), integers(rng, (208, 72), -3, 4)
    args = []
    for matrix in (a.astype(np.float16), b.astype(np.float16), np.zeros((100, 72), np.float16)):
        args += [
            ptx.TensorMap(matrix, box=(64, 64), swizzle=128),
            *np.int32(matrix.shape),
            *np.int64([matrix.shape[1], 1]),
        ]
    return Launch((2, 2), THREADS, [*args, np.int32(208)], {10: a @ b})


@kernel("*fp32", "*fp32", "i32", "i32", TILE=32, archs=("sm_90a",))
def described_on_device(rng):
    x = floats(rng, (48, 80))
    return Launch((2, 3), THREADS, [x, np.ones((80, 48), np.float32), *np.int32(x.shape)], {1: x.T + 1})


@kernel("*fp16", "*fp16", "*fp16", "*fp32", "i32", ROWS=128, STEP=64, warps=8)
def attention(rng):
    q, k, v = floats(rng, (3, 256, 64), 0.5, np.float16)
    expected = softmax(q.astype(np.float64) @ k.T) @ v
    return Launch(2, 256, [q, k, v, np.zeros((256, 64), np.float32), np.int32(256)], {3: expected}, atol=5e-4)


@kernel("*fp16", "*fp16", "*fp16", "i32", TILE=128, archs=("sm_90a",))
def specialised_matmul(rng):
    a, b = integers(rng, (2, 128, 384), -2, 3)
    args = [a.astype(np.float16), b.astype(np.float16), np.zeros((128, 128), np.float16), np.int32(384)]
    return Launch(1, 3 * THREADS, args, {2: a @ b.T})


def _add_matmul(name, dtype, result_name, result_dtype, step, a_by_rows, b_by_rows, archs=ARCHS):
    def make_launch(rng):
        """Small integers make every product and sum exact, so that one misplaced element shows."""
        n, k = 128, 4 * step
        a, b = integers(rng, (n, k), -3, 4), integers(rng, (k, n), -3, 4)
        stored = (np.ascontiguousarray(m if by_rows else m.T, dtype) for m, by_rows in ((a, a_by_rows), (b, b_by_rows)))
        return Launch((2, 2), THREADS, [*stored, np.zeros((n, n), result_dtype), np.int32(n), np.int32(k)], {2: a @ b})

    types = (f"*{name}", f"*{name}", f"*{result_name}", "i32", "i32")
    constants = {"TILE": 64, "STEP": step, "A_BY_ROWS": a_by_rows, "B_BY_ROWS": b_by_rows}
    layout = "".join("row" if by_rows else "col" for by_rows in (a_by_rows, b_by_rows))
    _add("matmul", make_launch, types, constants, f"{name}-{result_name}-k{step}-{layout}", archs)


# Steps of 16, 32 and 64 halves give the 32-, 64- and 128-byte swizzles.
_add_matmul("fp16", np.float16, "fp32", np.float32, 16, True, False)
_add_matmul("fp16", np.float16, "fp32", np.float32, 32, True, True)
_add_matmul("fp16", np.float16, "fp16", np.float16, 64, True, False)
_add_matmul("bf16", bfloat16, "fp32", np.float32, 32, False, True)
_add_matmul("fp32", np.float32, "fp32", np.float32, 32, True, False)
_add_matmul("i8", np.int8, "i32", np.int32, 64, True, False)
_add_matmul("fp64", np.float64, "fp64", np.float64, 16, True, False)
_add_matmul("fp8e4nv", float8_e4m3fn, "fp32", np.float32, 64, True, False, ("sm_90a",))
