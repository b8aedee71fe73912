"""The heat map's cells and windows. A mask of a cell has bit `8 * y + x` for each of its pixels."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from lanewise import lang
from lanewise.lang import Pointer, Value, f32, i32, i64, u64
from lanewise.ops.superpoint.cpu.image import HostImage
from lanewise.ops.superpoint.equations import CELL, unpack_position
from lanewise.ops.superpoint.scratch import LANES

_SUPPRESSED = -(1 << 31)


class Heat(NamedTuple):
    """Probabilities as their i32 bits, with zeros wherever a window reaches beyond the canvas."""

    origin: Pointer
    pitch: Value
    radius: Value

    @classmethod
    def of(cls, image: HostImage) -> Heat:
        return cls(image.shared("heat", i32), image.constants.pitch, image.constants.radius)

    def at(self, position: Value) -> Pointer:
        x, y = unpack_position(position)
        return self.origin + (y * self.pitch + x)

    def probability(self, position: Value) -> Value:
        probability: Value = abs(self.at(position).cast(f32)[0])
        return probability

    def above(self, corner: Value, threshold: Value) -> Value:
        """The mask of a cell's pixels that are above the threshold and not suppressed."""
        return lang.bitmask(self._rows(self.at(corner), CELL) > threshold)

    def above_and_unbeaten(self, corner: Value, threshold: Value) -> tuple[Value, Value]:
        """`above`, and the mask of the pixels that no neighbour beats. Only these can be the maximum of a window."""
        # As many rows at a time as the registers hold.
        height = CELL if lang.native_lanes(i32) > CELL else CELL // 2
        above, unbeaten = lang.var(u64, 0), lang.var(u64, 0)
        with lang.loop(0, CELL, height) as top:
            first = self.at(corner) + top * self.pitch
            rows = [first + y * self.pitch for y in range(-1, height + 1)]
            across = [functools.reduce(lang.maximum, [(row + x).load(CELL) for x in (-1, 0, 1)]) for row in rows]
            around = lang.concat(*(functools.reduce(lang.maximum, across[y : y + 3]) for y in range(height)))
            own = self._rows(first, height)
            above.value |= lang.bitmask(own > threshold) << (CELL * top).to(u64)
            unbeaten.value |= lang.bitmask(own == around) << (CELL * top).to(u64)
        return above.value, lang.select(self.radius > 0, unbeaten.value, ~u64(0))

    def _rows(self, first: Pointer, count: int) -> Value:
        return lang.concat(*((first + y * self.pitch).load(CELL) for y in range(count)))

    def is_maximum(self, position: Value) -> Value:
        is_beaten = lang.var(lang.boolean, False)
        own = self.at(position)[0]
        with self._strips(position) as (top, inside):
            highest = lang.var(top.load(LANES))
            with lang.loop(1, 2 * self.radius, 2) as y:
                pair = lang.maximum(*((top + (y + k) * self.pitch).load(LANES) for k in range(2)))
                highest.value = lang.maximum(highest.value, pair)
            is_beaten.value |= lang.any_true(inside & (highest.value > own))
        result: Value = ~is_beaten.value
        return result

    def suppress(self, position: Value) -> None:
        with self._strips(position) as (top, inside):
            signs = lang.select(inside, i32(_SUPPRESSED), 0)
            with lang.loop(2 * self.radius + 1) as y:
                row = top + y * self.pitch
                row.store(row.load(LANES) | signs)

    def restore(self, height: Value) -> None:
        """Undo every suppression."""
        with lang.loop(0, height * self.pitch, LANES) as k:
            (self.origin + k).store((self.origin + k).load(LANES) & ~_SUPPRESSED)

    @lang.block
    def _strips(self, position: Value) -> Iterator[tuple[Pointer, Value]]:
        """Run the block for each upright strip of a window: its top row, and which lanes are in the window."""
        side = 2 * self.radius + 1
        corner = self.at(position) - self.radius * (self.pitch + 1)
        with lang.loop(i64(0), side, LANES) as x:
            yield corner + x, lang.iota(i32.x(LANES)) < (side - x).to(i32)
