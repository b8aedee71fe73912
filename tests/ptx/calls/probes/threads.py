"""Warps, blocks and clusters."""

import operator

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, u32, u64
from tests.ptx.calls.probes.probe import probe

Barrier = ptx.mbarrier.Barrier
LANES = np.arange(32, dtype=np.uint32)
EVERY_THIRD = sum(1 << lane for lane in range(0, 32, 3))


def store_row(result, *values):
    (result + ptx.block.thread() * len(values)).store(u32.x(len(values))([u32(value) for value in values]))


def rows(*columns):
    return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.uint32)


@probe("sm_75", expected=rows(LANES ^ 5, EVERY_THIRD, 0xF << LANES // 4 * 4, 2**32 - 1))
def warp_exchanges(result: Ptr[u32]):
    lane = ptx.warp.lane()
    ptx.warp.sync()
    same = ptx.op("match.any.sync.b32")(lane // 4, -1)
    store_row(result, ptx.warp.shuffle_xor(lane, 5), ptx.warp.ballot(lane % 3 == 0), same, ptx.op("activemask.b32")())


@probe("sm_80", expected=rows(LANES * 0 + 496))
def warp_reduction(result: Ptr[u32]):
    store_row(result, ptx.warp.total(ptx.warp.lane()))


@probe("sm_90", expected=np.uint32([1]))
def election(result: Ptr[u32]):
    ptx.op("griddepcontrol.wait")()
    lang.atomic_update(result, "add", ptx.warp.elect().to(u32), order="relaxed")


@probe("sm_75", expected=rows(np.arange(96)[::-1], 32, 96 * 95 // 2), block=96)
def block_barriers(result: Ptr[u32]):
    thread, tile = ptx.block.thread(), lang.shared(u32, 96)
    tile[thread] = thread
    ptx.op("barrier.sync")(1)
    store_row(result, tile[95 - thread], ptx.block.count_true(thread % 3 == 0), ptx.block.reduce(operator.add, thread))


@probe("sm_75", expected=np.uint32(LANES < 5))
def early_exit(result: Ptr[u32]):
    with lang.when(ptx.warp.lane() >= 5):
        ptx.op("exit")()
    store_row(result, 1)


@probe("sm_90a", expected=np.ones(256, np.uint32), block=256, bounds={"min_blocks": 1, "max_registers": 128})
def registers_change_hands(result: Ptr[u32]):
    with lang.when(ptx.block.thread() < 128):
        ptx.op("setmaxnreg.dec.sync.aligned.u32")(40)
    ptx.block.sync()
    with lang.when(ptx.block.thread() < 128):
        ptx.op("setmaxnreg.inc.sync.aligned.u32")(48)
    store_row(result, 1)


@probe("sm_90", expected=np.uint32([[101, 1, 2], [100, 0, 2]]), block=1, bounds={"cluster": 2})
def cluster_neighbours(result: Ptr[u32]):
    word, rank = lang.shared(u32), ptx.cluster.rank()
    word[0] = 100 + rank
    ptx.cluster.sync()
    other = ptx.cluster.in_block(word, rank ^ 1)
    store_row(result + 3 * rank, other[0], ptx.op("getctarank.shared::cluster.u32")(other), ptx.cluster.size())
    ptx.cluster.sync()


@probe("sm_90", expected=np.uint32([[11, 8], [10, 7]]), block=1, bounds={"cluster": 2})
def stores_into_another_block(result: Ptr[u32]):
    words, barrier, rank = lang.shared(u32, 2), Barrier(lang.shared(u64)), ptx.cluster.rank()
    words[1] = 7
    barrier.init(2)
    ptx.cluster.sync()
    barrier.arrive(expect_bytes=8)
    there, signal = ptx.cluster.in_block(words, rank ^ 1), barrier.in_block(rank ^ 1)
    ptx.op("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32")(there, 10 + rank, signal.pointer)
    add = ptx.op("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32")
    add(there + 1, rank, signal.pointer)
    signal.arrive()
    barrier.wait(0, from_cluster=True)
    store_row(result + 2 * rank, words[0], words[1])
    ptx.cluster.sync()


@probe("sm_90", expected=np.uint32([3, 0, 0, 1, 1, 0]), block=1)
def barrier_phases(result: Ptr[u32]):
    barrier = Barrier(lang.shared(u64))
    barrier.init(3)
    ptx.op("mbarrier.expect_tx.shared.b64")(barrier.pointer, 16)
    result[0] = ptx.op("mbarrier.pending_count.b64")(
        ptx.op("mbarrier.arrive.noComplete.shared.b64")(barrier.pointer, 2)
    )
    result[1] = barrier.has_ended(0).to(u32)
    ptx.op("mbarrier.arrive_drop.shared.b64")(barrier.pointer)
    result[2] = barrier.has_ended(0).to(u32)
    ptx.op("mbarrier.complete_tx.shared.b64")(barrier.pointer, 16)
    result[3] = barrier.has_ended(0).to(u32)
    # One arrival has dropped out, so the next phase takes two.
    barrier.arrive()
    barrier.arrive()
    result[4], result[5] = barrier.has_ended(1).to(u32), barrier.has_ended(0).to(u32)
    barrier.invalidate()


@probe("sm_90", expected=np.uint32([1, 0]), block=1)
def barrier_layout(result: Ptr[u32]):
    barrier = Barrier(lang.shared(u64))
    barrier.init(1)
    store_row(result, *(ptx.op(f"mbarrier.check_layout.layout::v{n}.shared::cta.b64")(barrier.pointer) for n in (0, 1)))
