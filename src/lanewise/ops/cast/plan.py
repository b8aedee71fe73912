"""Cast's admission."""

from __future__ import annotations

from collections.abc import Sequence
from typing import get_args

from lanewise.authoring import Plan, TensorSpec, Walk, plan_walk, require_count, require_dtype, require_shape
from lanewise.ops.cast.request import FloatType, Params, Request

DTYPES = get_args(FloatType)


def output_specs(inputs: Sequence[TensorSpec], params: Params) -> list[TensorSpec]:
    require_count("inputs", inputs, ["x"])
    if params.dtype is None:
        params.refuse("dtype", "is needed to derive the output")
    return [TensorSpec(inputs[0].shape, params.dtype)]


def admit(request: Request) -> Plan[Walk]:
    require_count("inputs", request.inputs, ["x"])
    require_count("outputs", request.outputs, ["y"])
    (x,), (y,), dtype = request.inputs, request.outputs, request.params.dtype
    require_dtype("x", x, DTYPES)
    require_dtype("y", y, (dtype,) if dtype else DTYPES)
    require_shape("y", y, x.shape)
    order = plan_walk(x.shape, [x.strides, y.strides], [x.itemsize, y.itemsize])
    return Plan(request, inputs=["x"], outputs=["y"], facts=order, in_place={"y": "x"})
