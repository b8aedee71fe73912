"""Cast's admission, and the rules that it shares with the other conversions."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, get_args

from lanewise import authoring
from lanewise.authoring import Plan, TensorSpec, Walk, plan_walk_of, require_count, require_dtype, require_shape
from lanewise.ops.cast.request import FloatType, Params, Request

DTYPES = get_args(FloatType)


def output_specs(inputs: Sequence[TensorSpec], params: Params) -> list[TensorSpec]:
    return converted_specs("x", inputs, params)


def admit(request: Request) -> Plan[Walk]:
    x, y = require_conversion(request, "x", DTYPES, "y", DTYPES)
    return Plan(request, inputs=["x"], outputs=["y"], facts=plan_walk_of(x, y), in_place={"y": "x"})


def converted_specs(name: str, inputs: Sequence[TensorSpec], params: Any) -> list[TensorSpec]:
    """The one input's shape with `params.dtype`."""
    require_count("inputs", inputs, [name])
    if params.dtype is None:
        params.refuse("dtype", "is needed to derive the output")
    return [TensorSpec(inputs[0].shape, params.dtype)]


def require_conversion(
    request: authoring.Request[Any], source: str, sources: Collection[str], result: str, results: Collection[str]
) -> tuple[TensorSpec, TensorSpec]:
    """The input and the output, which have these names, one of these dtypes each, and one shape."""
    inputs, outputs, dtype = request.inputs, request.outputs, request.params.dtype
    require_count("inputs", inputs, [source])
    require_count("outputs", outputs, [result])
    require_dtype(source, inputs[0], sources)
    require_dtype(result, outputs[0], (dtype,) if dtype else results)
    require_shape(result, outputs[0], inputs[0].shape)
    return inputs[0], outputs[0]
