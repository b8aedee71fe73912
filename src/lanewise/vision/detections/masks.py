"""`Masks`: the instance masks of one frame, each stored only within its window."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypedDict, overload

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import InvalidRequest, brief


class RunLengths(TypedDict):
    """A mask in COCO's compressed form. `size` is the frame's height and width."""

    size: list[int]
    counts: str


class Masks(Sequence[NDArray[np.bool_]]):
    """One boolean image for each detection. `masks[k]` covers the frame pixels `x1, y1, x2, y2 = masks.window[k]`."""

    __slots__ = ("_pixels", "_starts", "height", "width", "window")

    def __init__(self, window: NDArray[np.int32], pixels: NDArray[np.bool_], *, width: int, height: int) -> None:
        self.window = window
        self.width = width
        self.height = height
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

    def polygons(self, *, holes: Literal["joined", "separate"] = "joined") -> list[list[NDArray[np.int32]]]:
        """For each mask, the outlines `[m, 2]` of its pieces, largest first, along the edges of frame pixels.

        Outlines run clockwise. A hole runs the other way, and is joined to its piece's outline by a cut of no width,
        or else is a separate polygon after all the pieces.
        """
        if holes not in ("joined", "separate"):
            raise InvalidRequest(f"holes must be 'joined' or 'separate', got {brief(holes)}", field="holes")
        from lanewise.vision.detections.outlines import outlines

        return outlines(self.window, self._pixels, join_holes=holes == "joined")

    def rle(self) -> list[RunLengths]:
        """Each mask as COCO's run lengths over the whole frame, as `pycocotools.mask.encode` gives them, in text."""
        return [
            {"size": [self.height, self.width], "counts": _compressed(_runs(mask, x, y, self.width, self.height))}
            for mask, (x, y) in zip(self, self.window[:, :2].tolist(), strict=True)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        # The buffer has room to spare, and may be a whole batch's.
        used = self._pixels[: window_sizes(self.window).sum()]
        return _unpickled, (self.window, np.packbits(used), self.width, self.height)

    def __repr__(self) -> str:
        return f"Masks({len(self)} in a frame of {self.width} by {self.height})"


def window_sizes(window: NDArray[np.int32]) -> NDArray[np.int64]:
    sizes: NDArray[np.int64] = (window[..., 2:] - window[..., :2]).prod(-1, np.int64)
    return sizes


def packed(window: NDArray[np.int32], images: Iterable[NDArray[np.bool_]], *, width: int, height: int) -> Masks:
    """Copies an image for each window into a buffer of its own. What lies outside the frame is cut off."""
    inside = np.clip(window, 0, (width, height, width, height)).astype(np.int32)
    masks = Masks(inside, np.empty(window_sizes(inside).sum(), np.bool_), width=width, height=height)
    offsets = (inside[:, :2] - window[:, :2]).tolist()
    for target, image, (x, y) in zip(masks, images, offsets, strict=True):
        if target.size:
            target[...] = image[y : y + target.shape[0], x : x + target.shape[1]]
    return masks


def _unpickled(window: NDArray[np.int32], bits: NDArray[np.uint8], width: int, height: int) -> Masks:
    return Masks(window, np.unpackbits(bits).view(np.bool_), width=width, height=height)


def _runs(mask: NDArray[np.bool_], x: int, y: int, width: int, height: int) -> NDArray[np.int64]:
    """The lengths outside and inside the mask in turn, down each column of the frame."""
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1]), np.bool_)
    padded[1:-1] = mask
    # Sorting the few changes costs less than transposing the pixels.
    rows, columns = np.divmod(np.flatnonzero(padded[1:] != padded[:-1]), max(mask.shape[1], 1))
    changes = np.sort((columns + x) * height + rows + y)
    if len(mask) == height:
        # A run that reaches the foot of a column goes on at the top of the next.
        changes, counts = np.unique(changes, return_counts=True)
        changes = changes[counts == 1]
    bounds = np.concatenate(([0], changes[changes < width * height], [width * height]))
    return bounds[1:] - bounds[:-1]


def _compressed(runs: NDArray[np.int64]) -> str:
    """COCO's text: signed numbers in groups of five bits, lowest first, with 32 added where a group follows."""
    numbers = runs.copy()
    # From the fourth on, a run is given as its difference from the last run of its kind.
    numbers[3:] -= runs[1:-2]
    magnitudes = np.where(numbers < 0, ~numbers, numbers)[:, None]
    shifts = np.arange(0, int(magnitudes.max()).bit_length() + 1, 5)
    has_more = (magnitudes >> shifts) >= 16
    letters = ((numbers[:, None] >> shifts) & 31) + 32 * has_more + ord("0")
    is_used = np.ones_like(has_more)
    is_used[:, 1:] = has_more[:, :-1]
    return bytes(letters[is_used].astype(np.uint8)).decode()
