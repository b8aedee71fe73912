"""What the threads of a block do together. Every thread that a barrier counts must reach the same call."""

from __future__ import annotations

import math
from typing import Any

from lanewise import lang
from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.gpu_trace import gpu_trace
from lanewise.ptx.calls.instruction import op, sreg
from lanewise.ptx.hardware import warp

__all__ = ["arrive", "count_true", "reduce", "sync", "thread"]


def thread() -> Any:
    """This thread's position in its block, a u32 that counts along x first."""
    kernel = gpu_trace("ptx.block.thread").kernel
    is_flat = kernel is not None and kernel.bounds.block is not None and kernel.bounds.block[1:] == (1, 1)
    if is_flat and len(trace.current_module().stack) == 1:
        return sreg("%tid.x")
    return (sreg("%tid.z") * sreg("%ntid.y") + sreg("%tid.y")) * sreg("%ntid.x") + sreg("%tid.x")


def sync(*, barrier: warp.Number = 0, threads: warp.Number | None = None) -> None:
    """Wait for the whole block, or for `threads` (a multiple of 32), and see what they have written."""
    op("bar.sync")(barrier, *([] if threads is None else [threads]))


def arrive(*, barrier: warp.Number, threads: warp.Number) -> None:
    """Count towards a `sync` of `threads` without waiting for it."""
    op("bar.arrive")(barrier, threads)


def count_true(condition: lang.Value, *, barrier: warp.Number = 0) -> Any:
    """A `sync` that also returns in how many threads the condition holds, as a u32."""
    return op("bar.red.popc.u32")(barrier, condition)


def reduce(combine: warp.Combine, value: lang.Value) -> lang.Value:
    """Combine every thread's value: each warp by `warp.reduce`, then the warps in order. All threads get the result."""
    kernel = gpu_trace("ptx.block.reduce").kernel
    warps, rest = divmod(math.prod(kernel.bounds.block), warp.LANES) if kernel and kernel.bounds.block else (0, 1)
    if rest:
        raise KernelError("it needs a @lang.kernel(block=...) of whole warps", operation="ptx.block.reduce")
    value = warp.reduce(combine, value)
    partial = lang.shared(value.type, warps)
    with lang.when(warp.lane() == 0):
        partial[thread() // warp.LANES] = value
    sync()
    value = partial[0]
    for index in range(1, warps):
        value = combine(value, partial[index])
    # In a loop, the next turn writes the same places.
    sync()
    return value
