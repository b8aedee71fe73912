"""A plan's descriptor, tables and messages, as constants of the module being traced."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from lanewise import lang
from lanewise.authoring import abi
from lanewise.authoring.entry import rules_of
from lanewise.authoring.export.interface import DTYPE_CODES
from lanewise.authoring.launch import describe
from lanewise.authoring.program import KERNEL_SYMBOL, Program
from lanewise.contract.plan import CACHE_LINE, Plan
from lanewise.lang import Pointer, Ptr, Value, i32, trace, u8

_ADDRESS_BYTES = 8


def descriptor(plan: Plan[Any], program: Program) -> tuple[Pointer, int]:
    """Its address and size. It is as `describe` packs it, but with the linker's addresses and C's dtype codes."""
    packed = bytearray(describe(plan, 0, program.tables, program.constants))
    place = abi.Header.size
    for port in plan.ports:
        struct.pack_into("<Q", packed, place + abi.PortRule.offsets["scalar_type"], DTYPE_CODES[port.spec.dtype])
        place += abi.PortRule.size
    addresses = {abi.Header.offsets["kernel"]: f"@{KERNEL_SYMBOL}"}
    for table in program.tables:
        addresses[place + abi.Table.offsets["data"]] = _constant(table.tobytes(), {}).ir
        place += abi.Table.size
    return _constant(bytes(packed), addresses), len(packed)


class Draft:
    """A plan's descriptor on the stack, in which a call changes sizes and thresholds before the kernel runs."""

    def __init__(self, plan: Plan[Any], program: Program) -> None:
        self._program = program
        self.descriptor = _on_stack(*descriptor(plan, program))
        self._header, self.rules = rules_of(self.descriptor)
        self._tables = (self.rules + len(plan.ports)).cast(abi.Table)

    def constants(self, record: lang.Record) -> Pointer:
        return self.descriptor.offset(self._header.constants_offset).cast(record)

    def table(self, number: int, element: Any) -> Pointer:
        """A copy of one of the program's tables, which the kernel will read in its place."""
        copy = self.copy_of(self._program.tables[number].tobytes(), element)
        self._tables[number].data = copy.cast(u8)
        return copy

    @staticmethod
    def copy_of(data: bytes, element: Any) -> Pointer:
        return _on_stack(_constant(data, {}), len(data)).cast(element)


def _on_stack(source: Pointer, size: int) -> Pointer:
    copy = lang.local(u8, size, align=_ADDRESS_BYTES)
    lang.copy_bytes(copy, source, size)
    return copy


def text(texts: Sequence[str], number: Value | int = 0) -> Pointer:
    """The C string `texts[number]`."""
    starts = []
    joined = bytearray()
    for each in texts:
        starts.append(len(joined))
        joined += each.replace("\0", "\\0").encode("utf-8", "backslashreplace") + b"\0"
    return _constant(bytes(joined), {}, alignment=1).offset(lang.table(i32, starts)[number])


def _constant(data: bytes, addresses: Mapping[int, str], alignment: int = CACHE_LINE) -> Pointer:
    """`data`, with the address of a symbol in place of the bytes at each of some rising offsets."""
    fields = []
    start = 0
    for offset, symbol in addresses.items():
        fields += [_array(data[start:offset]), ("ptr", symbol)]
        start = offset + _ADDRESS_BYTES
    fields.append(_array(data[start:]))
    module = trace.current_module()
    name = module.fresh("data")
    types = ", ".join(type for type, _ in fields)
    values = ", ".join(f"{type} {value}" for type, value in fields)
    module.definitions.append(f"{name} = private constant <{{{types}}}> <{{{values}}}>, align {alignment}")
    return Pointer(Ptr[u8], name).as_constant()


def _array(data: bytes) -> tuple[str, str]:
    escaped = "\\" + data.hex("\\") if data else ""
    return f"[{len(data)} x i8]", f'c"{escaped}"'
