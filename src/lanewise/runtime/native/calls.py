"""What Python asks of the scheduler. Each call starts with the GIL and without the mutex."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Ptr, Value, i64, u8
from lanewise.runtime.native import queue, workers
from lanewise.runtime.native.bells import SPIN_NANOSECONDS, listen, locked, now, ring
from lanewise.runtime.native.layout import POOL_LANE, Job, Pool, State, Verdict, after_of, each_job, has_finished
from lanewise.runtime.native.races import find_rival

Object: Any = Ptr[u8]

# The collector needs the GIL, so it lets finished jobs gather instead of waking for each.
_GATHER_NANOSECONDS = 10_000_000

memory_of = lang.external("PyByteArray_AsString", Ptr[u8], Object)
_item_of = lang.external("PyTuple_GetItem", Object, Object, i64)
_length_of = lang.external("PyTuple_Size", i64, Object)
_release_gil = lang.external("PyEval_SaveThread", Ptr[u8])
_take_gil = lang.external("PyEval_RestoreThread", None, Ptr[u8])


@lang.block
def _without_gil() -> Iterator[None]:
    thread = _release_gil()
    yield
    _take_gil(thread)


def state(job: Ptr[Job]) -> i64:
    """Once this says that the job has finished, what it wrote is visible."""
    return lang.atomic_load(job[0].pointer_to("state"), order="acquire")


@lang.function
def _admit(pool: Pointer, job: Pointer, starts_here: Value) -> Any:
    with lang.when(pool[0].is_closing != 0):
        lang.leave(i64(Verdict.CLOSED))
    with lang.when(pool[0].has_threads == 0):
        lang.leave(i64(Verdict.NO_THREADS))
    # A job that will never run races with nothing, and needs no room.
    with lang.when(~queue.is_doomed(job)):
        with lang.when(find_rival(pool, job)):
            lang.leave(i64(Verdict.MAY_RACE))
        with lang.when(~starts_here & (pool[0].counts.waiting >= pool[0].queue_depth)):
            with lang.when(pool[0].drops_oldest == 0):
                lang.leave(i64(Verdict.FULL))
            queue.finish(pool, queue.job_to_drop(pool), i64(State.DROPPED))
    queue.enqueue(pool, job)
    with lang.when(queue.is_doomed(job)):
        queue.finish(pool, job, i64(State.SKIPPED))
    with lang.otherwise():
        with lang.when(starts_here):
            queue.start(pool, job)
        with lang.otherwise():
            queue.announce(pool)
    return i64(Verdict.ACCEPTED)


@lang.function
def _run_here(pool: Pointer, job: Pointer) -> None:
    with locked(pool):
        job[0].waiters += 1
        workers.run(pool, job)
        queue.announce(pool)


def submit(pool: Ptr[Pool], record: Object, after: Object, caller_waits: i64) -> i64:
    """`after` is a tuple of records. If the caller will wait and the job can start, it runs before this returns."""
    job = memory_of(record).cast(Job)
    job[0].key, job[0].after_count = record.address, _length_of(after)
    with lang.loop(job[0].after_count) as k:
        after_of(job)[k] = memory_of(_item_of(after, k)).cast(Job)
    with locked(pool):
        starts_here = (caller_waits != 0) & (job[0].lane == POOL_LANE) & queue.can_start(job)
        verdict = _admit(pool, job, starts_here)
    with lang.when(starts_here & (verdict == Verdict.ACCEPTED)):
        with lang.when(job[0].is_brief != 0):
            _run_here(pool, job)
        with lang.otherwise():
            with _without_gil():
                _run_here(pool, job)
    return verdict


def wait(pool: Ptr[Pool], job: Ptr[Job], nanoseconds: i64, helps: i64) -> i64:
    """The job's state, once it has finished or the time is up."""
    with lang.when(~has_finished(state(job))):
        begun = now(pool)
        spin_until, deadline = begun + lang.minimum(nanoseconds, SPIN_NANOSECONDS), begun + nanoseconds
        # Getting the GIL back from a busy thread can take a switch interval, so a brief job spins with the GIL held.
        with lang.when(job[0].is_brief != 0):
            workers.attend(pool, job, helps != 0, spin_until, spin_until)
        with lang.when(~has_finished(state(job))):
            with _without_gil():
                workers.attend(pool, job, helps != 0, spin_until, deadline)
    return state(job)


def wait_for_room(pool: Ptr[Pool], nanoseconds: i64) -> None:
    with _without_gil(), locked(pool):
        with lang.when((pool[0].counts.waiting >= pool[0].queue_depth) & (pool[0].is_closing == 0)):
            listen(pool, "submitters", deadline=now(pool) + nanoseconds)


def cancel(pool: Ptr[Pool], job: Ptr[Job]) -> i64:
    """The job's state afterwards."""
    with locked(pool):
        with lang.when(job[0].state == State.WAITING):
            queue.finish(pool, job, i64(State.CANCELLED))
    return state(job)


def watch(pool: Ptr[Pool], job: Ptr[Job]) -> i64:
    """The job's state. If it has not finished, its end will wake the collector at once."""
    with locked(pool):
        job[0].has_callbacks = 1
        current = job[0].state
    return current


def wake_collector(pool: Ptr[Pool]) -> None:
    with locked(pool):
        pool[0].callbacks_due = 1
        ring(pool, "collector")


def wait_to_collect(pool: Ptr[Pool]) -> i64:
    """Sleep until there are finished jobs to retire. Returns whether they are the last."""
    with _without_gil(), locked(pool):

        def may_sleep() -> Any:
            return (pool[0].callbacks_due == 0) & ~queue.is_drained(pool)

        with lang.loop_while(lambda: may_sleep() & (pool[0].buffers_due == 0)):
            listen(pool, "collector")
        with lang.when(may_sleep()):
            listen(pool, "collector", deadline=now(pool) + _GATHER_NANOSECONDS)
        pool[0].callbacks_due = pool[0].buffers_due = 0
        is_last = queue.is_drained(pool)
    return is_last.to(i64)


def take(pool: Ptr[Pool], lane: i64) -> i64:
    """Sleep until a job in `lane` can start, start it and return its key. Returns 0 once the pool has drained."""
    key = lang.var(i64)
    with _without_gil(), locked(pool):
        with lang.loop_while(lambda: ~queue.is_drained(pool)):
            with each_job(pool) as job:
                with lang.when((job[0].lane == lane) & queue.is_ready(job)):
                    queue.start(pool, job)
                    key.value = job[0].key.to(i64)
                    lang.exit_loop()
            lang.exit_loop(key.value != 0)
            listen(pool, "lanes")
    return key.value


def finish(pool: Ptr[Pool], job: Ptr[Job], outcome: i64) -> None:
    """End a job that `take` started, unless a fork has ended it."""
    with locked(pool):
        with lang.when(job[0].state == State.RUNNING):
            queue.finish(pool, job, outcome)
            queue.announce(pool)


def close(pool: Ptr[Pool], cancels: i64) -> None:
    """Refuse new jobs, and let every thread end once the last job has."""
    with locked(pool):
        pool[0].is_closing = 1
        # From the newest, so that each is cancelled in its own right and `finish` ends no job but the one at hand.
        with each_job(pool, newest_first=True) as job:
            with lang.when((cancels != 0) & (job[0].state == State.WAITING)):
                queue.finish(pool, job, i64(State.CANCELLED))
        ring(pool, "submitters")
        queue.ring_if_drained(pool)


def snapshot(pool: Ptr[Pool], copy: Ptr[Pool]) -> None:
    """Copy the pool as it is at one moment."""
    with locked(pool):
        lang.copy_bytes(copy.cast(u8), pool.cast(u8), Pool.size)


CALLS: tuple[Callable[..., Any], ...] = (
    state,
    submit,
    wait,
    wait_for_room,
    cancel,
    watch,
    wake_collector,
    wait_to_collect,
    take,
    finish,
    close,
    snapshot,
)
