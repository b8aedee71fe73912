"""The time that a case's bytes take to move, at the rates of the C library's memchr, memset and memmove."""

import ctypes
from collections.abc import Mapping

from benchmarks.harness.cases import Call
from benchmarks.harness.inputs import CACHE_LINE
from benchmarks.harness.results import Floor, Timing


def probes(working_set: int) -> dict[str, Call]:
    """Calls that read, write and copy within `working_set` bytes, and so in the same level of cache as the case."""
    storage = bytearray(b"\1") * (working_set + 2 * CACHE_LINE)
    base = ctypes.addressof(ctypes.c_char.from_buffer(storage))
    start = -base % CACHE_LINE
    half = working_set // 2
    second_half = base + start + half + -half % CACHE_LINE
    # The first closure keeps the storage alive for the other two, so the three stay together.
    return {
        "floor/read": lambda: storage.find(0, start, start + working_set),
        "floor/write": lambda: ctypes.memset(base + start, 1, working_set),
        "floor/copy": lambda: ctypes.memmove(second_half, base + start, half),
    }


def floor(read: int, written: int, timings: Mapping[str, Timing]) -> Floor:
    """The quicker of two schedules: read and then write, or copy what can be paired and move the rest alone."""
    working_set = read + written
    read_rate = working_set / timings["floor/read"].median
    write_rate = working_set / timings["floor/write"].median
    copy_rate = working_set / 2 / timings["floor/copy"].median
    paired = min(read, written)
    apart = read / read_rate + written / write_rate
    together = paired / copy_rate + (read - paired) / read_rate + (written - paired) / write_rate
    return Floor(seconds=min(apart, together), read_rate=read_rate, write_rate=write_rate, copy_rate=copy_rate)
