"""How many registers hold each thread's part of a matrix."""

import re

from lanewise.ptx.table.family import Fields

_TYPES_OF_WIDTH = {
    64: "f64",
    32: "f32 s32 tf32",
    16: "f16 bf16",
    8: "u8 s8 e4m3 e5m2 e3m2 e2m3 e2m1",
    4: "u4 s4",
    1: "b1",
}
ELEMENT_BITS = {name: width for width, names in _TYPES_OF_WIDTH.items() for name in names.split()}
_REGISTER = {"f64": "f64", "f32": "f32", "s32": "s32", "f16": "f16x2", "bf16": "bf16x2", "tf32": "tf32"}


def dimensions(fields: Fields) -> tuple[int, ...]:
    """M, N and K of the field `shape`."""
    return tuple(map(int, re.findall(r"\d+", fields["shape"])))


def fragment(name: str, element: str, elements: int, threads: int = 32) -> str:
    """The operand, in the table's notation, that spreads this many elements evenly over the threads."""
    registers = elements * ELEMENT_BITS[element] // threads // max(32, ELEMENT_BITS[element])
    return f"{name}:{_REGISTER.get(element, 'b32')}*{registers}"
