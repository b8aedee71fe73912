"""`c = a @ b.T` on tensor cores for sm_80: `cp.async` fills a ring of tiles, and `ldmatrix` feeds `mma`.

`a` is m x k and `b` is n x k, in float16; `c` is float32. k must be a multiple of 8, and n of 2.
Run it on the emulator: python examples/ptx/matmul_mma.py
"""

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, f16, f32, i64, u32

ARCH = "sm_80"
TILE, DEPTH, STAGES = 128, 32, 3
WARP_ROWS, WARP_COLUMNS = 64, 32
THREADS = 32 * (TILE // WARP_ROWS) * (TILE // WARP_COLUMNS)
CHUNK = 8  # float16 values in 16 bytes
CHUNKS = DEPTH // CHUNK

product = ptx.mma.Mma("m16n8k16", f16, f16, f32)


def chunk_in(tile, row, chunk):
    """Swizzled, so that the eight rows which `ldmatrix` reads at once fall in different banks."""
    return tile + (row * DEPTH + (chunk ^ row // 2 % CHUNKS) * CHUNK)


def fetch(tile, matrix, first_row, rows, start, k):
    """Start to copy the tile at (first_row, start). What lies outside the matrix becomes zero."""
    thread = ptx.block.thread()
    for offset in range(0, TILE, THREADS // CHUNKS):
        row, chunk = thread // CHUNKS + offset, thread % CHUNKS
        y, x = first_row + row, start + chunk * CHUNK
        inside = (y < rows) & (x < k)
        source = matrix + lang.select(inside, y.to(i64) * k.to(i64) + x.to(i64), 0)
        ptx.async_copy.copy(chunk_in(tile, row, chunk), source, valid=inside)


def multiply(a_tile, b_tile, top, left, totals):
    lane = ptx.warp.lane()
    for chunk in range(0, CHUNKS, 2):
        # One `ldmatrix` brings a 16 x 16 piece: a whole fragment of a, or the fragments of b for two products.
        a_parts = [
            ptx.matrix.load(chunk_in(a_tile, top + row + lane % 16, chunk + lane // 16))
            for row in range(0, WARP_ROWS, 16)
        ]
        b_parts = []
        for column in range(0, WARP_COLUMNS, 16):
            both = ptx.matrix.load(chunk_in(b_tile, left + column + lane // 16 * 8 + lane % 8, chunk + lane // 8 % 2))
            b_parts += lang.split(both, 2)
        for (i, j), total in totals.items():
            total.value = product(a_parts[i], b_parts[j], total.value)


@lang.kernel(block=THREADS)
def matmul_mma(a: Ptr[f16], b: Ptr[f16], c: Ptr[f32], m: u32, n: u32, k: u32) -> None:
    a_tiles, b_tiles = (lang.shared(f16, STAGES * TILE * DEPTH, align=128) for _ in "ab")
    first_row, first_column = ptx.sreg("%ctaid.y") * TILE, ptx.sreg("%ctaid.x") * TILE
    warp, across = ptx.block.thread() // 32, TILE // WARP_COLUMNS
    top, left = warp // across * WARP_ROWS, warp % across * WARP_COLUMNS
    totals = {ij: lang.var(product.zeros()) for ij in np.ndindex(WARP_ROWS // product.m, WARP_COLUMNS // product.n)}

    def tiles_of(step):
        return (tiles + step % STAGES * (TILE * DEPTH) for tiles in (a_tiles, b_tiles))

    def start(step):
        a_tile, b_tile = tiles_of(step)
        fetch(a_tile, a, first_row, m, step * DEPTH, k)
        fetch(b_tile, b, first_column, n, step * DEPTH, k)
        ptx.async_copy.commit()

    for step in range(STAGES - 1):
        start(u32(step))
    with lang.loop((k + (DEPTH - 1)) // DEPTH) as step:
        ptx.async_copy.wait(pending=STAGES - 2)
        # This step's tiles are now visible to all, and nobody still reads those of the step before.
        ptx.block.sync()
        start(step + (STAGES - 1))
        multiply(*tiles_of(step), top, left, totals)
    ptx.async_copy.wait()

    pairs = product.positions("c")[::2]
    for (i, j), total in totals.items():
        for (row, column), pair in zip(pairs, lang.split(total.value, 2), strict=True):
            y, x = first_row + top + i * product.m + row, first_column + left + j * product.n + column
            with lang.when((y < m) & (x < n)):
                (c + (y.to(i64) * n.to(i64) + x.to(i64))).store(pair, align=8)


def emulate(a, b):
    (m, k), n = a.shape, len(b)
    c = np.empty((m, n), np.float32)
    ptx.emulate(matmul_mma, arch=ARCH, grid=(-(-n // TILE), -(-m // TILE)), args=[a, b, c, m, n, k])
    return c


if __name__ == "__main__":
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 160, 136)).astype(np.float16)
    print("equal to NumPy:", np.array_equal(emulate(a, b), np.float32(a) @ np.float32(b).T))
