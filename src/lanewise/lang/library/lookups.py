"""Operations that move lanes by a pattern known only at run time."""

from __future__ import annotations

import functools
import operator

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.library.fixed_point import add_saturating, x86_instruction
from lanewise.lang.library.reductions import bitmask, count_true
from lanewise.lang.library.shuffles import by_register, concat, iota, split
from lanewise.lang.memory.pointers import local
from lanewise.lang.memory.pointers import table as constant_table
from lanewise.lang.values import (
    Value,
    coerce,
    i32,
    integer_type,
    intrinsic,
    lanewise_intrinsic,
    require,
    select,
    shuffle,
    u8,
    u32,
)


def lookup_blocks(table: Value, indices: Value) -> Value:
    """A byte shuffle within each block of 16 lanes. An index is 0 to 15, or 128 and above for a zero."""
    if table.type.element != u8 or not table.lanes or table.lanes % 16:
        raise KernelError(f"`lookup_blocks` takes u8 vectors of 16, 32, 48, ... lanes, got {table.type}")
    indices = coerce(indices, table.type)
    family = trace.target().family
    if family == "x86":
        return by_register(functools.partial(x86_instruction, "pshuf.b", u8), table, indices)
    if family == "arm":
        return by_register(lambda *block: intrinsic("aarch64.neon.tbl1.v16i8", u8.x(16), *block), table, indices)
    count = table.lanes // 16
    found = concat(*map(_lane_by_lane, split(table, count), split(indices, count)))
    return select(indices < 128, found, 0)


def lookup(table: Value, indices: Value) -> Value:
    """`table[index]` for each lane of `indices`, which are integers as wide as the table's entries and in range.

    The table has 2**k lanes. One instruction does it for up to two registers with avx512, and four with neon.
    """
    require(indices, "lookup's indices", "signed", "unsigned")
    if not table.lanes or table.lanes & (table.lanes - 1) or not indices.lanes or indices.type.bits != table.type.bits:
        message = f"`lookup` takes a table of 2**k lanes and indices as wide, got {table.type} and {indices.type}"
        raise KernelError(message)
    unsigned = integer_type(table.type.bits, signed=False)
    entries = table.view(table.type.of(unsigned))
    positions = indices.view(indices.type.of(unsigned))
    target = trace.target()
    if target.has("avx512vbmi") and table.type.size <= 128:
        found = by_register(functools.partial(_permute_avx512, entries), positions)
    elif target.has("avx2") and entries.type in (u32.x(8), u32.x(16)):
        found = by_register(functools.partial(_permute_avx2, entries), positions)
    elif target.family == "arm" and unsigned == u32 and 16 <= table.type.size <= 64:
        found = lookup(entries.view(u8), (positions * 0x04040404 + 0x03020100).view(u8)).view(positions.type)
    elif target.family != "nvptx" and unsigned == u8 and table.lanes >= 16:
        found = by_register(functools.partial(_lookup_bytes, entries), positions)
    else:
        found = _lane_by_lane(entries, positions)
    return found.view(indices.type.of(table.type))


def _lane_by_lane(table: Value, indices: Value) -> Value:
    found: Value = indices.type([table[index.to(u32)] for index in indices])
    return found


def _repeated(vector: Value, lanes: int) -> Value:
    return shuffle(vector, [lane % vector.lanes for lane in range(lanes)])


def _permute_avx512(table: Value, indices: Value) -> Value:
    register = table.type.x(512 // table.type.bits)
    wide = _repeated(indices, register.lanes)
    if table.type.size <= 64:
        name = {8: "qi", 16: "hi", 32: "si", 64: "di"}[table.type.bits]
        found = intrinsic(f"x86.avx512.permvar.{name}.512", register, _repeated(table, register.lanes), wide)
    else:
        name = {8: "qi", 16: "hi", 32: "d", 64: "q"}[table.type.bits]
        low, high = split(table, 2)
        found = intrinsic(f"x86.avx512.vpermi2var.{name}.512", register, low, wide, high)
    return found[: indices.lanes]


def _permute_avx2(table: Value, indices: Value) -> Value:
    wide = _repeated(indices, 8)
    low, *high = (intrinsic("x86.avx2.permd", part.type, part, wide) for part in split(table, table.lanes // 8))
    return (select((wide << 28).view(i32) < 0, high[0], low) if high else low)[: indices.lanes]


def _lookup_bytes(table: Value, indices: Value) -> Value:
    """`table[index]` for bytes, one part of the table at a time. The parts that an index misses give zero."""
    if trace.target().family == "arm":
        size = min(table.lanes, 64)
        parts = [
            intrinsic(f"aarch64.neon.tbl{size // 16}.v16i8", indices.type, *split(part, size // 16), indices - size * k)
            for k, part in enumerate(split(table, table.lanes // size))
        ]
    elif table.lanes == 16:
        parts = [lookup_blocks(_repeated(table, indices.lanes), indices)]
    else:
        parts = [
            lookup_blocks(_repeated(part, indices.lanes), add_saturating(indices ^ (16 * k), 0x70))
            for k, part in enumerate(split(table, table.lanes // 16))
        ]
    return functools.reduce(operator.or_, parts)


def compress(vector: Value, keep: Value) -> Value:
    """The lanes where `keep` holds, packed at the start in order, then zeros."""
    require(keep, "compress's mask", "bool")
    if not vector.lanes or keep.lanes != vector.lanes:
        raise KernelError(f"`compress` takes a vector and a mask with as many lanes, got {vector.type} and {keep.type}")
    target = trace.target()
    lanes = vector.lanes
    if target.has("avx512vbmi2") and vector.type.size in (16, 32, 64) and 8 <= vector.type.bits <= 64:
        # Wherever LLVM expands this intrinsic instead of using the instruction, a vector of floats ends the process.
        whole = vector.view(vector.type.of(integer_type(vector.type.bits, signed=False)))
        return lanewise_intrinsic("experimental.vector.compress", whole, keep, whole.type(0)).view(vector.type)
    if target.family == "nvptx" or vector.type.size != target.vector_bytes or lanes > 8:
        return _compress_through_memory(vector, keep)
    # Without the instruction, a table gives each mask's permutation: of 32-bit words with avx2, else of bytes.
    unit = u32 if target.has("avx2") else u8
    units = vector.view(unit)
    orders = constant_table(u8, _packing_orders(lanes, units.lanes))
    order = (orders + bitmask(keep) * units.lanes).load(units.lanes).to(unit)
    packed = lookup(units, order).view(vector.type)
    return select(iota(i32.x(lanes)) < count_true(keep).to(i32), packed, Value(vector.type, "zeroinitializer"))


def _packing_orders(lanes: int, units: int) -> list[int]:
    """For each mask in turn, the positions of the units in its kept lanes, padded with zeros to `units` of them."""
    units_in_lane = units // lanes
    orders: list[int] = []
    for mask in range(1 << lanes):
        kept = [position for position in range(units) if mask & (1 << (position // units_in_lane))]
        orders += kept + [0] * (units - len(kept))
    return orders


def _compress_through_memory(vector: Value, keep: Value) -> Value:
    packed = local(vector.type.element, vector.lanes)
    count = i32(0)
    zeros = Value(vector.type, "zeroinitializer")
    packed.store(zeros)
    for value, kept in zip(select(keep, vector, zeros), keep.to(i32), strict=True):
        packed[count] = value
        count += kept
    result: Value = packed.load(vector.lanes)
    return result
