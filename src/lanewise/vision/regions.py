"""The regions and flips that `Preprocess` takes for crops and batches, and the geometries that it gives for crops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.arrays import as_array, is_on_device
from lanewise.contract.errors import Error, InvalidRequest, brief
from lanewise.contract.geometry import Geometry
from lanewise.ops.preproc.plan import Size, require_region_count
from lanewise.vision.item_tables import geometry_of

_NAME = "preproc"


class Geometries(Sequence[Geometry]):
    """The geometry of each crop. `placement` has them all, as the int32 `[n, 8]` tensor that the decoders read."""

    def __init__(self, placement: NDArray[np.int32], *, width: int, height: int, frame: Size | None = None) -> None:
        self.placement = placement
        self._canvas = width, height
        self._frame = frame

    def __len__(self) -> int:
        return len(self.placement)

    @overload
    def __getitem__(self, index: int) -> Geometry: ...

    @overload
    def __getitem__(self, index: slice) -> Geometries: ...

    def __getitem__(self, index: int | slice) -> Geometry | Geometries:
        if isinstance(index, slice):
            width, height = self._canvas
            return Geometries(self.placement[index], width=width, height=height, frame=self._frame)
        return geometry_of(self.placement[index].tolist(), self._canvas, False, self._frame)

    def __repr__(self) -> str:
        return repr(list(self))


def read_boxes(place: Any, given: Any, field: str, *, is_limited: bool = False) -> NDArray[np.int32]:
    """The least boxes of whole pixels that hold the given ones."""
    try:
        boxes = _on_host(place, given, field)
        if boxes.shape == (0,):
            boxes = boxes.reshape(0, 4)
        if boxes.shape[1:] != (4,) or boxes.dtype.kind not in "iufV":
            raise ValueError(f"got {boxes.dtype} with shape {boxes.shape}")
        if is_limited:
            require_region_count(len(boxes))
        return _whole_boxes(boxes)
    except Error as error:
        error.operation = _NAME
        raise
    except (TypeError, ValueError) as error:
        message = f"{field} must be [n, 4] finite numbers below 2**31, {error}"
        raise InvalidRequest(message, operation=_NAME, field=field) from None


def read_flips(place: Any, given: Any) -> list[bool]:
    try:
        flags = _on_host(place, given, "flips")
        is_valid = flags.ndim == 1 and flags.dtype.kind in "biuf" and set(flags.tolist()) <= {0, 1}
    except Error:
        raise
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        message = f"flips must be a list of True or False, one for each frame, got {brief(given)}"
        raise InvalidRequest(message, operation=_NAME, field="flips")
    return list(map(bool, flags.tolist()))


def _on_host(place: Any, given: Any, field: str) -> NDArray[Any]:
    """A list, or an array from either side."""
    if isinstance(given, list | tuple):
        return np.asarray(given)
    if type(given) is not np.ndarray and is_on_device(given):
        given = place.host_array(given, field, _NAME)
    return as_array(given, field, _NAME)


def _whole_boxes(boxes: NDArray[Any]) -> NDArray[np.int32]:
    if boxes.dtype == np.int32:
        return np.asarray(np.require(boxes, requirements=["C", "A"]))
    whole = np.hstack([np.floor(boxes[:, :2], dtype=np.float64), np.ceil(boxes[:, 2:], dtype=np.float64)])
    fits = np.abs(whole) < 2**31
    if not fits.all():
        row = int(np.argmin(fits.all(axis=1)))
        raise ValueError(f"but box {row} is {boxes[row].tolist()}")
    return np.ascontiguousarray(whole, np.int32)
