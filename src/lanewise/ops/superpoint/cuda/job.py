"""What SuperPoint's GPU kernels share. A grid's x is the image, and each image has its own part of the scratch."""

from __future__ import annotations

from typing import Any

from lanewise import lang, ptx
from lanewise.authoring.device import DeviceCall
from lanewise.lang import Pointer, Value, i32, i64, u32, u64
from lanewise.ops.superpoint.equations import CELL
from lanewise.ops.superpoint.settings import Head, Settings

LANES = 32

POINTS, SPARE, REST = range(3)
"""The lists of keys: the points, room to merge a list, and the greedy profile's undecided candidates."""

Counters = lang.Record(lengths=lang.Array(u32, 3), dropped=u32)
"""Each image's, at the start of the scratch."""

Listing = lang.Record(counted=u32, source=u32, target=u32, run=u32, best=u32)
"""The keys that a step works on: whose length they have, the list that holds them, and the one that it fills.

Runs of `run` keys are in order. Only the `best` least keys matter.
"""

Constants = lang.Record(
    **Settings.fields, first_image=i64, image_bytes=i64, marks=i64, keys=i64, lists_rest=i32, listing=Listing
)


class Job:
    """The decoding of this block's image."""

    def __init__(self, call: DeviceCall) -> None:
        self.call, self.image = call, ptx.sreg("%ctaid.x").to(i64)
        self.plan: Any = call.constants(Constants)
        self.width, self.height = (CELL * cells.to(i32) for cells in (self.plan.columns, self.plan.rows))
        self.counters = call.scratch.cast(Counters)[self.image]
        self._memory = call.scratch.offset(self.plan.first_image + self.image * self.plan.image_bytes)

    def head(self, number: int, dtype: str) -> Head:
        origin = self.call.input(number, lang.element_type(dtype)).at(self.image).as_constant()
        return Head(origin, self.plan.heads[number])

    def heat(self, x: Value, y: Value) -> Pointer:
        """The bits of a pixel's probability while it is a candidate, which keep their order as i32. Otherwise 0."""
        return self._memory.cast(i32) + (y * self.width + x)

    def marks(self, word: Value, y: Value) -> Pointer:
        """A bit for each of 32 pixels of a row: whether the last round kept it."""
        return self._memory.offset(self.plan.marks).cast(u32) + (y * ((self.width + (LANES - 1)) // LANES) + word)

    def keys(self, number: Value | int) -> Pointer:
        return self._memory.offset(self.plan.keys).cast(u64) + i64(number) * (self.width * self.height).to(i64)

    def append(self, number: int, key: Value, is_wanted: Value) -> Value:
        """Add a whole warp's wanted keys to a list with one atomic. Returns how many there are."""
        votes, first = ptx.warp.ballot(is_wanted), lang.var(u32)
        count = lang.count_ones(votes)
        with lang.when(votes != 0):
            with lang.when(ptx.warp.lane() == 0):
                first.value = lang.atomic_update(self.counters.lengths + number, "add", count, order="relaxed")
            place = ptx.warp.shuffle(first.value, 0) + ptx.warp.rank(votes)
            with lang.when(is_wanted):
                self.keys(number)[place] = key
        return count

    def count_dropped(self, is_dropped: Value) -> None:
        with lang.when(is_dropped, likely=False):
            lang.atomic_update(self.counters.pointer_to("dropped"), "add", 1, order="relaxed")
