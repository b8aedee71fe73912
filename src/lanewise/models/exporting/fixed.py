"""`lanewise_NAME_run`: the plans of a request, or of a preset for one frame size, with all of it compiled in."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from lanewise import lang
from lanewise.authoring.export.entry import trace_export
from lanewise.authoring.export.files import refuse
from lanewise.authoring.export.interface import Status, entry_symbol
from lanewise.authoring.export.linking import Reply
from lanewise.authoring.export.sources import quoted, run_declarations
from lanewise.codegen.target import Target
from lanewise.contract.geometry import Geometry
from lanewise.contract.plan import Plan
from lanewise.contract.request import Request
from lanewise.contract.spec import TensorSpec
from lanewise.lang import Pointer, i32, trace
from lanewise.models.exporting.declarations import Names
from lanewise.models.preset import Preset
from lanewise.ops.boxdecode.decoding.tables import SUMMARY_FIELDS
from lanewise.ops.preproc.plan import geometry_of
from lanewise.ops.superpoint.plan import require_canvas
from lanewise.registry import make_request
from lanewise.vision.dense import MapDecoder
from lanewise.vision.keypoints import KeypointDecoder

Plans = Mapping[str, Plan[Any]]
"""By what the name of each one's entry adds to the export's."""


def admitted(request: Request[Any]) -> Plan[Any]:
    return request.implementation.check_inference(request)


def pre_plan(preset: Preset, planes: list[TensorSpec]) -> Plan[Any]:
    return admitted(make_request("preproc", planes, params=preset.pre.settings | {"placement": True}))


def post_plan(preset: Preset, pre: Plan[Any], heads: list[TensorSpec]) -> Plan[Any]:
    """It reads the placement tensor that `pre` writes. A map's geometry is compiled in instead."""
    inputs = [*heads, pre.request.outputs[1]]
    canvas, settings = {"width": pre.facts.store.width, "height": pre.facts.store.height}, preset.post.settings
    if isinstance(preset.post, MapDecoder):
        if len(inputs) != 2:
            refuse(f"the preset {preset.name!r} takes one head, got {len(inputs) - 1}", "heads")
        post = admitted(preset.post.request(inputs[0], geometry_of(pre.request.inputs, pre.request.params)))
    elif isinstance(preset.post, KeypointDecoder):
        post = admitted(make_request("superpoint", inputs, params=settings))
        cells = (inputs[0].shape[settings["head_layout"].index(axis)] for axis in "hw")
        require_canvas(Geometry.identity(**canvas), *cells)
    else:
        post = admitted(make_request("boxdecode", inputs, params=settings | canvas | {"placement": True}))
    return post


def declarations(name: str, plans: Plans, names: Names) -> str:
    lines = [f"/* Output 0 of the first function is the model's input {quoted(names.input)}. */"] * bool(names.input)
    if "_post" in plans:
        lines += [
            f"/* Input {k} of the second is its output {quoted(each)}. */" for k, each in enumerate(names.outputs)
        ]
    lines += [f"/* Also feed {quoted(other)} with {feed}. */" for other, feed in names.other_inputs.items()]
    lines += [line for suffix, plan in plans.items() for line in run_declarations(name + suffix, plan)]
    return "\n".join(lines)


def modules(name: str, plans: Plans, target: Target) -> dict[str, trace.Module]:
    traced = {}
    for suffix, plan in plans.items():
        operation: Any = plan.request.implementation
        program = operation.cpu_program(plan)
        traced[suffix] = trace_export(plan, program, target, entry_symbol(name + suffix), _require_all_masks)
    return traced


def _require_all_masks(reply: Reply, plan: Plan[Any], buffers: Pointer) -> None:
    if plan.operation != "boxdecode" or not plan.facts.form.has("prototypes"):
        return
    port = len(plan.request.inputs) + plan.facts.form.outputs.index("summary")
    spec = plan.ports[port].spec
    room = f"the masks do not fit in {plan.request.params.mask_pixels} pixels"
    message = f"{room}; export a request with a larger mask_pixels, or a preset without frame"
    with lang.loop(spec.shape[0]) as image:
        missing = buffers[port].offset(image * spec.strides[0]).cast(i32)[SUMMARY_FIELDS.index("masks_missing")]
        reply.demand(missing == 0, message, status=Status.OUTPUT_TOO_SMALL)
