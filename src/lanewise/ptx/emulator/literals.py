"""The bytes that a constant has as a value of some type."""

from __future__ import annotations

import numpy as np

from lanewise.ptx.emulator.scalar.formats import FORMATS
from lanewise.ptx.text import tree


def literal_bits(constant: tree.Integer | tree.Float, type_name: str, size: int) -> bytes | None:
    """None if the constant cannot have that type."""
    if type_name == "pred":
        return bytes([bool(constant.value)])
    if isinstance(constant, tree.Integer) and type_name not in ("f32", "f64"):
        return (constant.value % (1 << 8 * size)).to_bytes(size, "little")
    if type_name[0] in "us":
        return None
    if isinstance(constant, tree.Float) and constant.width == 8 * size:
        return constant.bits.to_bytes(size, "little")
    found = FORMATS.get(f"f{8 * size}" if type_name == f"b{8 * size}" else type_name)
    if found is None:
        return None
    with np.errstate(all="ignore"):
        return found.encode(np.array([constant.value], np.float64)).tobytes()
