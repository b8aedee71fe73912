"""The last few plans of the one-line functions. Planning costs as much as converting a small tensor many times."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise.authoring import Operation
from lanewise.codegen.tiers import active_tier
from lanewise.contract.errors import Error
from lanewise.contract.plan import Plan
from lanewise.contract.spec import TensorSpec

_NUMBERS = [kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)]
_IMMUTABLE = frozenset([type(None), bool, int, float, str, *_NUMBERS])
_LONGEST_ARRAY = 4096

_Forms = tuple[tuple[Any, ...], ...]


class _Snapshot(NamedTuple):
    """What an array of parameters holds now."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    content: bytes

    def tolist(self) -> Any:
        return np.frombuffer(self.content, self.dtype).reshape(self.shape).tolist()


def plan_for(operation: Operation[Any], source: NDArray[Any], result: NDArray[Any], **fields: Any) -> Plan[Any]:
    """The plan of an operation that has one input, one output and these parameters."""
    inputs, outputs = ((source.shape, source.dtype, source.strides),), ((result.shape, result.dtype, result.strides),)
    return recent_plan(operation, inputs, outputs, fields)


def recent_plan(operation: Operation[Any], inputs: _Forms, outputs: _Forms | None, fields: dict[str, Any]) -> Plan[Any]:
    """A tensor is the arguments of its `TensorSpec`. Without `outputs`, they are the dense ones."""
    tier = active_tier()
    if not _IMMUTABLE.issuperset(map(type, fields.values())):
        for name, value in fields.items():
            if type(value) is np.ndarray and value.dtype.kind in "fiu" and value.size <= _LONGEST_ARRAY:
                fields[name] = _Snapshot(value.dtype, value.shape, value.tobytes())
            elif type(value) not in _IMMUTABLE:
                return _plan.__wrapped__(operation, inputs, outputs, None, **fields)
    return _plan(operation, inputs, outputs, (tier.name, tier.check_bounds), **fields)


@functools.lru_cache(maxsize=128, typed=True)
def _plan(operation: Operation[Any], inputs: _Forms, outputs: _Forms | None, build: object, **fields: Any) -> Plan[Any]:
    """`build` is in the key because a plan keeps the code with which it first ran."""
    try:
        sources, results = ([TensorSpec(*form) for form in forms or ()] for forms in (inputs, outputs))
    except Error as error:
        error.operation = operation.name
        raise
    plain = {name: value.tolist() if type(value) is _Snapshot else value for name, value in fields.items()}
    params = operation.params_type(**plain)
    if outputs is None:
        results = operation.output_specs(sources, params)
    return operation.check_inference(operation.request_type(sources, results, params))
