"""`Pointer`, and the memory that a kernel can make for itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from lanewise.contract.errors import KernelError
from lanewise.lang import bounds, trace
from lanewise.lang.intrinsics import effect
from lanewise.lang.types import PointerType, Type, i32, i64, u64
from lanewise.lang.values import Traced, Value, assign, coerce, constant, define

Index = Value | int


class Pointer(Traced):
    """An address and the type that lies there. Adding to it steps in elements; `offset` steps in bytes."""

    __slots__ = ("bounds", "is_constant")

    def __init__(
        self, type: PointerType, name: str, scope: trace.Scope | None = None, like: Pointer | None = None
    ) -> None:
        super().__init__(type, name, scope)
        self.bounds: tuple[Value, Value] | None = None if like is None else like.bounds
        """In a bounds-checked build: the first address that may be touched, and one past the last."""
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
        pointee, place = self.type.pointee, self + index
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

        With `count`, only that many (held between 0 and `lanes`) are read, and the other lanes are `fill` or zero.
        `align` promises that the address is a multiple of it.
        """
        type = self.type.pointee.x(lanes) if isinstance(lanes, Value) or lanes else self.type.pointee
        if count is not None:
            from lanewise.lang.partial import load_first

            return load_first(self, type, as_index(count), fill)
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
            from lanewise.lang.partial import store_first

            store_first(self, value, as_index(count))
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
        return f"{bounds.checked(self, type.size)}, {_alignment_ir(align)}"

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
    function, size = trace.current_function(), count * element.size
    name = function.fresh("%local")
    function.prologue.append(f"  {name} = alloca [{size} x i8], {_alignment_ir(align or element.alignment)}")
    return Pointer(PointerType(element), name, function.scopes[-1]).within(0, size)


def table(element: Type, numbers: Sequence[float]) -> Pointer:
    """Constant numbers that are compiled into the code."""
    module, key = trace.current_module(), ("table", element, repr(list(numbers)))
    if key not in module.shared:
        name = module.shared[key] = module.fresh("table")
        entries = ", ".join(constant(element, number).typed for number in numbers)
        array = f"[{len(numbers)} x {element.ir}] [{entries}]"
        module.definitions.append(f"{name} = private unnamed_addr constant {array}, align 64")
    return Pointer(PointerType(element), module.shared[key]).as_constant().within(0, len(numbers) * element.size)
