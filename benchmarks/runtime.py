"""What a job costs, what a second thread gains, and what the runtime takes from everything else."""

import itertools
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import lanewise as lw
from benchmarks.harness import Figure, Race, Skip, case, optional
from benchmarks.harness.inputs import aligned, model_path, normal, photo
from benchmarks.harness.timing import seconds_a_call
from lanewise.ops import cast

onnxruntime = optional("onnxruntime")


def tiny_cast():
    """A request too small to matter, its buffers, and the check of its result."""
    x, y = normal(6), aligned((6,), "bfloat16")
    request = cast.Request([lw.TensorSpec.of(x)], [lw.TensorSpec.of(y)], cast.Params())
    return request, ([x], [y]), lambda _: y.tobytes() == x.astype(y.dtype).tobytes()


@case("runtime/submit-and-wait/bound", lambda op, buffers: partial(submit_and_wait, op.bind(*buffers)))
@case("runtime/submit-and-wait/checked", lambda op, buffers: partial(submit_and_wait, op, *buffers))
@case("runtime/run/bound", lambda op, buffers: op.bind(*buffers).run)
def round_trip(make_call):
    request, buffers, verify = tiny_cast()
    executor = ThreadPoolExecutor(1)
    return Race(
        ours=make_call(lw.Runtime(threads=1).prepare(request), buffers),
        # The peer's job does nothing at all.
        peers={"ThreadPoolExecutor": lambda: executor.submit(int).result()},
        verify=verify,
    )


def submit_and_wait(work, *buffers):
    work.submit(*buffers).wait()


def letterbox(runtime=None, side=640):
    pre = lw.Preprocess(source="bgr", width=side, height=side, fit="letterbox", pad=114, scale=1 / 255, runtime=runtime)
    return partial(pre, photo(1920, 1080), aligned((1, 3, side, side), "float32"))


@case("runtime/preproc-1080p/two-threads", threads=2)
def second_thread():
    """The ratio is the gain over the better way to use one thread."""
    alone = letterbox()
    expected = alone()[0].copy()
    return Race(
        ours=letterbox(lw.Runtime(threads=2)),
        peers={"one thread": letterbox(lw.Runtime(threads=1)), "no runtime": alone},
        verify=lambda result: np.array_equal(result[0], expected),
    )


@case("runtime/preproc-1080p/between-inference", stops_spinning=True, threads=2)
@case("runtime/preproc-1080p/between-inference-default", stops_spinning=False, threads=2)
def between_inference(stops_spinning, rounds=20, calls=10):
    """Preproc and a two-thread YOLOX in a loop. Each way takes turns, and both halves of the loop are timed."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 2
    if stops_spinning:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model_path("yolox_nano.onnx"), options)
    (port,) = session.get_inputs()
    infer = partial(session.run, None, {port.name: letterbox(side=port.shape[2])()[0]})
    with lw.Runtime(threads=2) as runtime:
        ways = {"one thread": letterbox(), "two threads": letterbox(runtime)}
        np.testing.assert_array_equal(*(way()[0] for way in ways.values()))
        samples = {(part, name): [] for part in ("preproc", "engine") for name in ways}
        for _, (name, way), _ in itertools.product(range(rounds), ways.items(), range(calls)):
            samples["preproc", name].append(seconds_a_call(way))
            samples["engine", name].append(seconds_a_call(infer))
    median = {key: statistics.median(seconds) for key, seconds in samples.items()}
    return [
        Figure("preproc on one thread", median["preproc", "one thread"], "s"),
        Figure("preproc on two threads", median["preproc", "two threads"], "s"),
        Figure("preproc's gain", median["preproc", "one thread"] / median["preproc", "two threads"], "x"),
        Figure("engine after one thread", median["engine", "one thread"], "s"),
        Figure("engine after two threads", median["engine", "two threads"], "s"),
        Figure("engine's slowdown", median["engine", "two threads"] / median["engine", "one thread"], "x"),
    ]


@case("runtime/idle", threads=2)
def idle(seconds=2):
    def processor_time_asleep():
        start = time.process_time()
        time.sleep(seconds)
        return (time.process_time() - start) / seconds

    request, buffers, _ = tiny_cast()
    # The thread pools of libraries that were just imported spin for a while.
    time.sleep(1)
    without = processor_time_asleep()
    with lw.Runtime(threads=2) as runtime:
        job = runtime.prepare(request).submit(*buffers)
        runtime.callback(lambda *_: None).submit([], [], after=[job]).wait()
        beside = processor_time_asleep()
    return [Figure("CPU time a second, idle runtime", beside, "s"), Figure("with no runtime", without, "s")]


def resident_bytes():
    if not (status := Path("/proc/self/statm")).exists():
        raise Skip("resident memory is read from /proc")
    return int(status.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@case("runtime/memory", threads=2)
def memory(warm_up=50_000, jobs=1_000_000):
    """Each job has a buffer of its own, comes after the one before, and is never waited for."""
    request, (inputs, (y,)), _ = tiny_cast()
    with lw.Runtime(threads=2) as runtime:
        op, job, resident = runtime.prepare(request), None, []
        for count in (warm_up, jobs):
            for _ in range(count):
                job = op.submit(inputs, [np.empty_like(y)], after=job)
            job.wait()
            resident.append(resident_bytes())
    assert runtime.counters().succeeded == warm_up + jobs
    return [
        Figure("resident at the start", resident[0] / 1e6, "MB"),
        Figure("growth over a million jobs", (resident[1] - resident[0]) / 1e6, "MB"),
    ]
