"""The part of a header that declares `lanewise_NAME_preprocess` and `lanewise_NAME_decode`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lanewise.authoring.export import interface
from lanewise.authoring.export.calling import Workspace
from lanewise.authoring.export.sources import c_string, quoted, settings_comment
from lanewise.contract.plan import CACHE_LINE, Recipe
from lanewise.contract.spec import TensorSpec
from lanewise.models.exporting.decoding import Decoding
from lanewise.models.exporting.preprocessing import Preprocessing

_C_TYPES = {"float32": "float"}
_COMMENT_WIDTH = 114


class Names(NamedTuple):
    """What the model calls things. Without a model they are empty."""

    input: str = ""
    outputs: Sequence[str] = ()
    labels: Mapping[int, str] = {}
    other_inputs: Mapping[str, str] = {}
    """What to feed each."""
    all_inputs: Sequence[str] = ()
    all_outputs: Sequence[str] = ()
    """In the engine's order."""


def declarations(name: str, pre: Preprocessing, post: Decoding | None, recipe: Recipe, names: Names) -> str:
    macro = f"LANEWISE_{name.upper()}"
    least = recipe.shared_bytes + CACHE_LINE - 1
    lines = [
        f"#define {macro}_MAX_WIDTH {pre.max_frame[0]}",
        f"#define {macro}_MAX_HEIGHT {pre.max_frame[1]}",
        *_comment(
            "The scratch for any frame on so many threads. It may start at any address and hold anything. "
            "Calls that run at the same time need one each."
        ),
        f"#define {interface.scratch_macro(name)}(threads) ({least} + (size_t)(threads) * {recipe.worker_bytes})",
        "",
        *_preprocess(name, pre, names),
        *(_decode(name, post, names) if post else _undecoded(names)),
        *_labels(name, names.labels),
    ]
    return "\n".join(lines)


def _preprocess(name: str, pre: Preprocessing, names: Names) -> Iterator[str]:
    macro = f"LANEWISE_{name.upper()}"
    yield from _comment("The model's input." + " A side of -1 follows the canvas." * (not pre.canvases.is_fixed))
    for other, feed in names.other_inputs.items():
        yield f"/* Also feed {quoted(other)} with {feed}. */"
    yield f"static const lanewise_port lanewise_{name}_tensor = {_port(names.input, names.all_inputs, pre.tensors)};"
    if pre.canvases.is_fixed:
        yield f"#define {macro}_TENSOR_BYTES {pre.tensors[0].size * pre.tensors[0].itemsize}"
    else:
        pixels = "(size_t)(geometry).width * (size_t)(geometry).height"
        yield f"#define {macro}_TENSOR_FOR(geometry) ({pixels} * {pre.pixel_bytes})"
        yield ""
        yield from _comment("Writes the geometry that a frame of this size will get, so that you can size its tensor.")
        yield f"lanewise_status lanewise_{name}_place(int32_t width, int32_t height, lanewise_geometry *geometry);"
    yield ""
    yield from settings_comment("preproc", pre.params)
    planes = f", whose planes are {', '.join(pre.frame.names)}" * (len(pre.frame.names) > 1)
    yield from _comment(
        f"Takes a frame of {pre.params.source}{planes}. Writes the model's input, and where the frame lies on it. "
        "`threads` may be null. A refused call has written nothing."
    )
    yield f"lanewise_status lanewise_{name}_preprocess("
    yield "    const lanewise_frame *frame, void *tensor, size_t tensor_bytes, lanewise_geometry *geometry,"
    yield f"    {Workspace.PARAMETERS});"
    yield ""


def _decode(name: str, post: Decoding, names: Names) -> Iterator[str]:
    macro = f"LANEWISE_{name.upper()}"
    yield from _comment("The model's outputs, in the order of `heads`. A comment names the port that each is for.")
    yield f"#define {macro}_HEAD_COUNT {len(post.ports)}"
    yield f"static const lanewise_port lanewise_{name}_heads[] = {{"
    for number, port in enumerate(post.ports):
        samples = [specs[number] for specs in post.heads]
        output = names.outputs[number] if names.outputs else ""
        yield f"    {_port(output, names.all_outputs, samples)}, /* {quoted(port.name)} */"
    yield "};"
    yield ""
    yield from (f"#define {macro}_DEFAULT_{key.upper()} {float(value)!r}" for key, value in post.thresholds.items())
    parameters = [f"double {threshold}" for threshold in post.thresholds]
    if post.results:
        yield ""
        yield f"typedef struct lanewise_{name}_results {{"
        for member, spec in post.results.members.items():
            yield f"    {_c_type(spec.dtype)} {member}{''.join(f'[{side}]' for side in spec.shape)};"
        yield f"}} lanewise_{name}_results;"
        parameters.append(f"lanewise_{name}_results *results")
    if post.pixels:
        parameters += [f"{_c_type(post.pixels_dtype)} *{post.pixels}", f"size_t {post.pixels}_bytes"]
    yield ""
    yield from settings_comment(post.plan.operation, post.post.settings)
    yield from _comment(post.summary)
    yield f"lanewise_status lanewise_{name}_decode("
    yield "    const lanewise_head *heads, size_t head_count, const lanewise_geometry *geometry,"
    yield f"    {', '.join(parameters)},"
    yield f"    {Workspace.PARAMETERS});"
    yield ""


def _undecoded(names: Names) -> Iterator[str]:
    for output in names.outputs:
        yield f"/* The model's output {quoted(output)} has a number for each class, and needs no decoder. */\n"


def _labels(name: str, labels: Mapping[int, str]) -> Iterator[str]:
    if labels:
        count = max(labels) + 1
        yield from _comment("The name of each class id, in UTF-8. An id that has none is empty.")
        yield f"#define LANEWISE_{name.upper()}_LABEL_COUNT {count}"
        yield f"static const char *const lanewise_{name}_labels[] = {{"
        yield from (f"    {c_string(labels.get(number, ''))}," for number in range(count))
        yield "};\n"


def _port(name: str, order: Sequence[str], samples: Sequence[TensorSpec]) -> str:
    spec = samples[0]
    shape = [sides[0] if len(set(sides)) == 1 else -1 for sides in zip(*[each.shape for each in samples], strict=True)]
    listed = ", ".join(map(str, shape or [0]))
    index = order.index(name) if order else -1
    return f"{{{c_string(name)}, {index}, LANEWISE_{spec.dtype.upper()}, {spec.itemsize}, {len(shape)}, {{{listed}}}}}"


def _c_type(dtype: str) -> str:
    return _C_TYPES.get(dtype, f"{dtype}_t")


def _comment(text: str) -> list[str]:
    *lines, last = textwrap.wrap(text, _COMMENT_WIDTH, initial_indent="/* ", subsequent_indent="   ")
    return [*lines, f"{last} */"]
