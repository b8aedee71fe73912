"""Address operands: pointers, and integers that are marked as addresses."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

from lanewise import lang
from lanewise.contract.errors import KernelError

# The pointers that an instruction's state space takes. A kernel's parameters and `lang.local` are generic pointers.
_ACCEPTED = {
    "generic": ("generic", "global", "local", "shared", "shared::cluster", "const"),
    "global": ("global", "generic"),
    "local": ("local", "generic"),
    "shared": ("shared",),
    "shared::cta": ("shared",),
    "shared::cluster": ("shared::cluster", "shared"),
    "const": ("const",),
}
_WIDE_SPACES = ("generic", "global")


@dataclass(frozen=True, eq=False)
class Address:
    """`[base+offset]`. See `address`."""

    base: lang.Value | lang.Pointer
    offset: int = 0


def address(base: lang.Value, offset: int = 0) -> Address:
    """Mark an integer as an address, in whatever state space the instruction names. `offset` is constant, in bytes.

    The number is used as it is. Pointers need no mark: they know their space, which is checked.
    """
    if not isinstance(base, lang.Value) or not base.type.is_integer or base.lanes or base.type.bits not in (32, 64):
        got = base.type if isinstance(base, lang.Value | lang.Pointer) else repr(base)
        raise KernelError(f"an address is a traced integer of 32 or 64 bits, got {got}", operation="ptx.address")
    if not isinstance(offset, numbers.Integral) or not -(1 << 31) <= int(offset) < 1 << 31:
        message = f"an offset is a constant that fits 32 bits, got {offset!r}; add a traced one to the base"
        raise KernelError(message, operation="ptx.address")
    return Address(base, int(offset))


def bind_address(given: Any, space: str) -> Address:
    """`given` as an address in `space`. A `KernelError` says what is wrong, as the rest of a sentence."""
    if isinstance(given, Address):
        if space == "tmem" and given.base.type.bits != 32:
            raise KernelError(f"is in tensor memory, whose addresses have 32 bits, got {given.base.type}")
        if space in _WIDE_SPACES and given.base.type.bits != 64:
            raise KernelError(f"is a {space} address, which has 64 bits, got {given.base.type}")
        return given
    if space not in _ACCEPTED or not isinstance(given, lang.Pointer):
        wanted = f"a pointer to {space} memory" if space in _ACCEPTED else f"a marked address in {space} memory"
        got = given.type if isinstance(given, lang.Value | lang.Pointer) else repr(given)
        raise KernelError(f"must be {wanted}, got {got}; mark an integer with ptx.address(...)")
    accepted = _ACCEPTED[space]
    if given.type.space not in accepted:
        remedy = f"; if it does point there, use lang.in_space(pointer, {accepted[0]!r})"
        raise KernelError(f"must point to {space} memory, got {given.type}{remedy * (given.type.space == 'generic')}")
    # A block's own shared address is also its address in the cluster, so that needs no `cvta`.
    return Address(given if space == "shared::cluster" else lang.in_space(given, accepted[0]))


def register_of(base: lang.Value | lang.Pointer) -> lang.Value:
    """The integer that goes between the brackets."""
    if isinstance(base, lang.Value):
        return base
    return base.address.to(lang.u32) if base.type.space.startswith("shared") else base.address
