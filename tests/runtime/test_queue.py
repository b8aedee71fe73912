"""The bounded queue, closing, and the counters."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import lanewise as lw
from tests.runtime.gated import COUNT, PATIENCE, Gate, buffer, increment, until


def _submit(op, **options):
    return op.submit([buffer()], [buffer()], **options)


def test_raise_refuses_the_job_that_finds_the_queue_full(start, gate):
    runtime, y = start(threads=1, queue_depth=2, on_full="raise"), buffer()
    gate.hold(runtime)
    op = increment(runtime)
    queued = [_submit(op), _submit(op)]
    with pytest.raises(lw.QueueFull, match="queue_depth=2"):
        op.submit([buffer()], [y])
    gate.open()
    runtime.close()
    assert not y.any() and [job.error for job in queued] == [None, None]
    assert (runtime.counters().succeeded, runtime.counters().refused) == (3, 1)


def test_block_holds_the_submitter_until_there_is_room(start, gate):
    runtime = start(threads=1, queue_depth=1)
    gate.hold(runtime)
    op = increment(runtime)
    queued = _submit(op)
    with ThreadPoolExecutor(1) as threads:
        blocked = threads.submit(_submit, op)
        with pytest.raises(TimeoutError):
            blocked.result(0.1)
        assert runtime.counters().submitted == 2
        queued.cancel()
        job = blocked.result(PATIENCE)
    gate.open()
    job.wait()


def test_drop_oldest_keeps_the_newest(start, gate):
    runtime = start(threads=1, queue_depth=2, on_full="drop_oldest")
    held, op = gate.hold(runtime), increment(runtime)
    jobs = [_submit(op) for _ in range(5)]
    assert all(isinstance(job.error, lw.JobDropped) for job in jobs[:3])
    gate.open()
    for job in (held, *jobs[3:]):
        job.wait()
    assert runtime.counters().dropped == 3


def test_drop_oldest_spares_the_rest_of_a_pipeline_that_is_under_way(start, gate):
    runtime = start(threads=1, queue_depth=3, on_full="drop_oldest")
    op = increment(runtime)
    publish = _submit(op, after=[_submit(op, after=[gate.hold(runtime)])])
    stale, fresh = _submit(op), _submit(op)
    assert isinstance(stale.error, lw.JobDropped)
    gate.open()
    publish.wait()
    fresh.wait()


def test_a_job_after_the_one_that_it_displaces_fails_with_it(start, gate):
    runtime = start(threads=1, queue_depth=1, on_full="drop_oldest")
    gate.hold(runtime)
    op = increment(runtime)
    assert isinstance(_submit(op, after=[_submit(op)]).error, lw.JobDropped)


@pytest.mark.parametrize("on_full", ["block", "raise", "drop_oldest"])
def test_a_blocking_call_that_can_start_needs_no_room(start, gate, on_full):
    runtime, y = start(threads=1, queue_depth=1, on_full=on_full), buffer()
    gate.hold(runtime)
    op = increment(runtime)
    queued = _submit(op)
    op.run([buffer()], [y])
    assert y[COUNT] == 1 and not queued.done()


def test_close_drains_jobs_and_their_callbacks_and_ends_every_thread(start, gate):
    before, x, called = set(threading.enumerate()), buffer(), []
    runtime = start()
    step, job = increment(runtime).bind([x], [x]), gate.hold(runtime)
    job = runtime.callback(lambda *_: called.append("host")).submit([], [], after=[job])
    for _ in range(10):
        job = step.submit(after=[job])
    job.add_done_callback(lambda _: called.append("done"))
    with ThreadPoolExecutor(1) as threads:
        closing = threads.submit(runtime.close)
        until(lambda: runtime.closed)
        assert not closing.done()
        gate.open()
        closing.result(PATIENCE)
    assert x[COUNT] == 10 and called == ["host", "done"] and set(threading.enumerate()) <= before
    for attempt in (step.submit, step.run, lambda: increment(runtime), lambda: runtime.callback(print)):
        with pytest.raises(lw.InvalidRequest, match="closed"):
            attempt()


def test_close_can_cancel_what_has_not_started_and_frees_a_blocked_submitter(start, gate):
    runtime = start(threads=1, queue_depth=2)
    held, op = gate.hold(runtime), increment(runtime)
    first = _submit(op)
    second = _submit(op, after=[first])
    with ThreadPoolExecutor(2) as threads:
        blocked = threads.submit(_submit, op)
        threads.submit(runtime.close, cancel=True)
        refusal = blocked.exception(PATIENCE)
        gate.open()
    assert isinstance(refusal, lw.InvalidRequest) and held.error is None
    assert isinstance(first.error, lw.JobCancelled) and isinstance(second.error, lw.JobCancelled)


def test_threads_that_close_at_once_never_join_one_thread_together(runtime, monkeypatch):
    joining, join = [], threading.Thread.join

    def join_alone(thread):
        assert thread not in joining
        joining.append(thread)
        time.sleep(0.02)
        join(thread)
        joining.remove(thread)

    with ThreadPoolExecutor(4) as pool, monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "join", join_alone)
        list(pool.map(lambda _: runtime.close(), range(4)))


def test_a_forgotten_runtime_finishes_its_jobs_and_then_its_threads(gate):
    before, y = set(threading.enumerate()), buffer()
    job = gate.hold(lw.Runtime(threads=1), y=y)
    gc.collect()
    gate.open()
    job.wait()
    until(lambda: set(threading.enumerate()) <= before)
    assert y[COUNT] == 1


def test_counters_account_for_every_job(start, gate):
    runtime = start(threads=1, queue_depth=2, on_full="drop_oldest")
    assert runtime.counters().latency_p50 is None
    op = increment(runtime)
    op.run([buffer()], [buffer()])
    failed = _submit(increment(runtime, failing_tile=0))
    until(failed.done)
    _submit(op, after=[failed])
    gate.hold(runtime)
    [_submit(op) for _ in range(3)][-1].cancel()
    counters = runtime.counters()
    assert counters.submitted == 7
    for kind in ("waiting", "running", "succeeded", "failed", "dropped", "cancelled", "skipped"):
        assert getattr(counters, kind) == 1, kind


def test_latency_runs_from_submission_to_success_over_recent_jobs(runtime):
    step, gate = increment(runtime).bind([buffer()], [buffer()]), Gate()
    for _ in range(1500):
        step.run()
    held = gate.hold(runtime)
    with pytest.raises(TimeoutError):
        held.wait(0.05)
    gate.open()
    held.wait()
    counters = runtime.counters()
    assert 0 < counters.latency_p50 <= counters.latency_p90 <= counters.latency_p99 <= counters.latency_max
    assert counters.latency_p50 < 0.05 <= counters.latency_max
