"""The CUDA device against the stand-in driver: errors, memory, and exchange with other libraries."""

import gc
import os
import subprocess
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import lanewise as lw
from benchmarks.harness import gpu as benchmark
from lanewise import lang
from lanewise.runtime.devices.cuda import arch_for
from lanewise.runtime.devices.interface import CopyIn, CopyOut
from tests.devices import foreign, sample
from tests.devices.foreign import Interface, Packed
from tests.devices.stand_in_driver import ILLEGAL_ADDRESS, LEGACY_STREAM, OUT_OF_MEMORY

X = np.float32([1.5, -2, 3, 4])


def python(source):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, env=environment, check=True
    ).stdout


def test_gpu_modules_load_only_when_asked_for_and_a_missing_gpu_names_the_remedy():
    said = python("""
import sys, numpy, lanewise as lw
x = numpy.zeros((2, 2, 3), "uint8")
lw.histogram(x), lw.Preprocess(source="rgb", width=2, height=2, runtime=lw.Runtime(threads=1))
print([name for name in sys.modules if any(word in name for word in ("cuda", ".device", "lanewise.ptx"))])
sys.modules["cuda.bindings"] = None
for attempt in (lambda: lw.Runtime(device="cuda"), lambda: lw.BoxDecoder("yolox", target="cuda")):
    try:
        attempt()
    except lw.UnsupportedTarget as error:
        print(error)
    sys.modules.pop("cuda.bindings", None)
""").splitlines()
    assert said[0] == "[]"
    assert 'pip install "lanewise[cuda]"' in said[1]
    assert said[2].startswith("boxdecode: ") and "NVIDIA driver" in said[2] and "use target='cpu'" in said[2]


def test_code_is_for_the_gpus_own_architecture_or_the_newest_that_it_takes():
    capabilities = [(7, 5), (8, 7), (9, 0), (12, 0), (13, 0)]
    assert [arch_for(*each) for each in capabilities] == ["sm_75", "sm_87", "sm_90a", "sm_120a", "sm_121"]
    with pytest.raises(lw.UnsupportedTarget, match=r"capability 7\.0, below 7\.5"):
        arch_for(7, 0)


def test_gpus_are_kept_apart(gpu, driver):
    with lw.Runtime(threads=1, device="cuda:1") as second:
        x = second.upload(X)
    assert (gpu.device, x.device, gpu._attached.device.model) == ("cuda:0", "cuda:1", "Stand-in")
    for array in (x, Packed(x.address, (4,), ordinal=1), Interface(x.address, (4,))):
        with pytest.raises(lw.InvalidBinding, match="cuda:0"):
            gpu.view(array)
    with pytest.raises(lw.UnsupportedTarget, match="no cuda:2; the driver sees 2 GPUs"):
        lw.Runtime(device="cuda:2")


def test_host_memory_that_is_not_mapped_is_refused(gpu, driver):
    for host in (X, gpu.pinned(lw.TensorSpec.of(X))):
        with pytest.raises(lw.InvalidBinding, match="not in the memory of cuda:0"):
            gpu.view(Interface(host.ctypes.data, (4,)))


def test_a_sticky_error_fails_every_pending_and_later_job(gpu, driver):
    op, x = gpu.prepare(sample.cast((4,)), "cuda", in_flight=2), gpu.upload(X)
    ys = [gpu.empty(op.outputs[0]) for _ in range(7)]
    enqueued = op.enqueue([x], [ys.pop()], stream=0)
    driver.may_run.clear()
    jobs = [op.submit([x], [y]) for y in ys[:5]]
    jobs.append(gpu.callback(lambda *_: None).submit([], [], after=jobs))
    assert driver.waiters.acquire(timeout=60) and driver.waiters.acquire(timeout=60)
    driver.failures["cuEventSynchronize"] = [ILLEGAL_ADDRESS]
    driver.may_run.set()
    for later in (
        *(lambda job=job: job.wait(60) for job in jobs),
        enqueued.wait,
        lambda: op.run([x], ys[-1:]),
        x.numpy,
    ):
        with pytest.raises(lw.ExecutionFailed, match="faulted with CUDA_ERROR_ILLEGAL_ADDRESS"):
            later()
    gpu.prepare(sample.cast((4,))).run([X], [np.empty(4, np.float16)])


def test_a_kernels_own_fault_is_sticky_on_a_gpu_and_explained_on_the_emulator(gpu, driver):
    @lang.kernel(block=1)
    def overrun(values: lang.Ptr[lang.f32]) -> None:
        values[1000] = 0

    with lw.Runtime(threads=1, device="emulator") as emulated:
        for runtime, message in ((gpu, "ILLEGAL_ADDRESS"), (emulated, r"offset 4000 of argument 0 \(values\)")):
            with pytest.raises(lw.ExecutionFailed, match=f"overrun: .*{message}"):
                runtime.bind_kernel(overrun, grid=1, args=[runtime.upload(X)]).run()
        assert emulated.upload(X).numpy().tolist() == X.tolist()


@pytest.mark.parametrize("call", ["cuLaunchKernel", "cuEventRecord", "cuMemsetD8Async", "cuMemcpyDtoHAsync"])
def test_any_other_error_fails_one_job_and_leaves_nothing_running(gpu, driver, call):
    op = gpu.prepare(sample.request(1), "cuda")
    step = op.bind([gpu.upload(np.int32([1]))], outputs := [gpu.empty(spec) for spec in op.outputs])
    driver.failures[call] = [701]
    with pytest.raises(lw.ExecutionFailed, match=f"lookup: {call} failed with CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"):
        step.run()
    assert not any(stream.queue for stream in driver.streams.values())
    step.run()
    assert outputs[0].numpy() == 10


def test_a_module_that_does_not_load_shows_the_drivers_log(gpu, driver):
    @lang.kernel(block=1)
    def refused_by_the_driver() -> None:
        pass

    with pytest.raises(lw.UnsupportedTarget, match=r"INVALID_PTX \(ptxas fatal: Unsupported .version\)"):
        gpu.bind_kernel(refused_by_the_driver, grid=1)


def test_a_sequence_is_one_graph_launch(gpu, driver):
    op = gpu.prepare(sample.cast((4,), dtype="float32"), "cuda")
    x, y, z = (gpu.upload(X * k) for k in (1, 2, 3))
    steps = [op.bind([x], [y]), op.bind([y], [z])]
    driver.failures["cuLaunchKernel"] = [1]
    with pytest.raises(lw.ExecutionFailed):
        gpu.sequence(steps)
    sequence = gpu.sequence(steps)
    driver.calls.clear()
    sequence.run()
    assert [call for call in driver.calls if "Launch" in call] == ["cuGraphLaunch"]
    assert z.numpy().tolist() == X.tolist()


def test_a_steady_stream_of_calls_allocates_and_loads_nothing(gpu, driver):
    for _ in range(3):
        driver.calls.clear()
        assert lw.cast(gpu.upload(X), "float16").numpy().tolist() == X.tolist()
    assert not [call for call in driver.calls if any(word in call for word in ("Alloc", "Free", "Create", "Module"))]
    assert "cuCtxSynchronize" not in driver.calls


def test_spare_memory_is_bounded_and_given_up_before_running_out(gpu, driver):
    buffers = [gpu.upload(X) for _ in range(80)]
    buffers.clear()
    assert len(driver.allocations) <= 66
    driver.failures["cuMemAlloc"] = [OUT_OF_MEMORY]
    kept = gpu.empty(lw.TensorSpec((9000,), "uint8"))
    assert len(driver.allocations) == 2 and kept.address in driver.allocations
    driver.failures["cuMemAlloc"] = [OUT_OF_MEMORY] * 2
    with pytest.raises(MemoryError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        gpu.empty(kept.spec)


def test_memory_that_another_library_had_is_not_reused_under_its_unfinished_work(gpu, driver):
    buffer, seen = gpu.upload(X), np.zeros(4, np.float32)
    address, *_ = foreign.opened(capsule := buffer.__dlpack__(), versioned=False)
    driver.defer(LEGACY_STREAM, CopyOut(seen.view(np.uint8), address))
    del buffer, capsule
    assert gpu.upload(-X)._address == address
    driver.cuCtxSynchronize()
    assert seen.tolist() == X.tolist()


@pytest.mark.parametrize("versioned", [False, True])
def test_dlpack_describes_a_buffer_and_keeps_it_alive(gpu, driver, versioned):
    buffer = gpu.upload(np.zeros((4, 6), "bfloat16"))[1:, ::2]
    address, memory = buffer.address, weakref.ref(buffer._owner)
    capsule = buffer.__dlpack__(stream=None, **{"max_version": (1, 0)} if versioned else {})
    del buffer
    assert foreign.opened(capsule, versioned=versioned) == (address, (2, 0), (4, 16, 1), (3, 3), (6, 2))
    assert memory() is not None
    del capsule
    gc.collect(1)
    assert memory() is None


def test_the_cuda_array_interface_describes_a_buffer(gpu, driver):
    buffer = gpu.upload(np.zeros((4, 6), np.float16))[:, 1:]
    expected = {"shape": (4, 5), "typestr": "<f2", "strides": (12, 2), "data": (buffer.address, False)}
    assert buffer.__cuda_array_interface__ == {"version": 3, "stream": None, **expected}
    assert not hasattr(gpu.upload(np.zeros(1, "bfloat16")), "__cuda_array_interface__")
    with lw.Runtime(threads=1, device="emulator") as emulated, pytest.raises(BufferError, match="numpy"):
        emulated.upload(X).__dlpack__()


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_a_consumer_sees_what_a_callers_stream_has_yet_to_write(gpu, driver, protocol):
    op, seen = gpu.prepare(sample.cast((4,)), "cuda"), np.zeros(4, np.float16)
    y, stream = gpu.empty(op.outputs[0]), gpu._attached.device.create_stream()
    enqueued = op.enqueue([gpu.upload(X)], [y], stream=SimpleNamespace(cuda_stream=stream))
    assert driver.streams[stream].queue and not enqueued.done()
    assert y.__dlpack__(stream=None) if protocol == "dlpack" else y.__cuda_array_interface__
    gpu._attached.device.wait(gpu._attached.device.start(LEGACY_STREAM, [CopyOut(seen.view(np.uint8), y.address)]))
    assert seen.tolist() == X.tolist()


@pytest.mark.parametrize("protocol", ["dlpack", "versioned", "interface 3", "interface 2"])
def test_a_job_waits_for_what_the_producer_has_yet_to_write(gpu, driver, protocol):
    device, op, memory = gpu._attached.device, gpu.prepare(sample.cast((4,)), "cuda"), gpu.upload(X * 0)
    y, theirs = gpu.empty(op.outputs[0]), LEGACY_STREAM if protocol == "interface 2" else device.create_stream()
    driver.defer(theirs, CopyIn(memory.address, X.view(np.uint8)))
    if protocol.startswith("interface"):
        array = Interface(memory.address, (4,), **{"version": 2} if protocol == "interface 2" else {"stream": theirs})
    else:
        array = Packed(memory.address, (4,), flags=0 if protocol == "versioned" else None)
        array.on_export = lambda stream: driver.defer(stream, lambda: driver._drain(theirs))
    op.run([array], [y])
    assert y.numpy().tolist() == X.tolist()


def test_foreign_strides_offsets_and_flags_are_read(gpu, driver):
    memory = gpu.upload(np.arange(12).astype("bfloat16"))
    array = Packed(memory.address, (2, 3), (4, 16, 1), strides=(1, 4), offset=2, flags=1)
    assert gpu.view(array).numpy().tolist() == [[1, 5, 9], [2, 6, 10]]
    assert lw.TensorSpec.of(array) == lw.TensorSpec((2, 3), "bfloat16", (2, 8))
    with pytest.raises(lw.InvalidBinding, match="y is read-only"):
        lw.cast(np.zeros((2, 3), np.float32), "bfloat16", out=array)
    for message, misfit in {
        "code 5": Packed(memory.address, (1,), (5, 64, 1)),
        "4 lanes": Packed(memory.address, (1,), (2, 32, 4)),
        "has a mask": Interface(memory.address, (1,), mask=memory),
        "native byte order": Interface(memory.address, (1,), ">f4"),
    }.items():
        with pytest.raises(lw.InvalidBinding, match=message):
            gpu.view(misfit)


def test_closing_waits_for_work_on_a_callers_stream(gpu, driver):
    op = gpu.prepare(sample.cast((4,)), "cuda")
    op.enqueue([gpu.upload(X)], [gpu.empty(op.outputs[0])], stream=0)
    assert driver.streams[LEGACY_STREAM].queue
    gpu.close()
    assert not driver.streams[LEGACY_STREAM].queue and not gpu._attached.device.unfinished


def test_a_gpu_benchmark_runs_and_verifies(gpu, driver, monkeypatch):
    monkeypatch.setattr(benchmark, "runtime", lambda: gpu)
    race = benchmark.race(sample.cast((4,)), [X])
    with pytest.raises(AssertionError, match="not the CPU's"):
        race.verify(None)
    race.verify(race.ours.setup()())
    race.peers["device copy"].setup()()
    assert driver.calls.count("cuMemcpyDtoDAsync") == benchmark.REPEATS


def test_a_forked_child_is_told_to_spawn(gpu, driver, monkeypatch):
    x = gpu.upload(X)
    monkeypatch.setattr(gpu._attached.device._driver, "_process", -1)
    with pytest.raises(lw.UnsupportedTarget, match="'spawn'"):
        x.numpy()
