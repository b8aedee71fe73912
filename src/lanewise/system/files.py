"""Writing a file so that a failure loses nothing, what a folder allows, and where caches go."""

from __future__ import annotations

import errno
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

LIBRARIES_SHARE_DESCRIPTORS = sys.platform != "win32"
"""Whether a file's number means the same to every C library in the process. On Windows each C runtime has its own."""

_LONGEST_SUFFIX = 16
# Windows cannot rename a file that is open, and its virus scanner and indexer open each new one for a moment.
_RENAME_PAUSES = (0.01, 0.04, 0.15, 0.3, 0.5) if sys.platform == "win32" else ()


@contextmanager
def replacing(file: Path, *, keeps_whole_draft: bool = False) -> Iterator[Path]:
    """A path to write to, which becomes `file` if the block succeeds. A link is followed, and permissions are kept.

    `keeps_whole_draft` is for what cannot be made again: if `file` will not give way, the error names the draft.
    """
    if file.exists() and not file.is_file():
        yield file
        return
    target = file.resolve()
    draft = target.with_name(f".lanewise-{os.urandom(6).hex()}{file.suffix[:_LONGEST_SUFFIX]}")
    is_kept = False
    try:
        yield draft
        is_kept = keeps_whole_draft
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        _rename(draft, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        whereabouts = f"; the new file is kept as {draft}" if is_kept and draft.exists() else ""
        raise OSError(error.errno, f"{error.strerror}{whereabouts}", str(file)) from None
    finally:
        if not is_kept:
            _delete(draft)


def _rename(draft: Path, target: Path) -> None:
    for pause in _RENAME_PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    try:
        draft.replace(target)
    except PermissionError:
        # Windows says only "Access is denied".
        if sys.platform == "win32" and target.exists():
            cause = "open in a program, or protected" if os.access(target, os.W_OK) else "read-only"
            raise PermissionError(errno.EACCES, f"cannot be replaced, as it is {cause}") from None
        raise


def _delete(draft: Path) -> None:
    with suppress(OSError):
        # Windows will not delete a file that is read-only.
        if sys.platform == "win32":
            draft.chmod(stat.S_IWRITE)
        draft.unlink()


@contextmanager
def mapping() -> Iterator[None]:
    """Mapping past a file's end raises `ValueError` in the block. Windows would report a lack of memory."""
    try:
        yield
    except OSError as error:
        not_enough_memory = 8
        if getattr(error, "winerror", None) == not_enough_memory:
            raise ValueError("mmap length is greater than file size") from None
        raise


def cause_of(error: OSError) -> str | None:
    """Its `strerror`. Of a name with a character that no file can have, Windows says only "Invalid argument"."""
    if sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is not None:
        name = str(error.filename).removeprefix("\\\\?\\")
        if '"' in name:
            return "no name can have a quote; if the path is quoted and ends in a backslash, leave that out"
        if "*" in name or "?" in name:
            return "no file matches, and no name can have * or ?"
    return error.strerror


def is_hidden(entry: os.DirEntry[str]) -> bool:
    """By a dot before its name, or on Windows by an attribute, which every disk's recycle bin has."""
    if sys.platform == "win32" and entry.stat(follow_symlinks=False).st_file_attributes & stat.FILE_ATTRIBUTE_HIDDEN:
        return True
    return entry.name.startswith(".")


def longest_name(folder: Path) -> int:
    """How many bytes a file's name may have there."""
    if sys.platform == "win32":
        # The limit is in UTF-16 units, and no name has more of those than it has bytes.
        return 255
    else:
        return os.pathconf(folder, "PC_NAME_MAX")


def user_cache_folder() -> str:
    """Where this user's programs keep caches. Importing `platformdirs` for it would add a tenth to every start."""
    if sys.platform == "win32":
        variable, default = "LOCALAPPDATA", r"~\AppData\Local"
    else:
        variable, default = "XDG_CACHE_HOME", "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    chosen = os.environ.get(variable, "")
    return chosen if os.path.isabs(chosen) else os.path.expanduser(default)


def is_private(folder: str | os.PathLike[str]) -> bool:
    """Whether no other user can put files there. Administrators do not count, since nothing stops them."""
    if sys.platform == "win32":
        from lanewise.system.windows_access import others_can_write

        return not others_can_write(os.fspath(folder))
    else:
        status = os.stat(folder)
        return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
