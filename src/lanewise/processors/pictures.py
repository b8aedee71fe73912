"""`Picture`: an image whose resizes and crops are noted, so that one pass of the kernel can draw them all."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.spec import TensorSpec
from lanewise.processors.levels import value_of
from lanewise.processors.settings import Size, refuse
from lanewise.system.float_mode import in_default_float_mode
from lanewise.vision.painter import Division, Painter, Stroke
from lanewise.vision.places import HOST, place_named

if TYPE_CHECKING:
    from lanewise.runtime.runtime import Runtime

Color = tuple[int, int, int]
BLACK = (0, 0, 0)
_MAX_VALUES = 2**34
_Kind = tuple[str, Color, bool]
"""The arguments of `Brush._painter`."""


class Brush:
    """Draws pictures with one filter and one normalisation. Threads may share it."""

    def __init__(
        self, resize: str, division: Division | None, *, vertical_first: bool, target: str, runtime: Runtime | None
    ) -> None:
        self.dtype = "uint8" if division is None else "float32"
        self._division = division
        self._keywords: dict[str, Any] = {"resize": resize, "vertical_first": vertical_first}
        self._keywords |= {"target": target, "runtime": runtime}
        self._place = place_named(target, runtime, "processor")
        self._painters: dict[_Kind, Painter] = {}

    def empty(self, *shape: int, dtype: str | None = None) -> NDArray[Any]:
        if math.prod(shape) > _MAX_VALUES:
            refuse(f"the result would have the shape {list(shape)}, and the limit is 2**34 values", "size")
        array: Any = self._place.empty(TensorSpec(shape, dtype or self.dtype))
        if self._place is HOST:
            return cast("NDArray[Any]", array)
        from lanewise.vision.device_canvas import DeviceCanvas

        return DeviceCanvas.of(array)

    def clear(self, *views: Any) -> None:
        """Zeroes parts of an array from `empty`, before anything is drawn on it."""
        for view in views:
            if self._place is HOST:
                # NumPy uses `memset` only for bytes.
                view.view(np.uint8).fill(0)
            else:
                view.clear()

    def as_floats(self, array: Any) -> Any:
        if array.dtype == np.float32:
            return array
        return array.astype(np.float32) if self._place is HOST else array.as_floats()

    def draw(self, pictures: Iterable[Picture], views: Iterable[NDArray[Any]]) -> None:
        """Each view has the axes of `Stroke.out`."""
        strokes: dict[_Kind, list[Stroke]] = {}
        for picture, view in zip(pictures, views, strict=True):
            stroke = Stroke(picture.frame, picture.region, picture.scaled, picture.corner, view)
            is_resized = picture.scaled != picture.region[2:]
            strokes.setdefault((view.dtype.char, picture.fill, is_resized), []).append(stroke)
        for key, alike in strokes.items():
            painter = self._painters.get(key) or self._painters.setdefault(key, self._painter(*key))
            painter(alike)

    def _painter(self, dtype: str, fill: Color, is_resized: bool) -> Painter:
        # Every filter copies a picture that keeps its size, and this one does so fastest.
        keywords = self._keywords if is_resized else self._keywords | {"resize": "nearest"}
        if self._division is None or dtype == "B":
            return Painter(division=None, pad=fill, **keywords)
        pad = in_default_float_mode(value_of, fill, self._division)
        return Painter(division=self._division, pad=pad, **keywords)


class Picture(NamedTuple):
    """A region of a frame, resized, and placed on a canvas of `size`."""

    brush: Brush
    frame: Any
    region: tuple[int, int, int, int]
    scaled: Size
    corner: tuple[int, int]
    size: Size
    fill: Color = BLACK

    @classmethod
    def of(cls, brush: Brush, frame: Any, size: Size) -> Picture:
        return cls(brush, frame, (0, 0, *size), size, (0, 0), size)

    def resized(self, size: Size) -> Picture:
        if size == self.size:
            return self
        if min(size) < 1:
            refuse("an image of {} by {} would be resized to {} by {}".format(*self.size, *size), "images")
        source = self.drawn()
        return Picture(self.brush, source.frame, source.region, size, (0, 0), size)

    def window(self, left: int, top: int, size: Size, fill: Color = BLACK) -> Picture:
        """A part of the picture, with `fill` wherever that reaches beyond it."""
        is_inside = min(left, top) >= 0 and left + size[0] <= self.size[0] and top + size[1] <= self.size[1]
        if is_inside and self._is_cut_out():
            region = self.region[0] + left, self.region[1] + top, *size
            return Picture(self.brush, self.frame, region, size, (0, 0), size)
        if is_inside:
            corner = self.corner[0] - left, self.corner[1] - top
            return Picture(self.brush, self.frame, self.region, self.scaled, corner, size, self.fill)
        source = self if self._fills_canvas() else self.drawn()
        return Picture(self.brush, source.frame, source.region, source.scaled, (-left, -top), size, fill)

    def centered_on(self, size: Size, fill: Color = BLACK) -> Picture:
        """On a larger canvas. An odd pixel of padding goes after the picture."""
        left = (size[0] - self.size[0]) // 2
        top = (size[1] - self.size[1]) // 2
        return self.window(-left, -top, size, fill)

    def drawn(self) -> Picture:
        """The same picture with nothing left to do. Each resize of a chain rounds to bytes, so none can merge."""
        if self._is_cut_out():
            return self
        width, height = self.size
        pixels = self.brush.empty(height, width, 3, dtype="uint8")
        self.brush.draw([self], [pixels.transpose(2, 0, 1)[None, :, None, None, :, None, None, :]])
        return Picture.of(self.brush, pixels, self.size)

    def _fills_canvas(self) -> bool:
        return self.corner == (0, 0) and self.scaled == self.size

    def _is_cut_out(self) -> bool:
        return self._fills_canvas() and self.region[2:] == self.size
