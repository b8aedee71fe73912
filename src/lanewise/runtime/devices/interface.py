"""`Device`: all that the runtime asks of a GPU, and the commands that it puts on a stream."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from lanewise.ptx.tensor_map import TensorMap

Bytes = NDArray[np.uint8]
Triple = tuple[int, int, int]

ALIGNMENT = 256
"""Every allocation starts on a multiple of this."""


class Zero(NamedTuple):
    address: int
    size: int


class CopyIn(NamedTuple):
    address: int
    host: Bytes


class CopyOut(NamedTuple):
    host: Bytes
    address: int


class Launch(NamedTuple):
    function: Any
    grid: Triple
    block: Triple
    shared_bytes: int
    parameters: bytes


class Replay(NamedTuple):
    graph: Any


class WaitFor(NamedTuple):
    event: Any


Command = Zero | CopyIn | CopyOut | Launch | Replay | WaitFor


class Device(ABC):
    """Streams run their commands in order, some time after `enqueue`. Any thread may call any method.

    A stream is an integer. Functions, events and graphs are objects that release themselves when they are dropped.
    """

    name: str
    """As `Runtime(device=)` takes it."""
    arch: str
    """What kernels are compiled for."""
    ordinal: int | None = None
    """CUDA's number for the GPU. Without one, no other library can use this device's memory."""

    def __init__(self) -> None:
        self.loaded: dict[Any, Any] = {}
        """The functions in use, by what they were made from."""

    @abstractmethod
    def allocate(self, size: int) -> int:
        """The address of `size` uninitialised bytes, at least one."""

    @abstractmethod
    def free(self, address: int) -> None:
        """No command that uses the memory may be unfinished."""

    @abstractmethod
    def allocation_at(self, address: int) -> tuple[int, int] | None:
        """The first and one past the last address of this device's allocation there, whoever made it."""

    def pinned(self, size: int) -> Bytes:
        """Host memory that copies reach without making the caller wait."""
        return np.empty(size, np.uint8)

    @abstractmethod
    def load(self, ptx: str, entries: Sequence[str]) -> list[Any]:
        """The functions of these names in a module."""

    @abstractmethod
    def encode_tensor_map(self, description: TensorMap, address: int) -> bytes:
        """The 128 bytes that describe a tensor at `address`."""

    @abstractmethod
    def create_stream(self) -> int: ...

    @abstractmethod
    def destroy_stream(self, stream: int) -> None: ...

    @abstractmethod
    def enqueue(self, stream: int, commands: Sequence[Command]) -> None:
        """The caller keeps all that the commands refer to alive until they have finished."""

    @abstractmethod
    def record(self, stream: int) -> Any:
        """An event that happens when all that is on the stream now has finished."""

    @abstractmethod
    def wait(self, event: Any) -> None:
        """Block until the event has happened. Raises `ExecutionFailed` if a command before it failed."""

    @abstractmethod
    def graph(self, commands: Sequence[Command]) -> Any:
        """What a `Replay` needs to run these commands in order."""

    def run(self, stream: int, commands: Sequence[Command]) -> None:
        """Enqueue, and wait."""
        self.enqueue(stream, commands)
        self.wait(self.record(stream))
