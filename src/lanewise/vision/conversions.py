"""One-line conversions between number formats. An array on a device is converted there, into a device buffer."""

from __future__ import annotations

from typing import Any

import numpy as np

from lanewise.authoring import Operation
from lanewise.contract.dtypes import dtype_name
from lanewise.contract.errors import Error
from lanewise.contract.spec import TensorSpec
from lanewise.ops import cast as cast_op
from lanewise.ops import dequant, quant
from lanewise.vision.places import HOST, place_of
from lanewise.vision.recent_plans import plan_for


def cast(x: Any, dtype: Any, out: Any = None, *, saturate: bool = False) -> Any:
    """`x` in another float format, rounded to nearest even. Returns `out` if it is given, else a new array."""
    return _convert(cast_op.OPERATION, "x", x, dtype, out, saturate=saturate)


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
    return _convert(
        quant.OPERATION, "x", x, dtype, out, scale=scale, zero_point=zero_point, axis=axis, rounding=rounding
    )


def dequantize(
    q: Any, scale: Any, zero_point: Any, dtype: Any = "float32", axis: int | None = None, out: Any = None
) -> Any:
    """`(q - zero_point) * scale`. Returns `out` if it is given, else a new array.

    With `axis`, `scale` and `zero_point` may each have one number for each index along it.
    """
    return _convert(dequant.OPERATION, "q", q, dtype, out, scale=scale, zero_point=zero_point, axis=axis)


def _convert(operation: Operation[Any], name: str, given: Any, dtype: Any, out: Any, **fields: Any) -> Any:
    is_plain = type(given) is np.ndarray and (out is None or type(out) is np.ndarray)
    place: Any = HOST if is_plain else place_of(given, out, operation.name)
    try:
        source = given if is_plain else place.view(given, name)
        result = place.empty(TensorSpec(source.shape, dtype)) if out is None else place.view(out, "out")
        plan = plan_for(operation, source, result, dtype=dtype_name(dtype), **fields)
    except Error as error:
        error.operation = operation.name
        raise
    (operation if place is HOST else place).execute(plan, (source,), (result,))
    return result if out is None else out
