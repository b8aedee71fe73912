"""One-line conversions between number formats. An array on a device is converted there, into a device buffer."""

from __future__ import annotations

import functools
from typing import Any

from lanewise.authoring import Operation
from lanewise.ops import cast as cast_op
from lanewise.ops import dequant, quant
from lanewise.vision.calls import BoundOperation, bind_cached, bind_mutable

_CAST_NAMES = "dtype", "saturate"


def cast(x: Any, dtype: Any, out: Any = None, *, saturate: bool = False) -> Any:
    """`x` in another float format, rounded to nearest even. Returns `out` if it is given, else a new array."""
    if out is None or saturate is not False:
        return _convert(cast_op.OPERATION, ("x",), x, out, _CAST_NAMES, dtype, saturate)
    # `_convert` takes longer to find its code than the code takes for a small tensor.
    try:
        bound = _cast_to(dtype)
    except TypeError:
        bound = bind_mutable(cast_op.OPERATION, _CAST_NAMES, (dtype, False))
    latest = bound.latest
    if latest is None or latest.execute(latest.descriptor, (x,), (out,), None):
        bound.run((x,), (out,), ("x",))
    return out


@functools.lru_cache(maxsize=32)
def _cast_to(dtype: Any) -> BoundOperation:
    return bind_cached(cast_op.OPERATION, _CAST_NAMES, dtype, False)


def quantize(
    x: Any,
    scale: Any,
    zero_point: Any,
    dtype: Any = "int8",
    axis: int | None = None,
    out: Any = None,
    *,
    rounding: str = "nearest",
) -> Any:
    """`saturate(round(x / scale) + zero_point)`. Returns `out` if it is given, else a new array.

    With `axis`, `scale` and `zero_point` may each have one number for each index along it.
    """
    names = "dtype", "scale", "zero_point", "axis", "rounding"
    return _convert(quant.OPERATION, ("x",), x, out, names, dtype, scale, zero_point, axis, rounding)


def dequantize(
    q: Any, scale: Any, zero_point: Any, dtype: Any = "float32", axis: int | None = None, out: Any = None
) -> Any:
    """`(q - zero_point) * scale`. Returns `out` if it is given, else a new array.

    With `axis`, `scale` and `zero_point` may each have one number for each index along it.
    """
    names = "dtype", "scale", "zero_point", "axis"
    return _convert(dequant.OPERATION, ("q",), q, out, names, dtype, scale, zero_point, axis)


def _convert(
    operation: Operation[Any], port: tuple[str], given: Any, out: Any, names: tuple[str, ...], *values: Any
) -> Any:
    # This spells out `bind` and the first step of `run`, because each Python call shows in a small tensor's time.
    try:
        bound = bind_cached(operation, names, *values)
    except TypeError:
        bound = bind_mutable(operation, names, values)
    if out is None:
        return bound.run((given,), None, port)[0]
    latest = bound.latest
    if latest is None or latest.execute(latest.descriptor, (given,), (out,), None):
        bound.run((given,), (out,), port)
    return out
