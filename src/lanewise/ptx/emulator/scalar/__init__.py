"""Instructions whose results depend only on one thread's operands, as functions of arrays.

A builder takes a form and returns its function. That takes an array for each input register and gives one for each
result. Floats travel as their bits, a constant is an array of one value, and no function may change its inputs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from lanewise.ptx.emulator.lanes import Array
from lanewise.ptx.table import Form

Function: TypeAlias = Callable[..., Any]
Builder: TypeAlias = Callable[[Form], Function]


def split(packed: Array, element: str) -> Array:
    """A row of elements for each value, the lowest first."""
    return np.ascontiguousarray(packed).view(element).reshape(len(packed), -1)


def join(elements: Array) -> Array:
    return np.ascontiguousarray(elements).view(f"u{elements.shape[1] * elements.itemsize}")[:, 0]


def on_halves(function: Function, type_name: str) -> Function:
    """Applies a function to both halves of a pair such as `.f16x2`. For other types, the function as it is."""
    if not type_name.endswith("x2"):
        return function
    element = "i2" if type_name == "s16x2" else "u2"
    return lambda *operands: join(function(*(split(operand, element) for operand in operands)))
