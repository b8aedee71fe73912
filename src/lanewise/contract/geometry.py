"""`Geometry`: where a frame's pixels went on the model's canvas."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lanewise.contract.arrays import require_plain_meaning
from lanewise.contract.errors import InvalidRequest
from lanewise.contract.params import Params

PLACEMENT_FIELDS = (
    "source_x",
    "source_y",
    "source_width",
    "source_height",
    "left",
    "top",
    "scaled_width",
    "scaled_height",
)
"""The columns of a placement tensor, int32 `[batch, 8]`, which Preproc writes and the decoders read."""

_LEAST = {
    **dict.fromkeys(("width", "height", "frame_width", "frame_height"), 1),
    **dict.fromkeys(("source_width", "source_height", "scaled_width", "scaled_height"), 0),
}
_mapping_of = attrgetter("width", "height", *PLACEMENT_FIELDS, "flipped")


class Geometry(Params, frozen=True, kw_only=True):
    """The source rectangle was resized to `scaled_width` by `scaled_height` and put at (`left`, `top`) on the canvas.

    The source is the whole frame, or for a crop the region whose corner is (`source_x`, `source_y`). `left` and `top`
    are negative where the canvas cuts the picture. Coordinates are continuous: pixel k spans k to k + 1.
    With `flipped`, the resized picture was mirrored left to right before it was put there.

    For a region, `frame_width` and `frame_height` give the frame's own size. Geometries that map alike are equal.
    """

    operation: ClassVar[str] = "geometry"

    width: int
    height: int
    source_x: int = 0
    source_y: int = 0
    source_width: int
    source_height: int
    left: int = 0
    top: int = 0
    scaled_width: int
    scaled_height: int
    flipped: bool = False
    frame_width: int | None = None
    frame_height: int | None = None

    def check(self) -> None:
        for field in self.__struct_fields__:
            least = _LEAST.get(field, -(2**31))
            if (value := getattr(self, field)) is not None and not least <= value < 2**31:
                self.refuse(field, f"must be from {least} to 2**31 - 1")

    def __eq__(self, other: object) -> bool:
        return type(other) is Geometry and _mapping_of(self) == _mapping_of(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(_mapping_of(self))

    @classmethod
    def identity(cls, *, width: int, height: int) -> Geometry:
        """For a tensor that was prepared elsewhere: results stay in the model's pixels."""
        return cls(
            width=width,
            height=height,
            source_width=width,
            source_height=height,
            scaled_width=width,
            scaled_height=height,
        )

    @property
    def placement(self) -> tuple[int, ...]:
        """This geometry as a row of a placement tensor. A row cannot hold a flip, so a flipped one is refused."""
        if self.flipped:
            message = (
                "a placement cannot hold a flip, so decoders take no flipped geometry; decode with "
                "Geometry.identity, and map the results with boxes_to_frame or points_to_frame"
            )
            raise InvalidRequest(message, operation="geometry", field="flipped")
        return self._fields

    @property
    def _fields(self) -> tuple[int, ...]:
        return tuple([getattr(self, field) for field in PLACEMENT_FIELDS])

    def points_to_frame(self, xy: ArrayLike) -> NDArray[Any]:
        """Canvas points `[..., 2]` in frame pixels: `(x - left) * (source_width / scaled_width) + source_x`."""
        return self._to_frame(coordinates(xy, 2, "xy"))

    def points_to_canvas(self, xy: ArrayLike) -> NDArray[Any]:
        """Frame points `[..., 2]` in canvas pixels."""
        return self._to_canvas(coordinates(xy, 2, "xy"))

    def boxes_to_frame(self, xyxy: ArrayLike) -> NDArray[Any]:
        """Canvas boxes `[..., 4]` in frame pixels, not clipped."""
        return self._to_frame(coordinates(xyxy, 4, "xyxy"))

    def boxes_to_canvas(self, xyxy: ArrayLike) -> NDArray[Any]:
        """Frame boxes `[..., 4]` in canvas pixels, not clipped."""
        return self._to_canvas(coordinates(xyxy, 4, "xyxy"))

    def _to_frame(self, values: NDArray[Any]) -> NDArray[Any]:
        source_corner, source_size, corner, size = np.reshape(self._fields, (4, 2))
        return _mapped(self._mirrored(values), corner, source_size / np.maximum(size, 1), source_corner)

    def _to_canvas(self, values: NDArray[Any]) -> NDArray[Any]:
        source_corner, source_size, corner, size = np.reshape(self._fields, (4, 2))
        return self._mirrored(_mapped(values, source_corner, size / np.maximum(source_size, 1), corner))

    def _mirrored(self, values: NDArray[Any]) -> NDArray[Any]:
        """Canvas points or boxes, mirrored about the picture's middle if it is flipped. A box keeps x1 <= x2."""
        if not self.flipped:
            return values
        mirrored = values.copy()
        mirrored[..., ::2] = (2 * self.left + self.scaled_width) - values[..., ::2][..., ::-1]
        return mirrored


def coordinates(given: ArrayLike, columns: int, field: str, operation: str = "geometry") -> NDArray[Any]:
    """float32 stays float32, which gives the decoders' bits; everything else becomes float64."""
    try:
        require_plain_meaning(given, field)
    except ValueError as error:
        raise InvalidRequest(f"{field} {error}", operation=operation, field=field) from None
    try:
        values = np.asarray(given, np.float32 if getattr(given, "dtype", None) == np.float32 else np.float64)
    except (OverflowError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidRequest(f"{field} must be numbers: {error}", operation=operation, field=field) from None
    if values.shape == (0,):
        return values.reshape(0, columns)
    if values.shape[-1:] != (columns,):
        message = f"{field} must have {columns} columns, got shape {values.shape}"
        raise InvalidRequest(message, operation=operation, field=field)
    return values


def _mapped(values: NDArray[Any], before: NDArray[Any], ratio: NDArray[Any], after: NDArray[Any]) -> NDArray[Any]:
    before, ratio, after = (np.resize(pair, values.shape[-1]).astype(values.dtype) for pair in (before, ratio, after))
    result: NDArray[Any] = (values - before) * ratio + after
    return result
