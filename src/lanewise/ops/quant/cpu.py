"""Quant's CPU kernel."""

from __future__ import annotations

import functools
import math
import operator

from lanewise import lang
from lanewise.authoring import Access, Call, Plan, Program, Walk
from lanewise.lang import Value, f32, i32
from lanewise.ops.quant.affine import affine_program, walk_affine
from lanewise.ops.quant.equations import quantize

# Beside this number floats are whole numbers, and their bits count up by one.
_ANCHOR, _ANCHOR_BITS = 1.5 * 2.0**23, 0x4B400000
_MARGIN = 2.0**-22


def program(plan: Plan[Walk]) -> Program:
    return affine_program(plan, kernel, plan.request.params.rounding)


def kernel(call: Call, x_dtype: str, q_dtype: str, access: tuple[Access, ...], rounding: str) -> None:
    source, result, target = lang.element_type(x_dtype), lang.element_type(q_dtype), lang.target()
    has_one_scale = len(access) == 2 or access[1] == "repeated"
    has_fma = target.family == "arm" or target.has("fma")
    # The larger quotients of 16-bit codes come near a tie too often for the short cut to pay.
    if rounding == "nearest" and result.bits == 8 and has_one_scale and has_fma:
        compute, lanes = functools.partial(_quantize_by_products, element=result), lang.native_lanes(result)
    else:
        compute, lanes = functools.partial(quantize, element=result, rounding=rounding), lang.native_lanes(lang.i16)
    walk_affine(call, source, result, access, compute, lanes=lanes)


def _quantize_by_products(x: Value, scale: Value, zero_point: Value, element: lang.Type) -> Value:
    """`quantize` to nearest, which divides only where a lane is close to a tie.

    The reciprocal, its product with the margin and the true quotient each err by at most 2**-24 of their size, which
    together is less than the margin. So the quotient lies between the two exact products, and if they round to one
    whole number, it does too. Above 2**22 the sum's bits saturate as they should, below -2**22 the products are too
    far apart to agree, and the gap between two infinities or NaNs is NaN.
    """
    reciprocal = lang.select((scale >= 2.0**-125) & (scale <= 2.0**125), 1.0 / scale, math.nan)
    low, high = (lang.fma(x.to(f32), reciprocal * factor, _ANCHOR) for factor in (1 - _MARGIN, 1 + _MARGIN))
    code = lang.var(low.view(i32) + (zero_point - _ANCHOR_BITS))
    gaps = lang.split((low - high).view(i32), max(1, x.lanes // lang.native_lanes(f32)))
    with lang.when(lang.any_true(functools.reduce(operator.or_, gaps) != 0), likely=False):
        code.value = quantize(x, scale, zero_point, element).to(i32)
    return lang.narrow_saturating(code.value, element)
