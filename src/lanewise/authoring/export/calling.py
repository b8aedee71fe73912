"""Runs a kernel for a C caller: checks its memory and scratch, and spreads the bands over its threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.authoring import abi
from lanewise.authoring.entry import call_kernel
from lanewise.authoring.export.interface import MAX_THREADS, Threads
from lanewise.authoring.export.linking import Reply
from lanewise.contract.plan import CACHE_LINE, Recipe
from lanewise.lang import Pointer, Ptr, Value, i32, i64, trace, u8, u64
from lanewise.lang.functions import finish, parameters_of

_Host = lang.Record(services=abi.Host, parallel_for=Ptr[u8], user=Ptr[u8])
_Job = lang.Record(tile=Ptr[u8], captures=Ptr[u8], count=i64, workers=i64, next=i64, status=i32)


class Memory(NamedTuple):
    """The `size` bytes from `start`, which a call reads or writes."""

    name: str
    start: Pointer
    size: Value | int


def require_buffer(reply: Reply, name: str, data: Pointer, alignment: int) -> None:
    reply.demand(~data.is_null, f"{name} is a null pointer")
    if alignment > 1:
        reply.demand((data.address & (alignment - 1)) == 0, f"{name} must start on a multiple of {alignment} bytes")


def require_apart(reply: Reply, read: Sequence[Memory], written: Sequence[Memory]) -> None:
    for number, output in enumerate(written):
        for other in (*read, *written[:number]):
            start = lang.maximum(output.start.address, other.start.address)
            end = lang.minimum(output.start.offset(output.size).address, other.start.offset(other.size).address)
            reply.demand(end <= start, f"{output.name} overlaps {other.name}; give it memory of its own")


class Workspace:
    """The last three parameters of a function: the scratch, its size, and the threads or null."""

    TYPES = Ptr[u8], u64, Ptr[Threads]
    PARAMETERS = "void *scratch, size_t scratch_bytes, const lanewise_threads *threads"

    def __init__(self, reply: Reply, recipe: Recipe, macro: str, scratch: Pointer, room: Value, threads: Pointer):
        """Checks them. `macro` is the header's name for what `recipe` needs."""
        self._host = lang.local(_Host)
        host = self._host[0]
        host.services.threads = 1
        host.services.run_tiles = _callback("run_tiles", [Ptr[_Host], Ptr[u8], Ptr[u8], i64], _run_tiles)
        with lang.when(~threads.is_null):
            given = threads[0]
            is_in_range = (given.count >= 1) & (given.count <= MAX_THREADS)
            reply.demand(is_in_range, f"threads->count must be from 1 to {MAX_THREADS}")
            reply.demand((given.count == 1) | ~given.parallel_for.is_null, "threads->parallel_for is a null pointer")
            host.services.threads = given.count.to(i64)
            host.parallel_for = given.parallel_for
            host.user = given.user
        needed = host.services.threads * recipe.worker_bytes + (recipe.shared_bytes + CACHE_LINE - 1)
        reply.demand(~scratch.is_null & (room >= needed.to(u64)), f"scratch must hold {macro}(threads) bytes")
        self.memory = Memory("scratch", scratch, needed)

    def run(self, descriptor: Pointer, buffers: Sequence[Pointer]) -> Value:
        """What the descriptor's kernel returns for these ports."""
        addresses = lang.local(Ptr[u8], len(buffers))
        for port, buffer in enumerate(buffers):
            addresses[port] = buffer.cast(u8)
        return call_kernel(descriptor, addresses, self.memory.start, self._host.cast(u8))


def _run_tiles(host: Pointer, tile: Pointer, captures: Pointer, count: Value) -> Value:
    """The service of `abi.Host`. Each of the caller's tasks is one worker, and takes tiles until none is left."""
    shared = lang.local(_Job)
    job = shared[0]
    job.tile = tile
    job.captures = captures
    job.count = count
    job.workers = lang.minimum(host[0].services.threads, count)
    job.next = 0
    job.status = 0
    task = _callback("task", [Ptr[_Job], i32], _task)
    lang.call_pointer(host[0].parallel_for, None, host[0].user, job.workers.to(i32), task, shared)
    # If the caller's pool took no task, no tile has run yet.
    lang.call_pointer(task, None, shared, i32(0))
    status: Value = job.status
    return status


def _task(shared: Pointer, index: Value) -> None:
    job = shared[0]
    worker = index.to(i64)
    with lang.loop_while(lambda: (worker >= 0) & (worker < job.workers)):
        tile = lang.atomic_update(job.pointer_to("next"), "add", 1, order="relaxed")
        lang.exit_loop(tile >= job.count)
        status = lang.call_pointer(job.tile, i32, job.captures, tile, worker)
        with lang.when(status != 0, likely=False):
            lang.atomic_store(job.pointer_to("status"), status, order="relaxed")


def _callback(stem: str, types: Sequence[Any], body: Callable[..., Value | None]) -> Pointer:
    """The address of a new C function."""
    name = trace.current_module().fresh(stem)
    with trace.function_body() as function:
        parameters = parameters_of(function, types)
        signature = [parameter.typed for parameter in parameters]
        lang.leave(body(*parameters))
    finish(function, name, signature, linkage="internal")
    return Pointer(Ptr[u8], name)
