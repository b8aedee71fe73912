"""`Call`: what a CPU kernel sees of one call, while it is traced."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from lanewise import lang
from lanewise.authoring import abi
from lanewise.lang import Pointer, Ptr, Value, i32, i64, trace, u8
from lanewise.lang.float_mode import default_float_mode
from lanewise.lang.functions import finish, outlined, parameters_of

# More bands than threads, so that a thread which starts late or runs slowly leaves its share to the others.
_BANDS_PER_THREAD = 4


class Tensor(msgspec.Struct, frozen=True):
    """A bound buffer. `data` points to element zero; `shape[k]` and `strides[k]` (in bytes) load i64 values."""

    data: Pointer
    shape: Pointer
    strides: Pointer

    def at(self, *indices: Value | int) -> Pointer:
        """The address of an element, or with fewer indices than axes, of the first one there."""
        place = self.data
        for axis, index in enumerate(indices):
            place = place.offset(self.strides[axis] * i64(index))
        return place


class Band(msgspec.Struct, frozen=True):
    """The items from `start` up to `stop`. `scratch` is the running thread's own `worker_bytes`."""

    start: Value
    stop: Value
    scratch: Pointer


class Call:
    """The first argument of a CPU kernel. Every read of it is a load, so keep what a loop needs in a Python name."""

    def __init__(self, descriptor: Pointer, buffers: Pointer, scratch: Pointer, host: Pointer) -> None:
        self._descriptor = descriptor.as_constant()
        self._buffers = buffers.as_constant()
        self._scratch = scratch
        self._host = host.as_constant()
        self._is_in_band = False
        self.failures: list[str] = []

    @property
    def _header(self) -> Any:
        return self._descriptor.cast(abi.Header)[0]

    def _rules(self) -> Pointer:
        return self._descriptor.offset(abi.Header.size).cast(abi.PortRule)

    def _tensor(self, port: Value | int, element: lang.Type) -> Tensor:
        rule = self._rules()[port]
        return Tensor(self._buffers[port].cast(element).within(rule.low, rule.high), rule.shape, rule.strides)

    def input(self, number: Value | int, element: lang.Type) -> Tensor:
        return self._tensor(number, element)

    def output(self, number: Value | int, element: lang.Type) -> Tensor:
        return self._tensor(self._header.input_count + number, element)

    def constants(self, layout: lang.Record) -> Any:
        """A view of the program's `constants`."""
        return self._descriptor.offset(self._header.constants_offset).cast(layout).within(0, layout.size)[0]

    def table(self, number: Value | int, element: Any) -> Pointer:
        """The first element of one of the program's `tables`."""
        entry = (self._rules() + self._header.port_count).cast(abi.Table)[number]
        data: Pointer = entry.data
        return data.cast(element).as_constant().within(0, entry.size)

    @property
    def shared(self) -> Pointer:
        """The plan's `shared_bytes` of scratch, on a cache line. It holds whatever an earlier call left."""
        return self._scratch.within(0, self._header.shared_bytes)

    def scratch(self, worker: Value | int = 0) -> Pointer:
        """One thread's `worker_bytes` of scratch, on a cache line. Inside a band, use the band's."""
        size = self._header.worker_bytes
        return self._scratch.offset(self._header.shared_bytes + size * worker).within(0, size)

    @property
    def threads(self) -> Value:
        """How many threads may run bands."""
        count = lang.var(i64, 1)
        with lang.when(~self._host.is_null):
            count.value = self._host.cast(abi.Host)[0].threads
        threads: Value = count.value
        return threads

    def fail(self, message: str) -> None:
        """End the call (or the band, and then the call) with `ExecutionFailed`. Not for use in a `lang.function`."""
        self.failures.append(message)
        lang.leave(i32(len(self.failures)))

    @lang.block
    def bands(self, total: Value | int, *, grain: Value | int) -> Iterator[Band]:
        """Run the block on disjoint ranges that cover `total` items, in parallel if the host has threads.

        `grain` is the number of items worth handing to another thread, about 40 microseconds of work; below four
        grains there is one band. The result must not depend on where the bands are cut.
        """
        if self._is_in_band:
            raise lang.KernelError("bands cannot nest; use lang.loop inside a band")
        total = i64(total)
        threads = self.threads
        worthwhile = total // lang.maximum(i64(grain), 1)
        is_parallel = (threads > 1) & (worthwhile >= 4)
        count = lang.select(is_parallel, lang.minimum(worthwhile, threads * _BANDS_PER_THREAD), (total > 0).to(i64))
        with self._tiles(count) as (index, worker):
            self._is_in_band = True
            yield Band(total * index // count, total * (index + 1) // count, self.scratch(worker))
            self._is_in_band = False

    @contextmanager
    def _tiles(self, count: Value) -> Iterator[list[Value]]:
        with outlined("tile", i64, i64) as tile:
            yield tile.parameters
            lang.leave(i32(0))
        status = lang.var(i32, 0)
        with lang.when(count == 1):
            status.value = lang.call_pointer(tile.function, i32, tile.captures, i64(0), i64(0))
        with lang.when(count > 1):
            run_tiles = self._host.cast(abi.Host)[0].run_tiles
            guarded = _in_default_float_mode(tile.function)
            status.value = lang.call_pointer(run_tiles, i32, self._host, guarded, tile.captures, count)
        with lang.when(status.value != 0, likely=False):
            lang.leave(status.value)


def _in_default_float_mode(tile: Pointer) -> Pointer:
    """`tile` for a thread that may have any floating-point mode."""
    name = trace.current_module().fresh("guarded_tile")
    with trace.function_body() as function:
        parameters = parameters_of(function, [Ptr[u8], i64, i64])
        signature = [parameter.typed for parameter in parameters]
        with default_float_mode():
            status = lang.call_pointer(tile, i32, *parameters)
        lang.leave(status)
    finish(function, name, signature, linkage="internal")
    return Pointer(Ptr[u8], name)
