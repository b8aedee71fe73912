"""Fits a model's output tensors to a profile: which bytes hold which part of which row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

import numpy as np

from lanewise.authoring import InvalidRequest, TensorSpec, require_dtype
from lanewise.ops.boxdecode.ports import Expected, expected_heads
from lanewise.ops.boxdecode.profile import MAX_SIDE, Part
from lanewise.ops.boxdecode.request import MAX_CLASSES, Params
from lanewise.ops.boxdecode.tables import Field

DTYPES = ("float32", "float16", "bfloat16", "int8", "uint8")
MAX_ROWS = 1 << 24
_ALIASES: dict[Part, Part] = {"score": "classes", "landmarks": "keypoints"}
# A lone head with more channels than this and than rows is far more likely to be transposed than meant.
_PLAUSIBLE_CHANNELS = 1024


@dataclass
class Level:
    first_row: int
    columns: int
    lines: int
    anchors: int
    fields: dict[Part, Field] = field(default_factory=dict)

    @property
    def cells(self) -> int:
        return self.columns * self.lines

    @property
    def rows(self) -> int:
        return self.cells * self.anchors


class _Axes(NamedTuple):
    """A tensor without its batch axis: the axes that run over rows, and the channels."""

    batch: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    channels: int
    channel: int


class Heads:
    """The result of fitting. The constructor refuses tensors that do not fit."""

    def __init__(self, specs: Sequence[TensorSpec], params: Params) -> None:
        self.params, self.profile = params, params.head
        self.expected = expected_heads(self.profile, params.task, len(specs))
        self._specs = specs
        self._quant = self._quantisation()
        self.dtypes: dict[Part, str] = {}
        self.classes = params.classes or 0
        self.prototypes = Field(0, 0, 0, 0, 0, 0, 1, 0)
        self.prototype_shape: tuple[int, ...] = (0, 0, 0)
        read = {port: self._axes(port) for port, head in enumerate(self.expected) if head.parts}
        first = next(port for port in read if "prototypes" not in self.expected[port].parts)
        self.batch = read[first].batch
        self.levels = self._levels(read[first])
        # The prototypes say how many coefficients a row has, so they go first.
        for port in sorted(read, key=lambda port: "prototypes" not in self.expected[port].parts):
            if read[port].batch != self.batch:
                self._refuse(port, f"must have the batch size of {self.expected[first].name}, {self.batch}")
            self._fit(port, read[port])
        if self.rows > MAX_ROWS or self.classes > MAX_CLASSES or self.rows << self.class_bits > 1 << 31:
            limits = "2**24 rows, 2**20 classes and 2**31 rows times classes (rounded up to a power of two)"
            self._refuse(first, f"has {self.rows} rows of {self.classes} classes; the limits are {limits}")

    @property
    def rows(self) -> int:
        return self.levels[-1].first_row + self.levels[-1].rows

    @property
    def class_bits(self) -> int:
        return (self.classes - 1).bit_length()

    def _refuse(self, port: int, rule: str) -> NoReturn:
        name, shape = self.expected[port].name, self._specs[port].shape
        message = f"{name} of shape {shape} does not fit profile {self.profile.name!r}: it {rule}"
        raise InvalidRequest(message, field=name)

    def _quantisation(self) -> list[tuple[float, int]]:
        given = self.params.head_quant or (None,) * len(self._specs)
        if len(given) != len(self._specs):
            self.params.refuse("head_quant", f"must have one entry for each of the {len(self._specs)} outputs")
        for head, spec, pair in zip(self.expected, self._specs, given, strict=True):
            if not head.parts:
                continue
            require_dtype(head.name, spec, DTYPES)
            if "int" not in spec.dtype:
                if pair:
                    self.params.refuse("head_quant", f"must be None for {head.name}, which is {spec.dtype}")
            elif not pair:
                self.params.refuse(
                    "head_quant", f"must give (scale, zero_point) for {head.name}, which is {spec.dtype}"
                )
            elif not np.iinfo(spec.dtype).min <= pair[1] <= np.iinfo(spec.dtype).max:
                self.params.refuse("head_quant", f"must have a zero point that fits {spec.dtype} for {head.name}")
        return [pair or (1.0, 0) for pair in given]

    def _layout(self, head: Expected) -> str:
        return self.params.head_layout or head.output.layout

    def _axes(self, port: int) -> _Axes:
        spec = self._specs[port]
        if not 2 <= len(spec.shape) <= 5:
            self._refuse(port, "must have a batch, rows or a map, and channels")
        has_batch = len(spec.shape) > 2
        shape, strides = list(spec.shape[has_batch:]), list(spec.strides[has_batch:])
        # Five axes are YOLOv5's [batch, anchor, line, column, channel] in either layout.
        axis = 0 if self._layout(self.expected[port]) == "nchw" and len(shape) < 4 else -1
        channels, channel = shape.pop(axis), strides.pop(axis)
        return _Axes(spec.shape[0] if has_batch else 1, tuple(shape), tuple(strides), channels, channel)

    def _levels(self, first: _Axes) -> list[Level]:
        profile, params = self.profile, self.params
        if not profile.strides:
            return [Level(0, first.shape[0], 1, 1)]
        levels, row = [], 0
        for number, stride in enumerate(profile.strides):
            anchors = len(profile.anchor_sides(number)) // 2 or profile.rows_per_cell
            levels.append(Level(row, -(-params.width // stride), -(-params.height // stride), anchors))
            row += levels[-1].rows
        return levels

    def _fit(self, port: int, axes: _Axes) -> None:
        head, spec = self.expected[port], self._specs[port]
        for part in (_ALIASES.get(part, part) for part in head.parts):
            if self.dtypes.setdefault(part, spec.dtype) != spec.dtype:
                self._refuse(port, f"must have the dtype of the other levels, {self.dtypes[part]}, not {spec.dtype}")
        if "prototypes" in head.parts:
            if len(axes.shape) != 2 or not all(1 <= side <= MAX_SIDE for side in (*axes.shape, axes.channels)):
                self._refuse(port, "must be a batch of maps that are not empty")
            self.prototype_shape = (axes.channels, *axes.shape)
            self.prototypes = Field(port, 0, axes.strides[0], axes.strides[1], 0, axes.channel, *self._quant[port])
            return
        for level in self.levels if head.level is None else [self.levels[head.level]]:
            offset, line, cell, anchor = self._row_strides(port, axes, level)
            widths = self._widths(port, axes, level.anchors if anchor is None else 1)
            anchor = sum(widths) * axes.channel if anchor is None else anchor
            for part, width in zip(head.parts, widths, strict=True):
                start = offset + axes.channel * (part == "classes" and self.profile.background == "first")
                found = Field(port, start, line, cell, anchor, axes.channel, *self._quant[port])
                level.fields[_ALIASES.get(part, part)] = found
                offset += width * axes.channel

    def _row_strides(self, port: int, axes: _Axes, level: Level) -> tuple[int, int, int, int | None]:
        """Bytes to the level, and between lines, cells and anchors. The last is None if anchors share the channels."""
        is_alone = self.expected[port].level is not None or len(self.levels) == 1
        rows, step = level.rows if is_alone else self.rows, axes.strides[-1]
        if axes.shape == (rows,):
            cell, anchor = (step, step * level.cells) if self.profile.anchor_major else (step * level.anchors, step)
            return 0 if is_alone else level.first_row * step, cell * level.columns, cell, anchor
        if is_alone and self.profile.strides:
            if axes.shape == (level.cells,):
                return 0, step * level.columns, step, None
            if axes.shape in ((level.lines, level.columns), (level.anchors, level.lines, level.columns)):
                return 0, axes.strides[-2], step, axes.strides[0] if len(axes.shape) == 3 else None
        layout = f"head_layout is {self._layout(self.expected[port])!r}"
        if not self.profile.strides:
            self._refuse(port, f"must have one axis of {rows} rows, like every other output ({layout})")
        wanted = f"a map {level.lines} high and {level.columns} wide, or {rows} rows" if is_alone else f"{rows} rows"
        canvas = f"a canvas of {self.params.width} by {self.params.height} with strides {self.profile.strides}"
        self._refuse(port, f"must have {wanted} for {canvas} ({layout}); is the geometry this model's?")

    def _widths(self, port: int, axes: _Axes, anchors: int) -> list[int]:
        """The channels of each part of one anchor. The first tensor with classes tells their number."""
        profile, parts, is_padded = self.profile, self.expected[port].parts, self.params.classes is not None
        points = profile.keypoints * (2 if profile.keypoint_score == "absent" else 3)
        known = {
            "box": 2 if profile.box == "cell_size" else 4 * profile.bins,
            "classes": int(profile.background != "none"),
            "offset": 2,
            "keypoints": points,
            "landmarks": points,
            "coefficients": self.prototype_shape[0],
        }
        widths = [known.get(part, 1) for part in parts]
        if "score" in parts:
            self.classes = 1
        if "classes" in parts:
            self.classes = self.classes or max(axes.channels // anchors - sum(widths), 1)
            widths[parts.index("classes")] += self.classes
        needed, layout = anchors * sum(widths), self._layout(self.expected[port])
        if axes.channels < needed or (axes.channels > needed and not is_padded):
            each = " + ".join(f"{width} ({part})" for part, width in zip(parts, widths, strict=True))
            wanted = each if anchors == 1 else f"{anchors} anchors of {each}"
            hint = "; if the rest are padding, state classes=" if axes.channels > needed else ""
            self._refuse(port, f"has {axes.channels} channels as {layout}, where {wanted} are needed{hint}")
        is_unconfirmed = len(parts) > 1 and not (profile.strides or is_padded)
        if is_unconfirmed and axes.channels > max(_PLAUSIBLE_CHANNELS, self.rows):
            self._refuse(
                port, f"would have {self.classes} classes and {self.rows} rows; check head_layout, or state classes="
            )
        return widths
