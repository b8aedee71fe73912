"""Device jobs on the emulator and through the CUDA driver. `make test-gpu` runs them on the card."""

import gc
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lanewise as lw
from tests.devices import sample

X = np.float32([1.5, -2, 3, 4])


def gate(runtime):
    go = threading.Event()
    return go, runtime.callback(lambda *_: go.wait(60)).submit([], [])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool", "int64"])
def test_an_upload_of_any_strides_comes_back(runtime, dtype):
    array = np.arange(60).reshape(3, 4, 5).astype(dtype)
    for view in (array, array.T, array[::-1, 1], array[:0], array[1, 2, 3, ...], np.broadcast_to(array[0, 0], (2, 5))):
        back = runtime.upload(view).numpy()
        assert (back.dtype, back.shape, back.tobytes()) == (view.dtype, view.shape, view.tobytes())


def test_a_buffer_is_indexed_as_numpy_is(runtime):
    array, s = np.arange(60, dtype=np.int16).reshape(3, 4, 5), np.s_
    buffer = runtime.upload(array)
    for key in (s[1], s[-1, ::-2], s[..., 1:4:2], s[None, ..., None], s[2, ..., 0], s[5:], s[0, 1, 2], s[:, 9::-1], ()):
        assert buffer[key].numpy().tolist() == array[key].tolist()
        assert lw.TensorSpec.of(buffer[key]).shape == array[key].shape
    for key, kind in ((3, IndexError), ((0, 0, 0, 0), IndexError), ([0], TypeError), (True, TypeError)):
        with pytest.raises(kind):
            buffer[key]


def test_host_code_is_told_to_copy_a_buffer(runtime):
    buffer = runtime.upload(X)
    for use in (np.asarray, pickle.dumps):
        with pytest.raises(TypeError, match=r"\.numpy\(\)"):
            use(buffer)
    with pytest.raises(lw.InvalidBinding, match="not in host memory"):
        runtime.prepare(sample.cast((4,))).run([buffer], [np.empty(4, np.float16)])


def test_cpu_and_device_jobs_share_one_order(runtime):
    half, wide, result = runtime.pinned(lw.TensorSpec((4,), "float16")), np.empty(4, "float32"), np.empty(4, "bfloat16")
    on_device = runtime.prepare(sample.cast((4,), "float16", "float32"), "cuda")
    x, y = runtime.empty(on_device.inputs[0]), runtime.empty(on_device.outputs[0])
    go, job = gate(runtime)
    job = runtime.prepare(sample.cast((4,))).submit([X], [half], after=job)
    job = runtime.bind_copy(half, x).submit(after=job)
    job = on_device.submit([x], [y], after=job)
    job = runtime.bind_copy(y, wide).submit(after=job)
    job = runtime.prepare(sample.cast((4,), dtype="bfloat16")).submit([wide], [result], after=job)
    assert not job.done()
    go.set()
    job.wait(60)
    assert result.tolist() == X.tolist()


def test_races_are_refused_on_the_device_and_across_a_copy(runtime):
    op, host = runtime.prepare(sample.cast((4,)), "cuda"), np.empty(4, np.float16)
    x, both = runtime.upload(X), runtime.empty(lw.TensorSpec((2, 4), "float16"))
    go, held = gate(runtime)
    try:
        writing = op.submit([x], [both[0]], after=held)
        with pytest.raises(lw.InvalidBinding, match="source shares memory with y of an unfinished cast job"):
            runtime.bind_copy(both[0], host).submit()
        runtime.bind_copy(both[0], host).submit(after=writing)
        with pytest.raises(lw.InvalidBinding, match="y shares memory with out of an unfinished copy job"):
            runtime.prepare(sample.cast((4,))).submit([X], [host])
        op.run([x], [both[1]])
    finally:
        go.set()


def test_a_job_keeps_its_memory_until_it_has_ended(runtime):
    op, x = runtime.prepare(sample.cast((4,)), "cuda"), runtime.upload(X)
    y, memory, (go, held) = runtime.empty(op.outputs[0]), weakref.ref(x._owner), gate(runtime)
    job = op.submit([x], [y], after=held)
    del x
    assert memory() is not None
    go.set()
    job.wait(60)
    assert y.numpy().tolist() == X.tolist()
    runtime.close()
    gc.collect(1)
    assert memory() is None


def test_a_report_fails_its_job_and_the_dependants_but_not_the_next(runtime):
    op = runtime.prepare(sample.request(2), "cuda", in_flight=1)
    outputs = [runtime.empty(spec) for spec in op.outputs]
    failing = op.submit([runtime.upload(np.int32([9, -1]))], outputs)
    with pytest.raises(lw.ExecutionFailed, match=r"did not run.*lookup: an index is past the table"):
        op.submit([runtime.upload(np.int32([0, 0]))], outputs, after=failing).wait(60)
    op.run([runtime.upload(np.int32([2, -1]))], outputs)
    assert [each.numpy().tolist() for each in outputs] == [[100, 1], [1]]


def test_threads_share_an_operation_and_its_scratch(runtime):
    first = runtime.prepare(sample.request(40), "cuda", in_flight=2)
    ops = [first, runtime.prepare(sample.request(40, gain=2), "cuda", reuse=first)]

    def job(number):
        outputs = [runtime.empty(spec) for spec in first.outputs]
        ops[number % 2].run([runtime.upload(np.full(40, number % 4, np.int32))], outputs)
        return set(outputs[0].numpy().tolist())

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(job, range(8))) == [{1}, {20}, {100}, {2000}] * 2
    with pytest.raises(lw.InvalidRequest, match="164 bytes of device scratch"):
        runtime.prepare(sample.request(41), "cuda", reuse=first)
    with pytest.raises(lw.InvalidRequest, match="is for the target 'cuda'"):
        runtime.prepare(sample.request(40), reuse=first)


def test_an_empty_job_succeeds(runtime):
    op = runtime.prepare(sample.request(0), "cuda")
    step = op.bind([runtime.empty(op.inputs[0])], [runtime.empty(spec) for spec in op.outputs])
    step.run()
    runtime.sequence([step]).run()
    assert runtime.counters().succeeded == 2


def test_a_sequence_replays_on_what_its_buffers_hold_and_reports_its_first_failure(runtime):
    op, spec = runtime.prepare(sample.request(2), "cuda"), lw.TensorSpec((2,), "int32")
    given, result = runtime.pinned(spec), runtime.pinned(spec)
    x, middle, y, count = (runtime.empty(each) for each in (spec, spec, spec, op.outputs[1]))
    twice = runtime.sequence([op.bind([x], [middle, count]), op.bind([middle], [y, count])])
    whole = runtime.sequence([runtime.bind_copy(given, x), twice, runtime.bind_copy(y, result)])
    given[:] = 0, 3
    with pytest.raises(lw.ExecutionFailed, match="lookup: an index is past the table"):
        whole.run()
    given[:] = 0, -5
    whole.run()
    assert result.tolist() == [10, 10]


def test_misuse_is_named(runtime):
    x, host = runtime.upload(X), np.empty(4, np.float16)
    step = runtime.prepare(sample.cast((4,)), "cuda").bind([x], [runtime.upload(host)])
    for message, misuse in {
        "joins CPU and device work": lambda: runtime.sequence(
            [runtime.prepare(sample.cast((4,))).bind([X], [host]), step]
        ),
        "from Runtime.pinned": lambda: runtime.sequence([runtime.bind_copy(X, x)]),
        "the other on the host": lambda: runtime.bind_copy(X, X.copy()),
        "out must have dtype float32": lambda: runtime.bind_copy(x, host),
        "source must be dense": lambda: runtime.bind_copy(X[::-1], x),
        "must be a TensorSpec": lambda: runtime.empty((4,)),
        "must be a CUDA stream": lambda: step.enqueue(stream=None),
        "device must be 'cuda', 'cuda:N' or 'emulator'": lambda: lw.Runtime(device="gpu"),
        "create it with device='cuda'": lambda: lw.Runtime(threads=1).prepare(sample.cast((4,)), "cuda"),
    }.items():
        with pytest.raises(lw.Error, match=message):
            misuse()


def test_work_on_a_callers_stream_is_waited_for_by_all_that_reads_it(runtime):
    narrow, widen = (runtime.prepare(sample.cast((4,), *pair), "cuda") for pair in ((), ("float16", "float32")))
    y, z = runtime.empty(narrow.outputs[0]), runtime.empty(widen.outputs[0])
    narrow.enqueue([runtime.upload(X)], [y], stream=0)
    runtime.upload(-X)
    widen.run([y], [z])
    assert z.numpy().tolist() == X.tolist()
    enqueued = narrow.enqueue([runtime.upload(X * 2)], [y], stream=0)
    assert y.numpy().tolist() == (X * 2).tolist()
    assert enqueued.done()


def test_a_report_on_a_callers_stream_is_raised_by_its_own_handle(runtime):
    op = runtime.prepare(sample.request(1), "cuda", in_flight=1)
    outputs = [runtime.empty(spec) for spec in op.outputs]
    bad, good = (op.enqueue([runtime.upload(np.int32([index]))], outputs, stream=0) for index in (4, 3))
    good.wait()
    with pytest.raises(lw.ExecutionFailed, match="past the table"):
        bad.wait()
