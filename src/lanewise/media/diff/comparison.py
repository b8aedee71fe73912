"""Runs the diagnosis, and checks it by making the tensor again."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import InvalidRequest, brief
from lanewise.media.diff.findings import Finding, diagnose
from lanewise.media.diff.readings import first_picture, load_tensor, tensor_in_memory
from lanewise.media.diff.report import SAME, DiffReport
from lanewise.media.diff.search import Photo
from lanewise.media.drawing import rgb_of
from lanewise.media.images import ImageSource, stored_image
from lanewise.ops import preproc
from lanewise.vision.frames import Frame
from lanewise.vision.keywords import changed_keywords
from lanewise.vision.preprocess import Preprocess
from lanewise.vision.windows import Window, window_keywords

if TYPE_CHECKING:
    from PIL.Image import Image


class HasPreprocess(Protocol):
    @property
    def pre(self) -> Preprocess: ...


def diff(
    image: NDArray[np.uint8] | Image | Frame | ImageSource, tensor: Any, preset: HasPreprocess | Preprocess
) -> DiffReport:
    """How `tensor`, which other code made from `image`, differs from the one that `preset` makes. See docs/diff.md.

    `image` is an RGB array whatever the preset's `source`, a PIL image, a video frame, or what `read_image` takes.
    `tensor` is an array or its file.
    """
    given = getattr(preset, "pre", preset)
    if not isinstance(given, Preprocess):
        message = f"preset must be a Preprocess or a preset, as from lw.preset(name, source='rgb'); got {brief(preset)}"
        raise InvalidRequest(message, operation="diff", field="preset")
    window = Window.of(given.settings["window"], given.settings["percentiles"])
    settings: dict[str, Any] = given.settings | {"source": "rgb"} | window_keywords(None)
    if settings["patch"] is not None:
        message = "a tensor of patches cannot be compared; put the picture together, and pass a preset with patch=None"
        raise InvalidRequest(message, operation="diff", field="preset")
    pre = Preprocess(**settings)
    photos, params = list(_photos(image, window)), preproc.Params.from_fields(pre.settings)
    ours, _ = pre(photos[0].pixels)
    is_file = isinstance(tensor, str | os.PathLike)
    subject = os.fspath(tensor) if is_file else "the tensor"
    tensor = load_tensor(Path(tensor), ours) if is_file else tensor_in_memory(tensor)
    gap = _gap(tensor, pre, photos[0])
    findings = []
    if gap is None or gap > SAME or (tensor.shape[1:], tensor.dtype.name) != (ours.shape[1:], params.dtype):
        findings = diagnose(photos, tensor, params, ours)
        if not findings and (gap is None or gap > _rounding(tensor.dtype)):
            findings = [Finding("pixels", "the steps are the same, but some values differ")]
    changes, remaining = _remake(findings, tensor, pre, photos[0])
    return DiffReport(
        largest_difference=gap,
        findings=findings,
        changes=changes,
        remaining=remaining,
        subject=subject + " (its first image)" * (tensor.ndim == 4 and len(tensor) > 1),
        reference=f"the preset {getattr(preset, 'name', '')}".rstrip(),
    )


def _rounding(dtype: np.dtype[Any]) -> float:
    """How many levels another order of operations can cost."""
    return {"float16": 0.5, "bfloat16": 2.0}.get(dtype.name, SAME)


def _photos(image: Any, window: Window | None) -> Iterator[Photo]:
    """The picture, and then the ways in which its file may have been misread."""
    if not isinstance(image, str | os.PathLike | bytes | bytearray) and not hasattr(image, "read"):
        yield Photo(rgb_of(image, "image", "diff"))
        return
    with stored_image(image, window=window) as stored:
        usual, unturned = stored.shown(), stored._replace(orientation=1).shown()
        misreadings = {
            "yours ignores the EXIF rotation; PIL.ImageOps.exif_transpose applies it": unturned,
            "yours ignores the alpha channel; read_image puts it on white": stored.shown(on_white=False),
            "yours ignores that the file's pixels are not square": stored._replace(pixel_aspect=1).shown(),
        }
    yield Photo(usual)
    yield from (Photo(pixels, mistake) for mistake, pixels in misreadings.items() if not np.array_equal(pixels, usual))


def _gap(tensor: NDArray[Any], pre: Preprocess, photo: Photo) -> float | None:
    """The largest difference from `pre`'s tensor in pixel levels, or None if the two cannot be compared."""
    params = preproc.Params.from_fields(pre.settings)
    theirs, ours = (first_picture(each, params.layout)[0] for each in (tensor, pre(photo.pixels)[0]))
    if theirs.shape != ours.shape:
        return None
    step = params.quant[0] if params.quant else 1
    with np.errstate(all="ignore"):
        gap = float(np.abs((theirs.astype(np.float64) - ours.astype(np.float64)) * step / params.gains).max())
    return gap if np.isfinite(gap) else None


def _remake(
    findings: Sequence[Finding], tensor: NDArray[Any], pre: Preprocess, photo: Photo
) -> tuple[dict[str, Any], float | None]:
    """The keywords of all findings, and the gap that is left with them if they tell the whole story."""
    wanted = {name: value for finding in findings for name, value in (finding.changes or {}).items()}
    # A keyword that the preset has already is needed only if the others would change it.
    implied = changed_keywords(pre.settings, {name: v for name, v in wanted.items() if v != pre.settings[name]})
    changes = {name: value for name, value in wanted.items() if {pre.settings[name], implied[name]} != {value}}
    if all(finding.changes is not None or finding.topic == "pixels" for finding in findings):
        with suppress(InvalidRequest):
            return changes, _gap(tensor, Preprocess(**changed_keywords(pre.settings, changes)), photo)
    return changes, None
