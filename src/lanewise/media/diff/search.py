"""Finds the resize and the placement that explain a tensor's picture best."""

from __future__ import annotations

import functools
import itertools
import typing
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import InvalidRequest
from lanewise.media.diff.readings import Reading
from lanewise.ops import preproc
from lanewise.ops.preproc.request import SizeRounding
from lanewise.stages.pixels.color import GrayWeights
from lanewise.stages.pixels.frames import MAX_SIDE
from lanewise.stages.pixels.resamplers import Resize
from lanewise.vision.preprocess import Preprocess

PLACING = ("width", "height", "fit", "align", "size_rounding", "short_side", "max_side", "multiple")

# Candidates are compared on at most this many rows and columns.
_SAMPLES = 64
# Rounding to float16 leaves less than this share of the variance unexplained, and a wrong filter more.
_EXACT = 1e-6
# A place that is wrong by a pixel leaves more than this.
_CLOSE = 4e-4
# Rounding to float32 leaves less than this.
_FLOAT_NOISE = 1e-13
# These round their weights differently, which changes so few pixels that samples miss them.
_TWINS = {
    f"{one}_{kind}": f"{other}_{kind}"
    for one, other in itertools.permutations(("pil", "torch"))
    for kind in ("bilinear", "bicubic", "lanczos")
}
_FINALISTS = 3
_LONGEST_ZOOM = 1.5


class Photo(NamedTuple):
    pixels: NDArray[np.uint8]
    mistake: str | None = None
    """How the file was misread, if these are the pixels that were used."""


class Place(NamedTuple):
    """The resized picture's rectangle on the canvas."""

    left: int
    top: int
    width: int
    height: int


class Candidate(NamedTuple):
    photo: Photo
    reading: Reading
    place: Place
    resize: str
    gray_weights: str


class Fit(NamedTuple):
    """The samples that show the picture, `[n, channels]`, and the line through them."""

    color: str
    pixels: NDArray[np.float64]
    values: NDArray[np.float64]
    gain: NDArray[np.float64]
    bias: NDArray[np.float64]
    padding: NDArray[np.float64]
    """The samples outside the picture."""
    unexplained: float
    """The share of the tensor's variance that neither the line nor a constant padding explains."""


class Scored(NamedTuple):
    candidate: Candidate
    fit: Fit


def named_places(params: preproc.Params, photo: Photo, reading: Reading) -> dict[Place, dict[str, Any]]:
    """Each place that keywords of `Preprocess` can give, with the first keywords that do. The preset's come first."""
    height, width = reading.values.shape[:2]
    own = {name: getattr(params, name) for name in PLACING}
    roundings = dict.fromkeys((params.size_rounding, *typing.get_args(SizeRounding)))
    fits = dict.fromkeys((params.fit, "stretch", "letterbox", "crop", "pad"))
    sized = own | {"width": width, "height": height, "short_side": None, "max_side": None, "multiple": None}
    options = [own | {"size_rounding": rounding} for rounding in roundings]
    for fit, align, rounding in itertools.product(
        fits, (params.align, "center", "top_left", "center_floor"), roundings
    ):
        options.append(sized | {"fit": fit, "align": align, "size_rounding": rounding})
    return _places(options, photo, reading)


def zoomed_places(params: preproc.Params, photo: Photo, reading: Reading) -> dict[Place, dict[str, Any]]:
    """Centre crops of a picture that is larger than the canvas, as classifiers take."""
    height, width = reading.values.shape[:2]
    crop = dict.fromkeys(PLACING) | {"width": width, "height": height, "fit": "crop", "align": "center"}
    sides = range(min(width, height), int(_LONGEST_ZOOM * min(width, height)) + 1)
    roundings = dict.fromkeys((params.size_rounding, "nearest", "floor"))
    options = (crop | {"short_side": side, "size_rounding": rounding} for side in sides for rounding in roundings)
    return _places(options, photo, reading)


def _squashed_places(side: int) -> Iterator[Place]:
    """Centre crops of a picture that was stretched to a larger square."""
    for larger in range(side + 1, int(_LONGEST_ZOOM * side) + 1):
        yield Place((side - larger) // 2, (side - larger) // 2, larger, larger)


def _places(options: Iterable[dict[str, Any]], photo: Photo, reading: Reading) -> dict[Place, dict[str, Any]]:
    places: dict[Place, dict[str, Any]] = {}
    for option in options:
        with suppress(InvalidRequest):
            height, width = photo.pixels.shape[:2]
            canvas, placed = preproc.plan.Fit(preproc.Params(source="rgb", **option)).place(width, height)
            if canvas[::-1] == reading.values.shape[:2]:
                places.setdefault(Place(*placed), option)
    return places


def _inside_border(values: NDArray[Any]) -> Iterator[Place]:
    """The rectangle that is left when rows and columns of a corner's colour are taken away."""
    for corner in (values[0, 0], values[-1, -1]):
        differs = (values != corner).any(-1)
        rows, columns = np.flatnonzero(differs.any(1)).tolist(), np.flatnonzero(differs.any(0)).tolist()
        if rows:
            yield Place(columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0])


def _nudged(place: Place) -> Iterator[Place]:
    """Code that halves an odd margin may round either way."""
    for across, down in itertools.product((0, -1, 1), repeat=2):
        yield place._replace(left=place.left + across, top=place.top + down)


@functools.cache
def _samples(length: int) -> NDArray[np.intp]:
    """An even step could fall in time with the resize, and meet only pixels on which two filters agree."""
    return np.unique(np.linspace(0, length - 1, _SAMPLES).round().astype(np.intp))


class Search:
    """Where several candidates explain the tensor equally well, the one nearest to the preset wins."""

    def __init__(self, params: preproc.Params, photos: Sequence[Photo], readings: Sequence[Reading]) -> None:
        self._params, self._views = params, list(itertools.product(photos, readings))
        self._last_resize: tuple[Any, Any] = None, None

    def best(self) -> Scored:
        best = self._best_by_samples()
        if (twin := _TWINS.get(best.candidate.resize)) is None:
            return best
        rival = best.candidate._replace(resize=twin)
        ours, theirs = (self._fit(each, whole=True).unexplained for each in (best.candidate, rival))
        return Scored(rival, self._fit(rival)) if theirs < ours / 2 - _FLOAT_NOISE else best

    def _best_by_samples(self) -> Scored:
        plain = self._polished(self._guesses(*self._views[0]))
        if plain.fit.unexplained <= _CLOSE:
            return plain
        guesses = min((self._guesses(*view) for view in self._views[1:]), key=lambda each: each[0].fit.unexplained)
        if guesses[0].fit.unexplained > 4 * plain.fit.unexplained:
            return plain
        # A picture that is nearly symmetric must not pass for a mirrored one.
        rival = self._polished(guesses)
        return rival if rival.fit.unexplained < plain.fit.unexplained / 2 else plain

    def _guesses(self, photo: Photo, reading: Reading) -> list[Scored]:
        places = dict.fromkeys([*named_places(self._params, photo, reading), *_inside_border(reading.values)])
        filtering = self._params.resize, self._params.gray_weights
        return self._ranked(Candidate(photo, reading, place, *filtering) for place in places)

    def _polished(self, guesses: Sequence[Scored]) -> Scored:
        best = self._refined(guesses)
        photo, reading = best.candidate[:2]
        is_square = reading.values.shape[0] == reading.values.shape[1]
        if best.fit.unexplained > _CLOSE and is_square and not _is_padded(reading.values):
            places = [*zoomed_places(self._params, photo, reading), *_squashed_places(len(reading.values))]
            zoomed = self._refined(self._ranked(best.candidate._replace(place=place) for place in places))
            return zoomed if zoomed.fit.unexplained < best.fit.unexplained else best
        return best

    def _refined(self, guesses: Sequence[Scored]) -> Scored:
        """Tries the best places with every filter and formula for grey, and a pixel to each side."""
        filters = dict.fromkeys((self._params.resize, *typing.get_args(Resize)))
        is_gray = guesses[0].candidate.reading.values.shape[2] == 1
        grays = dict.fromkeys((self._params.gray_weights, *typing.get_args(GrayWeights) * is_gray))
        return self._ranked(
            candidate._replace(resize=resize, place=place, gray_weights=gray_weights)
            for candidate, _ in guesses
            for resize in filters
            for gray_weights in grays
            for place in _nudged(candidate.place)
        )[0]

    def _ranked(self, candidates: Iterable[Candidate]) -> list[Scored]:
        best: list[Scored] = []
        for candidate in candidates:
            best = sorted([*best, Scored(candidate, self._fit(candidate))], key=lambda each: each.fit.unexplained)
            del best[_FINALISTS:]
            if best[0].fit.unexplained <= _EXACT:
                break
        return best

    def _resized(self, candidate: Candidate) -> NDArray[np.uint8]:
        photo, reading, place, resize, gray_weights = candidate
        if self._last_resize[0] != (key := (id(photo), place.width, place.height, resize, gray_weights)):
            color = "gray" if reading.values.shape[2] == 1 else "rgb"
            width, height = min(place.width, MAX_SIDE), min(place.height, MAX_SIDE)
            settings: dict[str, Any] = {"color": color, "gray_weights": gray_weights, "resize": resize}
            pre = Preprocess(
                **settings, pass_order=self._params.pass_order, source="rgb", dtype="uint8", width=width, height=height
            )
            self._last_resize = key, pre(photo.pixels)[0][0]
        return np.asarray(self._last_resize[1])

    def _fit(self, candidate: Candidate, *, whole: bool = False) -> Fit:
        resized, canvas, place = self._resized(candidate), candidate.reading.values, candidate.place
        rows, columns = (np.arange(side) if whole else _samples(side) for side in canvas.shape[:2])
        down, across = rows - place.top, columns - place.left
        has_row, has_column = (down >= 0) & (down < resized.shape[1]), (across >= 0) & (across < resized.shape[2])
        inside = (has_row[:, None] & has_column).ravel()
        samples = np.ascontiguousarray(canvas[rows].take(columns, 1).reshape(len(inside), -1).T)
        pixels = resized.take(down[has_row], 1).take(across[has_column], 2).reshape(len(resized), -1).astype(np.float64)
        values, padding, total = samples.compress(inside, 1), samples.compress(~inside, 1), _spread(samples)
        orders = {"gray": pixels} if len(pixels) == 1 else {"rgb": pixels, "bgr": pixels[::-1].copy()}
        colors = sorted(orders, key=lambda color: color != self._params.color)
        fits = [_line(color, orders[color], values, padding, total) for color in colors]
        return min(fits, key=lambda fit: fit.unexplained)


def _is_padded(values: NDArray[Any]) -> bool:
    return bool((values[-1] == values[-1, 0]).all() or (values[:, -1] == values[0, -1]).all())


def _spread(samples: NDArray[np.float64]) -> float:
    return float(np.square(samples - samples.mean(1, keepdims=True)).sum()) if samples.size else 0.0


def _line(
    color: str, pixels: NDArray[np.float64], values: NDArray[np.float64], padding: NDArray[np.float64], total: float
) -> Fit:
    """Least squares for each channel. The arrays are `[channels, n]`, over which NumPy sums quickly."""
    count = max(pixels.shape[1], 1)
    mean_pixel, mean_value = pixels.sum(1) / count, values.sum(1) / count
    centred = pixels - mean_pixel[:, None]
    gain = (centred * values).sum(1) / np.maximum(np.square(centred).sum(1), 1e-9)
    left_over = float(np.square(values - mean_value[:, None] - centred * gain[:, None]).sum()) + _spread(padding)
    return Fit(
        color, pixels.T, values.T, gain, mean_value - gain * mean_pixel, padding.T, left_over / total if total else 1.0
    )
