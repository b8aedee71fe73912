"""`Allocation`: device memory that frees itself."""

from __future__ import annotations

import weakref

from lanewise.runtime.devices.interface import Device


class Allocation:
    """`size` bytes at `address`, until the last reference goes. Whoever enqueues work on them holds one."""

    __slots__ = ("__weakref__", "address", "size")

    def __init__(self, device: Device, size: int) -> None:
        self.size = size
        self.address = device.allocate(max(size, 1))
        weakref.finalize(self, device.free, self.address).atexit = False
