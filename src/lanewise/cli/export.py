"""`lanewise export`: a model, a preset or a saved request as files for a C or C++ program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import typer

from lanewise.cli.output import print_json
from lanewise.cli.settings import choose_preset, frame_specs, parse_shape
from lanewise.contract.errors import InvalidRequest
from lanewise.contract.request import Request
from lanewise.contract.spec import TensorSpec
from lanewise.models.catalog import CATALOG
from lanewise.models.exporting import export
from lanewise.models.model import Model
from lanewise.models.preset import MAX_FILE_BYTES, Preset
from lanewise.registry import json_object, request_from_json
from lanewise.vision.classes import ClassDecoder


def choose_source(
    what: str | None, model: str | None, labels: Path | None, changes: Mapping[str, Any]
) -> Model | Preset | Request[Any]:
    if what is not None and Path(what).suffix.lower() in (".onnx", ".tflite"):
        raise typer.BadParameter(f"{what} is a model, so pass it as --model {what}")
    if model is None and labels is not None:
        raise typer.BadParameter("names the classes of --model, which is missing", param_hint="--labels")
    if what is not None and (request := _saved_request(what)):
        if changes or model:
            raise typer.BadParameter(f"{what} is a request, so it takes no --model, --source or --set")
        return request
    if what is None and model is None:
        raise typer.BadParameter("give --model FILE, a preset or a saved request")
    if "source" not in changes:
        if what is None or what in CATALOG:
            raise typer.BadParameter("an export needs the frames' format, as in --source nv12", param_hint="--source")
        if model is not None:
            changes = {"source": choose_preset(what, {}).pre.settings["source"], **changes}
    if model is not None:
        return Model(model, preset=what, labels=labels, **changes)
    return choose_preset(str(what), changes)


def export_files(
    source: Model | Preset | Request[Any],
    max_frame: str | None,
    frame: str | None,
    heads: Sequence[str],
    folder: Path,
    *,
    name: str,
    tier: str,
    system: Any,
    as_json: bool,
) -> None:
    shapes: dict[str, Any] = {}
    if isinstance(source, Request):
        if max_frame or frame or heads:
            raise typer.BadParameter("the file is a request, so it takes no --max-frame, --frame or --head")
    else:
        preset = source.preset if isinstance(source, Model) else source
        if source is preset and not heads and preset.post is not None and not isinstance(preset.post, ClassDecoder):
            message = "this preset needs the shape of each of the model's outputs; or give --model FILE"
            raise typer.BadParameter(message, param_hint="--head")
        shapes = {
            "max_frame": None if max_frame is None else _size(max_frame, "--max-frame"),
            "frame": None if frame is None else _frame(frame, preset.pre.settings["source"]),
            "heads": [_head(head) for head in heads] or None,
        }
    files = export(source, folder, name=name, tier=tier, system=system, **shapes)
    if as_json:
        print_json(files=[str(file) for file in files])
    else:
        print(*files, sep="\n")


def _saved_request(what: str) -> Request[Any] | None:
    """None if `what` is to be taken as a preset."""
    if what in CATALOG or not Path(what).is_file():
        return None
    if Path(what).stat().st_size > MAX_FILE_BYTES:
        raise InvalidRequest(f"{what}: a saved preset or request has at most {MAX_FILE_BYTES >> 20} MiB")
    text = Path(what).read_bytes()
    try:
        return None if "pre" in json_object(text, "the file") else request_from_json(text)
    except InvalidRequest as error:
        raise InvalidRequest(f"{what}: {error}", field=error.field) from None


def _head(text: str) -> TensorSpec:
    shape, _, dtype = text.partition(":")
    if not (sides := parse_shape(shape)):
        raise typer.BadParameter(f"needs a shape such as 1x84x8400, got {text!r}", param_hint="--head")
    return TensorSpec(sides, dtype or "float32")


def _size(text: str, option: str) -> tuple[int, ...]:
    if len(size := parse_shape(text)) != 2:
        raise typer.BadParameter(f"needs a size such as 1920x1080, got {text!r}", param_hint=option)
    return tuple(size)


def _frame(text: str, source: str) -> list[TensorSpec]:
    return frame_specs(source, *_size(text, "--frame"))
