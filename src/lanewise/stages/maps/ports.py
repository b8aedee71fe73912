"""A map as an operation's input: its parameters, its checks, and what a kernel on either target sees of it."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from lanewise import authoring, lang
from lanewise.authoring import InvalidRequest, Ports, TensorSpec, require_dtype
from lanewise.contract.geometry import Geometry
from lanewise.lang import Pointer, Value, f32, i32, i64
from lanewise.stages.maps.sampling import Axis, Placement, dequantized

DTYPES = ("float32", "float16", "bfloat16", "float64", "int8", "uint8")
MAX_SIDE = 2**20
"""Of the map and of the frame. float32 then holds a position to an eighth of a cell or better."""

# Rounding a map's sides up to whole cells changes its proportions by less than this.
_ROUNDING_STRETCH = 0.05

_AxisConstants = lang.Record(cells=i64, stride=i64, pixels=i32, corner=i32, scaled=i32, canvas=f32)
MapConstants = lang.Record(
    x=_AxisConstants,
    y=_AxisConstants,
    channels=i64,
    channel_stride=i64,
    scale=f32,
    zero_point=f32,
    threshold=f32,
    flipped=i32,
)


class MapParams(authoring.Params, frozen=True, kw_only=True):
    geometry: Geometry
    head_layout: Literal["nchw", "nhwc"] | None = None
    head_quant: tuple[float, int] | None = None

    def check(self) -> None:
        self.geometry.check()
        if max(self.geometry.source_width, self.geometry.source_height) > MAX_SIDE:
            self.refuse("geometry", f"must have a source whose sides are at most {MAX_SIDE}")
        if self.head_quant and not 2.0**-100 <= self.head_quant[0] <= 2.0**100:
            self.refuse("head_quant", "must have a scale that is finite and above 0 (2**-100 to 2**100)")


class MapForm(NamedTuple):
    """What the code depends on."""

    dtype: str
    has_dense_lines: bool


class MapFacts(NamedTuple):
    """A map that has passed its checks. The shape and strides are in the order batch, channel, line, cell."""

    params: MapParams
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    form: MapForm

    @property
    def frame_shape(self) -> tuple[int, int]:
        return self.params.geometry.source_height, self.params.geometry.source_width

    def constants(self, threshold: float = 0.0) -> bytes:
        geometry = self.params.geometry
        _, channels, lines, cells = self.shape
        _, channel_stride, line_stride, cell_stride = self.strides
        x = cells, cell_stride, geometry.source_width, geometry.left, geometry.scaled_width, geometry.width
        y = lines, line_stride, geometry.source_height, geometry.top, geometry.scaled_height, geometry.height
        quant = self.params.head_quant or (1.0, 0)
        axes = [_AxisConstants.layout.pack(*axis) for axis in (x, y)]
        return MapConstants.layout.pack(*axes, channels, channel_stride, *quant, threshold, geometry.flipped)


def validate_map(ports: Ports[Any], name: str) -> MapFacts:
    """Checks the one input, whose parameters are `MapParams`."""
    (spec,) = ports.require_inputs(name)
    params: MapParams = ports.params
    require_dtype(name, spec, DTYPES)
    if len(spec.shape) != 4 or not all(spec.shape[1:]):
        message = f"{name} must have the shape [batch, channels, height, width], or channels last, got {spec.shape}"
        raise InvalidRequest(message, field=name)
    if "int" not in spec.dtype:
        if params.head_quant is not None:
            params.refuse("head_quant", f"must be None for {name}, which is {spec.dtype}")
    elif params.head_quant is None:
        params.refuse("head_quant", f"must give (scale, zero_point) for {name}, which is {spec.dtype}")
    elif not np.iinfo(spec.dtype).min <= params.head_quant[1] <= np.iinfo(spec.dtype).max:
        params.refuse("head_quant", f"must have a zero point that fits {spec.dtype}")
    layout = params.head_layout or likely_layouts(spec.shape, params.geometry.width, params.geometry.height)[0]
    order = [layout.index(axis) for axis in "nchw"]
    shape = tuple(spec.shape[axis] for axis in order)
    strides = tuple(spec.strides[axis] for axis in order)
    if max(shape[2:]) > MAX_SIDE:
        raise InvalidRequest(f"{name} must have sides of at most {MAX_SIDE}, got {spec.shape}", field=name)
    return MapFacts(params, shape, strides, MapForm(spec.dtype, strides[3] == spec.itemsize))


def require_frame_output(ports: Ports[Any], name: str, expected: TensorSpec) -> None:
    """The one output may be a window of a larger array."""
    (spec,) = ports.require_outputs({name: expected}, any_strides=[name])
    if all(spec.shape) and spec.shape[-1] > 1 and spec.strides[-1] != spec.itemsize:
        raise InvalidRequest(
            f"{name} must have the pixels of a row side by side, got strides {spec.strides}", field=name
        )


def likely_layouts(shape: tuple[int, ...], width: int, height: int) -> list[str]:
    """The layouts in which a map has its canvas's proportions, or else channels first."""
    stretches = {
        layout: abs(math.log(shape[layout.index("w")] * height / (shape[layout.index("h")] * width)))
        for layout in ("nchw", "nhwc")
    }
    return [layout for layout, stretch in stretches.items() if stretch < _ROUNDING_STRETCH] or ["nchw"]


class Map:
    """Input 0 of a call, on either target."""

    def __init__(self, call: Any, form: MapForm) -> None:
        self.form = form
        self._tensor = call.input(0, lang.element_type(form.dtype))
        constants = call.constants(MapConstants)
        self.batch: Value = self._tensor.shape[0]
        self.channels: Value = constants.channels
        self.threshold: Value = constants.threshold
        self.cell_stride: Value = constants.x.stride
        self._line_stride = constants.y.stride
        self._channel_stride = constants.channel_stride
        self._quant = constants.scale, constants.zero_point
        across = _axis(constants.x)
        is_flipped = constants.flipped != 0
        first = lang.select(is_flipped, across.length - 1, 0)
        self.across = across._replace(first=first, step=lang.select(is_flipped, i32(-1), 1))
        self.down = _axis(constants.y)

    def line(self, image: Value, channel: Value, line: Value) -> Pointer:
        first: Pointer = self._tensor.at(image)
        return first.offset(channel * self._channel_stride + line.to(i64) * self._line_stride)

    def numbers(self, codes: Value) -> Value:
        return dequantized(codes, *self._quant)


def _axis(constants: Any) -> Axis:
    placement = Placement.of(i32(0), constants.pixels, constants.corner, constants.scaled)
    return Axis(i64(0), constants.pixels.to(i64), placement, constants.canvas, constants.cells)
