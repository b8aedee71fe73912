"""NMS's parameters and request."""

from __future__ import annotations

from typing import ClassVar

from lanewise import authoring


class Params(authoring.Params, frozen=True, kw_only=True):
    operation: ClassVar[str] = "nms"

    iou: float = 0.45
    """A box is suppressed by a better one whose intersection over union with it is above this."""
    max_output: int | None = None
    """The most boxes to keep; by default all."""
    rotated: bool = False
    """Whether a box is a centre, a size and an angle instead of two corners."""

    def check(self) -> None:
        if not 0 <= self.iou <= 1:
            self.refuse("iou", "must be from 0 to 1")
        if self.max_output is not None and self.max_output < 0:
            self.refuse("max_output", "must be 0 or more, or None for no limit")


class Request(authoring.Request[Params]):
    """Inputs `[boxes, scores]` or `[boxes, scores, class_id]`, outputs `[index, summary]`."""
