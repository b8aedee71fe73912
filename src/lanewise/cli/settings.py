"""The preset and the frames that a command's options describe."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import typer

from lanewise.contract.errors import InvalidRequest
from lanewise.contract.spec import TensorSpec
from lanewise.models.preset import Preset, is_preset_file, preset, recipe_of
from lanewise.vision.frames.specs import dense_frame_specs

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_NOT_KEYWORDS = (
    *("name", "path", "session", "target", "runtime"),
    *("model", "preset", "labels", "tile", "tile_overlap", "providers", "threads"),
)
_WINDOW_KEYWORDS = ("window", "percentiles")
_SHAPE = re.compile(r"[0-9]{1,15}( *[xX,] *[0-9]{1,15})*")


def parse_changes(assignments: Sequence[str] | None, **options: Any) -> dict[str, Any]:
    """The keywords of `--set KEY=VALUE`, and those of the `options` that were given."""
    changes = {name: value for name, value in options.items() if value is not None}
    for assignment in assignments or ():
        name, equals, text = map(str.strip, assignment.partition("="))
        if not equals or name in _NOT_KEYWORDS:
            message = f"needs a preset's KEY=VALUE, as in width=416; got {assignment!r}"
            raise typer.BadParameter(message, param_hint="--set")
        if name in changes:
            raise typer.BadParameter(f"{name} is given twice; keep one", param_hint="--set")
        # To the decoder, "none" is no activation, while None asks for the profile's own.
        value = "none" if name in ("activation", "background") and text.lower() == "none" else _value(text)
        if name == "output_names":
            value = [each.strip() for each in text.split(",")]
        if name == "keep_classes" and isinstance(value, str):
            value = parse_classes(value)
        changes[name] = [value] if name in ("keep_classes", "strides") and isinstance(value, int) else value
    return changes


def parse_window(window: str | None, percentiles: str | None) -> dict[str, Any]:
    """The keywords of `--window` and `--percentiles`, for those that were given."""
    keywords = {}
    for name, text in (("window", window), ("percentiles", percentiles)):
        if text is not None:
            try:
                low, high = map(float, text.split(","))
            except ValueError:
                raise typer.BadParameter(f"needs two numbers, LOW,HIGH; got {text!r}", param_hint=f"--{name}") from None
            keywords[name] = low, high
    return keywords


def parse_classes(text: str) -> list[int | str]:
    """Names and numbers, with commas between them."""
    return [int(each) if each.isdecimal() else each for each in map(str.strip, text.split(","))]


def _value(text: str) -> Any:
    if fraction := re.fullmatch(r"(\d+(?:\.\d*)?) */ *([1-9]\d*(?:\.\d*)?)", text):
        return float(fraction[1]) / float(fraction[2])
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return _WORDS.get(text.lower(), text)


def parse_shape(text: str) -> list[int]:
    """The numbers of `1x84x8400`, or none if `text` is no shape."""
    return [int(number) for number in re.findall("[0-9]+", text)] if _SHAPE.fullmatch(text.strip()) else []


def frame_specs(source: str, width: int, height: int) -> list[TensorSpec]:
    """The specs for the size that `--frame` gives."""
    try:
        return dense_frame_specs(source, width, height)
    except InvalidRequest as error:
        if error.field != "frame":
            raise
        raise typer.BadParameter(error.message, param_hint="--frame") from None


def choose_preset(name: str, changes: Mapping[str, Any], **context: Any) -> Preset:
    """A built-in preset or a saved one. `context` is the `target`."""
    if is_preset_file(name):
        return Preset.load(name, **context, **changes)
    return preset(name, **context, **changes)


def preset_for_files(name: str, changes: Mapping[str, Any], **context: Any) -> Preset:
    """A preset for decoded files, whose format is not the user's to state. Only gray16 can hold a window."""
    require_no_source(changes)
    has_window = any(keywords.get(key) for keywords in (changes, recipe_of(name).pre) for key in _WINDOW_KEYWORDS)
    return choose_preset(name, {**changes, "source": "gray16" if has_window else "rgb"}, **context)


def require_no_source(changes: Mapping[str, Any]) -> None:
    if "source" in changes:
        raise InvalidRequest("source follows from each file; for the order that the model takes, set color")
