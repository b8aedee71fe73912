"""Names for a command's outputs, and how a later run tells them from a user's files.

A drawing or a preview has `MARK` as its comment. A .npy file has no place for one, so the comment of its preview also
holds its checksum.
"""

from __future__ import annotations

import hashlib
import io
import itertools
import os
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image

from lanewise.contract.errors import Error, InvalidRequest
from lanewise.media import images, video
from lanewise.system.files import longest_name

MARK = "Made by Lanewise"
TENSOR, PREVIEW = ".npy", ".preview.png"

_MARKED_NAME = re.compile(r"\.((detect|keypoints|classify|segment|depth)\.(jpg|png|mp4)|preview\.png)\Z")


def mark_for_tensor(content: io.BytesIO | io.BufferedReader) -> str:
    return f"{MARK} from the tensor with SHA-256 {hashlib.file_digest(content, 'sha256').hexdigest()}"


def is_own(path: Path) -> bool:
    """Whether a command wrote this file, and it still has the kind of name that it got."""
    with suppress(OSError):
        if path.name.endswith(TENSOR) and path.is_file():
            comment = _comment(path.with_name(path.name.removesuffix(TENSOR) + PREVIEW))
            if comment.startswith(MARK):
                with path.open("rb") as content:
                    return comment == mark_for_tensor(content)
        elif _MARKED_NAME.search(path.name):
            return _comment(path).startswith(MARK)
    return False


def _comment(path: Path) -> str:
    with suppress(Error, OSError, ValueError, Image.DecompressionBombError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if not path.is_file():
            return ""
        if path.suffix == ".mp4":
            return video.read_video(path).comment or ""
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            return os.fsdecode(image.info.get("comment", ""))
    return ""


class Destinations:
    """Paths in `folder` that belong to no input, no other output of this command, and no file of the user's."""

    def __init__(self, folder: Path, named: Sequence[Path]) -> None:
        if not folder.is_dir():
            if folder.exists():
                raise InvalidRequest(f"{folder}: is a file, but the outputs need a folder")
            if folder.suffix.lower() in {*images.SUFFIXES, *video.SUFFIXES, TENSOR}:
                raise InvalidRequest(f"{folder}: is named like a file, but the outputs need a folder, such as out/")
        self._folder = folder
        self._taken = {identity for path in named for identity in _identities(path)}
        self._numbers: dict[object, Iterator[int]] = {}

    def choose(self, name: Path, *endings: str) -> list[Path]:
        """One path for each ending, all with the stem of `name`, and with a number if that is needed."""
        parent = self._folder / name.parent
        parent.mkdir(parents=True, exist_ok=True)
        room = longest_name(parent) - max(map(len, endings))
        stem = _shortened(name.stem, room)
        # The count goes on where the last input of this name left it.
        numbers = self._numbers.setdefault((parent, stem.casefold(), endings), itertools.count(1))
        while True:
            tail = "" if (number := next(numbers)) == 1 else f"-{number}"
            paths = [parent / f"{_shortened(stem, room - len(tail))}{tail}{ending}" for ending in endings]
            identities = {identity for path in paths for identity in _identities(path)}
            if self._taken.isdisjoint(identities) and all(map(_may_replace, paths)):
                # A replaced file's inode is free for any other, so only names are remembered.
                self._taken.update(map(_real_name, paths))
                return paths


def _may_replace(path: Path) -> bool:
    return not os.path.lexists(path) or path.is_char_device() or is_own(path)


def _shortened(stem: str, size: int) -> str:
    """At most `size` bytes of it, in whole characters."""
    while len(os.fsencode(stem)) > size and stem:
        stem = stem[:-1]
    return stem


def _real_name(path: Path) -> str:
    # To macOS, an accent that is part of its letter and one that follows it make the same name.
    return unicodedata.normalize("NFD", os.path.realpath(path)).casefold()


def _identities(path: Path) -> set[object]:
    """Two paths that share one of these may be the same file: through a link, or where case does not count."""
    identities: set[object] = {_real_name(path)}
    with suppress(OSError):
        status = path.stat()
        identities.add((status.st_dev, status.st_ino))
    return identities
