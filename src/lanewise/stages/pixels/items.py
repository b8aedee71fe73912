"""The table of items that one call draws. An item is a frame, a region of it, a flip and a place in the output.

Sizes, strides and addresses are data in the table, so one plan serves frames of any size that its scratch can hold.
"""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.authoring import PLACEMENT_FIELDS, Geometry, InvalidRequest
from lanewise.lang import Pointer, Value, f32, f64, i32, i64, u8, u64
from lanewise.stages import placement
from lanewise.stages.pixels.frames import MAX_SIDE, Frame
from lanewise.stages.stage import Stage, constant

MAX_TENSORS = 3

# Rows, columns, channels and images, as in `frames.Axes`.
_Axes = lang.Record(lengths=lang.Array(i64, 4), strides=lang.Array(i64, 4))
ItemRecord = lang.Record(
    # The head, which each call packs: the image of the output, and element zero of each of the frame's tensors.
    image=i64,
    addresses=lang.Array(u64, MAX_TENSORS),
    # The body, which like frames share.
    frame_width=i32,
    frame_height=i32,
    is_flipped=i64,
    placement=lang.Array(i32, len(PLACEMENT_FIELDS)),
    axes=lang.Array(_Axes, MAX_TENSORS),
    # The counts of black and white, for a source whose frames each have their own.
    window=lang.Array(f32, 2),
)
# By the number of the frame's tensors.
HEADS = {count: struct.Struct(f"<q{count}Q{8 * (MAX_TENSORS - count)}x") for count in range(MAX_TENSORS + 1)}
_BODIES = {count: struct.Struct(f"<2iq8i{8 * count}q{_Axes.size * (MAX_TENSORS - count)}x2f") for count in HEADS}
NO_PLACEMENT = (0,) * len(PLACEMENT_FIELDS)


def pack_body(frame: Frame, fields: Sequence[int], is_flipped: bool = False, window: Sequence[float] = (0, 1)) -> bytes:
    """An `ItemRecord` without its head. `fields` is a row of a placement tensor."""
    every_axis = sum(frame.axes, ())
    return _BODIES[len(frame.axes)].pack(frame.width, frame.height, is_flipped, *fields, *every_axis, *window)


def shrink_of(fields: Sequence[int]) -> int:
    """The most source pixels that a placement has for one resized pixel along either axis, rounded up."""
    _, _, width, height, _, _, scaled_width, scaled_height = fields
    return math.ceil(max(width / scaled_width, height / scaled_height)) if scaled_width else 1


def most_shrink(rule: placement.Rule, canvas: Sequence[Any], short_side: Any, max_side: Any, longest: int) -> Any:
    """No picture whose sides are at most `longest` has a greater `shrink_of`."""
    if rule.scaling == "pad":
        return 1
    least = min(short_side, max_side) if rule.scaling == "short_side" else min(canvas)
    if rule.scaling in ("letterbox", "short_side"):
        # Rounding down can halve the shorter side, from nearly 2 to 1.
        least = max(least // 2, 1)
    return lang.ceil_div(longest, least)


class Capacity(Stage):
    """The largest items that the CPU's scratch must hold. Whoever fills a table keeps within it."""

    frame_width: Any = constant(i64)
    region_width: Any = constant(i64)
    shrink: Any = constant(i64)
    """As `shrink_of` gives it."""


class Regions(Stage):
    """An input of boxes, int32 `[n, 4]`. Only the kernel sees them, so it checks each and places it on the canvas."""

    rule: placement.Rule
    port: Any = constant(i64)
    width: Any = constant(i64)
    """The canvas's."""
    height: Any = constant(i64)
    short_side: Any = constant(f64)
    max_side: Any = constant(f64)

    def capacity(self, frame_width: int) -> Capacity:
        """Room for the widest box, and for the one that is shrunk most."""
        shrink = most_shrink(self.rule, (self.width, self.height), self.short_side, self.max_side, MAX_SIDE)
        widest = self.width if self.rule.scaling == "pad" else MAX_SIDE
        return Capacity(frame_width=frame_width, region_width=widest, shrink=shrink)

    def faults(self, call: Any, number: Value) -> Iterator[tuple[Value, str]]:
        """Each condition on which a box is refused, and its message."""
        _, _, width, height = self._box(call, number)
        yield lang.maximum(width, height) > MAX_SIDE, f"regions has a box with a side above the limit of {MAX_SIDE}"
        if self.rule.scaling == "pad":
            message = "regions has a box larger than the canvas, which fit='pad' cannot hold; use fit='letterbox'"
            yield (width > self.width) | (height > self.height), message

    def place(self, call: Any, number: Value) -> list[Value]:
        """A box's row of the placement tensor."""
        x, y, width, height = self._box(call, number)
        source = lang.maximum(width, 1).to(f64), lang.maximum(height, 1).to(f64)
        canvas = self.width.to(f64), self.height.to(f64)
        scaled = placement.scaled_size(lang, self.rule, source, canvas, self.short_side, self.max_side)
        corner = [placement.offset(lang, self.rule, *sides) for sides in zip(scaled, canvas, strict=True)]
        is_empty = (width == 0) | (height == 0)
        placed = [lang.select(is_empty, 0, field.to(i32)) for field in (*corner, *scaled)]
        return [x, y, width.to(i32), height.to(i32), *placed]

    def _box(self, call: Any, number: Value) -> list[Value]:
        """The i32 corner, and the i64 width and height."""
        boxes = call.input(self.port, i32)
        x1, y1, x2, y2 = (boxes.at(number, column)[0] for column in range(4))
        width = lang.maximum(x2.to(i64) - x1.to(i64), 0)
        height = lang.maximum(y2.to(i64) - y1.to(i64), 0)
        return [x1, y1, width, height]


class Items(Stage):
    """What a call draws: `count` images of output 0.

    Without `own_record`, input 0 is the table, and its records hold the frames' addresses. Nothing in the call can
    check those, so no request leads to such a plan. With it, the table is that one record and the frame's tensors are
    the first inputs, which every call checks. That record then serves each image of the frame's batch axis.

    With `regions`, one record serves all the boxes.
    """

    capacity: Capacity
    regions: Regions | None = None
    may_flip: bool = False
    count: Any = constant(i64)
    own_record: bytes = dataclasses.field(default=b"", compare=False, repr=False)
    """An `ItemRecord`, which becomes the program's table 0."""
    has_own_record: Any = constant(i64, False)
    records_placement: Any = constant(i64, False)
    """Whether output 1 is the placement tensor."""

    @classmethod
    def of(cls, frame: Frame, geometry: Geometry, *, records_placement: bool = False) -> Items:
        """Each image of the frame, whose tensors are the first inputs, drawn as `geometry` says."""
        fields = [getattr(geometry, name) for name in PLACEMENT_FIELDS]
        x, y, width, height, _, _, scaled_width, scaled_height = fields
        if not (0 <= x < x + width <= frame.width and 0 <= y < y + height <= frame.height):
            message = f"geometry's source must lie in the frame of {frame.width} by {frame.height}, got {geometry}"
            raise InvalidRequest(message, field="geometry")
        if not (scaled_width and scaled_height) or max(map(abs, fields)) > MAX_SIDE**2:
            message = f"geometry's scaled sides must be from 1 to 2**30, and its corner within 2**30, got {geometry}"
            raise InvalidRequest(message, field="geometry")
        return cls(
            capacity=Capacity(frame_width=frame.width, region_width=width, shrink=shrink_of(fields)),
            may_flip=geometry.flipped,
            count=frame.images,
            own_record=HEADS[0].pack(0) + pack_body(frame, fields, geometry.flipped),
            has_own_record=True,
            records_placement=records_placement,
        )

    @classmethod
    def of_regions(cls, frame: Frame, regions: Regions, count: int, *, records_placement: bool = False) -> Items:
        """`count` boxes of one frame, whose tensors are the first inputs."""
        return cls(
            capacity=regions.capacity(frame.width),
            regions=regions,
            count=count,
            own_record=HEADS[0].pack(0) + pack_body(frame, NO_PLACEMENT),
            has_own_record=True,
            records_placement=records_placement,
        )

    def item(self, call: Any, number: Value) -> Item:
        """In a kernel: the item that has this i64 number."""
        is_checked = self.has_own_record != 0
        shares_record = is_checked | bool(self.regions)
        listed = call.input(0, u8).data
        table = lang.var(listed)
        with lang.when(is_checked):
            table.value = call.table(0, u8)
        record = table.value.as_constant().cast(ItemRecord)[lang.select(shares_record, 0, number)]
        return Item(
            record=record,
            image=lang.select(shares_record, number, record.image),
            frame_image=i64(0) if self.regions else lang.select(is_checked, number, 0),
            is_checked=is_checked,
            is_flipped=record.is_flipped != 0 if self.may_flip else None,
        )


class Item(NamedTuple):
    """One item, while a kernel is traced."""

    record: Any
    """A view of its `ItemRecord`."""
    image: Value
    """Of the output."""
    frame_image: Value
    """Along the batch axis of the frame's tensors."""
    is_checked: Value
    """Whether the frame's tensors are inputs of the call."""
    is_flipped: Value | None
    """None if no item of the call can be."""

    def tensor(self, call: Any, number: Value) -> Pointer:
        """Element zero of one of the frame's tensors."""
        port = call.input(lang.select(self.is_checked, number, 0), u8).data
        return lang.pointer_at(lang.select(self.is_checked, port.address, self.record.addresses[number]), port.type)
