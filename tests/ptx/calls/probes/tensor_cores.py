"""Matrix products and the moves of their fragments. Small whole numbers keep every sum exact."""

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, f16, f32, u16, u32
from lanewise.ptx import tcgen05
from tests.ptx.calls.probes.asynchronous import new_barrier
from tests.ptx.calls.probes.probe import probe

A, B = np.random.default_rng(6).integers(-4, 5, (2, 128, 64)).astype(np.float16)
SQUARE = np.arange(64, dtype=np.uint16).reshape(8, 8)


def product_of(m, n, k):
    return np.float32(A[:m, :k]) @ np.float32(B[:n, :k]).T


def gathered(type, positions, element_at):
    return type([element_at(row, column) for row, column in positions])


def scatter(result, columns, positions, fragment):
    for (row, column), value in zip(positions, fragment, strict=True):
        result[row * columns + column] = value


@probe("sm_80", A, B, expected=product_of(16, 8, 16))
def warp_product(a: Ptr[f16], b: Ptr[f16], result: Ptr[f32]):
    product = ptx.mma.Mma("m16n8k16", f16, f16, f32)
    left = gathered(product.a_type, product.positions("a"), lambda row, k: a[row * 64 + k])
    right = gathered(product.b_type, product.positions("b"), lambda k, column: b[column * 64 + k])
    scatter(result, 8, product.positions("c"), product(left, right, product.zeros()))


@probe("sm_80", A, B, expected=np.float32(A[:16, :8]) @ np.float32(B[:8, 1:16:2]).T)
def sparse_product(kept: Ptr[f16], b: Ptr[f16], result: Ptr[f32]):
    """The metadata 0b1101 in every nibble keeps elements 1 and 3 of each four."""
    product, dense = (ptx.mma.Mma("m16n8k16", f16, f16, f32, sparse=sparse) for sparse in (True, False))
    left = gathered(product.a_type, dense.positions("a")[:4], lambda row, k: kept[row * 64 + k])
    right = gathered(product.b_type, dense.positions("b"), lambda k, column: b[column * 64 + k])
    scatter(result, 8, product.positions("c"), product(left, right, product.zeros(), metadata=u32(0xDDDDDDDD)))


@probe("sm_75", A, B, expected=product_of(16, 16, 16))
def opaque_product(a: Ptr[f16], b: Ptr[f16], result: Ptr[f32]):
    left = ptx.op("wmma.load.a.sync.aligned.row.m16n16k16.global.f16")(a, 64)
    right = ptx.op("wmma.load.b.sync.aligned.col.m16n16k16.global.f16")(b, 64)
    total = ptx.op("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32")(left, right, [0.0] * 8)
    ptx.op("wmma.store.d.sync.aligned.row.m16n16k16.global.f32")(result, total, 16)


@probe("sm_90", SQUARE, expected=[SQUARE.T, SQUARE.T, SQUARE.T])
def matrix_moves(square: Ptr[u16], result: Ptr[u16]):
    lane, tile = ptx.warp.lane(), lang.shared(u16, 128, align=16)
    (tile + 2 * lane).store((square + 2 * lane).load(2))
    ptx.warp.sync()
    plain = ptx.matrix.load(tile + lane % 8 * 8, count=1)
    (result + 2 * lane).store(ptx.matrix.load(tile + lane % 8 * 8, count=1, transposed=True))
    (result + 64 + 2 * lane).store(ptx.matrix.transpose(plain))
    ptx.matrix.store(tile + 64 + lane % 8 * 8, plain, transposed=True)
    ptx.warp.sync()
    (result + 128 + 2 * lane).store((tile + 64 + 2 * lane).load(2))


def fetched(*tensors_and_rows):
    """Whole rows of A or B in shared memory, swizzled by 128 bytes."""
    barrier, tiles = new_barrier(), [lang.shared(f16, rows * 64, align=1024) for _, rows in tensors_and_rows]
    with lang.when(ptx.block.thread() == 0):
        ptx.bulk.fence()
        barrier.arrive(expect_bytes=sum(rows * 128 for _, rows in tensors_and_rows))
        for tile, (tensor, _) in zip(tiles, tensors_and_rows, strict=True):
            ptx.tma.load(tile, tensor, (0, 0), barrier)
    barrier.wait(0)
    return tiles


def swizzled(matrix, rows):
    return ptx.TensorMap(matrix, box=(rows, 64), swizzle=128)


@probe("sm_90a", A, swizzled(B, 16), expected=-product_of(64, 16, 16), block=128)
def warpgroup_product(a: Ptr[f16], b: ptx.tma.Map, result: Ptr[f32]):
    product, (tile,) = ptx.wgmma.Mma("m64n16k16", f16, f16, f32), fetched((b, 16))
    left = gathered(product.a_type, product.positions("a"), lambda row, k: a[row * 64 + k])
    left, ignored = ptx.wgmma.fence(left, product.accumulator_type(9))
    total = product(left, ptx.wgmma.descriptor(tile, swizzle=128), ignored, accumulate=False, negate_b=True)
    ptx.wgmma.commit()
    scatter(result, 16, product.positions("c"), ptx.wgmma.wait(total))


def synchronise():
    tcgen05.fence_before_sync()
    ptx.block.sync()
    tcgen05.fence_after_sync()


@probe("sm_100f", swizzled(A, 128), swizzled(B, 32), expected=product_of(128, 32, 16) + 1, block=128)
def tensor_memory_product(a: ptx.tma.Map, b: ptx.tma.Map, result: Ptr[f32]):
    thread, slot, finished = ptx.block.thread(), lang.shared(u32), new_barrier()
    descriptors = [tcgen05.descriptor(tile, swizzle=128) for tile in fetched((a, 128), (b, 32))]
    with lang.when(thread < 32):
        tcgen05.allocate(slot, 32)
    synchronise()
    own_lanes = tcgen05.at(slot[0], lane=thread & ~31)
    tcgen05.store(own_lanes, f32.x(32)(1))
    tcgen05.wait_for_stores()
    synchronise()
    with lang.when(thread == 0):
        tcgen05.Mma(128, 32, f16, f16, f32)(*descriptors, tcgen05.at(slot[0]))
        tcgen05.commit(finished)
    finished.wait(0)
    synchronise()
    (result + thread * 32).store(tcgen05.wait_for_loads(tcgen05.load(own_lanes, f32.x(32))))
    synchronise()
    with lang.when(thread < 32):
        tcgen05.free(slot[0], 32)
