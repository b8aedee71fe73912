"""What the phases of the CPU kernel share: the plan's constants, and the heads of one image."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from lanewise import lang
from lanewise.authoring import PLACEMENT_FIELDS, Call
from lanewise.lang import Pointer, Value, f32, i32, i64
from lanewise.ops.dequant.equations import dequantize
from lanewise.ops.superpoint.workspace import Workspace

Adjacent = Literal["columns", "channels", "neither"]
"""Which of a head's elements follow one another in memory."""

HeadLayout = lang.Record(channel=i64, row=i64, column=i64, scale=f32, zero_point=i32)
Constants = lang.Record(
    rows=i64,
    columns=i64,
    depth=i64,
    score=f32,
    max_points=i64,
    radius=i64,
    border=i64,
    **dict.fromkeys(Workspace._fields, i64),
    heads=lang.Array(HeadLayout, 3),
    placement=lang.Array(i32, len(PLACEMENT_FIELDS)),
)


def transposed_lanes() -> int:
    """The cells to transpose at once, so that eight channels of them stay in registers."""
    return max(8, lang.native_lanes(f32))


class Head(NamedTuple):
    origin: Pointer
    layout: Any
    """A view of a `HeadLayout`, whose first three fields are byte strides."""
    adjacent: Adjacent

    def at(self, channel: Value | int, row: Value, column: Value) -> Pointer:
        layout = self.layout
        return self.origin.offset(channel * layout.channel + row * layout.row + column * layout.column)

    def real(self, stored: Value) -> Value:
        """The float32 that an element stands for."""
        if stored.type.is_integer:
            return dequantize(stored, self.layout.scale, self.layout.zero_point)
        return stored.to(f32)


class Job(NamedTuple):
    """The decoding of one image."""

    call: Call
    profile: str
    plan: Any
    """A view of the `Constants`."""
    heads: list[Head]

    def shared(self, part: str, element: lang.Type | lang.Record) -> Pointer:
        """The part of the shared scratch that a field of `Workspace` locates."""
        return self.call.shared.offset(getattr(self.plan, part)).cast(element)
