"""The vertical pass of Pillow's filters where it comes first (`filters.goes_down_first`), on the source's rows."""

from __future__ import annotations

from lanewise import lang
from lanewise.lang import Pointer, Ptr, Value, f64, i32, i64, u8
from lanewise.stages.pixels import filters
from lanewise.stages.pixels.cpu.rows import Picture, Scratch
from lanewise.stages.pixels.cpu.source import SourceRows
from lanewise.stages.pixels.cpu.strips import Lookahead, strip_rows
from lanewise.stages.pixels.cpu.weights import (
    TABLE_LANES,
    WeightedSum,
    half_level,
    in_every_lane,
    levels_of,
    limb_count,
    paired_limbs,
)

# The rows that are read abreast. A processor cannot follow so many by itself.
_MOST_ROWS = 32
_BYTES_AHEAD = 192


class DownFirst:
    """Resizes the source along y, into the rows of one strip. They have the layout of the source's."""

    def __init__(
        self, filter: filters.Filter, picture: Picture, source: SourceRows, scratch: Scratch, first_row: Value
    ) -> None:
        self._filter = filter
        self._axis = picture.rows
        self._source = source
        self._earlier = scratch.part("sums", i32.x(strip_rows()))
        self._first_row = first_row.to(i32)
        self._totals = lang.local(f64, strip_rows())

    def _taps(self, index: Value, total: Value | None = None) -> filters.Taps:
        index = lang.minimum(index, self._axis.scaled - 1)
        return self._filter.taps(index, self._axis, self._filter.y_bits, lang.boolean(False), total)

    def prepare(self) -> None:
        """Comes before the first row."""
        self._totals.store(self._taps(lang.iota(i32.x(strip_rows())) + self._first_row).total)

    def resize_row(self, number: Value, resized: Pointer) -> None:
        """A row with many taps, or whose source rows must be staged, is summed in turns."""
        source = self._source
        taps = self._taps(self._first_row + number.to(i32), self._totals[number])
        if source.is_padded:
            taps = _folded(taps, *source.distinct_rows)
        rows = lang.local(Ptr[u8], _MOST_ROWS)
        ahead = Lookahead(source, (taps.start + taps.length).to(i64)) if source.is_direct else None
        done = lang.var(i32, 0)
        with lang.loop_while(lambda: done.value < taps.length):
            count = lang.var(i32, 0)
            with lang.loop_while(lambda: (count.value < _MOST_ROWS) & (done.value + count.value < taps.length)):
                tap = done.value + count.value
                pair = [source.row((taps.start + lang.minimum(tap + k, taps.length - 1)).to(i64), k) for k in (0, 1)]
                rows[count.value], rows[count.value + 1] = pair
                count.value += 2
                lang.exit_loop(source.is_staged(pair[0], 0) | source.is_staged(pair[1], 1))
            weights = self._weights(taps, done.value, count.value)
            is_first = done.value == 0
            done.value += count.value
            is_last = done.value >= taps.length
            self._add_rows(rows, weights, count.value.to(i64) >> 1, resized, (is_first, is_last), ahead)

    def _weights(self, taps: filters.Taps, first: Value, count: Value) -> list[Pointer]:
        """For each limb, the paired weights of so many taps."""
        limbs = [lang.local(i32, _MOST_ROWS // 2) for _ in range(limb_count(self._filter))]
        # Folded taps come one at a time.
        is_scalar = self._source.is_padded
        with lang.loop(i32(0), count >> 1, 1 if is_scalar else TABLE_LANES) as pair:
            even = first + 2 * (pair if is_scalar else lang.iota(i32.x(TABLE_LANES)) + pair)
            paired = paired_limbs(self._filter, taps.weight(even), taps.weight(even + 1))
            for limb, both in zip(limbs, paired, strict=True):
                (limb + pair).store(both)
        return limbs

    def _add_rows(
        self,
        rows: Pointer,
        weights: list[Pointer],
        pairs: Value,
        resized: Pointer,
        turn: tuple[Value, Value],
        ahead: Lookahead | None,
    ) -> None:
        is_first, is_last = turn
        bits = self._filter.y_bits
        lanes = lang.native_lanes(u8)
        with lang.loop(0, self._source.size, lanes) as x:
            sums = [WeightedSum(self._filter, half_level(bits)) for _ in range(4)]
            kept = self._earlier + x // lanes * 4
            with lang.when(~is_first):
                for quarter, each in enumerate(sums):
                    each.start_at(kept[quarter])
            if ahead:
                ahead.turn_at_row_end()
            with lang.loop(pairs) as pair:
                if ahead:
                    # The next row of the result has `2 / diameter` new rows for each pair of this one's.
                    ahead.advance(2 * lanes // self._filter.diameter)
                limbs = [in_every_lane(limb[pair]) for limb in weights]
                places = [rows[2 * pair + k] + x for k in (0, 1)]
                for place in places:
                    place.offset(_BYTES_AHEAD).prefetch()
                mixed = lang.interleave_blocks(*(place.load(lanes) for place in places))
                for each, wide in zip(sums, (wide for half in mixed for wide in lang.widen_blocks(half)), strict=True):
                    each.add(wide, limbs)
            totals = [each.total for each in sums]
            with lang.when(is_last):
                left, right = (levels_of(totals[n], totals[n + 1], bits, clip=False) for n in (0, 2))
                (resized + x).store(lang.narrow_blocks(left, right, u8))
            with lang.otherwise():
                for quarter, total in enumerate(totals):
                    kept[quarter] = total


def _folded(taps: filters.Taps, first: Value, last: Value) -> filters.Taps:
    """The same taps for a source whose rows up to `first` are all alike, as are those from `last` on.

    Each run of like rows becomes one tap with their total weight, so a box far larger than the frame stays cheap.
    """
    start = lang.clamp(taps.start, first, last)
    length = lang.clamp(taps.start + taps.length - 1, first, last) - start + 1

    def weight(k: Value) -> Value:
        own = start + k - taps.start
        total = lang.var(i32)
        with lang.when(k < length):
            first_tap = lang.select(k == 0, 0, own)
            stop = lang.select(k == length - 1, taps.length, own + 1)
            with lang.loop(first_tap, stop) as tap:
                total.value += taps.weight(tap)
        result: Value = total.value
        return result

    return filters.Taps(start, length, weight)
