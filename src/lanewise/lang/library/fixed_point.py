"""Fixed-point arithmetic: widening multiplies, saturation and rounding, as image kernels use them."""

from __future__ import annotations

import functools

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.library.shuffles import by_register, concat, deinterleave, split
from lanewise.lang.values import (
    Operand,
    Type,
    Value,
    clamp,
    i8,
    i16,
    i32,
    integer_type,
    intrinsic,
    lanewise_intrinsic,
    minimum,
    require,
    u8,
    u16,
    unify,
)

# LLVM's names for an instruction on 16, 32 and 64 bytes.
_X86_NAMES = {
    "pshuf.b": ("ssse3.pshuf.b.128", "avx2.pshuf.b", "avx512.pshuf.b.512"),
    "pmadd.wd": ("sse2.pmadd.wd", "avx2.pmadd.wd", "avx512.pmaddw.d.512"),
    "pmadd.ub.sw": ("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "avx512.pmaddubs.w.512"),
    "pmulh.w": ("sse2.pmulh.w", "avx2.pmulh.w", "avx512.pmulh.w.512"),
    "pmulhu.w": ("sse2.pmulhu.w", "avx2.pmulhu.w", "avx512.pmulhu.w.512"),
    "pmul.hr.sw": ("ssse3.pmul.hr.sw.128", "avx2.pmul.hr.sw", "avx512.pmul.hr.sw.512"),
}


def x86_instruction(name: str, element: Type, *registers: Value) -> Value:
    size = registers[0].type.size
    return intrinsic(f"x86.{_X86_NAMES[name][size // 32]}", element.x(size // element.size), *registers)


def _on_x86(name: str, element: Type, *vectors: Value) -> Value | None:
    if trace.target().family != "x86" or not vectors[0].lanes:
        return None
    return by_register(functools.partial(x86_instruction, name, element), *vectors)


def _widened(value: Value) -> Value:
    return value.to(integer_type(2 * value.type.bits, signed=value.type.kind == "signed"))


def multiply_add_pairs(a: Value, b: Value) -> Value:
    """`a[2k] * b[2k] + a[2k + 1] * b[2k + 1]`: i16 by i16 gives i32, and u8 by i8 gives i16, saturated."""
    elements = a.type.element, b.type.element
    if elements not in ((i16, i16), (u8, i8)) or a.lanes != b.lanes or not a.lanes or a.lanes % 2:
        raise KernelError(f"`multiply_add_pairs` takes i16 by i16 or u8 by i8, in pairs; got {a.type} by {b.type}")
    name, wide = ("pmadd.wd", i32) if elements == (i16, i16) else ("pmadd.ub.sw", i16)
    if (result := _on_x86(name, wide, a, b)) is not None:
        return result
    if trace.target().family == "arm" and wide == i32:
        return by_register(_add_neon_products, a, b)
    even, odd = deinterleave(a.to(wide) * b.to(wide), 2)
    return even + odd if wide == i32 else add_saturating(even, odd)


def _add_neon_products(a: Value, b: Value) -> Value:
    """LLVM does not find the pairwise addition by itself."""
    return lanewise_intrinsic("aarch64.neon.addp", *split(_widened(a) * _widened(b), 2))


def multiply_high(first: Operand, second: Operand) -> Value:
    """The upper half of the full product."""
    a, b = unify(first, second)
    require(a, "multiply_high", "signed", "unsigned")
    element: Type = a.type.element
    name = {i16: "pmulh.w", u16: "pmulhu.w"}.get(element)
    if name and (result := _on_x86(name, element, a, b)) is not None:
        return result
    return ((_widened(a) * _widened(b)) >> element.bits).to(element)


def multiply_rounded(first: Operand, second: Operand) -> Value:
    """`(a * b + 2**14) >> 15` for i16: the product of two fractions. They must not both be -32768."""
    a, b = unify(first, second)
    if a.type.element != i16:
        raise KernelError(f"`multiply_rounded` takes i16, got {a.type}")
    if (result := _on_x86("pmul.hr.sw", i16, a, b)) is not None:
        return result
    if trace.target().family == "arm" and a.lanes:
        return by_register(functools.partial(lanewise_intrinsic, "aarch64.neon.sqrdmulh"), a, b)
    return ((_widened(a) * _widened(b) + (1 << 14)) >> 15).to(i16)


def add_saturating(first: Operand, second: Operand) -> Value:
    """The integer sum, saturated to the type's limits."""
    a, b = unify(first, second)
    require(a, "add_saturating", "signed", "unsigned")
    return lanewise_intrinsic(f"{a.type.kind[0]}add.sat", a, b)


def subtract_saturating(first: Operand, second: Operand) -> Value:
    """The integer difference, saturated to the type's limits."""
    a, b = unify(first, second)
    require(a, "subtract_saturating", "signed", "unsigned")
    return lanewise_intrinsic(f"{a.type.kind[0]}sub.sat", a, b)


def narrow_saturating(value: Value, element: Type) -> Value:
    """Each integer as a narrower one, saturated to its range. Fastest when the result fills a register."""
    require(value, "narrow_saturating", "signed", "unsigned")
    if not element.is_integer or element.bits >= value.type.bits:
        raise KernelError(f"`narrow_saturating` goes to a narrower integer, got {value.type} to {element}")
    if trace.target().family == "arm" and value.type.element == i32 and element.bits == 8 and value.lanes in (8, 16):
        # LLVM finds the saturating instructions only for one halving at a time.
        halves = [intrinsic("aarch64.neon.sqxtn.v4i16", i16.x(4), part) for part in split(value, value.lanes // 4)]
        value = concat(*halves)
    least, greatest = element.limits
    clamped = clamp(value, least, greatest) if value.type.kind == "signed" else minimum(value, greatest)
    return clamped.to(element)
