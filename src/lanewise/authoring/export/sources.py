"""The header and the CMake file of an export. A name is a checked identifier; all other text is escaped."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from lanewise.authoring.export import interface
from lanewise.authoring.export.entry import span_bytes
from lanewise.codegen.target import Target
from lanewise.contract.plan import Plan, Port

SIGNATURE = "Written by `lanewise export`"
"""In the first line of the header and of the CMake file."""

_ARCHITECTURES = {
    "x86": ("x86-64", "defined(__x86_64__) || defined(_M_X64)"),
    "arm": ("AArch64", "defined(__aarch64__)"),
}
_LONGEST_VALUE = 90
_OBJECT_SUFFIXES = {"run": "", "preprocess": "_pre", "decode": "_post"}


def header(name: str, declarations: str, tier: Target) -> str:
    architecture, is_architecture = _ARCHITECTURES[tier.family]
    return f"""\
/* {SIGNATURE} for the tier {tier.name} on {tier.abi.title}. Export again instead of editing it. */
#ifndef LANEWISE_{name.upper()}_H
#define LANEWISE_{name.upper()}_H

#include <stddef.h>
#include <stdint.h>

#if !({is_architecture}) || !({tier.abi.c_condition}) || SIZE_MAX != UINT64_MAX
#error "lanewise_{name} was exported for the tier {tier.name}, which needs {tier.abi.title} on {architecture}."
#endif

{interface.DECLARATIONS}
#ifdef __cplusplus
extern "C" {{
#endif

{declarations}
#ifdef __cplusplus
}}
#endif

#endif
"""


def entries_in(header_text: str) -> list[str]:
    """The names of the objects that a header's functions are in."""
    functions = re.findall(rf"(?m)^lanewise_status lanewise_(\w+)_({'|'.join(_OBJECT_SUFFIXES)})\($", header_text)
    return [name + _OBJECT_SUFFIXES[verb] for name, verb in functions]


def cmake(name: str, objects: Sequence[str], tier: Target) -> str:
    libraries = ";".join(tier.abi.libraries)
    paths = ";".join(f"${{CMAKE_CURRENT_LIST_DIR}}/{file}" for file in objects)
    return f"""\
# {SIGNATURE}. include() this file, then link the target lanewise::{name}. Needs CMake 3.12.
include_guard(GLOBAL)
add_library(lanewise::{name} OBJECT IMPORTED GLOBAL)
set_target_properties(lanewise::{name} PROPERTIES
  IMPORTED_OBJECTS "{paths}"
  INTERFACE_INCLUDE_DIRECTORIES "${{CMAKE_CURRENT_LIST_DIR}}"
  INTERFACE_LINK_LIBRARIES "{libraries}")
"""


def settings_comment(operation: str, settings: Mapping[str, Any] | msgspec.Struct) -> Iterator[str]:
    yield f"/* The operation {quoted(operation)}, with these parameters:"
    for field, value in (settings if isinstance(settings, Mapping) else msgspec.structs.asdict(settings)).items():
        yield f"     {quoted(field)}: {quoted(value)}"
    yield "*/"


def run_declarations(name: str, plan: Plan[Any]) -> Iterator[str]:
    """The lines for `lanewise_NAME_run`."""
    split = len(plan.request.inputs)
    yield from settings_comment(plan.operation, plan.request.params)
    yield from _ports(name, "input", plan.ports[:split])
    yield from _ports(name, "output", plan.ports[split:])
    yield f"#define LANEWISE_{name.upper()}_SCRATCH_BYTES {plan.workspace_bytes}"
    yield f"""
/* Checks the processor and the buffers, then runs on this thread. A refused call has written nothing.
   `scratch` may start at any address and hold anything. Calls that run at the same time need one each. */
lanewise_status {interface.entry_symbol(name)}(
    const lanewise_input *inputs, size_t input_count,
    const lanewise_output *outputs, size_t output_count,
    void *scratch, size_t scratch_bytes);
"""


def _ports(name: str, side: str, ports: Sequence[Port]) -> Iterator[str]:
    macro = f"LANEWISE_{name.upper()}_{side.upper()}"
    yield f"#define {macro}_COUNT {len(ports)}"
    for number, port in enumerate(ports):
        yield f"#define {macro}{number}_BYTES {span_bytes(port)} /* {quoted(port.name)} */"
    if ports:
        yield f"static const lanewise_spec lanewise_{name}_{side}s[] = {{"
        for port in ports:
            spec = port.spec
            shape, strides = (", ".join(map(str, numbers or [0])) for numbers in (spec.shape, spec.strides))
            yield f"    {{LANEWISE_{spec.dtype.upper()}, {len(spec.shape)}, {{{shape}}}, {{{strides}}}}},"
        yield "};"
    yield ""


def quoted(value: Any) -> str:
    """ASCII JSON on one line, in which nothing can open or close a comment or form a trigraph."""
    text = json.dumps(msgspec.to_builtins(value, enc_hook=repr)).replace("*", r"\u002a").replace("?", r"\u003f")
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]} ..."


def c_string(text: str) -> str:
    """A literal of the text's UTF-8, in ASCII with no trigraph. Unlike a hex escape, an octal one has an end."""
    data = text.encode("utf-8", "backslashreplace")
    plain = bytes(range(ord(" "), ord("~") + 1)).translate(None, b'"?\\')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in data) + '"'
