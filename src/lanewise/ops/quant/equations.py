"""Quant's mathematics, on scalars and vectors alike."""

from __future__ import annotations

from lanewise import lang
from lanewise.lang import Value, f32, i32

_TO_WHOLE = {"toward_zero": lang.trunc, "up": lang.ceil, "down": lang.floor}


def quantize(
    x: Value, scale: Value | float, zero_point: Value | int, element: lang.Type, rounding: str = "nearest"
) -> Value:
    """`saturate(round(x / scale) + zero_point)` as `element`. NaN gives the zero point, which `element` must hold."""
    quotient = x.to(f32) / scale
    offset = zero_point.to(i32) if isinstance(zero_point, Value) else i32(zero_point)
    least, greatest = element.limits
    # Rounding keeps order and the limits are whole numbers, so saturating first changes nothing.
    held = lang.clamp(
        lang.select(quotient == quotient, quotient, 0.0), (least - offset).to(f32), (greatest - offset).to(f32)
    )
    return (lang.round_small(held if rounding == "nearest" else _TO_WHOLE[rounding](held)) + offset).to(element)
