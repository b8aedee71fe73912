"""Runs Python in the default floating-point mode, because planning and tracing compute a kernel's constants."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_DENORMAL, _NEGLIGIBLE = 1e-310, 1e-30
# More than any C library's `fenv_t`.
_ENVIRONMENT_BYTES = 64


def in_default_float_mode(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, rounding to nearest and keeping denormals whatever this thread has set."""
    if _DENORMAL + _DENORMAL > 0.0 and 1.0 + _NEGLIGIBLE == 1.0 - _NEGLIGIBLE:
        return function(*arguments)
    library, saved = ctypes.CDLL(None), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    library.fegetenv(saved)
    # FE_DFL_ENV is a symbol on macOS, and the address -1 in glibc and musl.
    library.fesetenv(getattr(library, "_FE_DFL_ENV", ctypes.c_void_p(-1)))
    try:
        return function(*arguments)
    finally:
        library.fesetenv(saved)
