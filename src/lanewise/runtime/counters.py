"""`Counters`: what a runtime has done so far."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lanewise.runtime.native.layout import LATENCY_WINDOW, Counts, Pool
from lanewise.runtime.scheduler import Scheduler


@dataclass(frozen=True, kw_only=True)
class Counters:
    """One moment's counts. `submitted` is the sum of the seven after it."""

    submitted: int
    waiting: int
    running: int
    succeeded: int
    failed: int
    dropped: int
    cancelled: int
    skipped: int
    """Jobs that did not run because one that they came after did not succeed."""
    refused: int
    """Submissions that raised for a full queue or a race, and so made no job."""
    latency_p50: float | None
    """Seconds from submission to success over the last 1,024 jobs that succeeded; None before the first."""
    latency_p90: float | None
    latency_p99: float | None
    latency_max: float | None


def counters_of(scheduler: Scheduler) -> Counters:
    pool = bytearray(Pool.size)
    scheduler.native.snapshot(scheduler.pool, pool)
    counts = dict(zip(Counts.fields, Counts.layout.unpack_from(pool, Pool.offsets["counts"]), strict=True))
    seconds = np.frombuffer(pool, np.int64, min(counts["succeeded"], LATENCY_WINDOW), Pool.offsets["latencies"]) / 1e9
    p50, p90, p99, most = np.percentile(seconds, (50, 90, 99, 100)).tolist() if seconds.size else [None] * 4
    return Counters(
        **counts, refused=scheduler.refused, latency_p50=p50, latency_p90=p90, latency_p99=p99, latency_max=most
    )
