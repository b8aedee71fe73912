"""The emulator's 128 bytes for a tensor map. The hardware's are opaque, so a kernel cannot depend on either."""

from __future__ import annotations

import numpy as np

from lanewise.ptx.tensor_map import ELEMENT_TYPES, TensorMap

MAGIC = int.from_bytes(b"TensorMp", "little")

# Axes run from the innermost, as coordinates do. `strides` are in bytes, and the first is the size of an element.
LAYOUT = np.dtype(
    [
        ("magic", "<u8"),
        ("address", "<i8"),
        ("strides", "<i8", 5),
        ("last_index", "<u4", 5),
        ("box", "<u4", 5),
        ("steps", "<u4", 5),
        ("rank", "u1"),
        ("element_type", "u1"),
        ("swizzle", "u1"),
        ("nan_fill", "u1"),
        ("unused", "V8"),
    ]
)


def encode_tensor_map(description: TensorMap, address: int) -> bytes:
    """`address` is where the emulator's memory holds the tensor's first element."""
    array, rank = description.array, description.array.ndim
    encoded = np.zeros((), LAYOUT)
    encoded["magic"], encoded["address"], encoded["rank"] = MAGIC, address, rank
    encoded["strides"][:rank] = (array.itemsize, *array.strides[-2::-1])
    encoded["last_index"][:rank] = [size - 1 for size in array.shape[::-1]]
    encoded["box"][:rank] = description.box[::-1]
    encoded["steps"][:rank] = (description.element_strides or ())[::-1]
    encoded["element_type"] = ELEMENT_TYPES.index(description.element_type)
    encoded["swizzle"], encoded["nan_fill"] = description.swizzle, description.fill == "nan"
    return encoded.tobytes()
