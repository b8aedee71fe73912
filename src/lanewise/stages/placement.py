"""Where a picture goes on the canvas.

Planning computes this with Python's floats and a kernel, for regions, with traced ones. `numbers` is `PYTHON` or the
`lang` module; every value is a float64.
"""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

PYTHON = SimpleNamespace(
    # The built-in `min` and `max` take any number of values, and twice as long.
    minimum=lambda first, second: first if first <= second else second,
    maximum=lambda first, second: first if first >= second else second,
    select=lambda condition, if_true, if_false: if_true if condition else if_false,
    floor=math.floor,
    ceil=math.ceil,
    rint=round,
    sqrt=math.sqrt,
    log=math.log,
    pow=math.pow,
)
# The families' own rules each serve one kind of scaling, and round down in the others.
_ROUNDINGS = {
    "nearest": "rint",
    "floor": "floor",
    "ceil": "ceil",
    "detr": "floor",
    "insightface": "floor",
    "dpt": "floor",
}


class Rule(NamedTuple):
    """The part of the parameters that chooses the equations."""

    scaling: str
    """A `fit`, or "short_side"."""
    rounding: str
    is_centred: bool
    crops_at_floor: bool = False
    """Whether a centre crop starts at the floor of half the excess, and not at the nearest even."""

    @classmethod
    def of(cls, params: Any) -> Rule:
        """From parameters that have `fit`, `short_side`, `size_rounding` and `align`."""
        scaling = "short_side" if params.short_side else params.fit
        return cls(scaling, params.size_rounding, params.align != "top_left", params.align == "center_floor")


def scaled_size(
    numbers: Any,
    rule: Rule,
    source: tuple[Any, Any],
    canvas: tuple[Any, Any],
    short_side: Any,
    max_side: Any,
    *,
    multiple: int = 1,
) -> tuple[Any, ...]:
    """The width and height that the source is resized to."""
    if rule.scaling == "stretch":
        return canvas
    if rule.scaling == "pad":
        return source
    rounded = getattr(numbers, _ROUNDINGS[rule.rounding])
    w, h = source
    canvas_w, canvas_h = canvas
    if rule.scaling == "short_side" and rule.rounding == "dpt":
        return _dpt_size(numbers, source, short_side, max_side, multiple)
    if rule.scaling == "short_side":
        short, long = numbers.minimum(w, h), numbers.maximum(w, h)
        if rule.rounding == "detr":
            new_short, new_long = _detr_sides(numbers, short, long, short_side, max_side)
        else:
            wanted = short_side * long / short
            capped_short = numbers.maximum(rounded(max_side * short / long), 1)
            new_short = numbers.select(wanted > max_side, capped_short, short_side)
            new_long = numbers.minimum(rounded(wanted), max_side)
        return numbers.select(w <= h, new_short, new_long), numbers.select(w <= h, new_long, new_short)
    if rule.scaling == "letterbox" and rule.rounding == "insightface":
        return _insightface_size(numbers, source, canvas)
    # A letterbox fits inside the canvas, and a crop covers it.
    bound = numbers.minimum if rule.scaling == "letterbox" else numbers.maximum
    ratio = bound(canvas_w / w, canvas_h / h)
    width = bound(numbers.maximum(rounded(w * ratio), 1), canvas_w)
    height = bound(numbers.maximum(rounded(h * ratio), 1), canvas_h)
    return width, height


def _detr_sides(numbers: Any, short: Any, long: Any, short_side: Any, max_side: Any) -> tuple[Any, Any]:
    """The new short and long side, by the rule of transformers' DETR.

    The order of the operations is theirs, since its rounding makes some long sides one less than `max_side`.
    """
    exact = numbers.select(long / short * short_side > max_side, max_side * short / long, short_side)
    new_short = numbers.rint(exact)
    # A picture whose short side is already right is not resized, even if the long one is just above the limit.
    new_long = numbers.select(new_short == short, long, numbers.floor(exact * long / short))
    return numbers.maximum(new_short, 1), numbers.maximum(new_long, 1)


def gentler_scale(numbers: Any, across: Any, down: Any) -> Any:
    """The one that is nearer to 1, or `down` in a tie."""
    is_across_nearer = numbers.maximum(1 - across, across - 1) < numbers.maximum(1 - down, down - 1)
    return numbers.select(is_across_nearer, across, down)


def _dpt_size(numbers: Any, source: tuple[Any, Any], side: Any, max_side: Any, multiple: int) -> tuple[Any, ...]:
    """The rule of transformers' DPT: whichever side is the nearer to `side` becomes it, and both go to a multiple."""
    w, h = source
    ratio = numbers.minimum(gentler_scale(numbers, side / w, side / h), max_side / numbers.maximum(w, h))
    return tuple(numbers.maximum(numbers.rint(ratio * length / multiple), 1) * multiple for length in source)


def _insightface_size(numbers: Any, source: tuple[Any, Any], canvas: tuple[Any, Any]) -> tuple[Any, Any]:
    """One side is exactly the canvas's, and the other follows from the aspect ratio, rounded down."""
    w, h = source
    canvas_w, canvas_h = canvas
    aspect = h / w
    is_taller = aspect > canvas_h / canvas_w
    width = numbers.select(is_taller, numbers.floor(canvas_h / aspect), canvas_w)
    height = numbers.select(is_taller, canvas_h, numbers.floor(canvas_w * aspect))
    return numbers.maximum(width, 1), numbers.maximum(height, 1)


def offset(numbers: Any, rule: Rule, scaled: Any, canvas: Any) -> Any:
    """Where the picture starts along one axis of the canvas; below 0 where the canvas cuts it."""
    half_spare = (canvas - scaled) * (0.5 if rule.is_centred else 0.0)
    cut = numbers.ceil(half_spare) if rule.crops_at_floor else numbers.rint(half_spare)
    return numbers.select(half_spare < 0, cut, numbers.floor(half_spare))
