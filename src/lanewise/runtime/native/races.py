"""Finds an unordered job whose memory may clash with a new job's.

It compares extents, which is quick and misses nothing. Views can interleave without sharing a byte, so Python has the
last word.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lanewise import lang
from lanewise.authoring import abi
from lanewise.lang import Pointer, Value, boolean
from lanewise.runtime.native.layout import buffers_of, each_earlier, each_job, each_step
from lanewise.runtime.native.queue import fresh_mark


@lang.block
def _each_extent(job: Pointer) -> Iterator[tuple[Value, Value, Value]]:
    """The first address of each buffer that is not empty, one past its last, and whether the job writes it."""
    with each_step(job) as step:
        header = step[0].descriptor
        with lang.loop(header[0].port_count) as port:
            rule, first = (header + 1).cast(abi.PortRule)[port], buffers_of(step)[port]
            with lang.when(rule.low != rule.high):
                yield first.offset(rule.low).address, first.offset(rule.high).address, port >= header[0].input_count


@lang.function
def _extents_clash(job: Pointer, other: Pointer) -> Any:
    with _each_extent(job) as (low, high, writes):
        with _each_extent(other) as (other_low, other_high, other_writes):
            with lang.when((writes | other_writes) & (low < other_high) & (other_low < high)):
                lang.leave(boolean(True))
    return boolean(False)


@lang.function
def find_rival(pool: Pointer, job: Pointer) -> Any:
    """Whether there is one. If so `job.rival` names it, and the next search for this job starts after it."""
    ordered = fresh_mark(pool)
    with each_earlier(job) as earlier:
        earlier[0].mark = ordered
    with each_job(pool, newest_first=True) as other:
        with lang.when(other[0].mark == ordered):
            with each_earlier(other) as earlier:
                earlier[0].mark = ordered
    with each_job(pool) as other:
        lang.next_iteration((other[0].mark == ordered) | (other[0].ticket <= job[0].cleared))
        with lang.when(_extents_clash(job, other)):
            job[0].rival, job[0].cleared = other[0].key, other[0].ticket
            lang.leave(boolean(True))
    return boolean(False)
