"""PTX's type names, their widths, and the registers that hold them."""

from __future__ import annotations

# The types that `.reg` can declare.
_REGISTER_BITS = {
    "pred": 1,
    **{f"{kind}{width}": width for kind in "bus" for width in (8, 16, 32, 64)},
    "b128": 128,
    "f16": 16,
    "f16x2": 32,
    "f32": 32,
    "f64": 64,
}

# The types that only instructions name, by the untyped register that holds a value of each.
_HELD_IN = {
    "b8": "e2m1x2 e4m3 e5m2 ue8m0",
    "b16": "bf16 e4m3x2 e5m2x2 e2m3x2 e3m2x2 ue8m0x2 ue5m3x2 s2f6x2 e2m1x4",
    "b32": "bf16x2 tf32 u16x2 s16x2 u8x4 s8x4 e4m3x4 e5m2x4 e2m3x4 e3m2x4 e2m1p4x4 ue8m0x4",
    "b64": "f32x2",
}
_HOLDER = {name: holder for holder, names in _HELD_IN.items() for name in names.split()}

# Matrix and packing elements, which are never an operand's own type.
_ELEMENTS = "b1 b2 b4 u2 s2 u4 s4 e2m1 e2m3 e3m2 ue4m3 b8x16 b6x16_p32 b4x16_p64 b1024"

TYPE_NAMES = frozenset({*_REGISTER_BITS, *_HOLDER, *_ELEMENTS.split()})


def register_type(name: str) -> str:
    """The `.reg` type that holds a value of this type: "f32" for "f32", "b32" for "bf16x2"."""
    return _HOLDER.get(name, name)


def has_constants(name: str) -> bool:
    """PTX cannot write a constant of a half-precision, alternate or packed type."""
    return name not in _HOLDER and name not in ("f16", "f16x2")


def bits(name: str) -> int:
    """The width of the register that holds an operand of this type. A predicate has 1 bit."""
    return _REGISTER_BITS[register_type(name)]
