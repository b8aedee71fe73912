"""The symbols that an object needs from outside itself."""

from __future__ import annotations

import struct
from collections.abc import Collection

import llvmlite.binding as llvm

from lanewise.contract.errors import KernelError

# What LLVM may call unasked. All are exact, so no C library can change a result through them.
RUNTIME_SYMBOLS = frozenset({"memcpy", "memmove", "memset", "fma", "fmaf"})

_ELF_SYMBOL = struct.Struct("<IBBHQQ")


def undefined_symbols(code: bytes) -> set[str]:
    """The undefined names of an ELF object. Other formats give none, and are left to the linker."""
    if not code.startswith(b"\x7fELF"):
        return set()
    with llvm.ObjectFileRef.from_data(code) as image:
        tables = {name: part.data() for part in image.sections() if (name := part.name()) in (b".symtab", b".strtab")}
    names = tables[b".strtab"]
    return {
        names[start : names.index(0, start)].decode()
        for start, _, _, section, _, _ in _ELF_SYMBOL.iter_unpack(tables[b".symtab"])
        if start and section == 0
    } - {"_GLOBAL_OFFSET_TABLE_"}


def check_symbols(code: bytes, declared: Collection[str]) -> None:
    """Refuse an object in which an operation became a library call, whose presence and bits vary by system."""
    if unexpected := undefined_symbols(code) - RUNTIME_SYMBOLS - set(declared):
        raise KernelError(f"the kernel needs {', '.join(sorted(unexpected))}, which it does not declare as external")
