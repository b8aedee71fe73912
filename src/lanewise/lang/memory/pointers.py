"""`Pointer`: its type, its loads and stores, and the memory that a kernel can make for itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.control import Slot, otherwise, when
from lanewise.lang.memory import bounds
from lanewise.lang.narrow_floats import bf16, f8e4m3, f8e5m2, f16
from lanewise.lang.values import (
    Traced,
    Type,
    Value,
    assign,
    boolean,
    clamp,
    coerce,
    constant,
    define,
    effect,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    intrinsic,
    u8,
    u16,
    u32,
    u64,
)

# LLVM's numbers for the NVPTX state spaces. A CPU has only the first.
SPACES = {"generic": 0, "global": 1, "shared": 3, "const": 4, "local": 5, "shared::cluster": 7, "param": 101}

_BY_DTYPE: dict[str, Type] = {
    **{f"int{kind.bits}": kind for kind in (i8, i16, i32, i64)},
    **{f"uint{kind.bits}": kind for kind in (u8, u16, u32, u64)},
    **{f"float{kind.bits}": kind for kind in (f16, f32, f64)},
    **{"bfloat16": bf16, "float8_e4m3fn": f8e4m3, "float8_e5m2": f8e5m2, "bool": u8},  # noqa: PIE800
}

Index = Value | int


@dataclass(frozen=True)
class PointerType:
    """`Ptr[f32]`, or `Ptr[f32, "shared"]`. The pointee is a number, a vector, a pointer or a record."""

    pointee: Any
    space: str = "generic"

    size = alignment = 8
    lanes = 0
    kind = "pointer"
    is_integer = False

    def __post_init__(self) -> None:
        if not hasattr(self.pointee, "alignment"):
            raise KernelError(f"a pointer points to a lang type such as lang.f32, got {self.pointee!r}")
        if self.space not in SPACES:
            raise KernelError(f"an address space is one of {', '.join(SPACES)}, got {self.space!r}")

    def __class_getitem__(cls, key: Any) -> PointerType:
        return cls(*key) if isinstance(key, tuple) else cls(key)

    @property
    def ir(self) -> str:
        return f"ptr addrspace({SPACES[self.space]})" if SPACES[self.space] else "ptr"

    def __repr__(self) -> str:
        return f"Ptr[{self.pointee}]" if self.space == "generic" else f"Ptr[{self.pointee}, {self.space!r}]"


# `Any` to a type checker, so that it can annotate a kernel's parameters.
Ptr: Any = PointerType


def element_type(dtype: str) -> Type:
    """The type in which a tensor of this dtype is loaded and stored."""
    if dtype not in _BY_DTYPE:
        raise KernelError(f"a dtype is one of {', '.join(_BY_DTYPE)}, got {dtype!r}")
    return _BY_DTYPE[dtype]


class Pointer(Traced):
    """An address and the type that lies there. Adding to it steps in elements; `offset` steps in bytes."""

    __slots__ = ("bounds", "is_constant")

    def __init__(
        self, type: PointerType, name: str, scope: trace.Scope | None = None, like: Pointer | None = None
    ) -> None:
        super().__init__(type, name, scope)
        self.bounds: bounds.Bounds | None = None if like is None else like.bounds
        """Set only in a bounds-checked build."""
        self.is_constant: bool = like is not None and like.is_constant
        """Whether the memory cannot change while the kernel runs, which lets loads merge and move."""

    @property
    def address(self) -> Value:
        """The address as a u64."""
        return define(u64, f"ptrtoint {self.typed} to i64")

    @property
    def is_null(self) -> Value:
        return self.address == 0

    def offset(self, bytes: Index) -> Pointer:
        return self._stepped(bytes, "i8")

    def __add__(self, elements: Index) -> Pointer:
        return self._stepped(elements, f"[{self.type.pointee.size} x i8]")

    def __sub__(self, elements: Index) -> Pointer:
        return self + -as_index(elements)

    def _stepped(self, steps: Index, unit: str) -> Pointer:
        if isinstance(steps, int) and steps == 0:
            return self
        return Pointer(self.type, *assign(f"getelementptr {unit}, {self.typed}, {as_index(steps).typed}"), self)

    def cast(self, pointee: Any) -> Pointer:
        """The same address, holding another type."""
        return Pointer(PointerType(pointee, self.type.space), self._name, self._scope, self)

    def as_constant(self) -> Pointer:
        """The same pointer, with the promise that nothing writes there while the kernel runs."""
        result = self.cast(self.type.pointee)
        result.is_constant = True
        return result

    def within(self, low: Index, high: Index) -> Pointer:
        """The same pointer, which a bounds-checked build holds to the bytes from `low` up to `high`."""
        result = self.cast(self.type.pointee)
        if trace.target().check_bounds:
            result.bounds = self.offset(low).address, self.offset(high).address
        return result

    def __getitem__(self, index: Index) -> Any:
        """The number or pointer at `index`, or a view of the record there."""
        pointee = self.type.pointee
        place = self + index
        return place.load() if isinstance(pointee, Type | PointerType) else pointee.at(place)

    def __setitem__(self, index: Index, value: Any) -> None:
        (self + index).store(coerce(value, self.type.pointee))

    def __iter__(self) -> NoReturn:
        raise KernelError("a pointer has no length; index it inside `with lang.loop(count) as i:`")

    def __eq__(self, other: object) -> NoReturn:
        raise KernelError("compare pointers by their `.address`, or use `.is_null`")

    __hash__ = Traced.__hash__

    def load(self, lanes: int = 0, *, count: Index | None = None, fill: Any = None, align: int | None = None) -> Any:
        """One element, or a vector of `lanes` consecutive ones.

        With `count`, only that many (clamped to 0 and `lanes`) are read, and the other lanes are `fill` or zero.
        `align` promises that the address is a multiple of it.
        """
        type = self.type.pointee.x(lanes) if isinstance(lanes, Value) or lanes else self.type.pointee
        if count is not None:
            return _load_first(self, type, as_index(count), fill)
        hint = ", !invariant.load !{}" if self.is_constant else ""
        return traced(type, *assign(f"load {type.ir}, {self._access(type, align)}{hint}"))

    def store(self, value: Any, *, count: Index | None = None, align: int | None = None, stream: bool = False) -> None:
        """Write one element, or a vector of them. With `count`, only the first so many lanes are written.

        `stream` writes past the caches. It needs an address that is a multiple of the vector's size, and
        `lang.finish_streams()` before another thread may read it.
        """
        pointee = self.type.pointee
        if self.is_constant:
            raise KernelError("this pointer's memory is constant, so nothing can be stored there")
        lanes = value.lanes if isinstance(value, Value) and not pointee.lanes else 0
        value = coerce(value, pointee.x(lanes) if lanes else pointee)
        if count is not None:
            _store_first(self, value, as_index(count))
        elif stream:
            trace.emit(
                f"store {value.typed}, {self._access(value.type, value.type.alignment)}, !nontemporal !{{i32 1}}"
            )
        else:
            trace.emit(f"store {value.typed}, {self._access(value.type, align)}")

    def _access(self, type: Any, align: int | None) -> str:
        if type.kind == "bool" and type.lanes:
            raise KernelError("a mask has no layout in memory; convert it with `.to(lang.u8)` or lang.bitmask")
        if align is None:
            # A CPU loses nothing by assuming no alignment, and a cast pointer may have none.
            align = self.type.pointee.alignment if trace.target().family == "nvptx" else 1
        return f"{bounds.checked(self, self.bounds, type.size)}, {_alignment_ir(align)}"

    def prefetch(self, size: int = 1, *, write: bool = False, level: int = 1) -> None:
        """Start to bring a line for each 64 of `size` bytes into cache `level` (1 to 3). Any address is safe."""
        if level not in (1, 2, 3):
            raise KernelError(f"a cache level is 1, 2 or 3, got {level}")
        if trace.target().family != "nvptx":
            for line in range(0, size, 64):
                effect("prefetch.p0", self.offset(line), i32(int(write)), i32(4 - level), i32(1))


def _alignment_ir(align: int) -> str:
    if align < 1 or align & (align - 1):
        raise KernelError(f"an alignment is a power of two, got {align}")
    return f"align {align}"


def traced(type: Any, name: str, scope: trace.Scope | None = None) -> Any:
    """The `Pointer` or `Value` that has this type and name."""
    return Pointer(type, name, scope) if isinstance(type, PointerType) else Value(type, name, scope)


def as_index(index: Index) -> Value:
    if not isinstance(index, Value):
        return constant(i64, index)
    if index.lanes or not index.type.is_integer:
        raise KernelError(f"an index is one integer, got {index.type}; for a vector of them see lang.gather")
    return index.to(i64)


def pointer_at(address: Index, type: PointerType) -> Pointer:
    """The pointer that has this address. 0 gives a null pointer."""
    return Pointer(type, *assign(f"inttoptr {as_index(address).typed} to {type.ir}"))


def local(element: Any, count: int = 1, *, align: int | None = None) -> Pointer:
    """Uninitialised memory for `count` elements, private to this call of the function."""
    if not isinstance(count, int) or not 0 <= count * element.size <= 1 << 19:
        raise KernelError(f"local memory has a fixed size of at most 512 KiB, got {count!r} of {element}")
    function = trace.current_function()
    size = count * element.size
    name = function.fresh("%local")
    function.prologue.append(f"  {name} = alloca [{size} x i8], {_alignment_ir(align or element.alignment)}")
    return Pointer(PointerType(element), name, function.scopes[-1]).within(0, size)


def table(element: Type, numbers: Sequence[float]) -> Pointer:
    """Constant numbers that are compiled into the code."""
    module = trace.current_module()
    key = ("table", element, repr(list(numbers)))
    if key not in module.shared:
        name = module.shared[key] = module.fresh("table")
        entries = ", ".join(constant(element, number).typed for number in numbers)
        array = f"[{len(numbers)} x {element.ir}] [{entries}]"
        module.definitions.append(f"{name} = private unnamed_addr constant {array}, align 64")
    return Pointer(PointerType(element), module.shared[key]).as_constant().within(0, len(numbers) * element.size)


# Masked loads and stores touch only some lanes' memory, so that a kernel never needs slack after a tensor.


def _has_slow_masked_moves(vector: Type) -> bool:
    """Whether to keep masked moves for the true tails: those of avx2 take tens of cycles on some AMD cores."""
    return trace.target().has("avx2") and vector.bits >= 32


def _first_lanes(vector: Type, count: Value) -> Value:
    """The mask of the first `count` lanes, with `count` from 0 to all of them."""
    if trace.target().has("avx512bw") and vector.lanes <= 64:
        bits = intrinsic("x86.bmi.bzhi.64", u64, u64(u64.limits[1]), count.to(u64))
        return bits.view(boolean)[: vector.lanes]
    return constant(vector.of(i32), range(vector.lanes)) < count.to(i32)


def _touched(pointer: Pointer, vector: Type, count: Value) -> tuple[Traced, Value]:
    """The checked address, and `count` clamped to the vector."""
    if not vector.lanes or pointer.type.space != "generic":
        raise KernelError(f"`count=` is for vectors behind generic pointers, got {vector} behind {pointer.type}")
    count = clamp(count, 0, vector.lanes)
    place = bounds.checked(pointer, pointer.bounds, count * vector.element.size)
    return Traced(pointer.type, place.removeprefix("ptr ")), count


def _copy_lanes(destination: Traced, source: Traced, vector: Type, count: Value) -> None:
    """Copies fewer lanes than the vector has. Calling `memcpy` would make LLVM spill a loop's constants."""
    size = vector.element.size
    for bit in range((vector.lanes - 1).bit_length()):
        with when((count & (1 << bit)) != 0):
            start = (count & ((1 << bit) - 1)) * size
            to, origin = (Pointer(Ptr[u8], end._name, end._scope).offset(start) for end in (destination, source))
            effect("memcpy.inline.p0.p0.i64", to, origin, constant(i64, size << bit), boolean(False))


def _load_first(pointer: Pointer, vector: Type, count: Value, fill: Any) -> Value:
    if trace.target().family == "nvptx" and vector.lanes:
        return _load_lane_by_lane(pointer, vector, count, fill)
    source, count = _touched(pointer, vector, count)
    rest = Value(vector, "zeroinitializer") if fill is None else coerce(fill, vector)

    def masked() -> Value:
        return intrinsic(f"masked.load.{vector.suffix}.p0", vector, source, _first_lanes(vector, count), rest)

    if trace.target().has("avx512bw"):
        return masked()
    result = Slot.of(rest)
    with when(count == vector.lanes):
        result.store(define(vector, f"load {vector.ir}, {source.typed}, align 1"))
    with otherwise():
        if _has_slow_masked_moves(vector):
            result.store(masked())
        else:
            staged = local(vector)
            staged[0] = rest
            _copy_lanes(staged, source, vector, count)
            result.store(staged[0])
    loaded: Value = result.load()
    return loaded


def _load_lane_by_lane(pointer: Pointer, vector: Type, count: Value, fill: Any) -> Value:
    """The first `count` lanes, by the predicated loads of one element that a GPU has in every state space."""
    rest = Value(vector, "zeroinitializer") if fill is None else coerce(fill, vector)
    lanes = [Slot.of(each) for each in rest]
    for index, lane in enumerate(lanes):
        with when(count > index):
            lane.store(pointer.cast(vector.element)[index])
    return vector([lane.load() for lane in lanes])


def _store_first(pointer: Pointer, value: Value, count: Value) -> None:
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
            _copy_lanes(destination, staged, vector, count)
