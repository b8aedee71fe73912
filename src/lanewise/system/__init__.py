"""Everything that differs between Linux, macOS and Windows. No other package asks which system it runs on.

`import lanewise` runs this module, so it imports almost nothing itself.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

HOST: str = {"win32": "windows", "darwin": "macos", "android": "android"}.get(sys.platform, "linux")
"""This process's system, as a key of `abis.ABIS`."""


def machine() -> str:
    """The processor that this interpreter is built for, in lower case.

    `platform.machine()` would name the hardware on Windows, where an Arm laptop also runs Python for x86-64.
    """
    if sys.platform == "win32":
        # As in "[MSC v.1944 64 bit (AMD64)]", which is where `sysconfig` looks too.
        return next((name for name in ("amd64", "arm64") if name in sys.version.lower()), "x86")
    else:
        return os.uname().machine


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on the systems that can fork."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)
