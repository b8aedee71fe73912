"""`Store`: normalises levels, converts them to the tensor's dtype, and lays them out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from lanewise import lang
from lanewise.authoring import InvalidRequest, TensorSpec, require_dtype
from lanewise.lang import Value, f32, f64, i32, i64
from lanewise.stages.conversion import quantize
from lanewise.stages.pixels.cpu import patches
from lanewise.stages.pixels.cpu.rows import Room, Scratch
from lanewise.stages.pixels.cpu.store import StoredRows
from lanewise.stages.pixels.frames import MAX_SIDE
from lanewise.stages.stage import Stage, constant

if TYPE_CHECKING:
    from lanewise.stages.pixels.cuda.tile import Tile, TilePlace

_DTYPES = ("float32", "float16", "bfloat16", "uint8", "int8")


class Division(Stage):
    """Normalises with the roundings of the libraries that divide."""

    rescales: bool
    is_moderate: bool
    """Whether no step can overflow, underflow or give a negative zero."""
    factor: Any = constant(lang.Array(f64, 3))
    mean: Any = constant(lang.Array(f32, 3))
    std: Any = constant(lang.Array(f32, 3))

    @classmethod
    def of(cls, mean: Sequence[float], std: Sequence[float], factor: Sequence[float]) -> Self:
        sizes = [*factor, *std, *(abs(each) for each in mean if each)]
        is_moderate = all(2.0**-24 <= size <= 2.0**24 for size in sizes)
        rescales = set(factor) != {1}
        return cls(rescales=rescales, is_moderate=is_moderate, factor=tuple(factor), mean=tuple(mean), std=tuple(std))

    def value(self, level: Value, channel: Value | int) -> Value:
        rescaled = (level.to(f64) * self.factor[channel]).to(f32) if self.rescales else level
        centred, std = rescaled - self.mean[channel], self.std[channel]
        if not (self.is_moderate and level.lanes and lang.target().has_fma):
            value: Value = centred / std
            return value
        # One correction by the exact remainder rounds as dividing does (Brisebarre, Muller and Raina, 2004).
        reciprocal = 1.0 / std
        estimate = centred * reciprocal
        return lang.fma(lang.fma(-estimate, std, centred), reciprocal, estimate)


class Store(Stage):
    """Writes output 0, a batch of canvases. A subclass may add constants, and replace `value`."""

    dtype: str
    channels: int
    is_interleaved: bool
    """Whether a pixel's channels lie side by side, whichever layout the shape has."""
    images: Any = constant(i64)
    width: Any = constant(i64)
    height: Any = constant(i64)
    strides: Any = constant(lang.Array(i64, 3))
    """Bytes from one image, channel and row to the next."""
    pad_value: Any = constant(lang.Array(f32, 3), (0, 0, 0))
    """Each channel's value around the picture."""
    gain: Any = constant(lang.Array(f32, 3), (1, 1, 1))
    bias: Any = constant(lang.Array(f32, 3), (0, 0, 0))
    division: Division | None = None
    """Replaces `gain` and `bias`."""
    quant_scale: Any = constant(f32, 1)
    zero_point: Any = constant(i32, 0)

    @classmethod
    def of(cls, tensor: TensorSpec, *, layout: Literal["nchw", "nhwc"] = "nchw", **constants: Any) -> Self:
        """For a tensor of 1 or 3 channels with any strides, provided that its rows are dense."""
        require_dtype("tensor", tensor, _DTYPES)
        if len(tensor.shape) != 4:
            raise InvalidRequest(f"tensor must have the 4 axes {layout}, got {tensor}", field="tensor")
        order = [layout.index(axis) for axis in "nchw"]
        images, channels, height, width = (tensor.shape[axis] for axis in order)
        image_stride, channel_stride, row_stride, column_stride = (tensor.strides[axis] for axis in order)
        if channels not in (1, 3) or not (1 <= width <= MAX_SIDE and 1 <= height <= MAX_SIDE):
            message = f"tensor must have 1 or 3 channels and sides from 1 to {MAX_SIDE}, got {tensor} as {layout}"
            raise InvalidRequest(message, field="tensor")
        item = tensor.itemsize
        is_interleaved = channels == 3 and channel_stride == item and column_stride == 3 * item
        if not is_interleaved and column_stride != item and width > 1:
            message = f"tensor must have dense rows, as planes or with the channels side by side; got {tensor}"
            raise InvalidRequest(message, field="tensor")
        return cls(
            dtype=tensor.dtype,
            channels=channels,
            is_interleaved=is_interleaved,
            images=images,
            width=width,
            height=height,
            strides=(image_stride, channel_stride, row_stride),
            **constants,
        )

    def value(self, level: Value, channel: Value | int) -> Value:
        """The f32 value of an f32 level from 0 to 255. The CPU passes vectors and scalars, and a GPU scalars."""
        if self.division:
            return self.division.value(level, channel)
        value: Value = level * self.gain[channel] + self.bias[channel]
        return value

    def as_element(self, value: Value) -> Value:
        """An f32 value as the tensor holds it."""
        element = lang.element_type(self.dtype)
        if element.is_integer:
            return quantize(value, self.quant_scale, self.zero_point, element)
        return value.to(element)

    def scratch(self, room: Room) -> dict[str, Any]:
        """The bytes of each part of a CPU thread's scratch that `open_rows` needs."""
        return {}

    def open_rows(self, call: Any, scratch: Scratch) -> StoredRows:
        """On the CPU: the rows of the tensor."""
        return StoredRows(self, call)

    def open_tile(self, place: TilePlace) -> Tile:
        """On a GPU: this block's square of the tensor."""
        from lanewise.stages.pixels.cuda.tile import Tile

        return Tile(self, place)


class PatchStore(Store):
    """Cuts each canvas into patches or tiles. Along each axis a position is a group, a patch and a pixel.

    The last of `strides` is then from one row of a patch to the next.
    """

    rows: Any = constant(lang.Array(i64, 3))
    """The number of groups, of patches in a group, and of pixels in a patch."""
    columns: Any = constant(lang.Array(i64, 3))
    row_strides: Any = constant(lang.Array(i64, 2))
    """Bytes from one group, and from one patch in it, to the next."""
    column_strides: Any = constant(lang.Array(i64, 2))
    copies: Any = constant(i64)
    """How often each value is stored."""
    copy_stride: Any = constant(i64)

    @classmethod
    def of_axes(
        cls,
        dtype: str,
        shape: Sequence[int],
        strides: Sequence[int],
        *,
        images: int = 1,
        image_stride: int = 0,
        **constants: Any,
    ) -> Self:
        """For canvases with the 8 axes copy, channel, three of `rows` and three of `columns`."""
        item = lang.element_type(dtype).size
        copies, channels, *_ = shape
        is_interleaved = channels == 3 and strides[1] == item and (strides[7] == 3 * item or shape[7] == 1)
        if not is_interleaved and strides[7] != item and shape[7] > 1:
            message = "tensor must have dense rows in each patch, as planes or with the channels side by side"
            raise InvalidRequest(message, field="tensor")
        return cls(
            dtype=dtype,
            channels=channels,
            is_interleaved=is_interleaved,
            images=images,
            width=math.prod(shape[5:]),
            height=math.prod(shape[2:5]),
            strides=(image_stride, strides[1], strides[4]),
            rows=shape[2:5],
            columns=shape[5:],
            row_strides=strides[2:4],
            column_strides=strides[5:7],
            copies=copies,
            copy_stride=strides[0],
            **constants,
        )

    def row_offset(self, y: Value) -> Value:
        return _offset(y, self.rows, self.row_strides, self.strides[2])

    def column_offset(self, x: Value) -> Value:
        pixel_bytes = lang.element_type(self.dtype).size * (self.channels if self.is_interleaved else 1)
        return _offset(x, self.columns, self.column_strides, pixel_bytes)

    def scratch(self, room: Room) -> dict[str, Any]:
        return patches.scratch_parts(self, room)

    def open_rows(self, call: Any, scratch: Scratch) -> StoredRows:
        return patches.PatchRows(self, call, scratch)

    def open_tile(self, place: TilePlace) -> Tile:
        from lanewise.stages.pixels.cuda.tile import PatchTile

        return PatchTile(self, place)


def _offset(position: Value, lengths: Any, strides: Any, pixel_stride: Value | int) -> Value:
    """The bytes to a position along one axis of the canvas."""
    position = position.to(lang.u32)
    members, side = lengths[1].to(lang.u32), lengths[2].to(lang.u32)
    patch = position // side
    to_patch = (patch // members).to(i64) * strides[0] + (patch % members).to(i64) * strides[1]
    offset: Value = to_patch + (position % side).to(i64) * pixel_stride
    return offset
