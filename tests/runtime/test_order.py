"""`after=`, sequences, and what a job's end does to those that follow it."""

import sys

import numpy as np
import pytest

import lanewise as lw
from tests.runtime.gated import COUNT, PATIENCE, Gate, buffer, increment, until


def test_a_job_starts_only_when_all_that_it_comes_after_have_succeeded(start):
    runtime, first, second = start(threads=3), Gate(), Gate()
    held, y = [first.hold(runtime), second.hold(runtime)], buffer()
    job = increment(runtime).submit([buffer()], [y], after=held)
    first.open()
    held[0].wait()
    increment(runtime).submit([buffer()], [buffer()]).wait(PATIENCE)  # A later job has overtaken it.
    assert not job.done() and y[COUNT] == 0
    second.open()
    job.wait()
    assert y[COUNT] == 1


def test_a_long_chain_on_one_buffer_runs_in_order(start):
    x, job = buffer(), None
    step = increment(start(queue_depth=8)).bind([x], [x])
    for _ in range(500):
        job = step.submit(after=job)
    job.wait()
    assert x[COUNT] == 500


def test_a_chain_advances_while_python_holds_the_gil(runtime, gate):
    x = buffer()
    job, step = gate.hold(runtime), increment(runtime).bind([x], [x])
    for _ in range(20):
        job = step.submit(after=[job])
    interval, counts = sys.getswitchinterval(), memoryview(x)
    # With this interval a thread that wants the GIL does not get it from the loop below.
    sys.setswitchinterval(10 * PATIENCE)
    try:
        gate.open()
        assert any(counts[COUNT] == 20 for _ in range(500_000_000))
    finally:
        sys.setswitchinterval(interval)


def test_an_empty_job_keeps_its_place(runtime, gate):
    nothing, x = np.zeros(0, np.int64), buffer()
    held = gate.hold(runtime, y=x)
    unused = Gate()
    empty = runtime.prepare(unused.request(lw.TensorSpec.of(nothing))).submit([nothing], [nothing], after=[held])
    last = increment(runtime).submit([x], [x], after=[empty])
    increment(runtime).submit([buffer()], [buffer()]).wait(PATIENCE)
    assert not empty.done() and not last.done()
    gate.open()
    last.wait()
    assert x[COUNT] == 2 and unused.entered == 0


def _fail(runtime, gate, held):
    job = increment(runtime, failing_tile=0).submit([buffer()], [buffer()], after=[held])
    return job, gate.open, lw.ExecutionFailed, "the tile failed as asked"


def _raise(runtime, gate, held):
    return runtime.callback(lambda *_: 1 / 0).submit([], [], after=[held]), gate.open, lw.ExecutionFailed, "by zero"


def _cancel(runtime, gate, held):
    job = increment(runtime).submit([buffer()], [buffer()], after=[held])
    return job, job.cancel, lw.JobCancelled, "cancelled"


def _drop(runtime, gate, held):
    job = increment(runtime).submit([buffer()], [buffer()], after=[held])
    return job, lambda: increment(runtime).submit([buffer()], [buffer()], after=[held]), lw.JobDropped, "dropped"


@pytest.mark.parametrize("ending", [_fail, _raise, _cancel, _drop])
def test_the_cause_reaches_every_dependant_and_none_runs(start, gate, ending):
    runtime, y = start(queue_depth=3, on_full="drop_oldest"), buffer()
    job, end, kind, words = ending(runtime, gate, gate.hold(runtime))
    step = increment(runtime).bind([buffer()], [y])
    child = step.submit(after=[job])
    grandchild = step.submit(after=[child])
    end()
    until(grandchild.done)
    latecomer = step.submit(after=[grandchild])
    for dependant in (latecomer, grandchild, child):
        with pytest.raises(kind, match=words) as failure:
            dependant.wait()
        assert type(failure.value) is kind and failure.value.__cause__ is job.error
    assert not y.any() and runtime.counters().skipped == 3


def test_the_cause_is_found_through_a_chain_longer_than_the_stack(start, gate):
    runtime = start(queue_depth=2000)
    step = increment(runtime).bind([buffer()], [buffer()])
    first = last = step.submit(after=[gate.hold(runtime)])
    for _ in range(1500):
        last = step.submit(after=[last])
    assert first.cancel()
    assert last.error.__cause__ is first.error


def test_only_a_job_that_has_not_started_can_be_cancelled(runtime, gate):
    held = gate.hold(runtime)
    waiting = increment(runtime).submit([buffer()], [buffer()], after=[held])
    assert not held.cancel() and waiting.cancel() and waiting.cancel()
    assert (repr(held), repr(waiting)) == ("<Completion: running>", "<Completion: cancelled>")
    gate.open()
    held.wait()
    assert not held.cancel() and held.error is None


def test_a_sequence_replays_as_one_job_on_what_its_buffers_hold(runtime):
    x, y, op = buffer(), buffer(), increment(runtime)
    pair = runtime.sequence([op.bind([x], [y]), op.bind([y], [y])])
    steps = runtime.sequence([pair, increment(runtime).bind([y], [y])])
    for first in (0, 40):
        x[0] = first
        steps.submit().wait()
        assert y[COUNT] == first + 3
    runtime.sequence([]).run()
    assert runtime.counters().submitted == 3


def test_a_sequence_stops_at_the_step_that_fails(runtime):
    x, y, wide, narrow = buffer(), buffer(), np.float32([1.5]), np.float16([0])
    cast = runtime.prepare(lw.make_request("cast", [lw.TensorSpec.of(wide)], [lw.TensorSpec.of(narrow)]))
    failing = increment(runtime, failing_tile=0).bind([x], [x])
    with pytest.raises(lw.ExecutionFailed, match="gated: the tile failed"):
        runtime.sequence([cast.bind([wide], [narrow]), failing, increment(runtime).bind([x], [y])]).run()
    assert narrow[0] == 1.5 and not y.any()
