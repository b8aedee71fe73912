"""What the resolver returns: a form, with its operands, results, effects and tier."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from lanewise.ptx.table.targets import LATEST_VERSION, Availability, Version

if TYPE_CHECKING:
    from lanewise.ptx.table.family import Family


class Tier(StrEnum):
    """How a kernel's call reaches PTX."""

    CORE = "core IR"
    INTRINSIC = "NVVM intrinsic"
    ASM = "inline assembly"
    LANGUAGE = "kernel language"  # branches, calls and the stack: they resolve, but cannot be called by spelling


class Memory(StrEnum):
    PURE = "pure"  # the results depend on the operands alone
    OBSERVABLE = "observable"  # may not be deleted, merged or repeated, but leaves memory alone
    CLOBBERS = "clobbers memory"  # also reads, writes or orders memory


@dataclass(frozen=True)
class Effects:
    """The most that an optimiser may be told about a form."""

    memory: Memory
    convergent: bool = False  # other threads take part, so control flow around it must stay as written
    reads_carry: bool = False
    writes_carry: bool = False

    def __str__(self) -> str:
        extras = {"convergent": self.convergent, "reads carry": self.reads_carry, "writes carry": self.writes_carry}
        return ", ".join([self.memory, *(name for name, present in extras.items() if present)])


PURE = Effects(Memory.PURE)
OBSERVABLE = Effects(Memory.OBSERVABLE)
CLOBBERS = Effects(Memory.CLOBBERS)
COLLECTIVE = Effects(Memory.OBSERVABLE, convergent=True)
COLLECTIVE_CLOBBERS = Effects(Memory.CLOBBERS, convergent=True)


class Role(StrEnum):
    IN = "in"
    OUT = "out"
    INOUT = "inout"


class Kind(StrEnum):
    VALUE = "value"  # a register or, for an input, a constant; with `count`, a group of them in braces
    CONSTANT = "constant"  # a constant, never a register
    ADDRESS = "address"  # [base+offset] in `space`
    BRACKET = "bracket"  # [a, b, {c, d}]: the `parts`, of which an ADDRESS has no brackets of its own
    PAIR = "pair"  # d|p: the two `parts`
    LABEL = "label"  # a label, or the name of a function, prototype or list of targets
    LIST = "list"  # a call's (a, b, c), of any length
    SINK = "sink"  # only `_`: the place of a result that this form does not have
    ANY = "any"  # not described; only in families that are not strict


def values_text(values: Sequence[int]) -> str:
    """An operand's allowed constants in words."""
    if isinstance(values, range) and len(values) > 2:
        return f"from {values[0]} to {values[-1]}" + (f" in steps of {values.step}" if values.step > 1 else "")
    return " or ".join(map(str, values))


@dataclass(frozen=True)
class Operand:
    """One comma-separated operand, as PTX writes it."""

    name: str
    kind: Kind
    role: Role = Role.IN
    type: str = ""  # of a VALUE or CONSTANT, without the dot; `types.register_type` names the register that holds it
    count: int | None = None  # the length of a group in braces, which may be 1; None for a scalar
    space: str = ""  # of an ADDRESS: "generic", "tmem", or as spelt ("global", "shared", "shared::cluster", ...)
    values: Sequence[int] | None = None  # what a constant here may be; None for anything
    parts: tuple[Operand, ...] = ()
    optional: bool = False  # the spelling also has a form without it; in this form it is required
    sink: bool = False  # `_` may stand for it, or for members of its group
    negatable: bool = False  # `!p` is allowed
    wider: bool = False  # the register may be wider than the type, as in ld, st and cvt
    register: bool = False  # an input that may not be a constant
    symbol: bool = False  # may also be the name of a variable or function, which stands for its address
    special: bool = False  # may also be a special register
    selector: str = ""  # a regular expression for what may follow the register and a dot, as in `a.b3210`

    @property
    def shape(self) -> str:
        """How it looks when written: "x", "{4}", "[]", "[2]" (two parts), "x|x" or "()". See `select`."""
        if self.kind is Kind.VALUE and self.count is not None:
            return f"{{{self.count}}}"
        if self.kind is Kind.BRACKET:
            return f"[{len(self.parts)}]"
        return {Kind.ADDRESS: "[]", Kind.PAIR: "x|x", Kind.LIST: "()"}.get(self.kind, "x")

    def __str__(self) -> str:
        if self.kind is Kind.PAIR:
            return "|".join(map(str, self.parts))
        if self.kind is Kind.BRACKET:
            return f"[{', '.join(part.name if part.kind is Kind.ADDRESS else str(part) for part in self.parts)}]"
        if self.count is not None:
            return f"{{{self.name} x{self.count}}}"
        return {Kind.ADDRESS: "[{}]", Kind.LIST: "({})"}.get(self.kind, "{}").format(self.name)


@dataclass(frozen=True, eq=False)
class Form:
    """One spelling with one exact list of operands.

    An operand that the ISA calls optional gives two forms, one with it and one without.
    """

    spelling: str  # with the modifiers in the ISA's order, whatever order was asked for
    family: Family
    fields: Mapping[str, str]  # the modifiers present, without dots: {"rnd": "rn", "ftz": "ftz", "type": "f32"}
    operands: tuple[Operand, ...]
    effects: Effects
    tier: Tier
    availability: Availability

    @property
    def opcode(self) -> str:
        """The first word of the spelling: "cp" for cp.async.bulk. `family.name` is the instruction's whole name."""
        return self.family.opcode

    @property
    def section(self) -> str:
        return self.family.section

    @property
    def leaves(self) -> tuple[Operand, ...]:
        """The operands in written order, with pairs and brackets replaced by their parts."""
        return tuple(leaf for operand in self.operands for leaf in operand.parts or (operand,))

    @property
    def inputs(self) -> tuple[Operand, ...]:
        """The leaves that it reads."""
        return tuple(leaf for leaf in self.leaves if leaf.role is not Role.OUT)

    @property
    def results(self) -> tuple[Operand, ...]:
        """The leaves that it writes."""
        return tuple(leaf for leaf in self.leaves if leaf.role is not Role.IN and leaf.kind is not Kind.SINK)

    @property
    def result_types(self) -> tuple[str, ...]:
        """The type of each register that it writes; a group of four gives four."""
        return tuple(result.type for result in self.results for _ in range(result.count or 1))

    @property
    def version(self) -> Version:
        """The ISA version that introduced it. A module needs `availability.version_for(target)`."""
        return self.availability.version

    @property
    def targets(self) -> tuple[str, ...]:
        return self.availability.targets

    @property
    def least_target(self) -> str:
        return self.availability.targets[0]

    def supports(self, target: str, version: Version = LATEST_VERSION) -> bool:
        """Whether a module with this header may use it. `availability.obstacle` says why not."""
        return self.availability.obstacle(target, version) is None

    def __str__(self) -> str:
        return f"{self.spelling} {', '.join(map(str, self.operands))}".rstrip()

    def __repr__(self) -> str:
        return f"<Form {self}>"
