"""Instructions that touch memory, control flow or other threads. A decoder turns a site into one step or several."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from lanewise.ptx.emulator.machine import Step
from lanewise.ptx.emulator.site import Site
from lanewise.ptx.emulator.symbols import Label

Code: TypeAlias = list[Step | Label]
Decoder: TypeAlias = Callable[[Site], Step | Code]


def nothing(site: Site) -> Step:
    """For hints, which change no result."""
    return lambda machine, lanes: None
