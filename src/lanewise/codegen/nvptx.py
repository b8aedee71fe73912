"""The NVIDIA architectures, and LLVM IR to PTX text."""

from __future__ import annotations

import difflib
import functools
import os
import re
from dataclasses import replace
from pathlib import Path

from lanewise.codegen.target import Target
from lanewise.contract.errors import UnsupportedTarget

Version = tuple[int, int]

_INTRODUCED = {
    (6, 3): "75",
    (7, 0): "80",
    (7, 1): "86",
    (7, 4): "87",
    (7, 8): "89 90",
    (8, 0): "90a",
    (8, 6): "100 100a",
    (8, 7): "120 120a",
    (8, 8): "100f 103 103f 103a 120f 121 121f 121a",
    (9, 0): "88 110 110f 110a",
    (9, 4): "107 107f 107a",
}
ARCHITECTURES: dict[str, Version] = {
    f"sm_{name}": first for first, names in _INTRODUCED.items() for name in names.split()
}
"""Each architecture, with the first ISA version that has it."""

# LLVM 22 stops at ISA 9.0 and lacks sm_107. It writes the code for an older relative, and we write the header.
_LAST_LLVM_VERSION = (9, 0)
_STAND_INS = {"sm_107": "sm_100", "sm_107f": "sm_100f", "sm_107a": "sm_100f"}


def gpu_target(arch: str) -> Target:
    # LLVM accepts an unknown `sm_` without a word.
    if not isinstance(arch, str) or arch not in ARCHITECTURES:
        nearest = difflib.get_close_matches(str(arch)[:40].lower(), ARCHITECTURES, n=1)
        known = ", ".join(sorted(ARCHITECTURES, key=lambda name: (int(name[3:].rstrip("af")), name)))
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        raise UnsupportedTarget(f"arch must be one of {known}, got {arch!r}{hint}", field="arch")
    return Target(arch, "nvptx", "nvptx64-nvidia-cuda", _STAND_INS.get(arch, arch), (), vector_bytes=16)


def emit_ptx(ir: str, target: Target, version: Version, name: str) -> str:
    """The PTX of a module whose instructions need ISA `version`. `name` is for the files of LANEWISE_DUMP_DIR."""
    from lanewise.codegen import cache, compiler

    version = max(version, ARCHITECTURES[target.name])
    target = _for_llvm(target, version)
    key = cache.key_of(ir, target, compiler.LLVM_VERSION)
    if (code := cache.read(key)) is None:
        code = compiler.emit_assembly(ir, target).encode()
        cache.write(key, code)
    header = f".version {version[0]}.{version[1]}\n.target {target.name}"
    text = re.sub(r"\.version \S+\n\.target \S+", header, code.decode(), count=1)
    if folder := os.environ.get("LANEWISE_DUMP_DIR"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        for suffix, stage in (("ll", ir), ("opt.ll", compiler.optimised_ir(ir, target)), ("ptx", text)):
            Path(folder, f"{name}-{target.name}-{key[:8]}.{suffix}").write_text(stage)
    return text


def optimised_ir(ir: str, target: Target, version: Version) -> str:
    from lanewise.codegen import compiler

    return compiler.optimised_ir(ir, _for_llvm(target, max(version, ARCHITECTURES[target.name])))


def _for_llvm(target: Target, version: Version) -> Target:
    _use_short_pointers()
    major, minor = min(version, _LAST_LLVM_VERSION)
    return replace(target, features=(f"ptx{major}{minor}",))


@functools.cache
def _use_short_pointers() -> None:
    """Shared, local and constant addresses then take one register, not two. LLVM has only a process-wide switch."""
    import llvmlite.binding as llvm

    llvm.set_option("lanewise", "-nvptx-short-ptr")
