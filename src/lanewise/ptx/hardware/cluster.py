"""Clusters (sm_90 and above): blocks that run at the same time and can reach each other's shared memory."""

from __future__ import annotations

from typing import Any

from lanewise import lang
from lanewise.contract.errors import KernelError
from lanewise.ptx.calls.instruction import op, sreg
from lanewise.ptx.hardware.spelling import Number

__all__ = ["arrive", "in_block", "rank", "size", "sync", "wait"]


def rank() -> Any:
    """This block's position in its cluster, a u32."""
    return sreg("%cluster_ctarank")


def size() -> Any:
    """The number of blocks in the cluster, a u32."""
    return sreg("%cluster_nctarank")


def arrive() -> None:
    """The first half of `sync`, which publishes this thread's writes."""
    op("barrier.cluster.arrive")()


def wait() -> None:
    """The second half of `sync`."""
    op("barrier.cluster.wait")()


def sync() -> None:
    """Wait for every thread of the cluster, and see what they have written."""
    arrive()
    wait()


def in_block(pointer: lang.Pointer, rank: Number) -> lang.Pointer:
    """The same place in the shared memory of another block. A `sync` must show that it has started and not ended."""
    if not isinstance(pointer, lang.Pointer) or not pointer.type.space.startswith("shared"):
        message = f"`pointer` must point to shared memory, got {pointer!r}"
        raise KernelError(message, operation="ptx.cluster.in_block", field="pointer")
    address = op("mapa.shared::cluster.u32")(pointer, rank)
    return lang.pointer_at(address, lang.Ptr[pointer.type.pointee, "shared::cluster"])
