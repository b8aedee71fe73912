"""`LoadedRoute`: a plan's kernels and tables on one device, and the only way to their launches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lanewise.authoring.device import packet
from lanewise.authoring.device.code import PROBE, DevicePlan, Source, code_for
from lanewise.authoring.device.route import is_catalogued
from lanewise.contract.errors import ExecutionFailed, InvalidBinding, UnsupportedTarget
from lanewise.runtime.devices.allocations import Allocation
from lanewise.runtime.devices.interface import ALIGNMENT, Command, CopyIn, CopyOut, Device, Launch, Zero

_STATUS_BYTES = 4
_ONE = (1, 1, 1)


class Workspace:
    """What one job needs to itself: its status word, the host's copy of that, and then its scratch."""

    def __init__(self, device: Device, scratch_bytes: int) -> None:
        self.scratch_bytes = scratch_bytes
        self.memory = Allocation(device, ALIGNMENT + scratch_bytes)
        self.scratch = self.memory.address + ALIGNMENT


class _ReadyStep(NamedTuple):
    function: Any
    packet: bytes


class LoadedRoute:
    """Making one compiles, loads and probes the kernels and uploads the tables, on `stream`, and waits for that."""

    def __init__(self, device: Device, work: DevicePlan, stream: int) -> None:
        self.device, self.work, self.operation = device, work, work.plan.operation
        if not is_catalogued(work.route, self.operation):
            message = f"the route {work.route!r} is not in the catalogue, which only an Operation's `cuda=` adds to"
            raise UnsupportedTarget(message, operation=self.operation, field="target")
        functions = [self._probed(step.source, stream) for step in work.steps]
        self._tables = [Allocation(device, table.size) for table in work.tables]
        addresses = [table.address for table in self._tables]
        if uploads := [CopyIn(*pair) for pair in zip(addresses, work.tables, strict=True) if pair[1].size]:
            device.run(stream, uploads)
        self._steps = [
            _ReadyStep(
                function, packet.with_addresses(self._checked(step.packet, step.source), work.table_offsets, addresses)
            )
            for function, step in zip(functions, work.steps, strict=True)
        ]
        own = [packet.Header.offsets["status"], packet.Header.offsets["scratch"]]
        self._offsets = own + packet.Layout.of(work.plan, b"").port_offsets(work.plan)
        self.reports = any(code_for(step.source, device.arch).failures for step in work.steps)
        """Whether a kernel can set the status word."""

    def _probed(self, source: Source, stream: int) -> Any:
        device = self.device
        if source not in device.loaded:
            function, probe = device.load(code_for(source, device.arch).ptx, [source.entry, PROBE])
            answer = np.zeros(len(source.answer), "<u4")
            place = Allocation(device, answer.nbytes)
            ask = Launch(probe, _ONE, _ONE, 0, place.address.to_bytes(8, "little"))
            device.run(stream, [Zero(place.address, place.size), ask, CopyOut(answer.view(np.uint8), place.address)])
            if (given := tuple(answer.tolist())) != source.answer:
                message = f"the probe of route {source.route!r} answered {given}, not {source.answer}, on {device.name}"
                raise UnsupportedTarget(message, operation=self.operation, field="target")
            device.loaded[source] = function
        return device.loaded[source]

    def _checked(self, given: bytes, source: Source) -> bytes:
        if flaw := packet.flaw_of(given, source.layout.size):
            raise InvalidBinding(f"the packet of {source.entry} {flaw}", operation=self.operation, field="packet")
        return given

    def commands(self, addresses: Sequence[int], workspace: Workspace | None, status: Any = None) -> list[Command]:
        """One job, for ports at addresses that binding has checked. If it `reports`, its word lands in `status`."""
        own = [workspace.memory.address, workspace.scratch] if workspace else [0, 0]
        commands: list[Command] = [
            Launch(
                function,
                step.grid,
                step.source.block,
                step.shared_bytes,
                packet.with_addresses(blank, self._offsets, [*own, *addresses]),
            )
            for (function, blank), step in zip(self._steps, self.work.steps, strict=True)
        ]
        if commands and (self.reports or self.work.zeroed_bytes):
            commands.insert(0, Zero(own[0], ALIGNMENT + self.work.zeroed_bytes))
        if self.reports:
            commands.append(CopyOut(status[:_STATUS_BYTES], own[0]))
        return commands

    def failure(self, status: Any) -> ExecutionFailed | None:
        """The error for a finished job's status bytes."""
        word = int.from_bytes(status[:_STATUS_BYTES], "little") if self.reports else 0
        return ExecutionFailed(self.work.explain(word, self.device.arch), operation=self.operation) if word else None
