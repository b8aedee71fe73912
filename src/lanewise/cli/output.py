"""How commands talk: results on standard output, and complaints and progress on standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.progress import Progress

JSON_VERSION = 1


def print_json(**fields: Any) -> None:
    print(json.dumps({"version": JSON_VERSION, **fields}, allow_nan=False), flush=True)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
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
