"""How commands talk: results on standard output, and complaints and progress on standard error."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lanewise.system.files import cause_of
from lanewise.system.process import is_closed_pipe

if TYPE_CHECKING:
    from rich.progress import Progress

JSON_VERSION = 1


def print_json(**fields: Any) -> None:
    line = json.dumps({"version": JSON_VERSION, **fields}, allow_nan=False)
    if "\\ud" in line:
        line = json.dumps(_spell_bytes(json.loads(line)))
    # One write, so that Ctrl-C cannot come between a line and its end.
    with printing():
        print(f"{line}\n", end="")


def _spell_bytes(value: Any) -> Any:
    r"""A name's bytes that are not UTF-8 become text such as `\xe9`. Python's lone surrogates are not valid JSON."""
    if isinstance(value, dict):
        return {_spell_bytes(key): _spell_bytes(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_spell_bytes(item) for item in value]
    if isinstance(value, str):
        return re.sub("[\ud800-\udfff]", lambda lone: f"\\x{ord(lone[0]) & 0xFF:02x}", value)
    return value


class PrintingFailed(Exception):
    """Standard output takes no more, so a command cannot go on with its next file."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"standard output: {cause.strerror}")
        self.is_closed_pipe = is_closed_pipe(cause)


@contextmanager
def printing() -> Iterator[None]:
    """What the block prints has left the process when it ends."""
    try:
        yield
        print(end="", flush=True)
    except OSError as error:
        raise PrintingFailed(error) from None


def describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {cause_of(error)}"
    return " ".join(str(error).splitlines())


def complain(message: str) -> None:
    print(f"lanewise: {message}", file=sys.stderr)


def print_rows(rows: Iterable[Sequence[str]], indent: int = 0) -> None:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def progress_bars() -> Progress:
    """Bars that show only on a terminal, and vanish at the end."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    # Results that go to a file or a pipe must not be drawn above the bar.
    return Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
