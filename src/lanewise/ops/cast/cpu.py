"""Cast's CPU kernel."""

from __future__ import annotations

import functools

from lanewise import lang
from lanewise.authoring import Access, Call, Plan, Program, Walk, WalkLayout, walk
from lanewise.ops.cast.equations import convert


def program(plan: Plan[Walk]) -> Program:
    request = plan.request
    options = (request.inputs[0].dtype, request.outputs[0].dtype, request.params.saturate, plan.facts.access)
    return Program(kernel, options, plan.facts.constants)


def kernel(call: Call, x_dtype: str, y_dtype: str, saturate: bool, access: tuple[Access, ...]) -> None:
    source, result = lang.element_type(x_dtype), lang.element_type(y_dtype)
    operands = [call.input(0, source).data, call.output(0, result).data]
    is_one_instruction = {source, result} <= {lang.f32, lang.f16}
    # Long steps fill a vector with bytes, and hide the loop's own instructions beside a single conversion.
    takes_long_steps = is_one_instruction or result.bits == 8
    lanes = lang.native_lanes(lang.f32 if "strided" in access else lang.u8 if takes_long_steps else lang.f16)
    compute = functools.partial(convert, result=result, saturate=saturate)
    walk(call, call.constants(WalkLayout), access, operands, compute, lanes=lanes, prefetch=not is_one_instruction)
