"""Reads and rewrites the files of `lanewise ptx`."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

STANDARD_INPUT = Path("-")


def read_ptx(file: Path) -> bytes:
    """At most one byte more than the parser takes, so that it refuses a huge file without all of that being read."""
    from lanewise.ptx.text.tokens import MAX_TEXT_BYTES

    if file == STANDARD_INPUT:
        return sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)
    with file.open("rb") as stream:
        return stream.read(MAX_TEXT_BYTES + 1)


def replace_file(file: Path, data: bytes) -> None:
    """If writing fails, the old file stays whole. A link is followed, and permissions are kept."""
    if file.exists() and not file.is_file():
        file.write_bytes(data)
        return
    target = file.resolve()
    partial = target.with_name(f".lanewise-{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(file)) from None
    finally:
        partial.unlink(missing_ok=True)
