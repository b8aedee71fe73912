"""Counts bytes with 64-byte registers, where the processor can compress one.

A level's upper two bits choose one of four lists. Its lower six become a 64-bit word with that one bit set:

    level 0b10_000011    ->    list 2, word ...00001000

So a list's counts are the sums of its words' bits, position by position, and carry-save adders take those for eight
words at once. The time does not depend on the levels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lanewise import lang
from lanewise.lang import Pointer, Value, Var, i32, i64, u8, u16, u64

LANES = 64
_LISTS = 4
_LIST_LEVELS = 64
_DIGITS = 4
_GROUP = 8 << _DIGITS
"""The levels that give one register of carries out of the highest digit."""
MOST_PIXELS = 8192
"""Between `clear` and `add_to`. The lists stay in the first cache, and a byte can count their groups."""
_LIST_BYTES = MOST_PIXELS + 2 * _GROUP


def is_available() -> bool:
    return lang.target().has("avx512vbmi2")


class Counter:
    def __init__(self) -> None:
        self._lists = lang.local(u8, _LISTS * _LIST_BYTES, align=64)
        self._lengths = [lang.var(i64, 0) for _ in range(_LISTS)]

    def clear(self) -> None:
        for length in self._lengths:
            length.value = 0

    def take(self, levels: Value, count: Value | int = LANES) -> None:
        """Lists the first `count` of a register of levels."""
        is_used = lang.iota(levels.type) < u8(count)
        for number, length in enumerate(self._lengths):
            belongs = ((levels & -_LIST_LEVELS) == number * _LIST_LEVELS) & is_used
            (self._lists + number * _LIST_BYTES + length.value).store(lang.compress(levels, belongs))
            length.value += lang.count_true(belongs)

    def add_to(self, totals: Pointer) -> None:
        """Adds the listed levels' counts to 256 i32."""
        lengths = lang.local(i64, _LISTS)
        lengths.store(i64.x(_LISTS)([length.value for length in self._lengths]))
        with lang.loop(_LISTS) as number, lang.when(lengths[number] > 0):
            _count_list(self._lists + number * _LIST_BYTES, lengths[number], totals + number * _LIST_LEVELS)


def _count_list(levels: Pointer, length: Value, totals: Pointer) -> None:
    # Level 0 fills the last group, and is taken off again.
    (levels + length).store(u8.x(_GROUP + 8)(0))
    totals[0] -= (-length & (_GROUP - 1)).to(i32)
    digits = [lang.var(u64.x(8), 0) for _ in range(_DIGITS)]
    carried = [lang.var(u8.x(LANES), 0) for _ in range(8)]
    with lang.loop(0, length, _GROUP) as first:

        def words(number: int) -> Value:
            # A shift takes the low six bits of each lane, so a load one byte later gives eight other levels.
            one_hot: Value = u64.x(8)(1) << (levels + first + (number // 8 * LANES + number % 8)).cast(u64).load(8)
            return one_hot

        carries = _add_words(words, 0, digits)
        for bit, count in enumerate(carried):
            count.value += _bit_of_each_byte(carries, bit)
    sums = []
    for bit, count in enumerate(carried):
        rest = sum(_bit_of_each_byte(digit.value, bit) << place for place, digit in enumerate(digits))
        wide = (count.value.to(u16) << _DIGITS) + u8.x(LANES)(rest).to(u16)
        while wide.lanes > 8:
            lower, upper = lang.split(wide, 2)
            wide = lower + upper
        sums.append(wide)
    totals.store(totals.load(_LIST_LEVELS) + lang.interleave(*sums).to(i32))


def _add_words(words: Callable[[int], Value], first: int, digits: Sequence[Var]) -> Value:
    """Adds `2 ** len(digits)` registers of words to each bit's binary count, and returns the carries out of it."""
    if not digits:
        return words(first)
    *lower, digit = digits
    a, b = (_add_words(words, first + (half << len(lower)), lower) for half in (0, 1))
    c = digit.value
    digit.value = a ^ b ^ c
    carries: Value = (a & b) | ((a | b) & c)
    return carries


def _bit_of_each_byte(words: Value, bit: int) -> Value:
    bits: Value = (words >> bit).view(u8) & 1
    return bits
