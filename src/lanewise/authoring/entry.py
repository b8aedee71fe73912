"""The native checked entry: one compiled function that checks any plan's NumPy arrays and runs its kernel.

It reads CPython's and NumPy's structs directly, because their accessors allocate. It only ever accepts: on any doubt
it returns `NOT_ACCEPTED`, and `contract.binding` decides.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lanewise import lang
from lanewise.authoring import abi, cpython
from lanewise.codegen.tiers import host_tiers
from lanewise.contract.first_use import once
from lanewise.contract.plan import CACHE_LINE, MAX_PORTS
from lanewise.lang import Pointer, Ptr, Value, i32, i64, u8
from lanewise.lang.native import ctypes_function, load_functions

Object: Any = Ptr[u8]

_malloc = lang.external("malloc", Ptr[u8], i64)
_free = lang.external("free", None, Ptr[u8])
_to_python_int = lang.external("PyLong_FromLongLong", Object, i64)
_keep = lang.external("Py_IncRef", None, Object)
_let_go = lang.external("Py_DecRef", None, Object)
_release_gil = lang.external("PyEval_SaveThread", Ptr[u8])
_take_gil = lang.external("PyEval_RestoreThread", None, Ptr[u8])

_FOREIGN_BYTE_ORDER = ord(">" if sys.byteorder == "little" else "<")


def rules_of(descriptor: Pointer) -> tuple[Any, Pointer]:
    return descriptor.cast(abi.Header)[0], descriptor.offset(abi.Header.size).cast(abi.PortRule)


def _demand(condition: Value) -> None:
    with lang.when(~condition, likely=False):
        lang.leave(lang.boolean(False))


def _collect(known: Any, sequence: Pointer, count: Value, objects: Pointer) -> None:
    """Copy out the items of a list or tuple that must have `count` of them."""
    head = sequence.cast(cpython.Sequence)[0]
    is_list = head.type == known.list_type
    _demand(is_list | (head.type == known.tuple_type))
    _demand(head.length == count)
    items = lang.var(sequence.offset(tuple.__basicsize__).cast(Object))
    with lang.when(is_list):
        items.value = head.list_items
    with lang.loop(count) as k:
        objects[k] = items.value[k]


def _check_array(known: Any, candidate: Pointer, rule: Any, is_output: Value) -> Pointer:
    array = candidate.cast(cpython.Array)[0]
    _demand(array.type == known.array_type)
    dtype = array.dtype[0]
    data = array.data
    _demand((dtype.scalar_type == rule.scalar_type) & (dtype.byte_order != _FOREIGN_BYTE_ORDER))
    _demand((array.rank.to(i64) == rule.rank) & ((data.address.to(i64) & (rule.item_bytes - 1)) == 0))
    _demand(~is_output | ((array.flags & cpython.WRITEABLE) != 0))
    with lang.loop(rule.rank) as axis:
        length = rule.shape[axis]
        _demand((array.shape[axis] == length) & ((length < 2) | (array.strides[axis] == rule.strides[axis])))
    first: Pointer = data
    return first


def apart(first: Pointer, rule: Any, low: Value, high: Value) -> Value:
    is_empty: Value = rule.low == rule.high
    return is_empty | (first.offset(rule.high).address <= low) | (high <= first.offset(rule.low).address)


def may_write(buffers: Pointer, rules: Pointer, port: Value, other: Value) -> Value:
    """Whether the output `port` is clear of the port `other`, or is allowed to be that very memory."""
    start, rule = buffers[port], rules[port]
    in_place: Value = (rule.in_place_of == other) & (buffers[other].address == start.address)
    low = start.offset(rule.low).address
    high = start.offset(rule.high).address
    return in_place | apart(buffers[other], rules[other], low, high)


@lang.function
def _bind(
    known_objects: Pointer, descriptor: Pointer, inputs: Pointer, outputs: Pointer, objects: Pointer, buffers: Pointer
) -> Any:
    """Whether the arrays plainly fit. If so, `objects` holds them and `buffers` their addresses."""
    known = known_objects.cast(cpython.KnownObjects)[0]
    header, rules = rules_of(descriptor)
    split = header.input_count
    count = header.port_count
    _collect(known, inputs, split, objects)
    _collect(known, outputs, count - split, objects + split)
    with lang.loop(count) as port:
        buffers[port] = _check_array(known, objects[port], rules[port], port >= split)
    with lang.loop(split, count) as port:
        with lang.loop(port) as other:
            _demand(may_write(buffers, rules, port, other))
    return lang.boolean(True)


def call_kernel(descriptor: Pointer, buffers: Pointer, memory: Pointer, host: Pointer | None = None) -> Value:
    scratch = memory.offset(-memory.address & (CACHE_LINE - 1))
    host = lang.pointer_at(0, Ptr[u8]) if host is None else host
    status: Value = lang.call_pointer(descriptor.cast(abi.Header)[0].kernel, i32, descriptor, buffers, scratch, host)
    return status


@lang.function
def _run(descriptor: Pointer, buffers: Pointer, context: Pointer) -> Value:
    """Run the kernel in the context's scratch, or with a null context in scratch allocated for this call."""
    header, _ = rules_of(descriptor)
    with lang.when(header.output_bytes == 0):
        lang.leave(i32(0))
    with lang.when(context.is_null):
        size = header.shared_bytes + header.worker_bytes
        with lang.when(size == 0):
            lang.leave(call_kernel(descriptor, buffers, context.cast(u8)))
        memory = _malloc(size + (CACHE_LINE - 1))
        with lang.when(memory.is_null):
            lang.leave(i32(abi.NO_MEMORY))
        status = call_kernel(descriptor, buffers, memory)
        _free(memory)
        lang.leave(status)
    busy = context[0].pointer_to("busy")
    with lang.when(lang.atomic_update(busy, "exchange", 1, order="acquire") != 0):
        lang.leave(i32(abi.CONTEXT_BUSY))
    status = call_kernel(descriptor, buffers, context[0].memory)
    lang.atomic_store(busy, 0, order="release")
    return status


@lang.function
def _context_fits(descriptor: Pointer, buffers: Pointer, context: Pointer) -> Any:
    header, rules = rules_of(descriptor)
    memory = context[0].memory
    size = context[0].size
    needed = header.shared_bytes + header.worker_bytes
    _demand((needed == 0) | (size >= needed + (CACHE_LINE - 1)))
    with lang.loop(header.port_count) as port:
        _demand(apart(buffers[port], rules[port], memory.address, memory.offset(size).address))
    return lang.boolean(True)


def _decline_unless(condition: Value) -> None:
    with lang.when(~condition, likely=False):
        lang.leave(_to_python_int(abi.NOT_ACCEPTED))


def lanewise_execute(known: Object, arguments: Ptr[Object], count: i64) -> Object:
    """`execute(descriptor, inputs, outputs, context_state_or_None) -> status`, for Python."""
    known = known.offset(cpython.BYTES_DATA)
    descriptor = arguments[0].offset(cpython.BYTES_DATA)
    header, _ = rules_of(descriptor)
    objects = lang.local(Object, MAX_PORTS)
    buffers = lang.local(Ptr[u8], MAX_PORTS)
    _decline_unless(_bind(known, descriptor, arguments[1], arguments[2], objects, buffers))
    context = lang.var(Ptr[abi.ContextState])
    with lang.when(arguments[3].address != known.cast(cpython.KnownObjects)[0].none):
        context.value = arguments[3].cast(cpython.Array)[0].data.cast(abi.ContextState)
        _decline_unless(_context_fits(descriptor, buffers, context.value))
    with lang.when(header.releases_gil == 0):
        lang.leave(_to_python_int(_run(descriptor, buffers, context.value).to(i64)))
    # Without the GIL, another thread could empty the caller's lists and free the arrays.
    with lang.loop(header.port_count) as port:
        _keep(objects[port])
    thread = _release_gil()
    status = _run(descriptor, buffers, context.value)
    _take_gil(thread)
    with lang.loop(header.port_count) as port:
        _let_go(objects[port])
    return _to_python_int(status.to(i64))


def lanewise_bind(known: Object, arguments: Ptr[Object], count: i64) -> Object:
    """`bind(descriptor, inputs, outputs, addresses) -> status`, for Python. `addresses` is a uint64 array to fill."""
    known = known.offset(cpython.BYTES_DATA)
    descriptor = arguments[0].offset(cpython.BYTES_DATA)
    buffers = arguments[3].cast(cpython.Array)[0].data.cast(Ptr[u8])
    _decline_unless(_bind(known, descriptor, arguments[1], arguments[2], lang.local(Object, MAX_PORTS), buffers))
    return _to_python_int(0)


def lanewise_run(descriptor: Ptr[u8], buffers: Ptr[Ptr[u8]], context: Ptr[abi.ContextState]) -> i32:
    """Runs buffers that have been checked elsewhere."""
    return _run(descriptor, buffers, context)


class Entry(NamedTuple):
    execute: Callable[[bytes, Any, Any, Any], int]
    bind: Callable[[bytes, Any, Any, Any], int]
    run: Callable[[bytes, Any, int | None], int]


def _accept_nothing(*_: Any) -> int:
    return abi.NOT_ACCEPTED


@once
def native_entry() -> Entry:
    execute, bind, run = load_functions(lanewise_execute, lanewise_bind, lanewise_run, tier=host_tiers()[0])
    unchecked = ctypes_function(lanewise_run, run)
    if not cpython.layouts_hold():
        return Entry(_accept_nothing, _accept_nothing, unchecked)
    known = cpython.KnownObjects.pack(
        array_type=id(np.ndarray), list_type=id(list), tuple_type=id(tuple), none=id(None)
    )
    return Entry(cpython.builtin("execute", execute, known), cpython.builtin("bind", bind, known), unchecked)
