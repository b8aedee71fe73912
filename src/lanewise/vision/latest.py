"""A short cut for a call that is like the one before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.authoring.launch import Launch


class Latest:
    """The CPU code that last ran. Its native entry tells whether arrays fit it sooner than Python can make a key."""

    __slots__ = ("launch",)

    def __init__(self, launch: Launch | None = None) -> None:
        self.launch = launch

    def repeat(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> bool:
        """Whether the arrays fitted and the outputs are written. If not, the long way will run them or say why not."""
        launch = self.launch
        return launch is not None and not launch.execute(launch.descriptor, inputs, outputs, None)
