"""The formats of frames: which tensors each takes, and where its samples lie in them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from lanewise.authoring import InvalidRequest, TensorSpec

Format = Literal["rgb", "bgr", "rgba", "bgra", "gray", "nv12", "nv21", "nv16", "i420", "yuyv", "uyvy", "gray16", "p010"]

MAX_SIDE = 32768
YUV_FORMATS = ("nv12", "nv21", "nv16", "i420", "yuyv", "uyvy", "p010")
GRAY_FORMATS = ("gray", "gray16")
DEEP_FORMATS = ("gray16", "p010")
"""Those whose samples are uint16."""

Axes = tuple[int, ...]
"""A tensor's numbers of rows, columns, channels and images, and then the stride of each in bytes."""


class Plane(NamedTuple):
    """Samples of one or more components. It holds no size, so one describes all frames of a format.

    In one array, chroma lies below luma. I420 then has two chroma rows in each row of the array, and V follows U:

        NV12    Y Y Y Y        I420    Y Y Y Y
                Y Y Y Y                Y Y Y Y
                U V U V                U U V V
    """

    tensor: int
    components: tuple[tuple[int, int], ...]
    """The tensor's column and channel for each component of the first sample."""
    columns: int = 1
    """The tensor's columns from one sample to the next."""
    shift_x: int = 0
    """Pixel x has the sample `x >> shift_x`."""
    shift_y: int = 0
    is_below_luma: bool = False
    has_half_rows: bool = False
    follows_u: bool = False
    size: int = 1
    """The bytes of a component."""


class Frame(NamedTuple):
    """Validated tensors. The planes' components, end to end, are R, G, B, or Y, U, V, or a grey level."""

    format: str
    names: Sequence[str]
    """Of the tensors, as ports."""
    images: int
    width: int
    height: int
    planes: tuple[Plane, ...]
    axes: Sequence[Axes]


# An array's dtype and a spec's. NumPy is slow to compare the one with the other.
_UINT8 = (np.dtype(np.uint8), "uint8")
_UINT16 = (np.dtype(np.uint16), "uint16")
_ONE_TENSOR = ("frame",)
_PLANE_NAMES = {
    "nv12": ("y", "uv"),
    "nv21": ("y", "vu"),
    "nv16": ("y", "uv"),
    "i420": ("y", "u", "v"),
    "p010": ("y", "uv"),
}
_LUMA = Plane(0, ((0, 0),))
_RGB = Plane(0, ((0, 0), (0, 1), (0, 2)))
_BGR = Plane(0, ((0, 2), (0, 1), (0, 0)))
# Each format's channels, and its one plane.
_PACKED = {
    "rgb": (3, _RGB),
    "bgr": (3, _BGR),
    "rgba": (4, _RGB),
    "bgra": (4, _BGR),
    "gray": (1, _LUMA),
    "gray16": (1, _LUMA),
}


def validate_frame(format: str, tensors: Sequence[Any]) -> Frame:
    """The frame that these specs or arrays hold: one tensor, or a YUV format's planes. A batch axis may lead."""
    names = _ONE_TENSOR if len(tensors) == 1 else _plane_names(format, len(tensors))
    is_deep = format in DEEP_FORMATS
    for number, tensor in enumerate(tensors):
        if tensor.dtype not in (_UINT16 if is_deep else _UINT8):
            _refuse_dtype(format, names[number], tensor)
    if format in _PACKED:
        frame = _packed(format, tensors[0])
    elif format in ("yuyv", "uyvy"):
        frame = _interleaved_yuv(format, tensors[0])
    elif format not in _PLANE_NAMES:
        known = ", ".join([*_PACKED, *YUV_FORMATS])
        raise InvalidRequest(f"a frame's format must be one of {known}, got {format!r}", field="source")
    elif len(tensors) == 1:
        frame = _stacked_planes(format, tensors[0])
    else:
        frame = _separate_planes(format, tensors)
    if not (1 <= frame.width <= MAX_SIDE and 1 <= frame.height <= MAX_SIDE):
        message = f"a frame's sides must be from 1 to {MAX_SIDE}, got width {frame.width} and height {frame.height}"
        raise InvalidRequest(message, field=names[0])
    return frame._replace(planes=_with_deep_samples(frame.planes)) if is_deep else frame


def dtype_of(format: str) -> str:
    return "uint16" if format in DEEP_FORMATS else "uint8"


@functools.cache
def _with_deep_samples(planes: tuple[Plane, ...]) -> tuple[Plane, ...]:
    return tuple(plane._replace(size=2) for plane in planes)


def _refuse_dtype(format: str, name: str, tensor: Any) -> NoReturn:
    remedy = "pass uint8 pixels, before any scaling"
    if format in DEEP_FORMATS:
        remedy = f"source {format!r} takes 16-bit samples in this machine's byte order"
    elif tensor.dtype in _UINT16:
        remedy += "; 16-bit samples are source='gray16' or 'p010'"
    raise InvalidRequest(f"{name} must have dtype {dtype_of(format)}, got {tensor.dtype}; {remedy}", field=name)


def _plane_names(format: str, count: int) -> tuple[str, ...]:
    names = _PLANE_NAMES.get(format)
    if names is None or len(names) != count:
        planes = f" or its planes [{', '.join(names)}]" if names else ""
        remedy = "; several frames are a `batch`" if count > 1 else ""
        message = f"source {format!r} takes one frame of {dtype_of(format)}{planes}; got {count} tensors"
        raise InvalidRequest(message + remedy, field="inputs")
    return names


def _axes(tensor: Any, *, has_channels: bool) -> Axes:
    shape, strides = tensor.shape, tensor.strides
    if not has_channels:
        shape, strides = (*shape, 1), (*strides, 0)
    if len(shape) == 3:
        return (*shape, 1, *strides, 0)
    return (*shape[1:], shape[0], *strides[1:], strides[0])


def _refuse_shape(format: str, name: str, tensor: Any, wanted: str, remedy: str = "") -> NoReturn:
    message = f"source {format!r} needs {name} with shape {wanted}, got {tensor.shape}"
    raise InvalidRequest(f"{message}; {remedy}" if remedy else message, field=name)


def _packed(format: str, tensor: Any) -> Frame:
    channels, plane = _PACKED[format]
    shape = tensor.shape
    is_bare_gray = channels == 1 and len(shape) == 2
    if not is_bare_gray and (len(shape) not in (3, 4) or shape[-1] != channels):
        wanted = "[height, width]" if channels == 1 else f"[height, width, {channels}]"
        _refuse_shape(format, "frame", tensor, wanted, "" if format == "gray16" else _remedy(shape, channels))
    axes = _axes(tensor, has_channels=not is_bare_gray)
    height, width, _, images = axes[:4]
    return Frame(format, _ONE_TENSOR, images, width, height, (plane,), (axes,))


def _remedy(shape: tuple[int, ...], channels: int) -> str:
    if len(shape) == 2:
        return "one channel is source='gray', or a YUV format such as 'nv12'"
    if len(shape) in (3, 4) and shape[-3] == channels:
        return "it looks channels first (CHW), so pass the view np.moveaxis(frame, -3, -1)"
    fitting = [repr(name) for name, (count, _) in _PACKED.items() if shape[-1:] == (count,) and name != "gray16"]
    return f"{shape[-1]} channels are source={' or '.join(fitting)}" if fitting else ""


def _interleaved_yuv(format: str, tensor: Any) -> Frame:
    shape = tensor.shape
    is_flat = len(shape) == 2 and shape[1] % 2 == 0
    if not is_flat and (len(shape) not in (3, 4) or shape[-1] != 2):
        _refuse_shape(format, "frame", tensor, "[height, width, 2]")
    axes = _axes(tensor, has_channels=not is_flat)
    height, columns, _, images = axes[:4]
    width = columns // 2 if is_flat else columns
    if width % 2:
        raise InvalidRequest(f"source {format!r} needs an even width, got {width}; crop one column", field="frame")
    y, u = (0, 1) if format == "yuyv" else (1, 0)
    if is_flat:
        planes = Plane(0, ((y, 0),), columns=2), Plane(0, ((u, 0), (u + 2, 0)), columns=4, shift_x=1)
    else:
        planes = Plane(0, ((0, y),)), Plane(0, ((0, u), (1, u)), columns=2, shift_x=1)
    return Frame(format, _ONE_TENSOR, images, width, height, planes, (axes,))


def _chroma_pairs(format: str, tensor: int, *, has_channels: bool) -> Plane:
    """The U and V of NV12, NV21, NV16 or P010: two channels, or two neighbouring columns."""
    pair = ((0, 0), (0, 1)) if has_channels else ((0, 0), (1, 0))
    components = pair[::-1] if format == "nv21" else pair
    columns = 1 if has_channels else 2
    return Plane(tensor, components, columns, shift_x=1, shift_y=int(format != "nv16"), is_below_luma=tensor == 0)


def _stacked_planes(format: str, tensor: Any) -> Frame:
    wanted = "[height * 2, width]" if format == "nv16" else "[height * 3 // 2, width]"
    if len(tensor.shape) not in (2, 3):
        _refuse_shape(format, "frame", tensor, wanted)
    axes = _axes(tensor, has_channels=False)
    rows, width, _, images = axes[:4]
    if rows % (2 if format == "nv16" else 3):
        remedy = "" if format == "nv16" else "the height must be even, so crop one row or pass the planes separately"
        _refuse_shape(format, "frame", tensor, wanted, remedy)
    if width % 2:
        message = f"source {format!r} needs an even width, got {width}; crop one column or pass the planes separately"
        raise InvalidRequest(message, field="frame")
    height = rows // 2 if format == "nv16" else rows // 3 * 2
    if format == "i420":
        u = Plane(0, ((0, 0),), shift_x=1, shift_y=1, is_below_luma=True, has_half_rows=True)
        chroma = [u, u._replace(follows_u=True)]
    else:
        chroma = [_chroma_pairs(format, 0, has_channels=False)]
    return Frame(format, _ONE_TENSOR, images, width, height, (_LUMA, *chroma), (axes,))


def _chroma_size(format: str, width: int, height: int) -> tuple[int, int]:
    """The rows of a chroma plane, and the samples in each."""
    return height if format == "nv16" else (height + 1) // 2, (width + 1) // 2


def _separate_planes(format: str, tensors: Sequence[Any]) -> Frame:
    names = _PLANE_NAMES[format]
    luma = tensors[0]
    if len(luma.shape) not in (2, 3):
        _refuse_shape(format, "y", luma, "[height, width]")
    *batch, height, width = luma.shape
    rows, samples = _chroma_size(format, width, height)
    if format == "i420":
        shapes = [(*batch, rows, samples)]
    else:
        shapes = [(*batch, rows, samples, 2), (*batch, rows, 2 * samples)]
    planes = [_LUMA]
    axes = [_axes(luma, has_channels=False)]
    for number, tensor in enumerate(tensors[1:], 1):
        if tensor.shape not in shapes:
            _refuse_shape(format, names[number], tensor, " or ".join(map(str, shapes)))
        has_channels = len(tensor.shape) > len(luma.shape)
        axes.append(_axes(tensor, has_channels=has_channels))
        if format == "i420":
            planes.append(Plane(number, ((0, 0),), shift_x=1, shift_y=1))
        else:
            planes.append(_chroma_pairs(format, number, has_channels=has_channels))
    return Frame(format, names, batch[0] if batch else 1, width, height, tuple(planes), axes)


def dense_specs(format: str, like: Sequence[TensorSpec], width: int, height: int) -> list[TensorSpec]:
    """The tensors of a frame in the same form as `like`, with another size and no padding."""
    for field, side in (("source_width", width), ("source_height", height)):
        if type(side) is not int or not 1 <= side <= MAX_SIDE:
            raise InvalidRequest(f"{field} must be a whole number from 1 to {MAX_SIDE}, got {side!r}", field=field)
    return [TensorSpec(shape, dtype_of(format)) for shape in _shapes_like(format, like, width, height)]


def separate_specs(format: str, side: int) -> list[TensorSpec]:
    """A dense square frame, with a tensor for each plane and an axis for the components that share a sample."""
    if format in _PLANE_NAMES:
        rows, samples = _chroma_size(format, side, side)
        shapes = [(side, side), *([(rows, samples)] * 2 if format == "i420" else [(rows, samples, 2)])]
    else:
        shapes = [(side, side, _PACKED[format][0] if format in _PACKED else 2)]
    return [TensorSpec(shape, dtype_of(format)) for shape in shapes]


def _shapes_like(format: str, like: Sequence[TensorSpec], width: int, height: int) -> list[tuple[int, ...]]:
    first = like[0].shape
    if format not in _PLANE_NAMES:
        if len(first) == 2:
            return [(height, width if format in GRAY_FORMATS else 2 * width)]
        return [(*first[:-3], height, width, first[-1])]
    batch = first[:-2]
    rows, samples = _chroma_size(format, width, height)
    if len(like) == 1:
        if format != "nv16" and height % 2:
            remedy = "crop one row or pass the planes separately"
            message = f"source {format!r} needs an even height, got {height}; {remedy}"
            raise InvalidRequest(message, field="source_height")
        return [(*batch, height + rows, width)]
    luma = (*batch, height, width)
    if format == "i420":
        return [luma, (*batch, rows, samples), (*batch, rows, samples)]
    has_channels = len(like[1].shape) > len(first)
    return [luma, (*batch, rows, samples, 2) if has_channels else (*batch, rows, 2 * samples)]
