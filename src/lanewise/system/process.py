"""The process: its signals, its command line and console, and how it ends."""

from __future__ import annotations

import errno
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
else:
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def deferring_interrupts() -> Iterator[None]:
    """Python's handlers of the signals that stop a program run after the block, not inside it."""
    # Handlers run only in the main thread.
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: handler for number in numbers if callable(handler := signal.getsignal(number))}
    arrived: list[int] = []
    try:
        for number in handlers:
            signal.signal(number, lambda number, _: arrived.append(number))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


def command_line() -> list[str]:
    """The arguments after the program's name. Windows' shells leave `~`, `*` and `?` for the program to expand."""
    if sys.platform == "win32":
        return [name for argument in sys.argv[1:] for name in expand_wildcards(_expand_home(argument))]
    else:
        return sys.argv[1:]


def _expand_home(argument: str) -> str:
    # Any other name may start with a tilde, and `expanduser` would take it for a user's.
    return os.path.expanduser(argument) if argument[:2] in ("~", "~/", "~\\") else argument


def expand_wildcards(argument: str) -> list[str]:
    """The files that match, or else the argument. Brackets stand for themselves, as in `photo[1].jpg`."""
    import glob

    if "*" not in argument and "?" not in argument:
        return [argument]
    return sorted(glob.glob(argument.replace("[", "[[]"), recursive=True)) or [argument]


def prepare_console() -> None:
    """Make any text printable: a file's name or a label may have letters that the terminal's encoding lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows' console takes any letter, but a pipe or a file would get a code page of 256.
            wants_utf8 = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
            stream.reconfigure(encoding="utf-8" if wants_utf8 else None, errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    """Whether a write failed because its reader has gone."""
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL)


def crash_quietly() -> None:
    """If this process aborts, it leaves no core file and shows no dialog."""
    if sys.platform == "win32":
        import ctypes

        no_fault_dialog, report_fault = 0x2, 0x2
        ctypes.WinDLL("kernel32").SetErrorMode(no_fault_dialog)
        ctypes.CDLL("ucrtbase")._set_abort_behavior(0, report_fault)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
