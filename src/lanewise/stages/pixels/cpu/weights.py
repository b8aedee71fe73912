"""The antialiased filters' weights as pairs of i16, and the sums that they weight."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Value, Var, f64, i16, i32, i64, u16
from lanewise.stages.pixels import filters
from lanewise.stages.pixels.cpu.strips import strip_rows

# A weight of more bits than an i16 holds is two limbs, `fine + (coarse << 11)`.
_FINE_BITS = 11
# The taps of so many columns or rows are computed together.
TABLE_LANES = 8

_Lanes = lang.Array(i32, TABLE_LANES)
# `offsets` are the `strips.pair_offset` of the starts, and `weights` is where the first of theirs lies.
TapsRecord = lang.Record(starts=_Lanes, stops=_Lanes, offsets=_Lanes, weights=i64, pairs=i64)


def limb_count(filter: filters.Filter) -> int:
    return 1 if filter.fits_weights_to_i16 else 2


def paired_limbs(filter: filters.Filter, even: Value, odd: Value) -> list[Value]:
    """Each limb of two i32 weights, side by side in an i32."""
    limbs = [(even, odd)]
    if limb_count(filter) == 2:
        fine = (1 << _FINE_BITS) - 1
        limbs = [(even & fine, odd & fine), (even >> _FINE_BITS, odd >> _FINE_BITS)]
    return [(first & 0xFFFF) | (second << 16) for first, second in limbs]


def in_every_lane(pair: Value) -> Value:
    """An i32's two weights in every lane."""
    spread: Value = i32.x(strip_rows())(pair).view(i16)
    return spread


class WeightedSum:
    """A register of weighted sums. Each limb has its own until the end.

    NEON adds a product to its lane in one instruction, but not a pair's. So there the lanes pair up at the end.
    """

    def __init__(self, filter: filters.Filter, start: Value) -> None:
        self._is_paired = lang.target().family != "arm"
        vector = i32.x(strip_rows() * (1 if self._is_paired else 2))
        self._limbs: list[Var] = [lang.var(vector, 0) for _ in range(limb_count(filter))]
        self.start_at(i32.x(strip_rows())(start))

    def start_at(self, sums: Value) -> None:
        """Comes before the first `add`."""
        self._limbs[0].value = sums if self._is_paired else lang.interleave(sums, sums.type(0))

    def add(self, pairs: Value, weights: Sequence[Value]) -> None:
        for limb, weight in zip(self._limbs, weights, strict=True):
            limb.value += lang.multiply_add_pairs(pairs, weight) if self._is_paired else pairs.to(i32) * weight.to(i32)

    @property
    def total(self) -> Value:
        fine, *coarse = (limb.value for limb in self._limbs)
        total: Value = fine + (coarse[0] << _FINE_BITS) if coarse else fine
        if not self._is_paired:
            even, odd = lang.deinterleave(total, 2)
            total = even + odd
        return total


def _shifted(sums: Value, shift: Value | int) -> Value:
    return sums >> (sums.type(shift) if isinstance(shift, Value) else shift)


def levels_of(lower: Value, upper: Value, shift: Value | int, *, clip: bool = True) -> Value:
    """From two registers of i32 sums, which already hold the half that rounds them."""
    levels = lang.narrow_blocks(_shifted(lower, shift), _shifted(upper, shift), u16 if clip else i16)
    return lang.minimum(levels, 255).view(i16) if clip else levels


def half_level(shift: Value | int) -> Value:
    """What a sum starts at, so that the shift rounds it."""
    half: Value = i32(1) << (shift - 1)
    return half


def largest_weight(filter: filters.Filter, axis: filters.Axis) -> Value:
    largest = lang.var(f64.x(TABLE_LANES), 0)
    with lang.loop(i32(0), axis.scaled, TABLE_LANES) as first:
        indices = lang.minimum(lang.iota(i32.x(TABLE_LANES)) + first, axis.scaled - 1)
        largest.value = lang.maximum(largest.value, filter.peak(indices, axis))
    return filters.largest(largest.value)


def tabulate(filter: filters.Filter, taps: filters.Taps, record: Any, weights: Pointer) -> None:
    """Fills a `TapsRecord` record, and from `weights` on a vector of i32 for each pair and limb.

    A lane whose first tap is odd starts with a weight of 0, and all lanes get the same number of pairs.
    """
    skipped = taps.start & 1
    pairs = (filters.largest(taps.length + skipped) + 1) >> 1
    record.starts.store(taps.start)
    record.stops.store(taps.start + taps.length)
    record.pairs = pairs.to(i64)
    with lang.loop(pairs) as pair:
        k = 2 * pair - skipped
        even = lang.select(k >= 0, taps.weight(k), 0)
        for limb, both in enumerate(paired_limbs(filter, even, taps.weight(k + 1))):
            (weights + (pair * limb_count(filter) + limb) * TABLE_LANES).store(both)
