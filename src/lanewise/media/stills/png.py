"""PNG, through Pillow. Of an animation, the default picture."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from lanewise.media.stills.deep_color import sixteen_bit_samples
from lanewise.media.stills.stored import Stored, as_tagged, require_size
from lanewise.vision.bit_depth import eight_bits
from lanewise.vision.windows import Window

_SIGNATURE_BYTES = 8
_BIT_DEPTH_AT = 24
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT")
_DISPLAY_CHUNKS = (b"tRNS", b"eXIf", b"pHYs")
# The keywords of the text chunks that may hold an orientation.
_ORIENTATION_TEXTS = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0")


def decode(content: bytes, _: int | None, window: Window | None) -> Stored:
    content = b"".join([content[:_SIGNATURE_BYTES], *_needed_chunks(memoryview(content))])
    image = PngImageFile(io.BytesIO(content))
    require_size(*image.size)
    image.load()
    depth, key = content[_BIT_DEPTH_AT], image.info.get("transparency")
    if depth == 16:
        samples = sixteen_bit_samples(image, PngImageFile(io.BytesIO(content)))
        picture = Image.fromarray(eight_bits(samples, 65535, window))
        if key is not None:
            picture.putalpha(Image.fromarray((np.atleast_3d(samples) != key).any(-1)))
        return as_tagged(picture, image)
    if image.mode == "L" and key is not None:
        # Pillow stretches 2 and 4 bits to 8, but leaves the key as it is stored.
        white = 2**depth - 1
        image.info["transparency"] = (key & white) * 255 // white
    return as_tagged(image, image)


def _needed_chunks(content: memoryview) -> Iterator[Any]:
    """Pillow refuses a file over any chunk that is damaged or very large, and never checks the pixels' own."""
    at = _SIGNATURE_BYTES
    while at + 8 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind == b"IEND" or not kind.isalpha():
            return
        end = at + 12 + length
        chunk = content[at:end]
        is_whole = end <= len(content) and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
        if kind in _PIXEL_CHUNKS and not is_whole:
            raise ValueError("the file is truncated" if end > len(content) else "the file is damaged (bad checksum)")
        is_needed = kind in _PIXEL_CHUNKS + _DISPLAY_CHUNKS or bytes(chunk[8:32]).startswith(_ORIENTATION_TEXTS)
        if is_needed and is_whole:
            yield chunk
        at = end
