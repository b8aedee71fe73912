"""`lanewise export`: a preset or a saved request as files for a C or C++ program."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import lanewise
from lanewise.cli.commands import AsJson, Changes
from lanewise.cli.output import print_json
from lanewise.contract.errors import InvalidRequest

if TYPE_CHECKING:
    from lanewise.contract.request import Request
    from lanewise.contract.spec import TensorSpec

app = typer.Typer()

_SHAPE = re.compile(r"[0-9]{1,15}( *[xX,] *[0-9]{1,15})*")


@app.command()
def export(
    what: Annotated[
        str, typer.Argument(metavar="WHAT", help="A preset's name, or a .json file with a saved preset or request.")
    ],
    name: Annotated[str, typer.Option(help="Goes into the names of the files, functions and CMake target.")],
    tier: Annotated[str, typer.Option(help="baseline, avx2 or avx512 for x86-64; neon for AArch64.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    source: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="For a preset: the frames' format, such as bgr or nv12.")
    ] = None,
    frame: Annotated[
        str | None, typer.Option(metavar="WIDTHxHEIGHT", help="For a preset: the frames' size in pixels.")
    ] = None,
    head: Annotated[
        list[str] | None,
        typer.Option(metavar="SHAPE[:DTYPE]", help="For a preset: each output of the model, as in 1x84x8400:float16."),
    ] = None,
    changes: Changes = None,
    as_json: AsJson = False,
) -> None:
    """Compile a preset or a saved request for a C or C++ program.

    Writes object files, a header and a CMake target for 64-bit Linux, and prints their paths. They need neither Python
    nor LLVM, and give the same bits as Python. `lanewise inspect MODEL` shows the shapes for --head.

    \b
        lanewise export yolov8 --source nv12 --frame 1920x1080 --head 1x84x8400 --name camera --tier neon -o exports
        lanewise export request.json --name narrow --tier avx2 -o exports
    """
    from lanewise.cli.settings import choose_preset, parse_changes

    keywords = parse_changes(changes, source=source)
    if request := _saved_request(what):
        if keywords or frame or head:
            raise typer.BadParameter(f"{what} is a request, so it takes no --source, --frame, --head or --set")
        files = lanewise.export(request, output, name=name, tier=tier)
    else:
        preset = choose_preset(what, keywords)
        if frame is None:
            raise typer.BadParameter("a preset needs the frames' size, as in 1920x1080", param_hint="--frame")
        if preset.post is not None and not head:
            raise typer.BadParameter("this preset needs the shape of each of the model's outputs", param_hint="--head")
        planes, heads = _frame(frame, preset.pre.settings["source"]), [_head(each) for each in head or ()]
        files = lanewise.export(preset, output, name=name, tier=tier, frame=planes, heads=heads or None)
    if as_json:
        print_json(files=[str(file) for file in files])
    else:
        print(*files, sep="\n")


def _saved_request(what: str) -> Request[Any] | None:
    """None if `what` is to be taken as a preset."""
    from lanewise.registry import json_object, request_from_json
    from lanewise.vision.preset import MAX_FILE_BYTES
    from lanewise.vision.preset_catalog import CATALOG

    if what in CATALOG or not Path(what).is_file():
        return None
    if Path(what).stat().st_size > MAX_FILE_BYTES:
        raise InvalidRequest(f"{what}: a saved preset or request has at most {MAX_FILE_BYTES >> 20} MiB")
    text = Path(what).read_bytes()
    try:
        return None if "pre" in json_object(text, "the file") else request_from_json(text)
    except InvalidRequest as error:
        raise InvalidRequest(f"{what}: {error}", field=error.field) from None


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", text)] if _SHAPE.fullmatch(text.strip()) else []


def _head(text: str) -> TensorSpec:
    shape, _, dtype = text.partition(":")
    if not (sides := _numbers(shape)):
        raise typer.BadParameter(f"needs a shape such as 1x84x8400, got {text!r}", param_hint="--head")
    return lanewise.TensorSpec(sides, dtype or "float32")


def _frame(text: str, source: str) -> list[TensorSpec]:
    """One dense array, as OpenCV holds the format."""
    from lanewise.ops.preproc.frames import dense_specs

    if len(size := _numbers(text)) != 2:
        raise typer.BadParameter(f"needs a size such as 1920x1080, got {text!r}", param_hint="--frame")
    is_packed_color = source.startswith(("rgb", "bgr"))
    return dense_specs(
        source, [lanewise.TensorSpec((1, 1, len(source)) if is_packed_color else (1, 1), "uint8")], *size
    )
