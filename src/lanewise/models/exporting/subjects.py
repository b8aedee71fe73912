"""`Subject`: a preset, and what its model or its user says of the model's ports."""

from __future__ import annotations

from typing import Any, NamedTuple

from lanewise.authoring.export.files import refuse
from lanewise.contract.errors import brief
from lanewise.contract.spec import TensorSpec
from lanewise.models.exporting.canvases import refuse_changing_canvas
from lanewise.models.exporting.declarations import Names
from lanewise.models.exporting.decoders import decoding_for
from lanewise.models.exporting.decoding import HeadsAt
from lanewise.models.model import Model
from lanewise.models.network import MASK_INPUT
from lanewise.models.preset import Preset
from lanewise.models.statements import SIZE_INPUT
from lanewise.ops import preproc
from lanewise.ops.preproc.plan import Size

_FEEDS = {MASK_INPUT: "ones", SIZE_INPUT: "the canvas's width and height"}


class Subject(NamedTuple):
    preset: Preset
    heads_at: HeadsAt
    names: Names = Names()
    images: int | None = None
    """The batch of the model, if there is one."""

    def require_images(self, count: int) -> None:
        if self.images not in (None, count):
            problem = f"the model is run on a batch of {self.images}, but the export would prepare {count}"
            refuse(f"{problem}; for a batch, export the model's preset with frame and heads", "frame")

    def require_every_canvas(self) -> None:
        if self.images is None:
            refuse_changing_canvas("heads describe only one, so export the model itself")


def specs_of(given: Any, field: str) -> list[TensorSpec]:
    specs = list(given) if isinstance(given, list | tuple) else [given]
    if not specs or not all(isinstance(spec, TensorSpec) for spec in specs):
        refuse(f"{field} must be a TensorSpec or a list of them, got {brief(given)}", field)
    return specs


def subject_of_preset(preset: Preset, heads: Any) -> Subject:
    if not decoding_for(preset.post):
        if heads is not None:
            refuse(f"the preset {preset.name!r} has no decoder to export, so it takes no heads", "heads")
        return Subject(preset, lambda _: [])
    if heads is None:
        refuse("this preset needs heads: the shapes of the model's outputs; or export the Model", "heads")
    specs = specs_of(heads, "heads")
    return Subject(preset, lambda _: specs)


def subject_of_model(model: Model) -> Subject:
    preset, network = model.preset, model._network
    if model._source is None:
        refuse("an export needs the frames' pixel format; make the Model with source='bgr', 'nv12', ...", "source")
    if model._tile is not None:
        refuse("an export searches a frame whole; leave tile out, and pass each tile as a frame", "tile")
    outputs = preset.output_names or []
    params = preproc.Params.from_fields(preset.pre.settings)

    def heads_at(canvas: Size) -> list[TensorSpec]:
        stretched = {"fit": "stretch", "short_side": None, "max_side": None, "multiple": None}
        trial = network.trial(params.replace(width=canvas[0], height=canvas[1], **stretched))
        network.forget_trials()
        specs = [TensorSpec.of(trial.outputs[name]) for name in outputs]
        for name, spec in zip(outputs, specs, strict=True):
            if not spec.size:
                remedy = "export the model without its NMS, or with a fixed number of rows"
                refuse(f"the model's output {name!r} has as many rows as it finds objects; {remedy}", "source")
        return specs

    others = {name: _FEEDS[name] for name in network.others}
    orders = [[port.name for port in ports] for ports in (network.engine.inputs, network.engine.outputs)]
    names = Names(network.input.name, outputs, model.labels, others, *orders)
    return Subject(preset, heads_at, names, network.fixed_batch or 1)
