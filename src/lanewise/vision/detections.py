"""What a `BoxDecoder` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray


class Masks(Sequence[NDArray[np.bool_]]):
    """One boolean image for each detection. `masks[k]` covers the frame pixels `x1, y1, x2, y2 = masks.window[k]`."""

    __slots__ = ("_pixels", "_starts", "height", "width", "window")

    def __init__(self, window: NDArray[np.int32], pixels: NDArray[np.bool_], *, width: int, height: int) -> None:
        self.window, self.width, self.height = window, width, height
        self._pixels = pixels
        sizes = window_sizes(window)
        self._starts = np.cumsum(sizes) - sizes

    def __len__(self) -> int:
        return len(self.window)

    @overload
    def __getitem__(self, k: int) -> NDArray[np.bool_]: ...
    @overload
    def __getitem__(self, k: slice) -> list[NDArray[np.bool_]]: ...
    def __getitem__(self, k: int | slice) -> Any:
        if isinstance(k, slice):
            return [self[each] for each in range(len(self))[k]]
        x1, y1, x2, y2 = self.window[k].tolist()
        return self._pixels[self._starts[k] :][: (y2 - y1) * (x2 - x1)].reshape(y2 - y1, x2 - x1)

    def dense(self) -> NDArray[np.bool_]:
        """`[n, height, width]`: every mask at the size of the frame."""
        frames = np.zeros((len(self), self.height, self.width), np.bool_)
        for frame, mask, (x1, y1, x2, y2) in zip(frames, self, self.window.tolist(), strict=True):
            frame[y1:y2, x1:x2] = mask
        return frames

    def __repr__(self) -> str:
        return f"Masks({len(self)} in a frame of {self.width} by {self.height})"


def window_sizes(window: NDArray[np.int32]) -> NDArray[np.int64]:
    sizes: NDArray[np.int64] = (window[..., 2:] - window[..., :2]).prod(-1, np.int64)
    return sizes


@dataclass(slots=True, eq=False)
class Detections:
    """One image's detections in frame pixels, best first. A field that the model does not have is None."""

    xyxy: NDArray[np.float32]
    score: NDArray[np.float32]
    class_id: NDArray[np.int32]
    index: NDArray[np.int32]
    """The row of the head that each came from."""
    truncated: bool
    """Whether `max_candidates` or `max_detections` left something out."""
    dropped: int
    """How many candidates had a score or a box that was not finite."""
    keypoints: NDArray[np.float32] | None = None
    keypoint_score: NDArray[np.float32] | None = None
    rotated: NDArray[np.float32] | None = None
    """Centre, size and radians from +x toward +y. `xyxy` is then the upright hull."""
    masks: Masks | None = None

    def __len__(self) -> int:
        return len(self.score)
