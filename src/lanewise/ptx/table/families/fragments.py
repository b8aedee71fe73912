"""How many registers hold each thread's part of a matrix."""

import re

from lanewise.ptx.table.family import Fields

ELEMENT_BITS = {
    **{"f64": 64, "f32": 32, "s32": 32, "tf32": 32, "f16": 16, "bf16": 16},
    **{"u8": 8, "s8": 8, "e4m3": 8, "e5m2": 8, "e3m2": 8, "e2m3": 8, "e2m1": 8, "u4": 4, "s4": 4, "b1": 1},
}
_REGISTER = {"f64": "f64", "f32": "f32", "s32": "s32", "f16": "f16x2", "bf16": "bf16x2", "tf32": "tf32"}


def dimensions(fields: Fields) -> tuple[int, ...]:
    """M, N and K of the field `shape`."""
    return tuple(map(int, re.findall(r"\d+", fields["shape"])))


def fragment(name: str, element: str, elements: int, threads: int = 32) -> str:
    """The operand, in the table's notation, that spreads this many elements evenly over the threads."""
    registers = elements * ELEMENT_BITS[element] // threads // max(32, ELEMENT_BITS[element])
    return f"{name}:{_REGISTER.get(element, 'b32')}*{registers}"
