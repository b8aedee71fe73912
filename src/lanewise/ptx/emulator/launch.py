"""Launches kernels on the emulator."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lanewise.ptx.emulator.arguments import Binding
from lanewise.ptx.emulator.geometry import Extent, Geometry, check_geometry
from lanewise.ptx.emulator.globals import Globals
from lanewise.ptx.emulator.lanes import Array
from lanewise.ptx.emulator.machine import Machine
from lanewise.ptx.emulator.memory import Memory
from lanewise.ptx.emulator.program import Program
from lanewise.ptx.emulator.scheduler import Scheduler
from lanewise.ptx.emulator.shared import MAX_SHARED_BYTES
from lanewise.ptx.errors import EmulationError
from lanewise.ptx.text import tree
from lanewise.ptx.text.parser import as_module

MAX_INSTRUCTIONS = 2_000_000

# A batch is large enough to hide the interpreter's cost for each step, and small enough to stay near the cache.
BATCH_THREADS = 32768
_BATCH_THREADS_WITH_GROWING_STACK = 1024
_BATCH_BYTES = 256 << 20
# The sanitizer keeps up to three 8-byte records for each byte of shared memory.
_SHADOW_FACTOR = 25


@dataclass(frozen=True)
class Emulation:
    """What a launch did. `instructions` is summed over all threads."""

    instructions: int


class LoadedModule:
    """A module on an emulated device. Decoded kernels and the module's variables last from launch to launch.

    Modules that share a `Memory` share its buffers, and must not launch at the same time.
    """

    def __init__(self, module: str | bytes | tree.Module, memory: Memory | None = None) -> None:
        self.module = as_module(module)
        self.memory = memory or Memory(address_size=_address_size(self.module))
        self._entries = self.module.entries
        self._globals = Globals(self.module, self.memory)
        self._programs: dict[str, Program] = {}

    def variable(self, name: str) -> Array:
        """The bytes of a `.global` or `.const` variable, which the host may read and write."""
        if name not in self._globals.variables:
            raise EmulationError(f"the module has no variable {name!r}", kind="launch", field="name")
        return self._globals.data(self._globals.variables[name])

    def program(self, entry: str | None = None) -> Program:
        """Decodes a kernel, which refuses whatever the emulator lacks."""
        name = next(iter(self._entries)) if entry is None and len(self._entries) == 1 else entry
        if not isinstance(name, str) or name not in self._entries:
            message = (
                f"entry must name a kernel of the module ({', '.join(self._entries) or 'it has none'}), got {entry!r}"
            )
            raise EmulationError(message, kind="launch", field="entry")
        if name not in self._programs:
            self._programs[name] = Program(self._globals, self._entries[name])
        return self._programs[name]

    def launch(
        self,
        entry: str | None = None,
        *,
        grid: Extent,
        block: Extent,
        args: Sequence[Any] | bytes = (),
        shared_bytes: int = 0,
        cluster: Extent | None = None,
        sanitize: bool = True,
        max_instructions: int | None = MAX_INSTRUCTIONS,
        progress: Callable[[int, int], None] | None = None,
    ) -> Emulation:
        """As `ptx.emulate`. `args` may also be the whole block of parameters, as bytes."""
        program = self.program(entry)
        geometry = check_geometry(program.entry.function, grid, block, cluster)
        _check_options(program, shared_bytes, max_instructions, progress)
        batch = _batch_blocks(program, geometry, shared_bytes, sanitize)
        binding = Binding(self.memory)
        instructions = 0
        try:
            binding.bind(program, args)
            for first in range(0, geometry.blocks, batch):

                def report(finished: int, first: int = first) -> None:
                    if progress:
                        progress(first + finished, geometry.blocks)

                blocks = range(first, min(first + batch, geometry.blocks))
                machine = Machine(program, self.memory, geometry, blocks, int(shared_bytes), sanitize)
                with np.errstate(all="ignore"):
                    instructions += Scheduler(machine, max_instructions, report).run()
                machine.close()
                report(len(blocks))
        finally:
            binding.release()
        return Emulation(instructions)


def _address_size(module: tree.Module) -> int:
    """Without the directive the ISA says 32, but such a file may well use 64-bit registers, which hold either."""
    return module.address_size or 32


def _check_options(program: Program, shared_bytes: int, max_instructions: int | None, progress: object) -> None:
    room = MAX_SHARED_BYTES - program.shared.static_bytes
    if not isinstance(shared_bytes, int | np.integer) or not 0 <= shared_bytes <= room:
        message = f"shared_bytes must be an integer from 0 to {room}, got {shared_bytes!r}"
        raise EmulationError(message, kind="launch", field="shared_bytes")
    if max_instructions is not None and (not isinstance(max_instructions, int | np.integer) or max_instructions < 1):
        message = f"max_instructions must be a positive integer or None, got {max_instructions!r}"
        raise EmulationError(message, kind="launch", field="max_instructions")
    if progress is not None and not callable(progress):
        message = f"progress must be a function of (done, total) or None, got {progress!r}"
        raise EmulationError(message, kind="launch", field="progress")
    if not sys.float_info.min / 2 > 0:
        message = "this thread flushes subnormal numbers to zero, which would change results; switch that off"
        raise EmulationError(message, kind="launch")


def _batch_blocks(program: Program, geometry: Geometry, shared_bytes: int, sanitize: bool) -> int:
    """How many blocks run at once: whole clusters, and at least one."""
    shared = program.shared.stride(shared_bytes) * (_SHADOW_FACTOR if sanitize else 1)
    block_bytes = geometry.block_slots * program.thread_bytes + shared + 1
    threads = _BATCH_THREADS_WITH_GROWING_STACK if program.grows_stack else BATCH_THREADS
    blocks = min(threads // geometry.block_slots, _BATCH_BYTES // block_bytes)
    return max(blocks // geometry.cluster_blocks, 1) * geometry.cluster_blocks
