"""What names stand for, scope by scope."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from lanewise.ptx.emulator.addresses import round_up
from lanewise.ptx.text import tree

WIDE = np.dtype([("low", np.uint64), ("high", np.uint64)])


def unsigned(size: int) -> np.dtype[Any]:
    """The type that holds `size` bytes of a register."""
    return WIDE if size == 16 else np.dtype(f"u{size}")


@dataclass(frozen=True)
class Register:
    """`slots` index the machine's registers: one, or one for each element of a vector register."""

    slots: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Storage:
    """A variable in memory. A local address counts from the frame; a shared one is None for the dynamic memory."""

    variable: tree.Variable
    space: str
    address: int | None


@dataclass(eq=False)
class Label:
    """`pc` is set when the program is laid out."""

    pc: int = -1


@dataclass(eq=False)
class Routine:
    """A function as one kernel uses it."""

    function: tree.Function
    address: int
    start: Label = field(default_factory=Label)
    parameters: list[Register | Storage] = field(default_factory=list)
    results: list[Register | Storage] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)
    callees: list[Routine] = field(default_factory=list)
    frame_bytes: int = 0
    alignment: int = 16
    recursive: bool = False

    def place(self, variable: tree.Variable) -> int:
        start = round_up(self.frame_bytes, variable.alignment)
        self.frame_bytes = start + variable.nbytes
        self.alignment = max(self.alignment, variable.alignment)
        return start


Symbol: TypeAlias = Register | Storage | Label | tree.Function | tree.Targets | tree.Prototype


class Scope:
    """A variable gets its storage when it is first used, so that `%r<1000000>` costs only what the code names."""

    def __init__(self, parent: Scope | None, create: Callable[[tree.Variable], Register | Storage]) -> None:
        self.parent = parent
        self.create = create
        self.symbols: dict[str, Symbol] = {}
        self._declared: dict[str, tree.Variable] = {}
        self._ranges: dict[str, tree.Variable] = {}

    def declare(self, variable: tree.Variable) -> None:
        (self._declared if variable.count is None else self._ranges)[variable.name] = variable

    def find(self, name: str) -> Symbol | None:
        if name not in self.symbols:
            variable = self._declared.get(name) or self._in_range(name)
            if variable is None:
                return self.parent.find(name) if self.parent else None
            self.symbols[name] = self.create(variable)
        return self.symbols[name]

    def _in_range(self, name: str) -> tree.Variable | None:
        for digits in range(1, 10):
            stem, number = name[:-digits], name[-digits:]
            if not number.isdigit():
                break
            variable = self._ranges.get(stem)
            if variable and int(number) < (variable.count or 0) and str(int(number)) == number:
                return variable
        return None
