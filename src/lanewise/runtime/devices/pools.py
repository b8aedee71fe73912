"""`Pool`: keeps dropped blocks for reuse, because the driver's own calls to allocate and free wait for the GPU."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

_MOST_BLOCKS = 64


class Block(NamedTuple):
    address: int
    size: int
    was_lent: bool = False
    """Whether another library has had it, and so may have left work on it in a stream that we do not know."""


class Pool:
    """It takes no lock, since a finalizer can give a block back on any thread at any moment."""

    def __init__(
        self, allocate: Callable[[int], int], free: Callable[[int], None], settle: Callable[[], None], spare_bytes: int
    ) -> None:
        self._allocate, self._free, self._settle, self._spare_bytes = allocate, free, settle, spare_bytes
        self._spare: list[Block] = []

    def take(self, size: int) -> Block:
        size = max(size, 1)
        if size <= self._spare_bytes:
            # Four sizes to a doubling waste at most a fifth, and let frames of nearly one size share blocks.
            size += -size % (1 << max(size.bit_length() - 3, 9))
        for block in reversed(self._spare.copy()):
            if block.size == size and self._claim(block):
                if block.was_lent:
                    self._settle()
                return Block(block.address, size)
        try:
            return Block(self._allocate(size), size)
        except MemoryError:
            self._trim(0)
            return Block(self._allocate(size), size)

    def give_back(self, block: Block) -> None:
        if block.size > self._spare_bytes:
            self._free(block.address)
        else:
            self._spare.append(block)
            self._trim(self._spare_bytes)

    def _claim(self, block: Block) -> bool:
        with suppress(ValueError):
            self._spare.remove(block)
            return True
        return False

    def _trim(self, most_bytes: int) -> None:
        while (spare := self._spare.copy()) and (
            len(spare) > _MOST_BLOCKS or sum(block.size for block in spare) > most_bytes
        ):
            if self._claim(spare[0]):
                self._free(spare[0].address)
