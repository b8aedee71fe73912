"""The instructions that NVIDIA's `cuda::ptx` headers emit, read from their `asm` statements."""

import functools
import importlib.metadata
import re
from pathlib import Path

_FOLDER = "nvidia/cu13/include/cccl/cuda/__ptx/instructions"
_ASM = re.compile(r'\basm(?:\s+volatile)?\s*\(\s*((?:"(?:[^"\\]|\\.)*"\s*)+)')
_INSTRUCTION = re.compile(r"[\s{}]*(?:@!?\w+\s+)?([a-z][\w.:]*)\s*(.*)", re.DOTALL)


@functools.cache
def instructions():
    """Each distinct spelling, with the text of its operands."""
    folder = Path(importlib.metadata.distribution("nvidia-cuda-cccl").locate_file(_FOLDER))
    found = set()
    for header in folder.rglob("*.h"):
        for literals in _ASM.findall(header.read_text(encoding="utf-8")):
            text = "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', literals)).replace(r"\n", "\n").replace(r"\t", " ")
            statements = map(_INSTRUCTION.fullmatch, re.sub(r"//.*", "", text).split(";"))
            found |= {statement.groups() for statement in statements if statement}
    return sorted(found)


def shapes(operands):
    """The shapes of written operands, as `table.select` takes them."""
    found = []
    for operand in re.findall(r"\[[^\]]*\]|\{[^}]*\}|[^,\s][^,]*", operands):
        if operand.startswith("["):
            parts = re.sub(r"\{[^}]*\}", "", operand).count(",") + 1
            found.append(f"[{parts}]" if parts > 1 else "[]")
        elif operand.startswith("{"):
            found.append(f"{{{operand.count(',') + 1}}}")
        else:
            found.append("x|x" if "|" in operand else "x")
    return found
