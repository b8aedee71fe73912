"""Conversion between number formats: the rules for its tensors, and affine quantisation in both directions.

The equations take scalars and vectors alike.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Collection
from typing import Any, Literal, get_args

from lanewise import authoring, lang
from lanewise.authoring import InvalidRequest, Ports, TensorSpec, require_count, require_dtype
from lanewise.lang import Value, f32, i32
from lanewise.stages.elementwise import Coefficient

CodeType = Literal["int8", "uint8", "int16", "uint16"]
RealType = Literal["float32", "float16", "bfloat16"]

REAL_TYPES = get_args(RealType)
CODE_LIMITS = {dtype: lang.element_type(dtype).limits for dtype in get_args(CodeType)}

_TO_WHOLE = {"toward_zero": lang.trunc, "up": lang.ceil, "down": lang.floor}
# Beside this number floats are whole numbers, and their bits count up by one.
_ANCHOR = 1.5 * 2.0**23
_ANCHOR_BITS = 0x4B400000
_MARGIN = 2.0**-22


def require_conversion(
    ports: Ports[Any], source: str, source_dtypes: Collection[str], result: str, result_dtypes: Collection[str]
) -> tuple[TensorSpec, TensorSpec]:
    """The input and the output, which have these names, one of these dtypes each, one shape and any strides.

    The output's dtype is `params.dtype`, or if that is None the caller's output's.
    """
    (x,) = ports.require_inputs(source)
    require_dtype(source, x, source_dtypes)
    dtype = ports.params.dtype
    if dtype is None:
        if ports.given_outputs is None:
            params: authoring.Params = ports.params
            params.refuse("dtype", "is needed to derive the output")
        require_count("outputs", ports.given_outputs, [result])
        require_dtype(result, ports.given_outputs[0], result_dtypes)
        dtype = ports.given_outputs[0].dtype
    (y,) = ports.require_outputs({result: TensorSpec(x.shape, dtype)}, any_strides=(result,))
    return x, y


def is_scale(number: float) -> bool:
    """Whether `number` is finite and above 0 once it is rounded to float32."""
    return 2.0**-150 < number < 2.0**128 - 2.0**103


class AffineParams(authoring.Params, frozen=True, kw_only=True):
    scale: float | tuple[float, ...]
    """One number, or one for each index along `axis`. It is rounded to float32."""
    zero_point: int | tuple[int, ...] = 0
    """The code of 0.0: one, or one for each index along `axis`."""
    axis: int | None = None

    def check(self) -> None:
        scale = self.scale
        if not (all(map(is_scale, scale)) if isinstance(scale, tuple) else is_scale(scale)):
            self.refuse("scale", "must be finite and above 0 as a float32")
        if self.axis is None:
            for field, given in (("scale", scale), ("zero_point", self.zero_point)):
                if isinstance(given, tuple) and len(given) != 1:
                    self.refuse(field, "must be one number unless `axis` is given")


def affine_coefficients(params: AffineParams, codes: TensorSpec) -> tuple[tuple[Coefficient, ...], int | None]:
    """The scale and the zero point, and the axis along which they vary. Checks them against the integer tensor."""
    scales = params.scale if isinstance(params.scale, tuple) else (params.scale,)
    zero_points = params.zero_point if isinstance(params.zero_point, tuple) else (params.zero_point,)
    least, greatest = CODE_LIMITS[codes.dtype]
    for zero_point in zero_points:
        if not least <= zero_point <= greatest:
            rule = f"must be from {least} to {greatest} for {codes.dtype}"
            params.replace(zero_point=zero_point).refuse("zero_point", rule)
    if params.axis is not None:
        shape = codes.shape
        if not -len(shape) <= params.axis < len(shape):
            params.refuse("axis", f"must be an axis of shape {shape}")
        length = shape[params.axis]
        for field, given in (("scale", scales), ("zero_point", zero_points)):
            if len(given) not in (1, length):
                message = f"{field} must have 1 or {length} numbers for axis {params.axis} of {shape}, got {len(given)}"
                raise InvalidRequest(message, field=field)
    if len(scales) == len(zero_points) == 1:
        return (Coefficient("float32", scales[0]), Coefficient("int32", zero_points[0])), None
    return (Coefficient("float32", scales), Coefficient("int32", zero_points)), params.axis


def dequantize(q: Value, scale: Value | float, zero_point: Value | int, element: lang.Type = f32) -> Value:
    """`(q - zero_point) * scale` in float32, then rounded to `element`. The zero point is an i32."""
    return ((q.to(i32) - zero_point).to(f32) * scale).to(element)


def quantize(
    x: Value, scale: Value | float, zero_point: Value | int, element: lang.Type, rounding: str = "nearest"
) -> Value:
    """`saturate(round(x / scale) + zero_point)` as `element`. NaN gives the zero point, which `element` must hold."""
    quotient = x.to(f32) / scale
    offset = zero_point.to(i32) if isinstance(zero_point, Value) else i32(zero_point)
    least, greatest = element.limits
    # Rounding keeps order and the limits are whole numbers, so saturating first changes nothing.
    number = lang.select(quotient == quotient, quotient, 0.0)
    clamped = lang.clamp(number, (least - offset).to(f32), (greatest - offset).to(f32))
    if rounding != "nearest":
        clamped = _TO_WHOLE[rounding](clamped)
    return (lang.round_small(clamped) + offset).to(element)


def quantize_by_products(x: Value, scale: Value, zero_point: Value, element: lang.Type) -> Value:
    """`quantize` of a vector to nearest, which divides only where a lane is close to a tie.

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
