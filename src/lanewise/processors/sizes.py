"""The size that each family gives an image. The order of every float operation decides ties, so it is transformers'."""

from __future__ import annotations

import functools
import math

from lanewise.contract.integers import round_up
from lanewise.processors.settings import Bounds, Size, refuse
from lanewise.stages.placement import PYTHON, gentler_scale

_MAX_ASPECT = 200


def within(size: Size, bounds: Bounds) -> Size:
    """The rule of every family that has none of its own."""
    width, height = size
    if bounds.shortest_edge and bounds.longest_edge:
        return capped_short_side(size, bounds.shortest_edge, bounds.longest_edge)
    if bounds.shortest_edge:
        return short_side(size, bounds.shortest_edge)
    if bounds.max_width and bounds.max_height:
        scale = min(bounds.max_width / width, bounds.max_height / height)
        return int(width * scale), int(height * scale)
    return bounds.sides("size")


def short_side(size: Size, side: float) -> Size:
    """The short side is rounded, and the long one truncated."""
    short, long = sorted(size)
    return _oriented(size, round(side), int(side * long / short))


def capped_short_side(size: Size, side: float, cap: int) -> Size:
    short, long = sorted(size)
    if long / short * side > cap:
        side = cap * short / long
    return size if short == round(side) else short_side(size, side)


def long_side(size: Size, side: int) -> Size:
    """Halves round up."""
    scale = side / max(size)
    return int(size[0] * scale + 0.5), int(size[1] * scale + 0.5)


def nearest_multiples(size: Size, target: Size, multiple: int, *, keeps_aspect: bool) -> Size:
    """To keep the aspect, both sides take the scale that changes the image least."""
    scale_x = target[0] / size[0]
    scale_y = target[1] / size[1]
    if keeps_aspect:
        scale_x = scale_y = gentler_scale(PYTHON, scale_x, scale_y)
    return round(scale_x * size[0] / multiple) * multiple, round(scale_y * size[1] / multiple) * multiple


def shrunk_to_patches(size: Size, limit: Size, patch: Size) -> Size:
    width, height = size
    if (ratio := max(width / limit[0], height / limit[1])) > 1:
        width = math.floor(width / ratio)
        height = math.floor(height / ratio)
    return round_up(width, patch[0]), round_up(height, patch[1])


@functools.lru_cache(1024)
def patch_budget(size: Size, side: int, budget: int) -> Size:
    """Whole patches at the largest scale that needs at most `budget`. The bisection's own error is part of the rule."""

    def grid(scale: float) -> Size:
        return math.ceil(size[0] * scale / side), math.ceil(size[1] * scale / side)

    precision = 1e-5
    low = precision / 10
    high = 100.0
    while high - low >= precision:
        middle = (low + high) / 2
        low, high = (middle, high) if math.prod(grid(middle)) <= budget else (low, middle)
    columns, rows = grid(low)
    return columns * side, rows * side


def pixel_budget(size: Size, multiple: int, least: int, most: int, frames: int = 1) -> Size:
    """Sides that are multiples, with from `least` to `most` pixels in all the frames together."""
    width, height = size
    if max(size) / min(size) > _MAX_ASPECT:
        refuse(f"an image of {width} by {height} has an aspect above this family's limit of {_MAX_ASPECT}", "images")
    columns = round(width / multiple)
    rows = round(height / multiple)
    pixels = frames * columns * rows * multiple**2
    if pixels > most:
        shrink = math.sqrt(frames * width * height / most)
        columns = max(1, math.floor(width / shrink / multiple))
        rows = max(1, math.floor(height / shrink / multiple))
    elif pixels < least:
        growth = math.sqrt(least / (frames * width * height))
        columns = math.ceil(width * growth / multiple)
        rows = math.ceil(height * growth / multiple)
    return columns * multiple, rows * multiple


@functools.lru_cache(1024)
def best_canvas(size: Size, heights_and_widths: tuple[tuple[int, int], ...]) -> Size:
    """The first that keeps most of the image's pixels, and then wastes least."""
    width, height = size

    def merit(canvas: Size) -> tuple[int, int]:
        scale = min(canvas[0] / width, canvas[1] / height)
        kept = min(int(width * scale) * int(height * scale), width * height)
        return kept, kept - math.prod(canvas)

    return max(((canvas_width, canvas_height) for canvas_height, canvas_width in heights_and_widths), key=merit)


def fitted(size: Size, canvas: Size) -> Size:
    """One side fills the canvas, and the other is rounded up."""
    scale_x = canvas[0] / size[0]
    scale_y = canvas[1] / size[1]
    if scale_x < scale_y:
        return canvas[0], min(math.ceil(size[1] * scale_x), canvas[1])
    return min(math.ceil(size[0] * scale_y), canvas[0]), canvas[1]


@functools.lru_cache(1024)
def nearest_grid(size: Size, tile: Size, least: int, most: int) -> Size:
    """The columns and rows of the nearest aspect. Of equals, the largest that the image would fill more than half."""
    grids = [(x, y) for x in range(1, most + 1) for y in range(1, most // x + 1) if x * y >= least]
    best = (1, 1)
    best_error = math.inf
    for grid in sorted(grids, key=math.prod):
        error = abs(size[0] / size[1] - grid[0] / grid[1])
        if error < best_error or (error == best_error and 2 * math.prod(size) > math.prod(tile + grid)):
            best, best_error = grid, error
    return best


def even_long_side(size: Size, side: int, cap: int) -> Size:
    """The short side goes up to an even number. A long side above `cap` is then scaled down to it."""
    size = _oriented(size, max(round_up(_short_for(size, side), 2), 1), side)
    return _oriented(size, max(_short_for(size, cap), 1), cap) if max(size) > cap else size


def whole_tiles(size: Size, side: int) -> Size:
    """The long side goes up to a multiple. The short one follows it, and then does the same."""
    long = round_up(max(size), side)
    return _oriented(size, round_up(_short_for(size, long), side), long)


def _short_for(size: Size, long: int) -> int:
    aspect = size[0] / size[1]
    return int(long / aspect if size[0] >= size[1] else long * aspect)


def _oriented(like: Size, short: int, long: int) -> Size:
    return (long, short) if like[0] >= like[1] else (short, long)
