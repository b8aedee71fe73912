"""Cast's mathematics, on scalars and vectors alike."""

from __future__ import annotations

from lanewise import lang


def convert(x: lang.Value, result: lang.Type, *, saturate: bool) -> lang.Value:
    # float32 holds every value of the narrower formats, so going through it rounds only once.
    value = x.to(lang.f32)
    if saturate:
        value = lang.clamp(value, -lang.largest_finite(result), lang.largest_finite(result))
    return value.to(result)
