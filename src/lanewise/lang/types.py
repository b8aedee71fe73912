"""The types of traced values: scalars, fixed-width vectors and pointers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from lanewise.contract.errors import KernelError

if TYPE_CHECKING:
    from lanewise.lang.values import Value

Kind = Literal["bool", "signed", "unsigned", "float", "narrow_float"]

# LLVM's numbers for the NVPTX state spaces. A CPU has only the first.
SPACES = {"generic": 0, "global": 1, "shared": 3, "const": 4, "local": 5, "shared::cluster": 7, "param": 101}


@dataclass(frozen=True)
class Type:
    """A number, or with `lanes` a vector of numbers.

    A narrow float (f16, bf16 and the two f8) is only stored and converted. LLVM sees an integer, since its own
    `half` and `bfloat` become library calls on some targets.
    """

    name: str
    kind: Kind
    bits: int
    lanes: int = 0

    def x(self, lanes: int) -> Type:
        """The vector of `lanes` such numbers."""
        if not isinstance(lanes, int) or not 1 <= lanes <= 1024:
            raise KernelError(f"a vector has a fixed number of lanes from 1 to 1024, got {lanes!r}")
        return Type(self.name, self.kind, self.bits, lanes)

    def of(self, element: Type) -> Type:
        """This shape with another element type."""
        return Type(element.name, element.kind, element.bits, self.lanes)

    @property
    def element(self) -> Type:
        return Type(self.name, self.kind, self.bits) if self.lanes else self

    @property
    def size(self) -> int:
        """Bytes in memory."""
        return (self.bits + 7) // 8 * (self.lanes or 1)

    @property
    def alignment(self) -> int:
        return self.size & -self.size

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest integer."""
        least = -(1 << self.bits - 1) if self.kind == "signed" else 0
        return least, least + (1 << self.bits) - 1

    @property
    def ir(self) -> str:
        scalar = {32: "float", 64: "double"}[self.bits] if self.kind == "float" else f"i{self.bits}"
        return f"<{self.lanes} x {scalar}>" if self.lanes else scalar

    @property
    def suffix(self) -> str:
        """How the name of an overloaded intrinsic spells this type."""
        return f"{f'v{self.lanes}' if self.lanes else ''}{'f' if self.kind == 'float' else 'i'}{self.bits}"

    def __call__(self, value: Any) -> Value:
        """A value of this type: from a number, from one number for each lane, or by converting a traced value."""
        from lanewise.lang.conversions import construct

        return construct(self, value)

    def __repr__(self) -> str:
        return f"{self.name}.x({self.lanes})" if self.lanes else self.name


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


# These are `Any` to a type checker so that they can annotate a kernel's parameters.
Ptr: Any = PointerType
boolean: Any = Type("boolean", "bool", 1)
i8: Any = Type("i8", "signed", 8)
i16: Any = Type("i16", "signed", 16)
i32: Any = Type("i32", "signed", 32)
i64: Any = Type("i64", "signed", 64)
u8: Any = Type("u8", "unsigned", 8)
u16: Any = Type("u16", "unsigned", 16)
u32: Any = Type("u32", "unsigned", 32)
u64: Any = Type("u64", "unsigned", 64)
u128: Any = Type("u128", "unsigned", 128)
f32: Any = Type("f32", "float", 32)
f64: Any = Type("f64", "float", 64)
f16: Any = Type("f16", "narrow_float", 16)
bf16: Any = Type("bf16", "narrow_float", 16)
f8e4m3: Any = Type("f8e4m3", "narrow_float", 8)
f8e5m2: Any = Type("f8e5m2", "narrow_float", 8)

_BY_DTYPE: dict[str, Type] = {
    **{f"int{kind.bits}": kind for kind in (i8, i16, i32, i64)},
    **{f"uint{kind.bits}": kind for kind in (u8, u16, u32, u64)},
    **{f"float{kind.bits}": kind for kind in (f16, f32, f64)},
    **{"bfloat16": bf16, "float8_e4m3fn": f8e4m3, "float8_e5m2": f8e5m2, "bool": u8},  # noqa: PIE800
}


def element_type(dtype: str) -> Type:
    """The type in which a tensor of this dtype is loaded and stored."""
    if dtype not in _BY_DTYPE:
        raise KernelError(f"a dtype is one of {', '.join(_BY_DTYPE)}, got {dtype!r}")
    return _BY_DTYPE[dtype]


def integer_type(bits: int, *, signed: bool) -> Type:
    return Type(f"{'i' if signed else 'u'}{bits}", "signed" if signed else "unsigned", bits)
