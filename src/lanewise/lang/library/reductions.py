"""Operations that turn a vector into one number."""

from __future__ import annotations

from collections.abc import Callable

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.library.arithmetic import count_ones
from lanewise.lang.library.shuffles import split
from lanewise.lang.values import (
    Value,
    boolean,
    define,
    i64,
    integer_type,
    intrinsic,
    lanewise_intrinsic,
    require,
    select,
    u8,
    u64,
)


def any_true(mask: Value) -> Value:
    """Whether some lane of the mask is true."""
    require(mask, "any_true", "bool")
    return intrinsic(f"vector.reduce.or.{mask.type.suffix}", boolean, mask) if mask.lanes else mask


def all_true(mask: Value) -> Value:
    """Whether every lane of the mask is true."""
    return ~any_true(~mask)


def bitmask(mask: Value) -> Value:
    """A u64 whose bit k is lane k."""
    require(mask, "bitmask", "bool")
    if not 1 <= mask.lanes <= 64:
        raise KernelError(f"`bitmask` takes 1 to 64 lanes, got {mask.type}")
    if trace.target().family == "arm" and mask.lanes in (32, 64):
        return _neon_bitmask(mask)
    bits = integer_type(mask.lanes, signed=False)
    found = define(bits, f"bitcast {mask.typed} to {bits.ir}").to(u64)
    if trace.target().family == "x86" and mask.lanes * 4 == trace.target().vector_bytes < 64:
        # LLVM would merge the masks of several registers whose bits are joined, and pack them with slow shuffles.
        return define(u64, f'call i64 asm "", "=r,0"({found.typed}) memory(none) nounwind willreturn')
    return found


def _neon_bitmask(mask: Value) -> Value:
    """Gives each lane its bit of a byte, and adds neighbours three times. LLVM's own way is twice as long."""
    bits = select(mask, u8.x(mask.lanes)([1 << lane % 8 for lane in range(mask.lanes)]), 0)
    registers = split(bits, mask.lanes // 16)
    for _ in range(3):
        pairs = zip(registers[::2], registers[1::2] or registers, strict=True)
        registers = [lanewise_intrinsic("aarch64.neon.addp", *pair) for pair in pairs]
    return registers[0].view(integer_type(mask.lanes, signed=False))[0].to(u64)


def count_true(mask: Value) -> Value:
    """The number of lanes that hold, as an i64."""
    return count_ones(bitmask(mask)).to(i64)


def reduce(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """Combine the lower half of the lanes with the upper half, again and again, until one is left.

    The order follows from the number of lanes. So that a float sum has the same bits on every tier, give it a fixed
    number of lanes, not `native_lanes`.
    """
    if not vector.lanes or vector.lanes & (vector.lanes - 1):
        raise KernelError(f"`reduce` takes a vector of 2**k lanes, got {vector.type}")
    while vector.lanes > 1:
        vector = combine(*split(vector, 2))
    return vector[0]
