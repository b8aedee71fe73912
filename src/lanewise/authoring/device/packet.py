"""The packet: the one parameter of an operation's GPU kernel. docs/architecture.md gives its layout.

Inputs take the port slots from the first on, and outputs from the last back, so that a kernel finds both at offsets
which do not depend on how many there are.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.contract.errors import KernelError
from lanewise.contract.plan import MAX_PORTS, Plan
from lanewise.contract.spec import MAX_RANK
from lanewise.lang import Ptr, i64, u8, u16, u32

VERSION = 1
MAX_BYTES = 4096
MAX_TABLES = 16
FEW_PORTS = 8
"""Up to this many ports have their shapes and strides in the packet. Those of 64 would not fit."""

Address: Any = Ptr[u8, "global"]
Header = lang.Record(
    version=u32,
    length=u32,
    input_count=u16,
    output_count=u16,
    step=u32,
    status=Address,
    scratch=Address,
    axes=Address,
    tables=lang.Array(Address, MAX_TABLES),
)
Axes = lang.Record(shape=lang.Array(i64, MAX_RANK), strides=lang.Array(i64, MAX_RANK))

_FIELDS = struct.Struct("<IIHHI")
_ADDRESS = struct.Struct("<Q")


class Layout(NamedTuple):
    """A header, an address for each slot, the slots' axes if they are few, then the constants."""

    slots: int
    constant_bytes: int

    @classmethod
    def of(cls, plan: Plan[Any], constants: bytes) -> Layout:
        layout = cls(FEW_PORTS if len(plan.ports) <= FEW_PORTS else MAX_PORTS, len(constants))
        if layout.size > MAX_BYTES:
            room = MAX_BYTES - layout.constants_offset
            raise KernelError(f"a packet has room for {room} bytes of constants, got {len(constants)}; use a table")
        return layout

    @property
    def holds_axes(self) -> bool:
        return self.slots == FEW_PORTS

    @property
    def axes_offset(self) -> int:
        return Header.size + _ADDRESS.size * self.slots

    @property
    def constants_offset(self) -> int:
        return self.axes_offset + Axes.size * self.slots * self.holds_axes

    @property
    def size(self) -> int:
        return self.constants_offset + self.constant_bytes + -self.constant_bytes % 8

    def port_slots(self, plan: Plan[Any]) -> list[int]:
        request = plan.request
        return [*range(len(request.inputs)), *(self.slots - 1 - k for k in range(len(request.outputs)))]

    def port_offsets(self, plan: Plan[Any]) -> list[int]:
        """Where each port's address goes."""
        return [Header.size + _ADDRESS.size * slot for slot in self.port_slots(plan)]


def pack_axes(plan: Plan[Any], layout: Layout) -> bytes:
    """The shape and strides of each slot's port."""
    slots = [bytes(Axes.size)] * layout.slots
    for slot, port in zip(layout.port_slots(plan), plan.ports, strict=True):
        slots[slot] = Axes.pack(shape=port.spec.shape, strides=port.spec.strides)
    return b"".join(slots)


def blank_packet(plan: Plan[Any], layout: Layout, step: int, constants: bytes) -> bytes:
    """A packet with everything but its addresses."""
    fields = _FIELDS.pack(VERSION, layout.size, len(plan.request.inputs), len(plan.request.outputs), step)
    axes = pack_axes(plan, layout) if layout.holds_axes else b""
    return (fields.ljust(layout.axes_offset, b"\0") + axes + constants).ljust(layout.size, b"\0")


def table_offsets(count: int) -> list[int]:
    return [Header.offsets["tables"] + _ADDRESS.size * number for number in range(count)]


def with_addresses(packet: bytes, offsets: Sequence[int], addresses: Sequence[int]) -> bytes:
    filled = bytearray(packet)
    for offset, address in zip(offsets, addresses, strict=True):
        _ADDRESS.pack_into(filled, offset, address)
    return bytes(filled)


def flaw_of(packet: bytes, size: int) -> str | None:
    """Why a kernel that takes `size` bytes must not be given this packet."""
    if len(packet) != size:
        return f"has {len(packet)} bytes, but the kernel takes {size}"
    version, length, *_ = _FIELDS.unpack_from(packet)
    if version != VERSION:
        return f"has version {version}, not {VERSION}"
    return None if length == size else f"states a length of {length}, but has {size} bytes"
