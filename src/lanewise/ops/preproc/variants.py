"""`with_geometry`: the same code for other sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.authoring import InvalidRequest, Plan, TensorSpec
from lanewise.ops.preproc import frames
from lanewise.ops.preproc.cpu.kernel import program
from lanewise.ops.preproc.plan import Facts, admit, output_specs
from lanewise.ops.preproc.request import Request

_GEOMETRY = ("width", "height", "fit", "align", "size_rounding", "short_side", "max_side", "multiple")


def with_geometry(
    plan: Plan[Facts],
    *,
    source_width: int | None = None,
    source_height: int | None = None,
    inputs: Sequence[TensorSpec] | None = None,
    outputs: Sequence[TensorSpec] | None = None,
    **fields: Any,
) -> Plan[Facts]:
    request, frame = plan.request, plan.facts.job.frame
    for name in fields:
        if name not in _GEOMETRY:
            known = ", ".join(("source_width", "source_height", "inputs", "outputs", *_GEOMETRY))
            raise InvalidRequest(f"with_geometry cannot change {name!r}; it takes {known}", field=name)
    params = request.params.replace(**fields)
    if source_width is not None or source_height is not None:
        if inputs is not None:
            raise InvalidRequest("give either inputs, or source_width and source_height", field="inputs")
        width = frame.width if source_width is None else source_width
        height = frame.height if source_height is None else source_height
        count = len(frame.names)
        inputs = [*frames.dense_specs(params.source, request.inputs[:count], width, height), *request.inputs[count:]]
    inputs = Request(request.inputs if inputs is None else inputs, (), params).inputs
    derived = admit(Request(inputs, output_specs(inputs, params) if outputs is None else outputs, params))
    if program(derived).options != program(plan).options:
        message = "with_geometry would need other code, for other pixel strides or another rule for regions"
        raise InvalidRequest(f"{message}; use make_executable", field="variant")
    return derived
