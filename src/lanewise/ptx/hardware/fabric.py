"""Copies and reductions between shared memory and another GPU's memory, across the fabric (sm_100 and above).

The barrier must have been initialised with `for_fabric=True`. After starting operations, the thread must `submit`
them. Offsets, addresses and sizes are multiples of 16 bytes.
"""

from __future__ import annotations

from lanewise import lang
from lanewise.ptx.calls.instruction import op
from lanewise.ptx.hardware.bulk import COMPLETE_TX
from lanewise.ptx.hardware.mbarrier import Barrier, place_of
from lanewise.ptx.hardware.spelling import Number, instruction, pointee_of, reduction_type
from lanewise.ptx.hardware.warp import EVERY_LANE

__all__ = ["get", "get_reduced", "put", "reduce", "submit", "wait_for_reads"]

_RECEIVES = f"shared::cta.{COMPLETE_TX}.mbarrier::report::fabric.relaxed.sys"
_SENDS = "shared::cta.mbarrier::complete_tx::16B.mbarrier::report::fabric.relaxed.sys"


def get(destination: lang.Pointer, size: Number, barrier: Barrier, *, endpoint: Number, offset: Number) -> None:
    """Start to copy from `offset` (a u64) of a logical endpoint (a u32). `barrier` counts the bytes."""
    start = instruction("fabric.try_get.async", _RECEIVES, "b128")
    start(destination, endpoint, offset, size, place_of("ptx.fabric.get", barrier))


def get_reduced(
    destination: lang.Pointer, operation: str, size: Number, barrier: Barrier, *, endpoint: Number, offset: Number
) -> None:
    """As `get`, from a multicast endpoint whose copies are combined by `operation`. The whole warp calls it."""
    type = reduction_type(operation, pointee_of("ptx.fabric.get_reduced", destination))
    start = instruction("fabric.try_pullred.async.multimem", _RECEIVES, operation, type, "sync")
    start(destination, endpoint, offset, size, place_of("ptx.fabric.get_reduced", barrier), EVERY_LANE)


def put(
    source: lang.Pointer, size: Number, barrier: Barrier, *, endpoint: Number, offset: Number, multicast: bool = False
) -> None:
    """Start to copy to an endpoint. `barrier` counts one for each 16 bytes."""
    start = instruction("fabric.try_put.async", multicast and "multimem", _SENDS, "b128")
    start(endpoint, offset, source, size, place_of("ptx.fabric.put", barrier))


def reduce(
    source: lang.Pointer,
    operation: str,
    size: Number,
    barrier: Barrier,
    *,
    endpoint: Number,
    offset: Number,
    multicast: bool = False,
) -> None:
    """As `put`, but combine each element into the endpoint's memory."""
    type = reduction_type(operation, pointee_of("ptx.fabric.reduce", source))
    start = instruction("fabric.try_red.async", multicast and "multimem", _SENDS, operation, type)
    start(endpoint, offset, source, size, place_of("ptx.fabric.reduce", barrier))


def submit() -> None:
    """Send off the operations that this thread has started."""
    op("fabric.submit")()


def wait_for_reads() -> None:
    """Wait until the shared memory that submitted operations read may be reused."""
    op("fabric.wait.sync_restrict::reads")()
