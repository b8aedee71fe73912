"""TIFF. tifffile reads the tags and plain samples, and Pillow's libtiff the compressions that tifffile lacks."""

from __future__ import annotations

import io
import itertools
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, SAMPLEFORMAT

from lanewise.media.stills.deep_color import sixteen_bit_samples
from lanewise.media.stills.stored import ORIENTATION_TAG, Stored, pixel_aspect, require_size
from lanewise.vision.bit_depth import eight_bits
from lanewise.vision.windows import Window

# The kinds of picture whose samples are levels, and their channels.
_CHANNELS = {PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.RGB: 3, PHOTOMETRIC.SEPARATED: 4}
_SENSOR_KINDS = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
# DNG's version, and the slices of Canon's CR2.
_RAW_TAGS = (50706, 50752)
# Thumbnails, previews and raw data come within the first few pages. A stack may have thousands more.
_FIRST_PAGES = 8
_PACKED_BITS = range(9, 16)


def decode(content: bytes, _: int | None, window: Window | None) -> Stored:
    with tifffile.TiffFile(io.BytesIO(content)) as tiff:
        page = _main_page(tiff)
        size = page.imagewidth, page.imagelength
        require_size(page.imagewidth, page.imagelength * page.imagedepth)
        if any(start + count > len(content) for start, count in _segments(page)):
            raise ValueError("the file is truncated")
        picture = _picture(content, page, window)
        if profile := page.tags.valueof("InterColorProfile"):
            picture.info["icc_profile"] = profile
        aspect = 1.0
        with suppress(TypeError, ValueError, ZeroDivisionError):
            (across, per_across), (down, per_down) = map(page.tags.valueof, ("XResolution", "YResolution"))
            aspect = pixel_aspect(across / per_across, down / per_down, size)
        return Stored(picture, page.tags.valueof(ORIENTATION_TAG, 1), aspect)


def _main_page(tiff: tifffile.TiffFile) -> Any:
    """The first that is neither a thumbnail nor a mask."""
    pages = list(_first_pages(tiff))
    if not pages:
        raise ValueError("the file is truncated or damaged (it lists no picture)")
    if any(page.photometric in _SENSOR_KINDS or any(tag in page.tags for tag in _RAW_TAGS) for page in pages):
        raise ValueError("it is a camera's raw file; develop it into a JPEG or TIFF first, for example with rawpy")
    for page in pages:
        if not (page.is_reduced or page.is_mask):
            return page
    raise ValueError("it holds only a thumbnail of the photo; export the photo itself as a JPEG or TIFF")


def _first_pages(tiff: tifffile.TiffFile) -> Iterator[Any]:
    # A damaged page does not spoil those before it.
    with suppress(tifffile.TiffFileError, IndexError, struct.error):
        for number in range(_FIRST_PAGES):
            yield (page := tiff.pages.get(number))
            yield from itertools.islice(page.pages or (), _FIRST_PAGES)


def _segments(page: Any) -> Iterator[tuple[int, int]]:
    """Where each strip or tile starts, and its bytes. Some writers overstate the size of a single plain strip."""
    most = page.nbytes if page.compression == COMPRESSION.NONE else 2**63
    return ((start, min(count, most)) for start, count in zip(page.dataoffsets, page.databytecounts, strict=False))


def _picture(content: bytes, page: Any, window: Window | None) -> Image.Image:
    if page.photometric == PHOTOMETRIC.PALETTE and page.samplesperpixel == 1:
        indices = _samples(content, page)[..., 0]
        # Some writers put 8-bit colours in the 16-bit map. libtiff makes the same allowance.
        colors = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        return Image.fromarray(colors.astype(np.uint8)[indices.astype(np.uint16)])
    if page.photometric not in _CHANNELS or page.bitspersample not in range(8, 65):
        return _loaded(_in_pillow(content, page))
    samples = _samples(content, page)
    channels = _CHANNELS[page.photometric]
    white = _white(page, samples)
    levels = eight_bits(samples[..., :channels], white, None if page.photometric == PHOTOMETRIC.SEPARATED else window)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        levels = 255 - levels
    mode = {1: "L", 3: "RGB", 4: "CMYK"}[channels]
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA if channels == 3 else None
    if samples.shape[-1] > channels and extra in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA) and mode != "CMYK":
        alpha = np.rint(samples[..., channels] * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
        levels = np.dstack([levels, alpha])
        mode += "a" if extra == EXTRASAMPLE.ASSOCALPHA else "A"
    return Image.frombytes(mode, (page.imagewidth, page.imagelength), levels.tobytes())


def _white(page: Any, samples: NDArray[Any]) -> int:
    if page.sampleformat == SAMPLEFORMAT.IEEEFP:
        return 1
    bits = page.bitspersample - (page.sampleformat == SAMPLEFORMAT.INT)
    highest = int(samples.max())
    # Cameras put 10 to 14 bits in a wider sample, and some say so here.
    stated = page.tags.valueof("MaxSampleValue")
    stated = max(stated) if isinstance(stated, tuple) else stated
    if stated in (1023, 4095, 16383) and highest <= stated < 2**bits:
        return int(stated)
    # Pillow saves 16-bit levels in 32-bit samples.
    return 65535 if bits > 16 and highest <= 65535 else int(2**bits - 1)


def _samples(content: bytes, page: Any) -> NDArray[Any]:
    """`[height, width, samples]`, as they are stored."""
    if page.compression == COMPRESSION.NONE and page.bitspersample in _PACKED_BITS and not page.is_tiled:
        return _in_pixel_order(_unpacked(content, page))
    try:
        return _in_pixel_order(page.asarray(squeeze=False, maxworkers=1))
    except (ValueError, NotImplementedError, ImportError, AttributeError) as error:
        # Without the package imagecodecs, tifffile decodes little more than Deflate and PackBits.
        try:
            image = _in_pillow(content, page)
        except SyntaxError:
            raise error from None
    if page.bitspersample == 16 and not image.mode.startswith("I"):
        is_planar = page.planarconfig == PLANARCONFIG.SEPARATE
        # Pillow's decoder of separate planes has one byte order only.
        return (
            np.asarray(image) * np.uint16(257) if is_planar else sixteen_bit_samples(image, _in_pillow(content, page))
        )
    return np.atleast_3d(np.asarray(image))


def _in_pixel_order(samples: NDArray[Any]) -> NDArray[Any]:
    """From tifffile's `[planes, depth, height, width, samples]`."""
    return samples[0, 0] if len(samples) == 1 else np.moveaxis(samples[:, 0, ..., 0], 0, -1)


def _unpacked(content: bytes, page: Any) -> NDArray[np.uint32]:
    """Samples of 9 to 15 bits follow each other from the high bit down. Each row starts on a byte."""
    planes, _, height, width, channels = page.shaped
    bits = page.bitspersample
    row_bytes = (width * channels * bits + 7) // 8
    strips = b"".join(content[start : start + count] for start, count in _segments(page))
    rows = np.frombuffer(strips, np.uint8, planes * height * row_bytes).reshape(-1, row_bytes)
    # The four bytes that start at each byte of a row, as one number.
    padded = np.pad(rows, ((0, 0), (0, 3)))
    words: NDArray[np.uint32] = np.ndarray(rows.shape, ">u4", padded, strides=padded.strides)
    first_byte, first_bit = np.divmod(np.arange(width * channels, dtype=np.uint32) * bits, 8)
    samples: NDArray[np.uint32] = (words[:, first_byte] << first_bit) >> (32 - bits)
    return samples.reshape(page.shaped)


class _Page(TiffImageFile):
    """A TIFF as Pillow reads it, but neither turned nor held to Pillow's own limit on pixels."""

    def load_prepare(self) -> None:
        self.im = Image.new(self.mode, self.size).im
        super().load_prepare()

    def load_end(self) -> None:
        pass


def _in_pillow(content: bytes, page: Any) -> _Page:
    """Opens a copy of the file whose first page is `page`, with its samples to be given as they are stored."""
    stream, layout = io.BytesIO(content), page.parent.tiff
    stream.seek(8 if layout.is_bigtiff else 4)
    stream.write(struct.pack(layout.offsetformat, page.offset))
    stream.seek(0)
    with tifffile.TiffFile(stream) as tiff:
        tags = tiff.pages.first.tags
        if ORIENTATION_TAG in tags:
            tags[ORIENTATION_TAG].overwrite(1)
        if page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample >= 8 and 262 in tags:
            tags["PhotometricInterpretation"].overwrite(PHOTOMETRIC.MINISBLACK)
        if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
            tags["ExtraSamples"].overwrite((EXTRASAMPLE.UNASSALPHA, *page.extrasamples[1:]))
    stream.seek(0)
    return _Page(stream)


def _loaded(image: Image.Image) -> Image.Image:
    image.load()
    return image
