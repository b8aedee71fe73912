"""Compiles an export's files, and puts them in a folder."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from lanewise.authoring.export import sources
from lanewise.authoring.export.interface import entry_symbol
from lanewise.codegen.loader import compile_object
from lanewise.codegen.target import Target
from lanewise.codegen.tiers import TIERS
from lanewise.contract.errors import InvalidRequest, UnsupportedTarget, brief
from lanewise.lang import trace
from lanewise.system import HOST
from lanewise.system.abis import ABIS
from lanewise.system.files import replacing

# In one case, because macros spell it in capitals. C++ reserves names with two underscores in a row.
_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
MAX_NAME = 64
PRESET_SUFFIXES = ("_pre", "_post")


def refuse(message: str, field: str) -> NoReturn:
    raise InvalidRequest(message, operation="export", field=field) from None


def compile_files(
    name: str, declarations: str, modules: Mapping[str, trace.Module], target: Target
) -> dict[str, bytes]:
    """Each file by its name. `modules` is keyed by what an object's name adds to `name`: "", or `PRESET_SUFFIXES`."""
    objects = {
        f"lanewise_{name}{suffix}{target.abi.object_suffix}": compile_object(module.text(), target, module.externals)
        for suffix, module in modules.items()
    }
    return {
        f"lanewise_{name}.h": sources.header(name, declarations, target).encode("ascii"),
        f"lanewise_{name}.cmake": sources.cmake(name, list(objects), target).encode("ascii"),
        **objects,
    }


def check_name(name: str, *, is_preset: bool) -> None:
    if not isinstance(name, str) or len(name) > MAX_NAME or not _NAME.fullmatch(name):
        rule = f"at most {MAX_NAME} of a to z, digits and single inner underscores, a letter first"
        refuse(f"name goes into C identifiers, so it must be {rule}; got {brief(name)}", "name")
    # With this rule, each entry's name comes from one export's name only.
    if not is_preset and name.endswith(PRESET_SUFFIXES):
        stem, _, ending = name.rpartition("_")
        clash = f"a preset named {stem!r} has the function {entry_symbol(name)} too"
        refuse(f"a request's name cannot end in _{ending}, since {clash}; use one such as '{ending}_{stem}'", "name")


def target_of(tier: str, system: str | None) -> Target:
    system = HOST if system is None else system
    for field, value, known in (("tier", tier, TIERS), ("system", system, ABIS)):
        if not isinstance(value, str) or value not in known:
            message = f"{field} must be one of {', '.join(known)}, got {brief(value)}"
            raise UnsupportedTarget(message, operation="export", field=field)
    family = TIERS[tier].family
    if family not in ABIS[system].triples:
        others = ", ".join(name for name, abi in ABIS.items() if family in abi.triples)
        message = f"the tier {tier} is not available for {system}; choose another tier, or a system among {others}"
        raise UnsupportedTarget(message, operation="export", field="system")
    return replace(TIERS[tier], system=system, triple=ABIS[system].triples[family])


def write_files(folder: Path, name: str, files: Mapping[str, bytes]) -> list[Path]:
    """No file is replaced until all are written beside their places, and a failure leaves no new folder."""
    paths = [folder / file for file in files]
    missing: list[Path] = []
    try:
        missing += [each for each in (folder, *folder.parents) if not each.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        _require_own(name, paths)
        outdated = _earlier_objects(folder, name) - set(paths)
        with ExitStack() as drafts:
            for path in paths:
                drafts.enter_context(replacing(path)).write_bytes(files[path.name])
        for path in outdated:
            path.unlink()
    except OSError as error:
        for each in missing:
            with suppress(OSError):
                each.rmdir()
        cause = "it is a file, not a folder" if isinstance(error, FileExistsError) else error.strerror
        refuse(f"cannot write to {folder}: {cause}", "folder")
    return paths


def _text_of(path: Path) -> str:
    return path.read_text(encoding="ascii", errors="replace") if path.is_file() else ""


def _require_own(name: str, paths: list[Path]) -> None:
    """Only the files of an earlier export with the same name may be replaced."""
    for path in filter(Path.exists, paths):
        entry = path.stem.removeprefix("lanewise_")
        if not path.is_file():
            problem = "is not a file"
        elif path.suffix in (".h", ".cmake") and sources.SIGNATURE not in _text_of(path):
            problem = "was not written by an export"
        elif entry != name and entry in sources.entries_in(_text_of(path.with_suffix(".h"))):
            problem = f"belongs to the export {entry!r}"
        else:
            continue
        refuse(f"{path} is in the way and {problem}; move it, or choose another name", "folder")


def _earlier_objects(folder: Path, name: str) -> set[Path]:
    """Those of an earlier export with this name. It may have had other entries, or been for another system."""
    entries = sources.entries_in(_text_of(folder / f"lanewise_{name}.h"))
    paths = {folder / f"lanewise_{entry}{abi.object_suffix}" for entry in entries for abi in ABIS.values()}
    return set(filter(Path.is_file, paths))
