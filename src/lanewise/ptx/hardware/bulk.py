"""Bulk copies of contiguous bytes (sm_90 and above). One thread starts each. Places and sizes are multiples of 16."""

from __future__ import annotations

from lanewise import lang
from lanewise.ptx.calls.instruction import op
from lanewise.ptx.hardware.mbarrier import Barrier, place_of
from lanewise.ptx.hardware.spelling import Number, choose, instruction, pointee_of, reduction_type

__all__ = ["commit", "fence", "load", "prefetch", "reduce", "store", "wait"]

COMPLETE_TX = "mbarrier::complete_tx::bytes"


def load(
    destination: lang.Pointer, source: lang.Pointer, size: Number, barrier: Barrier, *, multicast: Number | None = None
) -> None:
    """Start to copy into shared memory, from global memory or from this block's to another's. `barrier` counts bytes.

    `multicast` is a u16 mask of the cluster's blocks, each of which gets the data and the signal at the same places.
    """
    is_shared = isinstance(source, lang.Pointer) and source.type.space == "shared"
    start = instruction(
        "cp.async.bulk.shared::cluster",
        "shared::cta" if is_shared else "global",
        COMPLETE_TX,
        multicast is not None and "multicast::cluster",
    )
    start(destination, source, size, place_of("ptx.bulk.load", barrier), *([] if multicast is None else [multicast]))


def store(destination: lang.Pointer, source: lang.Pointer, size: Number) -> None:
    """Start to copy from shared to global memory. `commit` and `wait` finish it."""
    op("cp.async.bulk.global.shared::cta.bulk_group")(destination, source, size)


def reduce(destination: lang.Pointer, operation: str, source: lang.Pointer, size: Number) -> None:
    """As `store`, but combine each element into memory: "add", "min", "max", "inc", "dec", "and", "or" or "xor"."""
    type = reduction_type(operation, pointee_of("ptx.bulk.reduce", source))
    keeps_denormals = operation == "add" and type in ("f16", "bf16")
    start = instruction(
        "cp.reduce.async.bulk.global.shared::cta.bulk_group", operation, keeps_denormals and "noftz", type
    )
    start(destination, source, size)


def prefetch(source: lang.Pointer, size: Number) -> None:
    """Start to bring global memory into the L2 cache."""
    op("cp.async.bulk.prefetch.L2.global")(source, size)


def commit() -> None:
    """Close the group of this thread's bulk and tensor stores since the last `commit`."""
    op("cp.async.bulk.commit_group")()


def wait(*, pending: int = 0, only_reads: bool = False) -> None:
    """Wait until at most `pending` groups are unfinished, or with `only_reads` until their sources may be reused."""
    choose("ptx.bulk.wait", "pending", pending, range(1 << 31))
    instruction("cp.async.bulk.wait_group", only_reads and "read")(pending)


def fence() -> None:
    """Let later bulk copies, tensor copies and `wgmma` see what this thread has written to shared memory."""
    op("fence.proxy.async.shared::cta")()
