"""A PIL image as Preproc reads it.

Pillow keeps a large image in several strips, so no array can view it. But it lists the address of each row, and the
kernel reads the rows through that list, with no copy. Nothing here imports Pillow before a caller has brought one of
its images.
"""

from __future__ import annotations

import ctypes
import functools
import struct
import sys
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.binding import address_of
from lanewise.contract.errors import InvalidRequest
from lanewise.contract.integers import round_up
from lanewise.vision.bit_depth import eight_bit_image

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow's modes that are, in memory, one of Preproc's sources. RGB has a fourth byte.
_SOURCES = {"L": "gray", "RGB": "rgba", "RGBA": "rgba", "RGBX": "rgba"}
# A palette goes to RGBA because Pillow warns when it drops a palette's transparency.
_CONVERSIONS = {"1": "L", "LA": "L", "P": "RGBA", "PA": "RGBA"}
# A converted strip of this size stays in the cache, and Pillow reuses its memory for the next.
_STRIP_BYTES = 1 << 19

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_pil_image(value: Any) -> TypeGuard[Image]:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


class PilRows:
    """Stands for an array of pixels, whose rows' addresses are listed at `address`. It keeps `owner` alive."""

    dtype = np.dtype(np.uint8)

    def __init__(self, shape: tuple[int, ...], address: int, owner: Any) -> None:
        self.shape = shape
        # The list takes the place of the rows' stride.
        self.strides = (0, 1) if len(shape) == 2 else (0, 4, 1)
        self.address = address
        self._owner = owner


class PilPixels:
    """An image's pixels in the format `source`. `field` and `operation` name it in errors."""

    def __init__(self, image: Image, field: str, operation: str) -> None:
        image.load()
        try:
            self._image = image = eight_bit_image(image)
        except ValueError as error:
            raise InvalidRequest(f"cannot take this PIL image: {error}", operation=operation, field=field) from None
        self._mode = image.mode if image.mode in _SOURCES else _CONVERSIONS.get(image.mode, "RGB")
        self.source = _SOURCES[self._mode]

    def rows(self, needed: range | None = None) -> PilRows | NDArray[np.uint8]:
        """The pixels where they lie, or if they must be converted, `copy(needed)`."""
        offset = _row_list_offset()
        if offset is None or self._image.mode != self._mode or 0 in self._image.size:
            return self.copy(needed)
        core = self._image.im
        row_list = ctypes.c_size_t.from_address(_struct_of(core) + offset).value
        return PilRows(self._shape(*core.size), row_list, core)

    def copy(self, needed: range | None = None) -> NDArray[np.uint8]:
        """The pixels as a new array, of which only the `needed` rows are set."""
        import PIL.Image

        image = self._image
        width, height = image.size
        pixels = np.empty(self._shape(width, height), np.uint8)
        if not pixels.size:
            return pixels
        start, stop = (0, height) if needed is None else (max(needed.start, 0), min(needed.stop, height))
        strip_rows = max(_STRIP_BYTES // pixels[0].size, 1)
        mode = "L" if self.source == "gray" else "RGBX"
        for top in range(start, stop, strip_rows):
            bottom = min(top + strip_rows, stop)
            target = PIL.Image.frombuffer(mode, (width, bottom - top), pixels[top:bottom], "raw", mode, 0, 1)
            # `Image.paste` would first detach the target from the array. The core's copies what the target covers.
            if image.mode == self._mode:
                target.im.paste(image.im, (0, -top, width, height - top))
            else:
                strip = image.crop((0, top, width, bottom)).convert(self._mode)
                target.im.paste(strip.im, (0, 0, *strip.size))
        return pixels

    def _shape(self, width: int, height: int) -> tuple[int, ...]:
        return (height, width) if self.source == "gray" else (height, width, 4)


def _struct_of(core: Any) -> int:
    """The address of an image's C struct, from the capsule that `Image.getim` gives to extensions."""
    capsule = core.ptr
    address: int = _capsule_pointer(capsule, _capsule_name(capsule))
    return address


@functools.cache
def _row_list_offset() -> int | None:
    """Where in that struct `image` lies, or None if this Pillow's is not as its header Imaging.h has long had it:

        mode, whose size differs between releases
        int type, depth, bands, xsize, ysize
        pointers: palette, image8, image32, image

    It is found in an image whose rows' addresses are known.
    """
    import PIL.Image

    height, width, bands = 3, 5, 4
    pixels = np.zeros((height, width, bands), np.uint8)
    core = PIL.Image.frombuffer("RGBX", (width, height), pixels, "raw", "RGBX", 0, 1).im
    head = ctypes.string_at(_struct_of(core), 64)
    sizes = struct.pack("3i", bands, width, height)
    if sizes not in head[:32]:
        return None
    pointers = round_up(head.index(sizes) + len(sizes), 8)
    palette, image8, image32, rows = struct.unpack_from("4P", head, pointers)
    # The pointer is followed only after the fields around it have proved right.
    if palette or image8 or not rows or rows != image32:
        return None
    if list((ctypes.c_size_t * height).from_address(rows)) != [address_of(row) for row in pixels]:
        return None
    return pointers + struct.calcsize("3P")
