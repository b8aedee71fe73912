"""`Canvases`: the canvases that a preset gives, and how a plan's numbers follow them when the code runs.

Sizes, strides and offsets are sums of products of the canvas's sides. So the plans of four canvases give each as
`a + b x + c y + d x y`, where x and y count steps of `multiple`. The plans of two more prove that it is so.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

from lanewise import lang
from lanewise.authoring.export.files import refuse
from lanewise.contract.integers import round_up
from lanewise.lang import Pointer, Value, i64
from lanewise.ops import preproc
from lanewise.ops.preproc.plan import Fit, Size
from lanewise.stages.pixels.frames import MAX_SIDE

# Large enough that a head's rows outnumber its channels, and small enough for a quick run of the model.
_PROBE = 320, 256
# Past several cells of any head, so that a side which rounds to whole cells shows.
_FARTHER = 70, 100


def refuse_changing_canvas(reason: str) -> NoReturn:
    remedy = "fix the canvas with width, height, fit='letterbox' and multiple=None, or export for one frame"
    refuse(f"this preset's canvas follows the frame, but {reason}; {remedy}", "width")


class Bilinear(NamedTuple):
    """A number at the first probe, and what a step along x, along y and along both adds to it."""

    start: int
    across: int
    down: int
    both: int

    def at(self, steps: Sequence[Any]) -> Any:
        x, y = steps
        return self.start + self.across * x + self.down * y + self.both * x * y


class Canvases:
    """Of all frames up to `max_frame`. A plan is made for each of `samples`: the probes, and last the largest."""

    def __init__(self, params: preproc.Params, max_frame: Size) -> None:
        fixed = Fit(params).fixed_canvas
        self.is_fixed = fixed is not None
        self.largest = fixed or _largest(params, max_frame)
        self.step = step = params.multiple or 1
        self.probes = [self.largest]
        if not self.is_fixed:
            width, height = (round_up(side, step) for side in _PROBE)
            farther = [round_up(pixels, step) + step for pixels in _FARTHER]
            moves = (0, 0), (step, 0), (0, step), (step, step), farther
            self.probes = [(width + x, height + y) for x, y in moves]
        self.samples = self.probes if self.is_fixed else [*self.probes, self.largest]

    def steps(self, canvas: Sequence[Any]) -> list[Any]:
        """From the first probe to a canvas, whose sides are numbers or i64 values."""
        return [side // self.step - first // self.step for side, first in zip(canvas, self.probes[0], strict=True)]

    def rule(self, numbers: Sequence[Any], what: str) -> Bilinear:
        """From a number's values at the probes, or at all the samples."""
        if len(set(numbers)) == 1:
            return Bilinear(numbers[0], 0, 0, 0)
        start, right, below, diagonal = map(int, numbers[:4])
        rule = Bilinear(start, right - start, below - start, diagonal - right - below + start)
        if any(rule.at(self.steps(canvas)) != number for canvas, number in zip(self.samples, numbers, strict=False)):
            refuse_changing_canvas(f"{what} cannot be worked out from its sides")
        return rule

    def follow(
        self, records: Pointer, samples: Sequence[bytes], canvas: Sequence[Value], *, but: Collection[str] = ()
    ) -> None:
        """In traced code: turn the largest canvas's `records` into those of `canvas`, `but` for some fields.

        `samples` has the packed records of each sample.
        """
        record = records.type.pointee
        if len(set(map(len, samples))) > 1:
            refuse_changing_canvas("the decoder's tables change their length with it")
        steps = self.steps([side.to(i64) for side in canvas])
        scalars = [scalar for scalar in _scalars(record) if scalar[0] not in but]
        for start in range(0, len(samples[0]), record.size):
            for name, offset, element in scalars:
                layout = lang.Record(number=element).layout
                rule = self.rule([layout.unpack_from(sample, start + offset)[0] for sample in samples], name)
                if any(rule[1:]):
                    records.offset(start + offset).cast(element)[0] = rule.at(steps).to(element)


def _scalars(type: Any, name: str = "", offset: int = 0) -> Iterator[tuple[str, int, Any]]:
    """The field, offset and type of each number in a record."""
    if isinstance(type, lang.Record):
        for field, inner in type.fields.items():
            yield from _scalars(inner, field, offset + type.offsets[field])
    elif isinstance(type, lang.Array):
        for index in range(type.count):
            yield from _scalars(type.element, name, offset + index * type.element.size)
    else:
        yield name, offset, type


def _largest(params: preproc.Params, max_frame: Size) -> Size:
    """No canvas is wider or taller, though none need be this one."""
    step = params.multiple or 1
    if params.fit == "pad":
        sides = list(max_frame)
    elif params.width and params.height:
        return params.width, params.height
    else:
        short_side, longest = params.short_side or 1, max(max_frame)
        # DPT's rule enlarges a picture at most twofold, unless that leaves both sides below `short_side`.
        reach = max(short_side, 2 * longest) if params.size_rounding == "dpt" else short_side * longest
        # DETR's rule leaves a thin picture alone, which may be nearly twice as long as `max_side`.
        sides = [min(reach, 2 * params.longest_side)] * 2
    width, height = (min(round_up(side, step), MAX_SIDE // step * step) for side in sides)
    return width, height
