"""Timing calls that take turns, so that a drift in the machine's speed hits them all."""

import gc
from collections.abc import Mapping, Sequence
from time import perf_counter

import numpy as np

from benchmarks.harness.cases import Call
from benchmarks.harness.results import Timing

TURN_SECONDS = 0.01
# Shorter calls are timed in batches of this length, or reading the clock would be a share of the result.
SAMPLE_SECONDS = 20e-6
# Calls so slow that a round takes longer than this get fewer rounds.
ROUND_SECONDS = 0.5
LEAST_ROUNDS = 3


def seconds_a_call(call: Call, repeats: int = 1) -> float:
    calls = range(repeats)
    start = perf_counter()
    for _ in calls:
        call()
    return (perf_counter() - start) / repeats


def warm_turn(call: Call) -> list[float]:
    """Samples of back-to-back calls. The first only wins the caches back, unless it outlasts the turn."""
    first = seconds_a_call(call)
    if first > TURN_SECONDS:
        return [first]
    end = perf_counter() + TURN_SECONDS
    repeats = max(1, int(SAMPLE_SECONDS / max(seconds_a_call(call), 1e-8)))
    samples = [seconds_a_call(call, repeats)]
    while perf_counter() < end:
        samples.append(seconds_a_call(call, repeats))
    return samples


def take_turns(calls: Mapping[str, Call], *, rounds: int, disturb: Call | None = None) -> dict[str, Timing]:
    """Time each call. With `disturb`, a turn is that call, untimed, and then a single timed call."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    spent = 0.0
    gc.freeze()  # A collection that walked the peers' modules would land in some contestant's tail.
    try:
        for done in range(rounds):
            if done >= LEAST_ROUNDS and spent > rounds * ROUND_SECONDS:
                break
            for name, call in calls.items():
                if disturb is not None:
                    disturb()
                turn = warm_turn(call) if disturb is None else [seconds_a_call(call)]
                samples[name] += turn
                spent += sum(turn)
    finally:
        gc.unfreeze()
    return {name: summarise(times) for name, times in samples.items()}


def summarise(samples: Sequence[float]) -> Timing:
    median, p90, p99 = np.percentile(samples, (50, 90, 99)).tolist()
    count = len(samples)
    return Timing(median=median, p90=p90 if count >= 10 else None, p99=p99 if count >= 100 else None, samples=count)
