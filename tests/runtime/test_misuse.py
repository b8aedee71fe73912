"""Bad arguments get an error that names the field, and make no job."""

import asyncio
import pickle

import numpy as np
import pytest

import lanewise as lw
from tests.runtime.gated import SPEC, buffer, increment


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("threads", value) for value in (0, -1, 65, 1.5, True, "2")),
        *(("queue_depth", value) for value in (0, 4097, None)),
        *(("on_full", value) for value in ("drop", None, ["block"])),
    ],
)
def test_a_runtimes_options_are_checked(field, value):
    with pytest.raises(lw.InvalidRequest, match=field) as refusal:
        lw.Runtime(**{field: value})
    assert refusal.value.field == field


def test_each_call_names_the_argument_at_fault(start, gate):
    runtime, other, request = start(threads=np.int64(1)), start(threads=None), gate.request()
    step, foreign = (increment(each).bind([buffer()], [buffer()]) for each in (runtime, other))
    job = foreign.submit()
    for field, attempt in [
        ("request", lambda: runtime.prepare("cast")),
        ("target", lambda: runtime.prepare(request, target="abacus")),
        ("target", lambda: runtime.prepare(request.make_executable(), target="abacus")),
        ("in_flight", lambda: runtime.prepare(request, in_flight=0)),
        ("function", lambda: runtime.callback(None)),
        ("function", lambda: runtime.callback(asyncio.sleep)),
        ("inputs", lambda: runtime.callback(print, [buffer()])),
        ("outputs", lambda: runtime.callback(print, [], SPEC)),
        ("name", lambda: runtime.callback(print, name=3)),
        ("steps", lambda: runtime.sequence(step)),
        ("steps", lambda: runtime.sequence([step, increment(runtime)])),
        ("steps", lambda: runtime.sequence([foreign])),
        ("steps", lambda: runtime.sequence([runtime.callback(print).bind([], [])])),
        ("after", lambda: step.submit(after=[step])),
        ("after", lambda: step.submit(after=3)),
        ("after", lambda: step.submit(after=np.zeros(()))),
        ("steps", lambda: runtime.sequence(np.zeros(()))),
        ("after", lambda: step.submit(after=[job])),
        ("timeout", lambda: job.wait("soon")),
        ("timeout", lambda: job.wait(float("nan"))),
        ("callback", lambda: job.add_done_callback(None)),
    ]:
        with pytest.raises(lw.Error) as refusal:
            attempt()
        assert refusal.value.field == field
    assert runtime.counters().submitted == 0


@pytest.mark.parametrize("method", ["submit", "run", "bind"])
def test_buffers_are_checked_before_a_job_exists(runtime, method):
    call, frozen, memory = getattr(increment(runtime), method), buffer(), np.zeros(SPEC.size + 1, np.int64)
    frozen.flags.writeable = False
    for inputs, outputs, field in [
        (buffer(), [buffer()], "inputs"),
        ([None], [buffer()], "x"),
        ([buffer()[::-1]], [buffer()], "x"),
        ([buffer()], [frozen], "y"),
        ([memory[1:]], [memory[:-1]], "y"),
    ]:
        with pytest.raises(lw.InvalidBinding) as refusal:
            call(inputs, outputs)
        assert refusal.value.field == field
    assert runtime.counters().submitted == 0


def test_nothing_that_holds_addresses_can_be_pickled(runtime):
    op = increment(runtime)
    step = op.bind([buffer()], [buffer()])
    for value in (runtime, op, step, step.submit()):
        with pytest.raises(TypeError, match="this process"):
            pickle.dumps(value)
