"""The preset that `--preset` and `--set` describe."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from lanewise.contract.errors import InvalidRequest
from lanewise.vision.preset import Preset, preset
from lanewise.vision.preset_catalog import CATALOG

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_NOT_KEYWORDS = ("name", "path", "session", "target", "runtime")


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
        value = _value(text)
        changes[name] = [value] if name in ("keep_classes", "strides") and isinstance(value, int) else value
    return changes


def _value(text: str) -> Any:
    if fraction := re.fullmatch(r"(\d+(?:\.\d*)?) */ *([1-9]\d*(?:\.\d*)?)", text):
        return float(fraction[1]) / float(fraction[2])
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(text)
    return _WORDS.get(text.lower(), text)


def spell_changes(changes: Mapping[str, Any]) -> str:
    """The `--set` options that `parse_changes` reads as `changes`."""

    def spell(value: Any) -> str:
        if isinstance(value, tuple):
            return ",".join(map(spell, value))
        return "1/255" if value == 1 / 255 else f"{value:.9g}" if isinstance(value, float) else str(value)

    return " ".join(f"--set {name}={spell(value)}" for name, value in changes.items())


def choose_preset(name: str, changes: Mapping[str, Any], **context: Any) -> Preset:
    """A built-in preset or a saved one. `context` is the `session` and the `target`."""
    if name not in CATALOG and (Path(name).exists() or name.lower().endswith(".json")):
        return Preset.load(name, **context, **changes)
    return preset(name, **context, **changes)


def preset_for_files(name: str, changes: Mapping[str, Any], **context: Any) -> Preset:
    """A preset for decoded files, whose format is not the user's to state."""
    if "source" in changes:
        raise InvalidRequest("source follows from each file; for the order that the model takes, set color")
    return choose_preset(name, {**changes, "source": "rgb"}, **context)
