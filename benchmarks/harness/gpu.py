"""Races on a GPU, with all buffers already there. Without one, the case is skipped."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import lanewise as lw
from benchmarks.harness.cases import Call, Race, Skip, Work, prepared
from benchmarks.harness.peers import optional

torch = optional("torch")

REPEATS = 20
"""Each timed call runs the work this many times and then waits once, so that waiting is a small part of it."""


@functools.cache
def runtime() -> Any:
    try:
        return lw.Runtime(threads=1, device="cuda")
    except lw.UnsupportedTarget as error:
        raise Skip(f"no GPU: {error.message.partition(';')[0]}") from None


def race(request: Any, inputs: Sequence[np.ndarray], pytorch: Callable[..., Call] | None = None) -> Race:
    """A request on dense host arrays, beside a copy that moves as many bytes. The CPU's bits verify it.

    `pytorch(*tensors)` gets the inputs as CUDA tensors, and returns a call that does the work once.
    """
    gpu = runtime()
    sources, results = [gpu.upload(array) for array in inputs], [gpu.empty(spec) for spec in request.outputs]

    @prepared
    def ours() -> Call:
        graph = gpu.sequence([gpu.prepare(request, "cuda").bind(sources, results)] * REPEATS)
        return lambda: graph.enqueue(stream=0).wait()

    def verify(_: object) -> None:
        expected = [spec.empty() for spec in request.outputs]
        gpu.prepare(request, "cpu").run(inputs, expected)
        for result, wanted in zip(results, expected, strict=True):
            assert result.numpy().tobytes() == wanted.tobytes(), "the GPU's bits are not the CPU's"

    moved = sum(spec.size * spec.itemsize for spec in (*request.inputs, *request.outputs))
    peers = {"device copy": prepared(lambda: _device_copy(moved // 2))}
    if pytorch:
        peers["torch"] = prepared(lambda: _repeated(pytorch(*map(_tensor, sources))))
    return Race(ours=ours, peers=peers, verify=verify, work=Work(REPEATS * moved / 1e9, "GB"))


def _device_copy(size: int) -> Call:
    device = runtime()._attached.device
    source, target = (runtime().empty(lw.TensorSpec((size,), "uint8")) for _ in range(2))

    def copy() -> None:
        with device.borrowed_stream() as stream, device._driver.current():
            for _ in range(REPEATS):
                device._driver.call("cuMemcpyDtoDAsync", target.address, source.address, size, stream)
            device.wait(device.record(stream))

    return copy


def _tensor(buffer: Any) -> Any:
    if not torch.cuda.is_available():
        raise Skip("this PyTorch has no CUDA")
    return torch.from_dlpack(buffer)


def _repeated(call: Call) -> Call:
    def repeat() -> None:
        for _ in range(REPEATS):
            call()
        torch.cuda.synchronize()

    return repeat
