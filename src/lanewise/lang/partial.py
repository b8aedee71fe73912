"""Loads and stores that touch only some lanes' memory, so that a kernel never needs slack after a tensor."""

from __future__ import annotations

from typing import Any

from lanewise.contract.errors import KernelError
from lanewise.lang import bounds, trace
from lanewise.lang.arithmetic import clamp
from lanewise.lang.control import otherwise, when
from lanewise.lang.intrinsics import effect, intrinsic
from lanewise.lang.pointers import Index, Pointer, as_index, local
from lanewise.lang.shuffles import concat, iota, split
from lanewise.lang.types import Type, boolean, i32, i64, u8, u64
from lanewise.lang.values import Traced, Value, assign, coerce, define, require
from lanewise.lang.variables import var


def _has_slow_masked_moves(vector: Type) -> bool:
    """Those of avx2 take tens of cycles on some AMD cores, so they are kept for the true tails."""
    return trace.target().has("avx2") and vector.bits >= 32


def _first_lanes(vector: Type, count: Value) -> Value:
    """The mask of the first `count` lanes, with `count` from 0 to all of them."""
    if trace.target().has("avx512bw") and vector.lanes <= 64:
        bits = intrinsic("x86.bmi.bzhi.64", u64, u64(u64.limits[1]), count.to(u64))
        return bits.view(boolean)[: vector.lanes]
    return iota(vector.of(i32)) < count.to(i32)


def _touched(pointer: Pointer, vector: Type, count: Value) -> tuple[Traced, Value]:
    """The checked address, and `count` held within the vector."""
    if not vector.lanes or pointer.type.space != "generic":
        raise KernelError(f"`count=` is for vectors behind generic pointers, got {vector} behind {pointer.type}")
    count = clamp(count, 0, vector.lanes)
    return Traced(pointer.type, bounds.checked(pointer, count * vector.element.size).removeprefix("ptr ")), count


def load_first(pointer: Pointer, vector: Type, count: Value, fill: Any) -> Value:
    if trace.target().family == "nvptx" and vector.lanes:
        return _load_lane_by_lane(pointer, vector, count, fill)
    source, count = _touched(pointer, vector, count)
    rest = Value(vector, "zeroinitializer") if fill is None else coerce(fill, vector)

    def masked() -> Value:
        return intrinsic(f"masked.load.{vector.suffix}.p0", vector, source, _first_lanes(vector, count), rest)

    if trace.target().has("avx512bw"):
        return masked()
    result = var(vector, rest)
    with when(count == vector.lanes):
        result.value = define(vector, f"load {vector.ir}, {source.typed}, align 1")
    with otherwise():
        if _has_slow_masked_moves(vector):
            result.value = masked()
        else:
            staged = local(vector)
            staged[0] = rest
            effect("memcpy.p0.p0.i64", staged, source, count * vector.element.size, boolean(False))
            result.value = staged[0]
    loaded: Value = result.value
    return loaded


def _load_lane_by_lane(pointer: Pointer, vector: Type, count: Value, fill: Any) -> Value:
    """A GPU has predicated loads of one element, in every state space."""
    lanes = [var(each) for each in (Value(vector, "zeroinitializer") if fill is None else coerce(fill, vector))]
    for index, lane in enumerate(lanes):
        with when(count > index):
            lane.value = pointer.cast(vector.element)[index]
    return vector([lane.value for lane in lanes])


def store_first(pointer: Pointer, value: Value, count: Value) -> None:
    vector = value.type
    if trace.target().family == "nvptx" and vector.lanes:
        for index, lane in enumerate(value):
            with when(count > index):
                pointer.cast(vector.element)[index] = lane
        return
    destination, count = _touched(pointer, vector, count)
    if trace.target().has("avx512bw"):
        effect(f"masked.store.{vector.suffix}.p0", value, destination, _first_lanes(vector, count))
        return
    with when(count == vector.lanes):
        trace.emit(f"store {value.typed}, {destination.typed}, align 1")
    with otherwise():
        if _has_slow_masked_moves(vector):
            effect(f"masked.store.{vector.suffix}.p0", value, destination, _first_lanes(vector, count))
        else:
            staged = local(vector)
            staged[0] = value
            effect("memcpy.p0.p0.i64", destination, staged, count * vector.element.size, boolean(False))


def gather(pointer: Pointer, offsets: Value) -> Value:
    """The element at each of a vector of byte offsets. Every lane is read, so hold the offsets in range."""
    require(offsets, "gather's offsets", "signed")
    vector: Type = pointer.type.pointee.x(offsets.lanes)
    if pointer.bounds or not trace.target().has("avx512f") or vector.bits < 32:
        return vector([pointer.offset(offset)[0] for offset in offsets])
    if vector.size > 64 and vector.lanes % 2 == 0:
        return concat(*(gather(pointer, half) for half in split(offsets, 2)))
    places, _ = assign(f"getelementptr i8, {pointer.typed}, {offsets.typed}")
    addresses = f"<{vector.lanes} x ptr>"
    name = f"llvm.masked.gather.{vector.suffix}.v{vector.lanes}p0"
    mask = vector.of(boolean)(True)
    trace.current_module().declarations[name] = f"declare {vector.ir} @{name}({addresses}, {mask.type.ir}, {vector.ir})"
    return define(vector, f"call {vector.ir} @{name}({addresses} {places}, {mask.typed}, {vector.ir} zeroinitializer)")


def _checked_bytes(pointer: Pointer, size: Value) -> tuple[Traced, Value]:
    """The address and size to touch. A range that fails its bounds check is cut to nothing."""
    if pointer.type.space != "generic":
        from lanewise.lang.gpu_memory import in_space

        pointer = in_space(pointer, "generic")
    place = Pointer(pointer.type, bounds.checked(pointer, size).removeprefix("ptr "))
    return place, size * (place.address == pointer.address).to(i64) if pointer.bounds else size


def copy_bytes(destination: Pointer, source: Pointer, size: Index) -> None:
    """Copy between two ranges that do not overlap."""
    to, size = _checked_bytes(destination, as_index(size))
    start, size = _checked_bytes(source, size)
    effect("memcpy.p0.p0.i64", to, start, size, boolean(False))


def zero_bytes(destination: Pointer, size: Index) -> None:
    """Writes `size` bytes of zero."""
    to, size = _checked_bytes(destination, as_index(size))
    effect("memset.p0.i64", to, u8(0), size, boolean(False))


def finish_streams() -> None:
    """Order earlier `store(..., stream=True)` before later stores."""
    if trace.target().family == "x86":
        effect("x86.sse.sfence")
