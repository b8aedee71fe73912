"""The last few plans of the one-line functions. Planning costs as much as converting a small tensor many times."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise.authoring import Operation
from lanewise.codegen.tiers import active_tier
from lanewise.contract.errors import Error
from lanewise.contract.plan import Plan
from lanewise.contract.spec import TensorSpec

# Anything else, such as an array of scales, may have changed by the next call.
_IMMUTABLE = frozenset([type(None), bool, int, float, str, np.float32, np.float64, np.int8, np.uint8, np.int64])

_Form = tuple[tuple[int, ...], np.dtype[Any], tuple[int, ...]]


def plan_for(operation: Operation[Any], source: NDArray[Any], result: NDArray[Any], **fields: Any) -> Plan[Any]:
    """The plan of an operation that has one input, one output and these parameters."""
    make = _plan if _IMMUTABLE.issuperset(map(type, fields.values())) else _plan.__wrapped__
    forms = (source.shape, source.dtype, source.strides), (result.shape, result.dtype, result.strides)
    tier = active_tier()
    return make(operation, forms, (tier.name, tier.check_bounds), **fields)


@functools.lru_cache(maxsize=64, typed=True)
def _plan(operation: Operation[Any], forms: tuple[_Form, _Form], build: object, **fields: Any) -> Plan[Any]:
    """`build` is in the key because a plan keeps the code with which it first ran."""
    try:
        source, result = (TensorSpec(*form) for form in forms)
    except Error as error:
        error.operation = operation.name
        raise
    return operation.check_inference(operation.request_type([source], [result], operation.params_type(**fields)))
