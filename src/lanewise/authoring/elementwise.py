"""Walks tensors of one shape and any strides together, a vector at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from lanewise import lang
from lanewise.authoring.call import Call
from lanewise.contract.spec import MAX_RANK
from lanewise.lang import Pointer, Value, i64

Access = Literal["dense", "repeated", "strided"]
"""How an operand's elements follow one another along a run."""

MAX_OPERANDS = 4
# Elements in a run. Strided runs are short so that the cache lines which one touches are still there for the next.
_DENSE_RUN, _STRIDED_RUN = 1 << 15, 1 << 8
_ELEMENTS_A_GRAIN = 1 << 17
_SHORT_AXIS = 12

_Axis = lang.Record(length=i64, step=i64, strides=lang.Array(i64, MAX_OPERANDS))
WalkLayout = lang.Record(runs=i64, run=i64, rank=i64, inner=_Axis, outer=lang.Array(_Axis, MAX_RANK))


class Walk(NamedTuple):
    access: tuple[Access, ...]
    """One for each operand; part of the program's options."""
    constants: bytes
    """A packed `WalkLayout`."""


def plan_walk(shape: Sequence[int], strides: Sequence[Sequence[int]], item_bytes: Sequence[int]) -> Walk:
    """The order in which to visit operands with these byte strides. The last operand is the output."""
    axes = _merged_axes(shape, strides) or [(1, tuple(item_bytes))]
    # Runs go along the output's finest axis, unless a vector would hardly fit there.
    is_short = len(axes) > 1 and axes[0][0] < _SHORT_AXIS and axes[1][0] > axes[0][0]
    length, steps = axes.pop(is_short)
    access: tuple[Access, ...] = tuple(
        [
            "dense" if step == item else "strided" if step else "repeated"
            for step, item in zip(steps, item_bytes, strict=True)
        ]
    )
    run = _STRIDED_RUN if "strided" in access else _DENSE_RUN
    unused = (0,) * (MAX_OPERANDS - len(steps))
    pieces = -(-length // run)
    outer = [_Axis.layout.pack(count, 0, *apart, *unused) for count, apart in axes]
    if pieces > 1:
        outer.insert("strided" in access, _Axis.layout.pack(pieces, run, *[step * run for step in steps], *unused))
    runs = pieces
    for count, _ in axes:
        runs *= count
    inner = _Axis.layout.pack(length, 1, *steps, *unused)
    blank = [b""] * (MAX_RANK - len(outer))
    return Walk(access, WalkLayout.layout.pack(runs, min(run, length), len(outer), inner, *outer, *blank))


def _merged_axes(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> list[tuple[int, tuple[int, ...]]]:
    """Each axis's length and strides, the output's finest first. Axes that continue one another become one."""
    axes: list[tuple[int, tuple[int, ...]]] = []
    for length, steps in sorted(zip(shape, zip(*strides, strict=True), strict=True), key=lambda axis: abs(axis[1][-1])):
        if axes and length != 1 and steps == tuple([step * axes[-1][0] for step in axes[-1][1]]):
            axes[-1] = (axes[-1][0] * length, axes[-1][1])
        elif length != 1:
            axes.append((length, steps))
    return axes


def walk(
    call: Call,
    layout: Any,
    access: Sequence[Access],
    operands: Sequence[Pointer],
    compute: Callable[..., Value],
    *,
    lanes: int,
) -> None:
    """Store `compute(*inputs)` in the last operand, `lanes` elements at a time. `layout` views a `WalkLayout`."""
    with call.bands(layout.runs, grain=_ELEMENTS_A_GRAIN // lang.maximum(layout.run, 1)) as band:
        steps = [layout.inner.strides[k] for k in range(len(operands))]
        with lang.loop(band.start, band.stop) as run:
            starts, length = _locate(layout, run, operands)
            cursors = [_Cursor(*fields, lanes) for fields in zip(starts, steps, access, strict=True)]

            def convert(first: Value, count: Value | None = None) -> None:
                cursors[-1].store(first, compute(*(cursor.load(first, count) for cursor in cursors[:-1])), count)

            # A vector that straddles two cache lines costs two stores, so a first partial one reaches a boundary.
            head = lang.minimum(cursors[-1].elements_to_boundary(), lang.select(length > 8 * lanes, length, 0))
            tail = length - (length - head) % lanes
            with lang.loop(2) as end:
                first, stop = lang.select(end == 0, i64(0), tail), lang.select(end == 0, head, length)
                with lang.when(first < stop):
                    convert(first, stop - first)
            with lang.loop(head, tail, lanes) as first:
                convert(first)


def _locate(layout: Any, run: Value, operands: Sequence[Pointer]) -> tuple[list[Pointer], Value]:
    """Where a run starts in each operand, and its length."""
    starts, rest, first = [lang.var(operand) for operand in operands], lang.var(run), lang.var(i64)
    with lang.loop(layout.rank) as k:
        axis = layout.outer[k]
        index = rest.value % axis.length
        rest.value //= axis.length
        first.value += index * axis.step
        for number, start in enumerate(starts):
            start.value = start.value.offset(index * axis.strides[number])
    return [start.value for start in starts], lang.minimum(layout.run, layout.inner.length - first.value)


class _Cursor(NamedTuple):
    """One operand's run."""

    start: Pointer
    step: Value
    access: Access
    lanes: int

    def elements_to_boundary(self) -> Value | int:
        item = self.start.type.pointee.size
        return (-self.start.address.to(i64) & min(64, self.lanes * item) - 1) // item if self.access == "dense" else 0

    def load(self, first: Value, count: Value | None) -> Any:
        if self.access == "dense":
            return (self.start + first).load(self.lanes, count=count)
        if self.access == "repeated":
            return self.start.type.pointee.x(self.lanes)(self.start[0])
        lane = lang.iota(i64.x(self.lanes))
        offsets = (lane if count is None else lang.minimum(lane, count - 1)) * self.step
        return lang.gather(self.start.offset(first * self.step), offsets)

    def store(self, first: Value, values: Value, count: Value | None) -> None:
        if self.access == "dense":
            (self.start + first).store(values, count=count)
        elif count is None:
            for lane, value in enumerate(values):
                self.start.offset((first + lane) * self.step)[0] = value
        else:
            with lang.loop(count) as index:
                self.start.offset((first + index) * self.step)[0] = values[index]
