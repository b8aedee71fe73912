"""Dequant's mathematics, on scalars and vectors alike."""

from __future__ import annotations

from lanewise import lang
from lanewise.lang import Value, f32, i32


def dequantize(q: Value, scale: Value | float, zero_point: Value | int, element: lang.Type = f32) -> Value:
    """`(q - zero_point) * scale` in float32, then rounded to `element`. The zero point is an i32."""
    return ((q.to(i32) - zero_point).to(f32) * scale).to(element)
