"""`Recorder`: a device that notes each command, for tests of what reaches a GPU."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.authoring.device.code import PROBE
from lanewise.runtime.devices.emulator import Emulator
from lanewise.runtime.devices.interface import Command, Launch


class Recorder(Emulator):
    """Its memory, copies and probes are the emulator's. Any other launch is only noted, in `launches`."""

    name = "recorder"

    def __init__(self) -> None:
        super().__init__()
        self.commands: list[Command] = []
        self.launches: list[Launch] = []

    def enqueue(self, stream: int, commands: Sequence[Command]) -> None:
        self.commands += commands
        super().enqueue(stream, commands)

    def _carry_out(self, command: Command) -> None:
        if isinstance(command, Launch) and command.function[1] != PROBE:
            self.launches.append(command)
        else:
            super()._carry_out(command)
