"""Reads image files as a viewer shows them, and writes pictures."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import Error, InvalidRequest, UnsupportedTarget, brief
from lanewise.contract.extras import refusing_missing_extras, require
from lanewise.system.files import replacing
from lanewise.vision.windows import Window

if TYPE_CHECKING:
    from lanewise.media.stills.stored import Stored

Pixels = NDArray[np.uint8]
ImageSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

_RAW = "dng nef nrw cr2 arw pef srw orf rw2 raf"
SUFFIXES = frozenset(
    f".{suffix}"
    for suffixes in ("jpg jpeg jpe jfif mpo png webp avif heic heif hif bmp gif tif tiff jp2 pbm pgm ppm pnm", _RAW)
    for suffix in suffixes.split()
)
"""Names that promise a photo, so that failing to read one is an error. They never decide how a file is read."""


class NotAnImage(InvalidRequest):
    """The content is no still image. It may be a video."""


def read_image(
    source: ImageSource,
    *,
    at_least: int | None = None,
    window: tuple[float, float] | None = None,
    percentiles: tuple[float, float] | None = None,
) -> Pixels:
    """The picture in a file or in encoded bytes as a viewer shows it: upright RGB, `[height, width, 3]`.

    With `at_least`, a JPEG is decoded at 1/2, 1/4 or 1/8 of its size if both sides then keep that many pixels.
    `window` or `percentiles` says which values are black and white, if samples have more than 8 bits.
    docs/images.md says what is done with each kind of file.
    """
    if at_least is not None and not (isinstance(at_least, int | np.integer) and at_least >= 1):
        raise InvalidRequest(f"at_least must be a whole number of pixels, got {brief(at_least)}", field="at_least")
    with stored_image(source, at_least, Window.of(window, percentiles)) as stored:
        return stored.shown()


@contextmanager
def stored_image(source: ImageSource, at_least: int | None = None, window: Window | None = None) -> Iterator[Stored]:
    """The file's main picture, decoded but not yet turned. Errors, also those of the block, name the file."""
    with refusing_missing_extras():
        from lanewise.media.stills.formats import decode

    name, stream = _open(source)
    with stream:
        try:
            if stored := decode(stream, at_least, window):
                yield stored
                return
        except UnsupportedTarget as error:
            raise UnsupportedTarget(f"{name}: {error}") from None
        except (Error, MemoryError):
            raise
        except Exception as error:  # Each decoder has its own errors for a damaged file.
            raise InvalidRequest(f"{name}: cannot read the image: {error}", field="source") from None
    raise NotAnImage(f"{name}: not an image in a format that Lanewise reads", field="source")


def _open(source: ImageSource) -> tuple[str, IO[bytes]]:
    """A name for messages, and a stream of our own that can seek."""
    if isinstance(source, bytes | bytearray | memoryview):
        return "the given bytes", io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        file = Path(source).open("rb")  # noqa: SIM115
        if file.seekable():
            return os.fspath(source), file
        with file:
            return os.fspath(source), io.BytesIO(file.read())
    if not hasattr(source, "read") or isinstance(source, io.TextIOBase):
        message = f"source must be a path, encoded bytes or a file opened with 'rb', got {type(source).__name__}"
        raise InvalidRequest(message, field="source")
    if hasattr(source, "seekable") and source.seekable():
        source.seek(0)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "the given file", io.BytesIO(source.read())


def write_image(path: Path, rgb: Pixels, *, comment: str | None = None) -> None:
    """Saves a JPEG or a PNG, as the suffix says. A failure leaves the earlier file whole."""
    pillow = require("PIL.Image")
    texts = require("PIL.PngImagePlugin").PngInfo()
    if comment:
        texts.add_text("comment", comment)
    # Pillow's encoders write to a file's descriptor themselves, and miss a short write to a full disk.
    encoded = io.BytesIO()
    encoded.name = path.name
    pillow.fromarray(np.asarray(rgb)).save(encoded, quality=90, comment=comment, pnginfo=texts)
    with replacing(path) as draft:
        draft.write_bytes(encoded.getbuffer())
