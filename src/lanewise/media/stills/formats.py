"""Asks the libraries which format a stream has, and decodes its main picture."""

from __future__ import annotations

import importlib
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import numpy as np
from PIL import Image, ImageFile

from lanewise.contract.extras import refusing_missing_extras, require
from lanewise.media.stills.stored import Stored, as_tagged, pixel_aspect, require_size
from lanewise.vision.bit_depth import eight_bits
from lanewise.vision.windows import Window

# Formats with a module of their own, which is loaded along with its library when such a file comes.
_MODULES = {"JPEG": "jpeg", "PNG": "png", "TIFF": "tiff"}
# Other formats have a short signature or none, which a video or a text may match by chance.
_UNMISTAKABLE = ("GIF", "WEBP", "JPEG2000")
# Pillow only recognises these, or runs another program on them.
_NOT_DECODED = ("MPEG", "EPS", "WMF", "BUFR", "GRIB", "HDF5")
# The major brands of HEIF. Without pillow-heif such a file must not go on to FFmpeg, which may give one tile of it.
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftypheim", b"ftypheis", b"ftypmif1")
# PQ and HLG, as ITU-T H.273 numbers them.
_HDR_TRANSFERS = (16, 18)


def decode(stream: IO[bytes], at_least: int | None, window: Window | None = None) -> Stored | None:
    """None if no library knows the content. Only the start of such a stream is read."""
    prefix = stream.read(16)
    # `Image.open` would apply Pillow's own limit on pixels, which is global and below what phones take.
    for name in _candidates(prefix):
        stream.seek(0)
        if name in _MODULES:
            with refusing_missing_extras():
                module = importlib.import_module(f"{__package__}.{_MODULES[name]}")
            stored: Stored = module.decode(stream.read(), at_least, window)
            return stored
        open_file, has_signature = Image.OPEN[name]
        is_certain = name in _UNMISTAKABLE or prefix[4:12] == b"ftypavif"
        try:
            image = open_file(stream, "")
            is_certain |= bool(has_signature)
            require_size(*image.size)
            return _through_pillow(image, stream, window)
        except Exception:
            if is_certain:
                raise
    return _heif(stream) if prefix[4:12] in _HEIF_BRANDS else None


def _candidates(prefix: bytes) -> Iterator[str]:
    """The formats whose Pillow plugin accepts these first bytes. The rare plugins are slow to import, so come last."""
    passed = {*_NOT_DECODED, "HEIF"}
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for name, (_, accepts) in list(Image.OPEN.items()):
            if name not in passed:
                passed.add(name)
                with suppress(IndexError, struct.error):
                    if accepts is None or accepts(prefix):
                        yield name


def _through_pillow(image: ImageFile.ImageFile, stream: IO[bytes], window: Window | None) -> Stored:
    if image.format == "PPM" and image.tile[0].codec_name == "ppm":
        return Stored(_netpbm_with_maxval(image, stream, window))
    if image.format == "JPEG2000" and image.mode in ("RGB", "RGBA") and _jpeg2000_bits(stream) > 8:
        return Stored(_deep_jpeg2000(stream, image.mode, window))
    image.load()
    if image.mode.startswith(("I", "F")):
        white = 1 if image.mode == "F" else 65535
        return as_tagged(Image.fromarray(eight_bits(np.asarray(image), white, window)), image)
    return as_tagged(image, image)


def _netpbm_with_maxval(header: ImageFile.ImageFile, stream: IO[bytes], window: Window | None) -> Image.Image:
    """Pillow decodes these a pixel at a time in Python, and keeps only 8 bits of colour."""
    tile: Any = header.tile[0]
    maxval, channels = tile.args[-1], len(header.getbands())
    dtype = np.dtype(">u2" if maxval > 255 else "u1")
    stream.seek(tile.offset)
    size = header.height * header.width * channels * dtype.itemsize
    if len(raster := stream.read(size)) < size:
        raise ValueError("the file is truncated")
    samples = np.frombuffer(raster, dtype).reshape(header.height, header.width, channels)
    return Image.fromarray(eight_bits(samples[..., 0] if channels == 1 else samples, maxval, window))


def _jpeg2000_bits(stream: IO[bytes]) -> int:
    """Of the first component. The codestream opens with the markers SOC and SIZ, and has that 42 bytes in."""
    stream.seek(0)
    _, _, codestream = stream.read().partition(b"\xff\x4f\xff\x51")
    return (codestream[42 - 4] & 127) + 1


def _deep_jpeg2000(stream: IO[bytes], mode: str, window: Window | None) -> Image.Image:
    """Through FFmpeg. Pillow rounds such colours to 8 bits with no clamp, which turns white into black."""
    av = require("av")
    stream.seek(0)
    decoder = av.CodecContext.create("jpeg2000", "r")
    (frame,) = decoder.decode(av.Packet(stream.read())) + decoder.decode()
    samples = frame.to_ndarray(format="rgb48le" if mode == "RGB" else "rgba64le")
    return Image.fromarray(eight_bits(samples, 65535, window))


def _heif(stream: IO[bytes]) -> Stored:
    """libheif picks the primary picture, and turns it as the container says. EXIF only repeats that."""
    stream.seek(0)
    heif = require("pillow_heif").open_heif(stream, convert_hdr_to_8bit=True)
    require_size(*heif.size)
    if heif.info.get("nclx_profile", {}).get("transfer_characteristics") in _HDR_TRANSFERS:
        raise ValueError("it is an HDR photo (PQ or HLG), which would look washed out; export it as an ordinary JPEG")
    across, down = heif.info.get("pixel_aspect_ratio") or (1, 1)
    return Stored(heif.to_pillow(), pixel_aspect=pixel_aspect(down, across, heif.size))
