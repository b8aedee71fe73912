"""The pool's mutex, and its bells: condition variables that a thread may spin on before it sleeps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Ptr, Value, i32, i64, u64
from lanewise.runtime.native.layout import Bell

# An inference engine wants the same cores: a longer spin slows it down.
SPIN_NANOSECONDS = 50_000
NEVER = (1 << 63) - 1
EVERYONE = 1 << 30
_SECOND = 1_000_000_000
# The mutex is held for well under a microsecond, which is less than going to sleep costs.
_LOCK_ATTEMPTS = 100

_Timespec = lang.Record(seconds=i64, nanoseconds=i64)

_clock_gettime = lang.external("clock_gettime", i32, i32, Ptr[_Timespec])
_try_lock = lang.external("pthread_mutex_trylock", i32, Ptr[u64])
_lock = lang.external("pthread_mutex_lock", i32, Ptr[u64])
_unlock = lang.external("pthread_mutex_unlock", i32, Ptr[u64])
_sleep = lang.external("pthread_cond_wait", i32, Ptr[u64], Ptr[u64])
_sleep_until = lang.external("pthread_cond_timedwait", i32, Ptr[u64], Ptr[u64], Ptr[_Timespec])
_wake_one = lang.external("pthread_cond_signal", i32, Ptr[u64])
_wake_all = lang.external("pthread_cond_broadcast", i32, Ptr[u64])


@lang.function
def now(pool: Pointer) -> Any:
    """Nanoseconds on the pool's clock. Needs no mutex."""
    time = lang.local(_Timespec)
    _clock_gettime(pool[0].clock.to(i32), time)
    return time[0].seconds * _SECOND + time[0].nanoseconds


@lang.function
def lock(pool: Pointer) -> None:
    with lang.loop(_LOCK_ATTEMPTS):
        with lang.when(_try_lock(pool[0].mutex) == 0):
            lang.leave()
        lang.pause()
    _lock(pool[0].mutex)


def unlock(pool: Pointer) -> None:
    _unlock(pool[0].mutex)


@lang.block
def locked(pool: Pointer) -> Iterator[None]:
    """The block must not take the GIL, whose holder may be waiting for the mutex, and must not `leave`."""
    lock(pool)
    yield
    unlock(pool)


@lang.block
def unlocked(pool: Pointer) -> Iterator[None]:
    unlock(pool)
    yield
    lock(pool)


def ring(pool: Pointer, name: str, wanted: Value | int = EVERYONE) -> None:
    """Bring `wanted` of the bell's listeners back, those that still spin first."""
    _ring(pool[0].pointer_to(name), i64(wanted))


@lang.function
def _ring(place: Pointer, wanted: Value) -> None:
    bell = place[0]
    with lang.when((wanted == 0) | (bell.spinners + bell.sleepers == 0)):
        lang.leave()
    lang.atomic_store(bell.pointer_to("rings"), bell.rings + 1, order="relaxed")
    with lang.when(wanted - bell.spinners >= bell.sleepers):
        _wake_all(bell.condition)
    with lang.otherwise():
        with lang.loop(wanted - bell.spinners):
            _wake_one(bell.condition)


def listen(pool: Pointer, name: str, *, spin_until: Value | int = 0, deadline: Value | int = NEVER) -> None:
    """Give up the mutex until the bell rings or the deadline passes. It may return early, so check again."""
    _listen(pool, pool[0].pointer_to(name).cast(Bell), i64(spin_until), i64(deadline))


@lang.function
def _listen(pool: Pointer, place: Pointer, spin_until: Value, deadline: Value) -> None:
    bell = place[0]
    heard, spin_until = bell.rings, lang.minimum(spin_until, deadline)

    def is_silent() -> Any:
        return lang.atomic_load(bell.pointer_to("rings"), order="relaxed") == heard

    with lang.when(now(pool) < spin_until):
        bell.spinners += 1
        with unlocked(pool):
            with lang.loop_while(lambda: is_silent() & (now(pool) < spin_until)):
                lang.pause()
        bell.spinners -= 1
    with lang.when(is_silent() & (spin_until < deadline)):
        bell.sleepers += 1
        with lang.when(deadline == NEVER):
            _sleep(bell.condition, pool[0].mutex)
        with lang.otherwise():
            time = lang.local(_Timespec)
            time[0].seconds, time[0].nanoseconds = deadline // _SECOND, deadline % _SECOND
            _sleep_until(bell.condition, pool[0].mutex, time)
        bell.sleepers -= 1
