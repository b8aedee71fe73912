"""The antialiased filters: Pillow's, PyTorch's and `area`. Both passes multiply and add their taps two at a time.

A pair is pixels 2k and 2k + 1 of a row, or rows 2k and 2k + 1 of a column, as two i16 in a 32-bit lane. The horizontal
pass takes a strip of rows (see `strips`), and leaves them in a ring as pairs of rows, which the vertical pass reads.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Ptr, Value, i16, i32, i64, u8, u32
from lanewise.stages.pixels import filters
from lanewise.stages.pixels.cpu import strips
from lanewise.stages.pixels.cpu.down_first import DownFirst
from lanewise.stages.pixels.cpu.rows import (
    MARGIN,
    MOST_LANES,
    ZERO_INDEX,
    Picture,
    Room,
    Scratch,
    Write,
    block_lanes,
    column_order,
    greatest,
    least,
    round_up,
)
from lanewise.stages.pixels.cpu.source import OpenRows
from lanewise.stages.pixels.cpu.strips import MOST_STRIP_ROWS, strip_rows
from lanewise.stages.pixels.cpu.weights import (
    TABLE_LANES,
    TapsRecord,
    WeightedSum,
    half_level,
    in_every_lane,
    largest_weight,
    levels_of,
    limb_count,
    tabulate,
)
from lanewise.stages.pixels.frames import MAX_SIDE

# Beyond this, keeping resized rows for the next output row is worth less than the cache that they would take.
_RING_BYTES = 1 << 20
_MOST_RING_ROWS = 256
# The columns that the horizontal pass finishes together. Their sums for one row fill 16 bytes, and a table has two.
_GROUP = 4


def scratch_parts(filter: filters.Filter, room: Room) -> dict[str, Any]:
    # The more columns a picture is resized to, the fewer taps each has.
    diameter = max(filter.diameter, 4)
    most_weights = 2 * MOST_LANES * room.column_taps + diameter * room.region_width + (diameter + 6) * room.columns
    weight_bytes = i16.size * limb_count(filter)
    source_row_bytes = room.source_row_bytes if filter.may_go_down_first else 0
    return strips.scratch_parts(room) | {
        "column_taps": room.columns // TABLE_LANES * TapsRecord.size,
        "column_weights": weight_bytes * least(room.columns * (room.column_taps + 2), most_weights),
        "row_weights": weight_bytes * TABLE_LANES * (least(room.taps, MAX_SIDE) + 2),
        "ring": _ring_rows(room.taps, room) // 2 * (2 * room.resized_row_bytes + 64),
        "sums": 4 * greatest(room.channels * room.columns, source_row_bytes),
        "strip_rows": MOST_STRIP_ROWS * _strip_row_bytes(room),
    }


def _strip_row_bytes(room: Room) -> Any:
    """No tap lies beyond the region, so a row needs no room for them."""
    return room._replace(taps=0).source_row_bytes


def _ring_rows(taps: Any, room: Room) -> Any:
    """The resized rows to keep for so many taps along y: a power of two, and at least two strips."""
    affordable = _RING_BYTES // room.resized_row_bytes
    rows = least(least(taps + MOST_STRIP_ROWS + 2, affordable), _MOST_RING_ROWS)
    mask = greatest(rows, 2 * MOST_STRIP_ROWS) - 1
    for shift in (1, 2, 4):
        mask |= mask >> shift
    return mask + 1


class ManyTapRows:
    def __init__(self, filter: filters.Filter, picture: Picture, scratch: Scratch, open_source: OpenRows) -> None:
        self._filter = filter
        self._picture = picture
        self._scratch = scratch
        self._grows = filters.grows(picture.columns, picture.rows)
        self._x_bits = filter.bits(0, lambda: largest_weight(filter, picture.columns))
        self._y_bits = filter.bits(1, lambda: largest_weight(filter, picture.rows))
        self._pair_weights = limb_count(filter) * TABLE_LANES
        """The i32 from one pair's weights to the next's."""
        self._first, self._columns = self._tabulate_columns()
        self._source = open_source(self._first, self._columns)
        self._channels = len(self._source.layout.components)
        self._strip_axis = picture.rows
        """From the rows that the horizontal pass takes to the picture's."""
        if filter.may_go_down_first:
            # The strips' rows are then already resized along y, and the second vertical pass only picks them.
            self._goes_down_first = filters.goes_down_first(picture.columns, picture.rows)
            rows = lang.select(self._goes_down_first, picture.rows.scaled, picture.rows.source)
            self._strip_axis = filters.Axis(rows, picture.rows.scaled)
        # Slots beyond this picture's own taps would only spread its rows over more of the processor's cache.
        shrink = lang.ceil_div(self._strip_axis.source, picture.rows.scaled).to(i64)
        self._slots = _ring_rows(least(filter.most_taps(shrink), scratch.room.taps), scratch.room) // strip_rows()
        self._block_registers = 2 * self._channels
        self._level_bytes = 2 if filter.fraction_bits else 1
        """Of a level between the passes."""
        register = i16.x(block_lanes())
        self._ring = scratch.part("ring", register)
        # An odd number of cache lines, so that a column's pairs use different sets of the cache.
        self._pair_pitch = round_up(picture.visible.blocks * (self._block_registers * register.size), 64) | 64
        self._strip_in_slot = lang.local(i64, _MOST_RING_ROWS // strip_rows())
        with lang.loop(self._slots) as slot:
            self._strip_in_slot[slot] = -1
        self._row_taps = lang.local(TapsRecord)[0]
        self._tabulated_rows = lang.var(i32, -1)
        self._resize_strip = lang.function(self._along_x)

    def _tabulate_columns(self) -> tuple[Value, Value]:
        """Returns the first source column that is read, and how many are. The tables count from that column."""
        filter, picture, visible = self._filter, self._picture, self._picture.visible
        records = self._scratch.part("column_taps", TapsRecord)
        weights = self._scratch.part("column_weights", i32)
        first, reach, used = lang.var(i32), lang.var(i32), lang.var(i64)
        tables = block_lanes() // TABLE_LANES
        with lang.loop(visible.blocks * tables) as number:
            offset = visible.offset(number // tables) + number % tables * TABLE_LANES
            shown = lang.minimum(lang.iota(i32.x(TABLE_LANES)) + offset.to(i32), (visible.pixels - 1).to(i32))
            taps = filter.taps(shown + picture.first_column, picture.columns, self._x_bits, self._grows)
            first.value = lang.select(number == 0, taps.start[0], first.value)
            taps = taps._replace(start=taps.start - first.value)
            reach.value = lang.maximum(reach.value, filters.largest(taps.start + taps.length))
            record = records[number]
            tabulate(filter, taps, record, weights + used.value)
            record.offsets.store(strips.pair_offset(taps.start, self._scratch.room.channels))
            record.weights = used.value
            used.value += record.pairs * self._pair_weights
        return first.value, reach.value

    def _weights(self, first: Pointer, pair: Value) -> list[Value]:
        """Each limb of one column's or row's weights for a pair, in every lane."""
        limbs = range(limb_count(self._filter))
        return [in_every_lane(first[pair * self._pair_weights + limb * TABLE_LANES]) for limb in limbs]

    def _strip_of_rows(self, number: Value) -> Pointer:
        """The addresses of a strip's rows. Those beyond the last repeat it."""
        rows = strips.row_list()
        # Rows that are narrower than the scratch allows lie closer together.
        pitch = lang.minimum(round_up(self._source.size + 2 * MARGIN, 64), _strip_row_bytes(self._scratch.room))
        if self._filter.may_go_down_first:
            down = DownFirst(self._filter, self._picture, self._source, self._scratch, number * strip_rows())
            with lang.when(self._goes_down_first):
                down.prepare()
        with lang.loop(i64(strip_rows())) as k:
            y = lang.minimum(number * strip_rows() + k, self._strip_axis.source.to(i64) - 1)
            buffer = self._scratch.piece("strip_rows", k, pitch).offset(MARGIN)
            if self._filter.may_go_down_first:
                with lang.when(self._goes_down_first):
                    down.resize_row(k, buffer)
                    rows[k] = buffer
                    lang.next_iteration()
            rows[k] = self._source.row_in(y, buffer)
        return rows

    def _along_x(self, number: Value, resized: Pointer) -> None:
        """Resizes a strip into a slot of the ring."""
        strip = strips.Strip(self._source.layout, self._scratch, self._strip_of_rows(number), self._columns.to(i64))
        ahead = strips.Lookahead(self._source, (number + 1) * strip_rows()) if self._source.is_direct else None
        records = self._scratch.part("column_taps", TapsRecord)
        weights = self._scratch.part("column_weights", i32)
        groups = block_lanes() // _GROUP
        shift = self._x_bits - self._filter.fraction_bits
        finished = lang.local(u32.x(strip_rows()), groups * self._channels * self._level_bytes)
        with lang.loop(self._picture.visible.blocks) as block:
            with lang.loop(i64(groups)) as group:
                record = records[(block * groups + group) >> 1]
                lane = (group & 1) * _GROUP
                strip.cover(record.starts[lane].to(i64), record.stops[lane + (_GROUP - 1)].to(i64))
                pixels = [strip.at((record.offsets + lane)[column].to(i64)) for column in range(_GROUP)]
                sums = self._sums_along_x(
                    pixels, weights + (record.weights + lane), record.pairs, half_level(shift), ahead
                )
                for channel, (a, b, c, d) in enumerate(zip(*sums, strict=True)):
                    left, right = levels_of(a, b, shift, clip=False), levels_of(c, d, shift, clip=False)
                    # Narrowing clips the levels, and halves what `_store_block` must move.
                    parts = [lang.narrow_blocks(left, right, u8)] if self._level_bytes == 1 else [left, right]
                    for part, levels in enumerate(parts):
                        finished[(group * self._channels + channel) * self._level_bytes + part] = levels.view(u32)
            self._store_block(finished, resized + block * self._block_registers)

    def _store_block(self, finished: Pointer, target: Pointer) -> None:
        """From each group's levels to a lower and an upper register for each pair of rows.

        `narrow_blocks` will take four lanes from the lower, four from the upper, and so on.
        """
        groups = [column // _GROUP for column in column_order()[::_GROUP]]
        with lang.loop(i64(self._channels)) as channel:
            for half in (0, 1):
                found = [finished + (group * self._channels + channel) * self._level_bytes for group in groups[half::2]]
                parts = [strips.transposed_blocks([each[part] for each in found]) for part in range(self._level_bytes)]
                pairs = [pair for quad in zip(*parts, strict=True) for pair in _pairs_of_rows(quad)]
                for number, levels in enumerate(pairs):
                    (target + (2 * channel + half)).offset(number * self._pair_pitch)[0] = levels.view(i16)

    def _sums_along_x(
        self, pixels: list[Pointer], weights: Pointer, pairs: Value, half: Value, ahead: strips.Lookahead | None
    ) -> list[list[Value]]:
        """For each column of a group, each channel's sums. One loop takes as many columns as the registers hold."""
        # NEON has as many registers as avx512, but each of its sums takes two.
        accumulators = 12 if lang.native_lanes(u8) == 64 else 6
        together = min(accumulators // (self._channels * limb_count(self._filter)), _GROUP)
        together = 1 << (together.bit_length() - 1)
        # A column has about `diameter / 2` pairs for each source pixel, so this keeps pace with the transposing.
        pace = round_up(
            lang.ceil_div(2 * together * strip_rows() * self._source.layout.step, self._filter.diameter), 32
        )
        totals = []
        for first in range(0, _GROUP, together):
            sums = [[WeightedSum(self._filter, half) for _ in range(self._channels)] for _ in range(together)]
            if ahead:
                ahead.turn_at_row_end()
            with lang.loop(pairs) as pair:
                if ahead:
                    ahead.advance(pace)
                for column, of_column in enumerate(sums, first):
                    limbs = self._weights(weights + column, pair)
                    for channel, each in enumerate(of_column):
                        each.add((pixels[column] + pair * self._channels)[channel], limbs)
            totals += [[each.total for each in of_column] for of_column in sums]
        return totals

    def _pair_of_rows(self, pair: Value) -> Pointer:
        """A pair of rows that are resized along x: for each block and channel, its lower and upper half."""
        if self._source.is_padded:
            first, last = (row.to(i64) for row in self._source.distinct_rows)
            distinct = lang.clamp(pair, (first - 1) >> 1, (last + 1) >> 1)
            pair = lang.select(self._goes_down_first, pair, distinct) if self._filter.may_go_down_first else distinct
        pairs = strip_rows() // 2
        number = pair // pairs
        slot = number & (self._slots - 1)
        resized = self._ring.offset(slot * pairs * self._pair_pitch)
        with lang.when(self._strip_in_slot[slot] != number):
            self._resize_strip(number, resized)
            self._strip_in_slot[slot] = number
        return resized.offset(pair % pairs * self._pair_pitch)

    def _taps_of_row(self, index: Value) -> tuple[Value, Value, Pointer]:
        """The row's first pair, the number of its pairs, and their weights."""
        record, weights = self._row_taps, self._scratch.part("row_weights", i32)
        first = index & -TABLE_LANES
        with lang.when(self._tabulated_rows.value != first):
            self._tabulated_rows.value = first
            indices = lang.minimum(lang.iota(i32.x(TABLE_LANES)) + first, self._strip_axis.scaled - 1)
            taps = self._filter.taps(indices, self._strip_axis, self._y_bits, self._grows)
            tabulate(self._filter, taps, record, weights)
        lane = index - first
        start = record.starts[lane].to(i64) >> 1
        stop = (record.stops[lane].to(i64) + 1) >> 1
        return start, stop - start, weights + lane

    def draw_row(self, index: Value, write: Write) -> None:
        """A row with more taps than the ring holds is summed in turns."""
        start, pairs, weights = self._taps_of_row(index)
        shift = self._y_bits + self._filter.fraction_bits
        earlier = self._scratch.part("sums", i32.x(strip_rows()))
        rows = lang.local(Ptr[self._ring.type.pointee], _MOST_RING_ROWS // 2)
        most = (self._slots - 1) * (strip_rows() // 2)

        def sums(done: Value, count: Value, block: Value) -> list[Value]:
            first = block * self._block_registers
            found = [WeightedSum(self._filter, half_level(shift)) for _ in range(self._block_registers)]
            with lang.when(done > 0, likely=False):
                for register, each in enumerate(found):
                    each.start_at((earlier + first)[register])
            with lang.loop(count) as pair:
                limbs = self._weights(weights, done + pair)
                for register, each in enumerate(found):
                    each.add((rows[pair] + first)[register], limbs)
            return [each.total for each in found]

        def levels(done: Value, count: Value, block: Value) -> list[Value]:
            totals = sums(done, count, block)
            return [levels_of(lower, upper, shift) for lower, upper in zip(totals[::2], totals[1::2], strict=True)]

        with lang.loop(0, pairs, most) as done:
            count = lang.minimum(pairs - done, most)
            with lang.loop(count) as pair:
                rows[pair] = self._pair_of_rows(start + done + pair)
            with lang.when(done + count == pairs):
                write(functools.partial(levels, done, count))
            with lang.otherwise(), lang.loop(self._picture.visible.blocks) as block:
                for k, total in enumerate(sums(done, count, block)):
                    earlier[block * self._block_registers + k] = total


def _pairs_of_rows(parts: Sequence[Value]) -> list[Value]:
    """Four columns' i16 levels for the even and the odd pairs of rows, from one register of u8 or two of i16.

    Each 16-byte block has four rows:

        a01 a23 b01 b23 c01 c23 d01 d23        even     a01 b01 c01 d01
                                               odd      a23 b23 c23 d23
    """
    if len(parts) == 1:
        levels = parts[0].view(u8)
        even = [at for column in range(_GROUP) for row in (0, 1) for at in (4 * column + row, ZERO_INDEX)]
        masks = [levels.type([at + first for at in even] * (levels.lanes // 16)) for first in (0, 2)]
        return [lang.lookup_blocks(levels, mask) for mask in masks]
    both = lang.concat(*parts)
    lanes = both.lanes // 2
    blocks = range(0, lanes, 4)
    return [lang.shuffle(both, [at + odd + k for at in blocks for k in (0, 2, lanes, lanes + 2)]) for odd in (0, 1)]
