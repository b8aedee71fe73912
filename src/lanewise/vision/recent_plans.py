"""The last few plans of the one-line functions. Planning costs as much as converting a small tensor many times."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from lanewise.authoring import Operation
from lanewise.contract.errors import Error
from lanewise.contract.plan import Plan
from lanewise.contract.spec import TensorSpec
from lanewise.vision.latest import Latest

_LONGEST_ARRAY = 4096

_Forms = tuple[tuple[Any, ...], ...]


class _Snapshot(NamedTuple):
    """What an array of parameters holds now."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    content: bytes

    def tolist(self) -> Any:
        return np.frombuffer(self.content, self.dtype).reshape(self.shape).tolist()


_NUMBERS = [kind for kind in np.sctypeDict.values() if issubclass(kind, np.number | np.bool_)]
_IMMUTABLE = frozenset([type(None), bool, int, float, str, _Snapshot, *_NUMBERS])


def recent_plan(
    operation: Operation[Any], inputs: _Forms, outputs: _Forms | None, names: tuple[str, ...], *values: Any
) -> Plan[Any]:
    """A tensor is the arguments of its `TensorSpec`. Without `outputs`, they are the dense ones.

    The parameters' names and values come apart, since a key made of keywords is slower to find.
    """
    try:
        return _kept_plan(operation, inputs, outputs, names, *values)
    except TypeError:
        values = tuple(map(_frozen, values))
    if _IMMUTABLE.issuperset(map(type, values)):
        return _kept_plan(operation, inputs, outputs, names, *values)
    return _new_plan(operation, inputs, outputs, names, values)


@functools.lru_cache(maxsize=128, typed=True)
def latest_of(operation: Operation[Any], dtype: Any = None, *values: Any) -> Latest:
    """What last ran with these parameters. Raises `TypeError` unless they make a key."""
    _require_immutable(values)
    return Latest()


def _require_immutable(values: tuple[Any, ...]) -> None:
    if not _IMMUTABLE.issuperset(map(type, values)):
        # A PyTorch tensor, for one, can be hashed and can still change.
        raise TypeError("only values that cannot change make a key")


def _frozen(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype.kind in "fiu" and value.size <= _LONGEST_ARRAY:
        return _Snapshot(value.dtype, value.shape, value.tobytes())
    return value


@functools.lru_cache(maxsize=128, typed=True)
def _kept_plan(
    operation: Operation[Any], inputs: _Forms, outputs: _Forms | None, names: tuple[str, ...], *values: Any
) -> Plan[Any]:
    _require_immutable(values)
    return _new_plan(operation, inputs, outputs, names, values)


def _new_plan(
    operation: Operation[Any], inputs: _Forms, outputs: _Forms | None, names: tuple[str, ...], values: tuple[Any, ...]
) -> Plan[Any]:
    try:
        sources, results = ([TensorSpec(*form) for form in forms or ()] for forms in (inputs, outputs))
    except Error as error:
        error.operation = operation.name
        raise
    plain = [value.tolist() if type(value) is _Snapshot else value for value in values]
    params = operation.params_type(**dict(zip(names, plain, strict=True)))
    if outputs is None:
        results = operation.output_specs(sources, params)
    return operation.check_inference(operation.request_type(sources, results, params))
