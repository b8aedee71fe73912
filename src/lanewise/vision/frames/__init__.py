"""`Frame`: one picture from a file, in the form that its decoder gave."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.extras import require
from lanewise.vision.frames.conversion import Converter, counts_of, plane_view, thread_converter
from lanewise.vision.frames.tags import SQUARE, UNSPECIFIED, Color, Matrix, Orientation, shown_size

if TYPE_CHECKING:
    from lanewise.vision.preprocess import Preprocess
    from lanewise.vision.windows import Window


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """A picture as a viewer shows it. `source`, `matrix` and `range` mean what they mean to `Preprocess`."""

    planes: tuple[NDArray[Any], ...]
    source: str = "rgb"
    matrix: str = "bt601"
    range: str = "limited"
    number: int | None = None
    """Its place in a video, from 0."""
    time: float | None = None
    """Seconds since a video's first frame."""

    @property
    def width(self) -> int:
        return int(self.planes[0].shape[1])

    @property
    def height(self) -> int:
        return int(self.planes[0].shape[0])

    def __repr__(self) -> str:
        shown = ("width", "height", "source", "matrix", "range", "number", "time")
        return f"Frame({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    def rgb(self) -> NDArray[np.uint8]:
        """The pixels, `[height, width, 3]`. They may be drawn on, since they are never a decoder's own memory."""
        if self.source == "rgb":
            return np.require(self.planes[0], requirements=["C", "W"])
        tensor, _ = _to_rgb(self.source, self.matrix, self.range)(self.planes)
        return np.asarray(tensor[0])


def frame_of(
    decoded: Any,
    *,
    matrix: str | None = None,
    range: str | None = None,
    pixel_shape: Fraction = SQUARE,
    converter: Converter | None = None,
    window: Window | None = None,
) -> Frame:
    """A PyAV frame as its tags say to show it. Planes that Preproc can read are not copied.

    `matrix` and `range` override the tags. `pixel_shape` is a stored pixel's width over its height, which PyAV's
    frames do not hold. `window` is for grey of more than 8 bits.
    """
    color = Color.of(decoded, matrix, range)
    orientation = Orientation.of(decoded)
    size = shown_size(decoded.width, decoded.height, pixel_shape)
    if window and (counts := counts_of(decoded)) is not None:
        decoded = require("av").VideoFrame.from_ndarray(window.levels(counts), format="gray")
        color = color._replace(is_full=True, transfer=UNSPECIFIED)
    layout = _LAYOUTS.get(decoded.format.name)
    is_resized = size != (decoded.width, decoded.height)
    if layout is None or is_resized or not _is_readable(decoded, layout, color, orientation):
        decoded = (converter or thread_converter()).to_rgb(decoded, color, size)
        layout = _LAYOUTS["rgb24"]
    views = map(functools.partial(plane_view, dtype=layout.dtype), decoded.planes, layout.channels)
    planes = tuple(orientation.upright(view) for view in views)
    if not layout.is_yuv:
        return Frame(planes, layout.source)
    return Frame(planes, layout.source, _PREPROC_MATRICES[color.matrix], "full" if color.is_full else "limited")


def frame_on_card(decoded: Any) -> Frame | None:
    """A PyAV frame in a GPU's memory, if Preproc can read its planes there as they are."""
    if decoded.format.name != "cuda" or getattr(getattr(decoded, "sw_format", None), "name", None) != "nv12":
        return None
    tags = {name: getattr(decoded, name) for name in ("colorspace", "color_range", "color_trc", "color_primaries")}
    color = Color.of(SimpleNamespace(format=decoded.sw_format, **tags), None, None)
    if Orientation.of(decoded) != Orientation() or not _is_readable(decoded, _LAYOUTS["nv12"], color, Orientation()):
        return None
    return Frame(tuple(decoded.planes), "nv12", _PREPROC_MATRICES[color.matrix], "full" if color.is_full else "limited")


class _Layout(NamedTuple):
    source: str
    channels: tuple[int, ...]
    """The components of a sample, in each plane that is read."""
    chroma_width: int = 1
    """How many pixels side by side share their chroma."""
    chroma_height: int = 1
    dtype: str = "uint8"

    @property
    def is_yuv(self) -> bool:
        return self.chroma_width > 1


# By FFmpeg's names.
_LAYOUTS = {
    "yuv420p": _Layout("i420", (1, 1, 1), 2, 2),
    "yuvj420p": _Layout("i420", (1, 1, 1), 2, 2),
    "yuva420p": _Layout("i420", (1, 1, 1), 2, 2),
    "nv12": _Layout("nv12", (1, 2), 2, 2),
    "nv21": _Layout("nv21", (1, 2), 2, 2),
    "p010le": _Layout("p010", (1, 2), 2, 2, "uint16"),
    "nv16": _Layout("nv16", (1, 2), 2),
    "yuyv422": _Layout("yuyv", (2,), 2),
    "uyvy422": _Layout("uyvy", (2,), 2),
    "rgb24": _Layout("rgb", (3,)),
    "bgr24": _Layout("bgr", (3,)),
    "rgba": _Layout("rgba", (4,)),
    "rgb0": _Layout("rgba", (4,)),
    "bgra": _Layout("bgra", (4,)),
    "bgr0": _Layout("bgra", (4,)),
    "gray": _Layout("gray", (1,)),
}
_PREPROC_MATRICES = {Matrix.BT601: "bt601", Matrix.BT709: "bt709"}


def _is_readable(decoded: Any, layout: _Layout, color: Color, orientation: Orientation) -> bool:
    """Whether Preproc, given the turned planes, shows the frame rightly."""
    if color.is_hdr:
        return False
    if not layout.is_yuv:
        return color.is_full
    if color.matrix not in _PREPROC_MATRICES:
        return False
    has_whole_blocks = decoded.width % layout.chroma_width == 0 and decoded.height % layout.chroma_height == 0
    if orientation == Orientation():
        return has_whole_blocks or len(layout.channels) > 1
    # Turned planes keep their chroma in place only if its blocks are square and whole.
    return has_whole_blocks and layout.chroma_width == layout.chroma_height


@functools.cache
def _to_rgb(source: str, matrix: str, range: str) -> Preprocess:
    from lanewise.vision.preprocess import Preprocess  # It imports this module.

    settings: dict[str, Any] = {"source": source, "matrix": matrix, "range": range}
    return Preprocess(**settings, fit="pad", dtype="uint8", layout="nhwc")
