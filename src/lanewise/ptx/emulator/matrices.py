"""Matrices as the threads of a warp hold them, and their products. The first axis counts warps.

A lane belongs to one of eight quads. In every layout the quad picks the row, and the place in the quad the column.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lanewise.ptx.emulator.lanes import WARP, Array
from lanewise.ptx.emulator.scalar.floating import fused
from lanewise.ptx.emulator.scalar.formats import FORMATS
from lanewise.ptx.emulator.scalar.integer import saturated


def elements(rows: Array, element: str) -> Array:
    """The numbers in the bytes along the last axis, as float64, which is exact for every type."""
    rows = np.ascontiguousarray(rows)
    if kind := FORMATS.get(element):
        return kind.decode(rows.view(kind.storage))
    width = int(element[1:])
    if width >= 8:
        return rows.view(f"{'i' if element[0] == 's' else 'u'}{width // 8}").astype(np.float64)
    fields = (rows[..., None] >> np.arange(0, 8, width) & 2**width - 1).reshape(*rows.shape[:-1], -1)
    extended: Array = (fields - (fields >> width - 1 << width) * (element[0] == "s")).astype(np.float64)
    return extended


def from_fragments(values: Array, height: int, run: int) -> Array:
    """A lane holds runs of neighbours in a row. Its next run is eight rows down, or else four runs to the right."""
    tiles = values.reshape(len(values) // WARP, 8, 4, -1, height // 8, run)
    return tiles.transpose(0, 4, 1, 3, 2, 5).reshape(len(tiles), height, -1)


def to_fragments(matrices: Array, run: int) -> Array:
    warps, height, _ = matrices.shape
    tiles = matrices.reshape(warps, height // 8, 8, -1, 4, run)
    return tiles.transpose(0, 2, 4, 3, 1, 5).reshape(warps * WARP, -1)


def multiply_add(a: Array, b: Array, c: Array, fields: Mapping[str, str]) -> Array:
    """The bits of a @ b.T + c in the type `dtype`. Below float64, the sum is taken in float64 and rounded once."""
    b, kind = b.swapaxes(1, 2), FORMATS.get(fields["dtype"])
    if kind is FORMATS["f64"]:
        for inner in range(a.shape[2]):
            c = fused(kind, fields.get("rnd", "rn"), a[:, :, inner, None], b[:, None, inner], c).view(np.float64)
        return c.view(np.uint64)
    total = (a @ (1 - b) + (1 - a) @ b if fields.get("op") == "xor" else a @ b) + c
    if kind:
        return kind.encode(total)
    return saturated(total) if "satfinite" in fields else total.astype(np.int64).astype(np.int32)
