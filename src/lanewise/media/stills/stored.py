"""`Stored`: a picture as its file holds it, and the steps from there to what a viewer shows."""

from __future__ import annotations

import io
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lanewise.vision.bit_depth import eight_bit_image

MAX_PIXELS = 500_000_000
ORIENTATION_TAG = 274
# Fax pixels are twice as high as wide. Densities much further apart than that are a writer's mistake.
_MOST_OBLONG = 3
_LEAST_OBLONG = 1.02
# The bytes of the integer types of TIFF and EXIF, as `struct` spells them.
_INTEGER_TYPES = {1: "B", 3: "H", 4: "I", 8: "h", 9: "i"}


class Stored(NamedTuple):
    picture: Image.Image | NDArray[np.uint8]
    """An array is opaque RGB."""
    orientation: int = 1
    """As in EXIF, from 1 to 8."""
    pixel_aspect: float = 1
    """A pixel's width over its height."""

    def shown(self, *, on_white: bool = True) -> NDArray[np.uint8]:
        pixels = self.picture if isinstance(self.picture, np.ndarray) else np.array(_rgb(self.picture, on_white))
        if self.pixel_aspect != 1:
            pixels = _with_square_pixels(pixels, self.pixel_aspect)
        if self.orientation in range(2, 9):
            # Only a turned picture pays for loading the compiler.
            from lanewise.media.stills.turning import upright

            pixels = upright(pixels, int(self.orientation))
        return pixels


def as_tagged(picture: Image.Image | NDArray[np.uint8], header: Image.Image) -> Stored:
    """`picture`, with the orientation and the pixel shape that Pillow found in its file."""
    across, down = next((header.info[key] for key in ("jfif_density", "aspect", "dpi") if key in header.info), (1, 1))
    return Stored(picture, _orientation(header.info), pixel_aspect(across, down, header.size))


def require_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"it has {width} by {height} pixels, and the limit is {MAX_PIXELS:,}; cut it into tiles")


def pixel_aspect(across: float, down: float, size: tuple[int, int]) -> float:
    """From the pixels per unit of length along each axis."""
    # Some writers put the picture's own size in these fields.
    if not (across > 0 and down > 0) or (across, down) == size:
        return 1
    aspect = float(down / across)
    return aspect if _LEAST_OBLONG <= max(aspect, 1 / aspect) <= _MOST_OBLONG else 1


def _with_square_pixels(pixels: NDArray[np.uint8], aspect: float) -> NDArray[np.uint8]:
    """Stretches the coarser axis, so that no detail is lost."""
    height, width, _ = pixels.shape
    size = round(width * max(aspect, 1)), round(height / min(aspect, 1))
    require_size(*size)
    return np.array(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))


def _orientation(info: Mapping[Any, Any]) -> int:
    with suppress(struct.error, KeyError, TypeError):
        return _exif_orientation(info["exif"])
    # Pillow also knows the tag in XMP and in ImageMagick's text chunk.
    holder = Image.Image()
    holder.info = {key: value for key, value in info.items() if key != "exif"}
    with suppress(SyntaxError, ValueError, TypeError, struct.error):
        return int(holder.getexif().get(ORIENTATION_TAG, 1))
    return 1


def _exif_orientation(exif: bytes) -> int:
    """Looks at this one tag. Pillow's parser warns and gives up at the first bad tag, which may come before it."""
    tiff = exif.removeprefix(b"Exif\0\0").removeprefix(b"Exif\0\0")
    order = {b"II": "<", b"MM": ">"}[tiff[:2]]
    (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
    (count,) = struct.unpack_from(f"{order}H", tiff, directory)
    for entry in range(directory + 2, directory + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(f"{order}HH", tiff, entry)
        if tag == ORIENTATION_TAG:
            return int(struct.unpack_from(order + _INTEGER_TYPES[kind], tiff, entry + 8)[0])
    raise KeyError(ORIENTATION_TAG)


def _rgb(image: Image.Image, on_white: bool) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        image = _through_profile(image, profile)
    image = eight_bit_image(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if on_white:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _through_profile(image: Image.Image, profile: bytes) -> Image.Image:
    from PIL import ImageCms

    try:
        inks = ImageCms.getOpenProfile(io.BytesIO(profile))
        return ImageCms.profileToProfile(image, inks, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except ImageCms.PyCMSError:
        return image
