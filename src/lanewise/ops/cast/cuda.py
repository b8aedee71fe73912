"""Cast's GPU kernel."""

from __future__ import annotations

from typing import Any

from lanewise import lang
from lanewise.authoring import Plan
from lanewise.authoring.device import (
    DeviceCall,
    DeviceProgram,
    DeviceWalkLayout,
    Route,
    Step,
    device_walk,
    plan_device_walk,
)
from lanewise.ops.cast.equations import convert


def program(plan: Plan[Any]) -> DeviceProgram:
    (x,), (y,) = plan.request.inputs, plan.request.outputs
    walk = plan_device_walk(x.shape, [x.strides, y.strides], [x.itemsize, y.itemsize])
    options = (x.dtype, y.dtype, plan.request.params.saturate, walk.pattern)
    return DeviceProgram([Step(kernel, options, walk.grid, walk.block)], walk.constants)


def kernel(call: DeviceCall, x_dtype: str, y_dtype: str, saturate: bool, pattern: Any) -> None:
    source, result = lang.element_type(x_dtype), lang.element_type(y_dtype)
    operands = [call.input(0, source).data, call.output(0, result).data]
    device_walk(call.constants(DeviceWalkLayout), pattern, operands, lambda x: convert(x, result, saturate=saturate))


ROUTE = Route("lanewise.cast", program)
