"""Conversions between number types, and views of the same bits."""

from __future__ import annotations

from typing import Any

from lanewise.contract.errors import KernelError
from lanewise.lang import narrow_floats, trace
from lanewise.lang.arithmetic import clamp, select
from lanewise.lang.intrinsics import intrinsic
from lanewise.lang.types import Type, f32, f64, i32, integer_type
from lanewise.lang.values import Value, coerce, constant, define


def construct(type: Type, source: Any) -> Value:
    if isinstance(source, Value):
        converted: Value = coerce(convert(source, type.element), type)
        return converted
    if isinstance(source, list | tuple) and len(source) == type.lanes and any(isinstance(x, Value) for x in source):
        vector = Value(type, "poison")
        for lane, item in enumerate(source):
            vector = define(type, f"insertelement {vector.typed}, {coerce(item, type.element).typed}, i64 {lane}")
        return vector
    if type.kind == "narrow_float":
        return convert(constant(type.of(f32), source), type.element)
    return constant(type, source)


def convert(value: Value, element: Type) -> Value:
    if not isinstance(element, Type) or element.lanes not in (0, value.lanes):
        raise KernelError(f"`.to` takes an element type such as lang.f32, and keeps the lanes; got {element!r}")
    source, result = value.type, value.type.of(element)
    if source == result:
        return value
    if source.kind == "narrow_float":
        return convert(narrow_floats.widen(value), element)
    if result.kind == "narrow_float":
        if source.element == f64 or (source.is_integer and source.bits > 16):
            raise KernelError(f"{source} to {element} would round twice; if that is fine, write `.to(lang.f32)` first")
        return narrow_floats.narrow(convert(value, f32), result.element)
    if result.kind == "bool":
        return value != 0
    if 128 in (source.bits, result.bits) and "float" in (source.kind, result.kind):
        raise KernelError(f"{source} to {element} needs a library call; go through lang.u64")
    if source.kind == "float":
        if result.kind != "float":
            return _saturated_integer(value, result)
        name = "fpext" if result.bits > source.bits else "fptrunc"
    elif result.kind == "float":
        name = "sitofp" if source.kind == "signed" else "uitofp"
    elif result.bits == source.bits:
        name = "bitcast"
    else:
        name = "trunc" if result.bits < source.bits else "sext" if source.kind == "signed" else "zext"
    return define(result, f"{name} {value.typed} to {result.ir}")


def _saturated_integer(value: Value, result: Type) -> Value:
    if trace.target().family == "nvptx" and value.type.element == f32 and result.bits <= 32:
        # `cvt.rzi` saturates and turns NaN into 0 by itself, but LLVM spends five more instructions on `fptosi.sat`.
        word = integer_type(32, signed=result.kind == "signed")
        wholes = [intrinsic("nvvm.f2i.rz" if word == i32 else "nvvm.f2ui.rz", word, lane) for lane in _lanes(value)]
        return convert(clamp(result.of(word)(wholes) if value.lanes else wholes[0], *result.limits), result.element)
    if not (value.lanes and trace.target().family == "x86" and (result.bits < 32 or result.element == i32)):
        name = "fptosi" if result.kind == "signed" else "fptoui"
        return intrinsic(f"{name}.sat.{result.suffix}.{value.type.suffix}", result, value)
    # LLVM would take an x86 vector apart for `fptosi.sat`.
    least, greatest = result.limits
    is_inexact = result.bits == 32 and value.type.bits == 32
    held = clamp(select(value == value, value, 0), least, greatest - 127 if is_inexact else greatest)
    whole = define(result.of(i32), f"fptosi {held.typed} to {result.of(i32).ir}")
    return select(value >= 2.0**31, greatest, whole) if is_inexact else convert(whole, result.element)


def _lanes(value: Value) -> list[Value]:
    return list(value) if value.lanes else [value]


def reinterpret(value: Value, type: Type) -> Value:
    if not isinstance(type, Type):
        raise KernelError(f"`.view` takes a number type such as lang.u32, got {type!r}")
    bits = value.type.bits * (value.lanes or 1)
    if not type.lanes and bits % type.bits == 0 and (bits > type.bits or value.lanes == 1):
        type = type.x(bits // type.bits)
    if type.bits * (type.lanes or 1) != bits:
        raise KernelError(f"{value.type} has {bits} bits, so it cannot be viewed as {type}")
    return value if type == value.type else define(type, f"bitcast {value.typed} to {type.ir}")
