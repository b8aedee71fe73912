"""Small copies from global to shared memory that pass by the registers: `cp.async` (sm_80 and above)."""

from __future__ import annotations

from lanewise import lang
from lanewise.ptx.calls.instruction import op
from lanewise.ptx.hardware.spelling import choose, instruction

__all__ = ["commit", "copy", "wait"]


def copy(destination: lang.Pointer, source: lang.Pointer, *, size: int = 16, valid: lang.Value | None = None) -> None:
    """Start to copy 4, 8 or 16 aligned bytes.

    `valid` is a boolean, or a u32 number of bytes: only so much is read, and the rest is filled with zeros.
    """
    choose("ptx.async_copy.copy", "size", size, (4, 8, 16))
    if isinstance(valid, lang.Value) and valid.type == lang.boolean:
        valid = lang.select(valid, lang.u32(size), 0)
    # Only 16 bytes can bypass the L1 cache, which data that goes to shared memory does not need.
    start = instruction("cp.async", "cg" if size == 16 else "ca", "shared.global")
    start(destination, source, size, *([] if valid is None else [valid]))


def commit() -> None:
    """Close the group of this thread's copies since the last `commit`."""
    op("cp.async.commit_group")()


def wait(*, pending: int = 0) -> None:
    """Wait until at most `pending` of this thread's groups are unfinished. Others see the data after a barrier."""
    choose("ptx.async_copy.wait", "pending", pending, range(1 << 31))
    op("cp.async.wait_group")(pending)
