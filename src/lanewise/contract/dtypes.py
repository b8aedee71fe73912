"""The element types that a tensor may have, by name."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from lanewise.contract.errors import InvalidRequest

DTYPES: dict[str, np.dtype[Any]] = {
    dtype.name: dtype
    for dtype in map(
        np.dtype,
        [
            *("float64", "float32", "float16"),
            *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2),
            *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"),
        ],
    )
}
ITEM_BYTES = {name: dtype.itemsize for name, dtype in DTYPES.items()}

# `dtype.name` costs microseconds, more than planning a small call.
_NAMES: dict[Any, str] = {key: name for name, dtype in DTYPES.items() for key in (name, dtype, dtype.type)}


def dtype_name(dtype: Any) -> str:
    """The name of a dtype given as a name, a NumPy dtype or a scalar type."""
    try:
        return _NAMES[dtype]
    except (KeyError, TypeError):
        raise InvalidRequest(
            f"dtype must be one of {', '.join(DTYPES)}, in native byte order; got {dtype!r}", field="dtype"
        ) from None
