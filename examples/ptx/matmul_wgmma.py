"""`c = a @ b.T` for sm_90a: one warp fetches tiles through tensor maps, and two warpgroups multiply them with `wgmma`.

`a` is m x k and `b` is n x k, in float16; `c` is float32. k must be a multiple of 8, and n of 2.
Run it on the emulator: python examples/ptx/matmul_wgmma.py
"""

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, f16, f32, i64, u32, u64

ARCH = "sm_90a"
TILE, DEPTH, STAGES = 128, 64, 4
SWIZZLE = DEPTH * f16.size
CONSUMERS = 256
STAGE_ELEMENTS = 2 * TILE * DEPTH  # a tile of a, then one of b
SHARED_BYTES = STAGES * (STAGE_ELEMENTS * f16.size + 2 * u64.size)

product = ptx.wgmma.Mma("m64n128k16", f16, f16, f32)


@lang.kernel(block=CONSUMERS + 32)
def matmul_wgmma(a: ptx.tma.Map, b: ptx.tma.Map, c: Ptr[f32], m: u32, n: u32, k: u32) -> None:
    tiles = lang.dynamic_shared(f16, align=8 * SWIZZLE)
    pipeline = ptx.Pipeline(STAGES, consumers=CONSUMERS, barriers=(tiles + STAGES * STAGE_ELEMENTS).cast(u64))
    first_row, first_column = ptx.sreg("%ctaid.y") * TILE, ptx.sreg("%ctaid.x") * TILE
    steps = (k + (DEPTH - 1)) // DEPTH
    thread = ptx.block.thread()

    with lang.when(thread == CONSUMERS), lang.loop(steps) as step:
        stage = pipeline.acquire(step, expect_bytes=STAGE_ELEMENTS * f16.size)
        a_tile = tiles + stage.index * STAGE_ELEMENTS
        # The copies fill what lies outside a matrix with zeros.
        ptx.tma.load(a_tile, a, (first_row, step * DEPTH), stage.filled)
        ptx.tma.load(a_tile + TILE * DEPTH, b, (first_column, step * DEPTH), stage.filled)

    # The shuffle lets ptxas see that all threads of a warp take the same side of the branch.
    warpgroup = ptx.warp.shuffle(thread // 128, 0)
    with lang.when(warpgroup < CONSUMERS // 128):
        top = warpgroup * product.m
        total = lang.var(product.zeros())
        with lang.loop(steps) as step:
            a_tile = tiles + pipeline.wait(step).index * STAGE_ELEMENTS
            total.value = ptx.wgmma.fence(total.value)
            for start in range(0, DEPTH, product.k):
                a_part = ptx.wgmma.descriptor(a_tile + (top * DEPTH + start), swizzle=SWIZZLE)
                b_part = ptx.wgmma.descriptor(a_tile + (TILE * DEPTH + start), swizzle=SWIZZLE)
                total.value = product(a_part, b_part, total.value)
            ptx.wgmma.commit()
            total.value = ptx.wgmma.wait(total.value)
            pipeline.release(step)

        pairs = product.positions("c")[::2]
        for (row, column), pair in zip(pairs, lang.split(total.value, len(pairs)), strict=True):
            y, x = first_row + top + row, first_column + column
            with lang.when((y < m) & (x < n)):
                (c + (y.to(i64) * n.to(i64) + x.to(i64))).store(pair, align=8)


def emulate(a, b):
    (m, k), n = a.shape, len(b)
    c = np.empty((m, n), np.float32)
    maps = [ptx.TensorMap(matrix, box=(TILE, DEPTH), swizzle=SWIZZLE) for matrix in (a, b)]
    grid = -(-n // TILE), -(-m // TILE)
    ptx.emulate(matmul_wgmma, arch=ARCH, grid=grid, shared_bytes=SHARED_BYTES, args=[*maps, c, m, n, k])
    return c


if __name__ == "__main__":
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 160, 328)).astype(np.float16)
    print("equal to NumPy:", np.array_equal(emulate(a, b), np.float32(a) @ np.float32(b).T))
