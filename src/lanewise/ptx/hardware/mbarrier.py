"""Barrier objects in shared memory (sm_80 and above), which count arrivals and the bytes of asynchronous copies."""

from __future__ import annotations

from typing import Any

from lanewise import lang
from lanewise.contract.errors import KernelError
from lanewise.ptx.calls.instruction import op
from lanewise.ptx.hardware import cluster
from lanewise.ptx.hardware.spelling import Number, choose, instruction, is_available

__all__ = ["Barrier"]

COUNTS = range(1, 1 << 20)
_PLACES = (lang.Ptr[lang.u64, "shared"], lang.Ptr[lang.u64, "shared::cluster"])
_BYTES = range(1 << 20)


class Barrier:
    """The barrier in a u64 of shared memory: `Barrier(lang.shared(lang.u64))`.

    A phase ends when `count` arrivals and all expected bytes have come. Phases have the parities 0, 1, 0, ...
    """

    def __init__(self, pointer: lang.Pointer) -> None:
        if not isinstance(pointer, lang.Pointer) or pointer.type not in _PLACES:
            message = f"a barrier lies in a lang.u64 of shared memory, got {pointer!r}"
            raise KernelError(message, operation="ptx.mbarrier.Barrier", field="pointer")
        self.pointer = pointer

    def init(self, count: Number, *, for_fabric: bool = False) -> None:
        """One thread calls this, and a block or cluster barrier must follow before another uses it."""
        _check_literal("count", count, COUNTS)
        instruction("mbarrier.init", for_fabric and "layout::v1", "shared.b64")(self.pointer, count)

    def invalidate(self) -> None:
        """Call this before the memory is used for anything else."""
        op("mbarrier.inval.shared.b64")(self.pointer)

    def in_block(self, rank: Number) -> Barrier:
        """The barrier at the same place in another block of the cluster. One can arrive there, but not wait."""
        return Barrier(cluster.in_block(self.pointer, rank))

    def arrive(self, *, expect_bytes: Number | None = None) -> None:
        """Count one arrival, which publishes this thread's writes. `expect_bytes` (sm_90) adds bytes to wait for."""
        _check_literal("expect_bytes", expect_bytes, _BYTES)
        is_remote = self.pointer.type.space != "shared"
        arrive = instruction(
            "mbarrier.arrive",
            expect_bytes is not None and "expect_tx",
            "release.cluster.shared::cluster.b64" if is_remote else "shared.b64",
        )
        arrive(self.pointer, *([] if expect_bytes is None else [expect_bytes]))

    def arrive_after_copies(self) -> None:
        """Count one arrival when this thread's earlier `ptx.async_copy.copy` calls have landed."""
        op("cp.async.mbarrier.arrive.noinc.shared.b64")(self.pointer)

    def has_ended(self, parity: Number, *, from_cluster: bool = False) -> Any:
        """Whether the latest phase of this parity has ended. On a new barrier, parity 1 has."""
        return self._ask("test_wait", parity, from_cluster)

    def wait(self, parity: Number, *, from_cluster: bool = False) -> None:
        """Wait until `has_ended`. `from_cluster` also sees what threads of other blocks wrote before they arrived."""
        # `try_wait` lets the hardware put the thread to sleep.
        action = "try_wait" if is_available("mbarrier.try_wait.parity.shared.b64") else "test_wait"
        with lang.loop_while():
            lang.exit_loop(self._ask(action, parity, from_cluster))

    def _ask(self, action: str, parity: Number, from_cluster: bool) -> Any:
        ask = instruction("mbarrier", action, "parity", from_cluster and "acquire.cluster", "shared.b64")
        return ask(self.pointer, parity)


def place_of(operation: str, barrier: Barrier) -> lang.Pointer:
    if not isinstance(barrier, Barrier):
        message = f"`barrier` must be a ptx.mbarrier.Barrier, got {barrier!r}"
        raise KernelError(message, operation=operation, field="barrier")
    return barrier.pointer


def _check_literal(field: str, number: Number | None, allowed: range) -> None:
    if isinstance(number, int):
        choose("ptx.mbarrier.Barrier", field, number, allowed)
