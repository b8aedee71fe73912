"""Quant: floats `[x]` to integer codes `[q]`, as ONNX `QuantizeLinear`. See docs/ops/quant.md."""

from __future__ import annotations

from typing import ClassVar, Literal

from lanewise import lang
from lanewise.authoring import MODULE_API, Plan, Ports, declare
from lanewise.lang import Value
from lanewise.stages import conversion, elementwise
from lanewise.stages.elementwise import Elementwise, Loop

Rounding = Literal["nearest", "toward_zero", "up", "down"]


class Params(conversion.AffineParams, frozen=True, kw_only=True):
    operation: ClassVar[str] = "quant"

    dtype: conversion.CodeType | None = None
    """The output's dtype. Only `output_specs` needs it; a request's output says the same."""
    rounding: Rounding = "nearest"
    """How `x / scale` becomes a whole number. Ties go to the even one."""


def validate(ports: Ports[Params]) -> Plan[Elementwise]:
    _, q = conversion.require_conversion(ports, "x", conversion.REAL_TYPES, "q", conversion.CODE_LIMITS)
    coefficients, axis = conversion.affine_coefficients(ports.params, q)
    return ports.plan(Elementwise(kernel, (ports.params.rounding,), coefficients, axis))


def kernel(loop: Loop, rounding: Rounding) -> None:
    has_fma = lang.target().has_fma
    # The larger quotients of 16-bit codes come near a tie too often for the short cut to pay.
    by_products = has_fma and rounding == "nearest" and loop.result.bits == 8 and loop.has_uniform_coefficients

    def equation(x: Value, scale: Value, zero_point: Value) -> Value:
        if by_products and x.lanes:
            return conversion.quantize_by_products(x, scale, zero_point, loop.result)
        return conversion.quantize(x, scale, zero_point, loop.result, rounding)

    loop.store(equation, lanes=lang.native_lanes(loop.result if by_products else lang.i16))


OPERATION = declare(__name__, Params, validate, cpu=elementwise.program, cuda=elementwise.device_program)
Request, check_inference, output_specs, create_context, execute, make_executable = OPERATION.module_api
__all__ = [*MODULE_API]
