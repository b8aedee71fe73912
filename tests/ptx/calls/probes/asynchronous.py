"""Asynchronous, bulk and tensor copies."""

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, u32, u64
from tests.ptx.calls.probes.probe import probe

WORDS = np.arange(1, 129, dtype=np.uint32)
GRID = WORDS.reshape(8, 16)
BOX = (4, 8)


def new_barrier(count=1):
    barrier = ptx.mbarrier.Barrier(lang.shared(u64))
    with lang.when(ptx.block.thread() == 0):
        barrier.init(count)
    ptx.block.sync()
    return barrier


@probe("sm_80", WORDS, expected=np.uint32([1, 2, 3, 0, 0, 6, 7, 8]), block=1)
def small_copies(words: Ptr[u32], result: Ptr[u32]):
    tile, barrier = lang.shared(u32, 8, align=16), new_barrier()
    ptx.async_copy.copy(tile, words, valid=words[11])
    ptx.async_copy.copy(tile + 4, words + 4, size=4, valid=words[0] == 0)
    ptx.async_copy.commit()
    ptx.async_copy.wait()
    result.store(tile.load(5))
    ptx.async_copy.copy(tile + 5, words + 5, size=4)
    ptx.op("cp.async.wait_all")()
    result[5] = tile[5]
    ptx.async_copy.copy(tile + 6, words + 6, size=8)
    barrier.arrive_after_copies()
    barrier.wait(0)
    (result + 6).store((tile + 6).load(2))


@probe("sm_90", WORDS, expected=np.uint32([*WORDS[:8], *WORDS[:8] + 100]), start=100, block=1)
def bulk_copies(words: Ptr[u32], result: Ptr[u32]):
    tile, barrier = lang.shared(u32, 8, align=16), new_barrier()
    ptx.bulk.fence()
    ptx.bulk.prefetch(words, 32)
    barrier.arrive(expect_bytes=32)
    ptx.bulk.load(tile, words, 32, barrier)
    barrier.wait(0)
    ptx.bulk.store(result, tile, 32)
    ptx.bulk.reduce(result + 8, "add", tile, 32)
    ptx.bulk.commit()
    ptx.bulk.wait()


def _moved_boxes():
    """The box at (6, 12), which hangs over two edges, is stored at (0, 0) and added at (4, 8)."""
    box, expected = np.pad(GRID, (0, 8))[6:10, 12:20], np.full_like(GRID, 1000)
    expected[:4, :8] = box
    expected[4:, 8:] += box
    return expected


@probe(
    "sm_90",
    ptx.TensorMap(GRID, box=BOX),
    expected=_moved_boxes(),
    start=1000,
    wrap=lambda array: ptx.TensorMap(array, box=BOX),
    block=1,
)
def tensor_copies(source: ptx.tma.Map, result: ptx.tma.Map):
    tile, barrier = lang.shared(u32, 32, align=128), new_barrier()
    ptx.bulk.fence()
    ptx.tma.prefetch_map(source)
    ptx.tma.prefetch(source, (6, 12))
    barrier.arrive(expect_bytes=128)
    ptx.tma.load(tile, source, (6, 12), barrier)
    barrier.wait(0)
    ptx.tma.store(result, (0, 0), tile)
    ptx.tma.reduce(result, (4, 8), "add", tile)
    ptx.bulk.commit()
    ptx.bulk.wait()


@probe("sm_90", WORDS, expected=np.tile(WORDS[:4], (2, 1)), block=1, bounds={"cluster": 2})
def multicast_copy(words: Ptr[u32], result: Ptr[u32]):
    tile, barrier = lang.shared(u32, 4, align=16), new_barrier()
    ptx.bulk.fence()
    barrier.arrive(expect_bytes=16)
    ptx.cluster.sync()
    with lang.when(ptx.cluster.rank() == 0):
        ptx.bulk.load(tile, words, 16, barrier, multicast=0b11)
    barrier.wait(0)
    (result + 4 * ptx.cluster.rank()).store(tile.load(4))
    ptx.cluster.sync()


EDITED_MAP = lang.ModuleVariable("edited_map", u32, 32, align=128)


@probe("sm_90a", ptx.TensorMap(GRID, box=BOX), GRID + 500, expected=GRID[:4, :8] + 500)
def edited_tensor_map(template: ptx.tma.Map, other: Ptr[u32], result: Ptr[u32]):
    lane, barrier, edited = ptx.warp.lane(), new_barrier(), EDITED_MAP.pointer
    draft, tile = (lang.shared(u32, 32, align=128) for _ in range(2))
    draft[lane] = template.cast(u32)[lane]
    ptx.warp.sync()
    with lang.when(lane == 0):
        ptx.op("tensormap.replace.tile.global_address.shared::cta.b1024.b64")(draft, other)
    ptx.warp.sync()
    ptx.op("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned")(edited, draft, 128)
    with lang.when(lane == 0):
        ptx.op("fence.proxy.tensormap::generic.acquire.gpu")(edited, 128)
        ptx.bulk.fence()
        barrier.arrive(expect_bytes=128)
        ptx.tma.load(tile, edited, (0, 0), barrier)
    barrier.wait(0)
    result[lane] = tile[lane]
