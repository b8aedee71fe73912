"""Sorts distinct keys whose number only the device knows: blocks sort runs, and further launches merge them."""

from __future__ import annotations

from lanewise import lang, ptx
from lanewise.authoring.device import DeviceCall
from lanewise.lang import Pointer, Value, u32, u64
from lanewise.ops.superpoint.cuda.job import Job

FIRST_RUN = 1024
SORTING_THREADS = FIRST_RUN // 2
MERGED_RUNS = 32
MERGING_THREADS = 128


def sort_runs(call: DeviceCall) -> None:
    """A bitonic network on each `FIRST_RUN` keys, in place."""
    job, thread, held = Job(call), ptx.block.thread(), lang.shared(u64, FIRST_RUN)
    keys, count = job.keys(job.plan.listing.source), job.counters.lengths[job.plan.listing.counted]
    with lang.loop(ptx.sreg("%ctaid.y") * FIRST_RUN, count, ptx.sreg("%nctaid.y") * FIRST_RUN) as first:
        length, places = lang.minimum(count - first, FIRST_RUN), (thread, thread + SORTING_THREADS)
        for k in places:
            held[k] = lang.select(k < length, keys[first + lang.minimum(k, length - 1)], ~u64(0))
        ptx.block.sync()
        stages = 32 - lang.leading_zeros(length - 1)
        with lang.loop(stages) as stage, lang.loop(stage + 1) as turn:
            distance = 1 << stage - turn
            lower = 2 * thread - (thread & distance - 1)
            a, b, goes_down = held[lower], held[lower + distance], (lower >> stage + 1) & 1 != 0
            with lang.when((a > b) ^ goes_down):
                held[lower], held[lower + distance] = b, a
            ptx.block.sync()
        for k in places:
            with lang.when(k < length):
                keys[first + k] = held[k]


def merge_runs(call: DeviceCall) -> None:
    """Merges each `MERGED_RUNS` runs into one. A key's place is the number of lesser keys in all of them."""
    job = Job(call)
    listing, own = job.plan.listing, ptx.sreg("%ctaid.y") * MERGING_THREADS + ptx.block.thread()
    keys, count = job.keys(listing.source).as_constant(), job.counters.lengths[listing.counted]
    with lang.loop(own, count, ptx.sreg("%nctaid.y") * MERGING_THREADS) as k:
        own_run, rank = k // listing.run, lang.var(k % listing.run)
        lang.next_iteration(rank.value >= listing.best)
        key, first = keys[k], own_run - own_run % MERGED_RUNS
        with lang.loop(first, lang.minimum(first + MERGED_RUNS, (count - 1) // listing.run + 1)) as run:
            lang.next_iteration(run == own_run)
            start = run * listing.run
            length = lang.minimum(count - start, lang.minimum(listing.run, listing.best))
            rank.value += _count_less(keys + start, length, key)
            lang.exit_loop(rank.value >= listing.best)
        with lang.when(rank.value < listing.best):
            job.keys(listing.target)[first * listing.run + rank.value] = key


def _count_less(keys: Pointer, length: Value, key: Value) -> Value:
    low, high = lang.var(u32), lang.var(length)
    with lang.loop_while(lambda: low.value < high.value):
        middle = low.value + high.value >> 1
        is_less = keys[middle] < key
        low.value, high.value = lang.select(is_less, middle + 1, low.value), lang.select(is_less, high.value, middle)
    count: Value = low.value
    return count
