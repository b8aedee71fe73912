"""`export`: a model, a preset or a request as files for a C or C++ program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

from lanewise.authoring.export.files import check_name, compile_files, refuse, target_of, write_files
from lanewise.authoring.export.interface import FRAME_DECLARATIONS
from lanewise.codegen.target import Target
from lanewise.contract.errors import brief
from lanewise.contract.plan import Recipe
from lanewise.contract.request import Request
from lanewise.contract.spec import TensorSpec
from lanewise.models.exporting import fixed
from lanewise.models.exporting.declarations import Names, declarations
from lanewise.models.exporting.decoders import decoding_for
from lanewise.models.exporting.preprocessing import Preprocessing
from lanewise.models.exporting.subjects import Subject, specs_of, subject_of_model, subject_of_preset
from lanewise.models.model import Model
from lanewise.models.preset import Preset
from lanewise.ops import preproc
from lanewise.ops.preproc.plan import Size
from lanewise.stages.pixels.frames import MAX_SIDE
from lanewise.system.float_mode import in_default_float_mode

Specs = TensorSpec | Sequence[TensorSpec]

DEFAULT_MAX_FRAME = 4096, 4096


def export(
    source: Model | Preset | Request[Any],
    folder: str | os.PathLike[str],
    *,
    name: str,
    tier: str,
    system: Literal["linux", "android", "macos", "windows"] | None = None,
    max_frame: tuple[int, int] | None = None,
    frame: Specs | None = None,
    heads: Specs | None = None,
) -> list[Path]:
    """Compile `source` for a CPU tier into objects, a header and a CMake target, and return their paths.

    They are for `system`, by default the one that this runs on. docs/export.md is the guide.

    A model gives the C functions `lanewise_NAME_preprocess` and `lanewise_NAME_decode`, for frames of any width and
    height up to `max_frame`, by default (4096, 4096). So does a preset, given the model's `heads`. With `frame` (or its
    planes) they are `lanewise_NAME_pre_run` and `lanewise_NAME_post_run`, for that frame only. A request gives
    `lanewise_NAME_run`.
    """
    if not isinstance(folder, str | os.PathLike) or "\0" in str(folder):
        refuse(f"folder must be a path, got {brief(folder)}", "folder")
    if not isinstance(source, Model | Preset | Request):
        refuse(f"source must be a Model, a Preset or an operation's Request, got {type(source).__name__}", "source")
    check_name(name, is_preset=not isinstance(source, Request))
    files = in_default_float_mode(_files, source, name, target_of(tier, system), max_frame, frame, heads)
    return write_files(Path(folder), name, files)


def _files(source: Any, name: str, target: Target, max_frame: Any, frame: Any, heads: Any) -> dict[str, bytes]:
    if isinstance(source, Request):
        for field, value in (("frame", frame), ("heads", heads), ("max_frame", max_frame)):
            if value is not None:
                refuse("max_frame, frame and heads are for a preset; a request states its own tensors", field)
        return _for_plans(name, {"": fixed.admitted(source)}, Names(), target)
    if isinstance(source, Model) and heads is not None:
        refuse("heads are for a preset; a model states its own outputs", "heads")
    subject = subject_of_model(source) if isinstance(source, Model) else subject_of_preset(source, heads)
    if frame is None:
        return _for_any_frame(name, subject, _size(max_frame), target)
    if max_frame is not None:
        refuse("frame compiles one size in, and max_frame allows any up to it; give one", "max_frame")
    plans = {"_pre": fixed.pre_plan(subject.preset, specs_of(frame, "frame"))}
    store = plans["_pre"].facts.store
    subject.require_images(store.images)
    if decoding_for(subject.preset.post):
        specs = subject.heads_at((store.width, store.height))
        plans["_post"] = fixed.post_plan(subject.preset, plans["_pre"], specs)
    return _for_plans(name, plans, subject.names, target)


def _for_plans(name: str, plans: fixed.Plans, names: Names, target: Target) -> dict[str, bytes]:
    return compile_files(name, fixed.declarations(name, plans, names), fixed.modules(name, plans, target), target)


def _for_any_frame(name: str, subject: Subject, max_frame: Size, target: Target) -> dict[str, bytes]:
    pre = Preprocessing(name, preproc.Params.from_fields(subject.preset.pre.settings), max_frame)
    subject.require_images(1)
    post = None
    if decoding := decoding_for(subject.preset.post):
        if not pre.canvases.is_fixed:
            subject.require_every_canvas()
        post = decoding(name, subject.preset.post, pre.canvases, pre.max_frame, subject.heads_at)
    recipes = [plan.recipe for plan in (*pre.plans[-1:], *(post.plans[-1:] if post else ()))]
    recipe = Recipe(*map(max, zip(*recipes, strict=True)))
    modules = {"_pre": pre.trace(target, recipe)} | ({"_post": post.trace(target, recipe)} if post else {})
    own = declarations(name, pre, post, recipe, subject.names)
    return compile_files(name, f"{FRAME_DECLARATIONS}\n{own}", modules, target)


def _size(max_frame: Any) -> Size:
    if max_frame is None:
        return DEFAULT_MAX_FRAME
    is_pair = isinstance(max_frame, list | tuple) and len(max_frame) == 2
    if not is_pair or not all(isinstance(side, Integral) and 1 <= int(side) <= MAX_SIDE for side in max_frame):
        refuse(f"max_frame must be (width, height), each from 1 to {MAX_SIDE}, got {brief(max_frame)}", "max_frame")
    return int(max_frame[0]), int(max_frame[1])
