"""Loads, stores, atomics, addresses and hints."""

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, u32, u64
from tests.ptx.calls.probes.probe import probe

WORDS = np.arange(256, dtype=np.uint32) * 7 + 1


@probe("sm_75", WORDS, expected=np.uint32([22, 1, 8, 15]), block=1)
def loads_and_stores(words: Ptr[u32], result: Ptr[u32]):
    a, b, c, _ = ptx.op("ld.global.nc.v4.u32")(words)
    ptx.op("st.global.cs.v4.u32")(result, (ptx.op("ldu.global.u32")(words + 3), a, b, c))
    ptx.op("membar.gl")()
    ptx.op("fence.acq_rel.gpu")()


@probe("sm_75", expected=np.uint32([32 % 10, 31, 496]))
def atomics(result: Ptr[u32]):
    ptx.op("atom.global.inc.u32")(result, 9)
    ptx.op("red.global.max.u32")(result + 1, ptx.warp.lane())
    ptx.op("red.global.add.u32")(result + 2, ptx.op("atom.shared.add.u32")(_zeroed_word(), 1))


def _zeroed_word():
    word = lang.shared(u32)
    with lang.when(ptx.block.thread() == 0):
        word[0] = 0
    ptx.block.sync()
    return word


@probe("sm_75", expected=np.uint32([1, 0, 1]), block=1)
def address_spaces(result: Ptr[u32]):
    tile = lang.shared(u32, 4)
    generic = ptx.op("cvta.shared.u64")(tile + 1)
    result[0], result[1] = (ptx.op(f"isspacep.{space}")(generic).to(u32) for space in ("shared", "global"))
    result[2] = ((ptx.op("cvta.to.shared.u64")(generic) - tile.address) // 4).to(u32)


@probe("sm_80", WORDS, expected=WORDS[:1], block=1)
def hints_change_no_value(words: Ptr[u32], result: Ptr[u32]):
    line = ptx.address(words.address + 255 & ~127)
    ptx.op("prefetch.global.L2")(words)
    ptx.op("prefetchu.L1")(words)
    ptx.op("applypriority.global.L2::evict_normal")(line, 128)
    ptx.op("discard.global.L2")(line, 128)
    ptx.op("nanosleep.u32")(10)
    ptx.op("pmevent")(1)
    result[0] = ptx.op("ld.global.L2::cache_hint.u32")(words, ptx.op("createpolicy.fractional.L2::evict_last.b64")())


@probe("sm_100", expected=np.uint64([0, 0, 5, 5]), block=1)
def bulk_zeroing(result: Ptr[u64]):
    tile = lang.shared(u64, 4, align=16)
    tile.store(u64.x(4)(5))
    ptx.op("st.bulk.shared::cta")(tile, 16, 0)
    result.store(tile.load(4))
