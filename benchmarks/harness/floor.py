"""The time that a case's bytes take to move, at the rates of the C library's memchr, memset and memmove."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from benchmarks.harness.cases import Call
from benchmarks.harness.inputs import CACHE_LINE
from benchmarks.harness.results import Floor, Timing


def probes(working_set: int) -> dict[str, Call]:
    """Calls that read, write and copy within `working_set` bytes, and so in the same level of cache as the case."""
    storage = bytearray(b"\1") * (working_set + 2 * CACHE_LINE)
    array = np.frombuffer(storage, np.uint8)
    start = -array.ctypes.data % CACHE_LINE
    half = working_set // 2
    middle = start + half + -half % CACHE_LINE
    source, target = array[start : start + half].data, array[middle : middle + half].data
    # These reach the C library more cheaply than ctypes does, which would inflate the floor of a small case.
    return {
        "floor/read": partial(storage.find, 0, start, start + working_set),
        "floor/write": partial(array[start : start + working_set].fill, 1),
        "floor/copy": partial(target.__setitem__, slice(None), source),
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
