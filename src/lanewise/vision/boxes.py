"""`BoxDecoder`: a detector's outputs to detections in the frame."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, ValuesView
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.dtypes import known_name
from lanewise.contract.errors import InvalidBinding, InvalidRequest
from lanewise.contract.geometry import Geometry
from lanewise.contract.plan import Plan
from lanewise.contract.spec import TensorSpec
from lanewise.ops import boxdecode
from lanewise.ops.boxdecode.decoding.tables import SUMMARY_FIELDS
from lanewise.ops.boxdecode.heads.expected import expected_heads, names_in, shows_rows
from lanewise.ops.boxdecode.heads.misreading import misreading
from lanewise.ops.boxdecode.heads.signs import Sign
from lanewise.ops.boxdecode.params import BoxMapping, Overlap
from lanewise.ops.boxdecode.plan import Facts
from lanewise.ops.boxdecode.priors import PriorsName
from lanewise.ops.boxdecode.profile import Activation, Background, BoxRule, KeypointScore, Layout, Selection, Task
from lanewise.vision.detections import Detections, Masks, window_sizes
from lanewise.vision.detections.masks import packed
from lanewise.vision.high_level import HighLevelOperation
from lanewise.vision.plans import CachedPlan, Run

if TYPE_CHECKING:
    from lanewise.runtime.runtime import Runtime

# The operation's parameters that each call's geometry and results decide.
_PER_CALL = (
    "width",
    "height",
    "placement",
    "image_width",
    "image_height",
    "fit",
    "align",
    "size_rounding",
    "mask_pixels",
    "zero_unused",
    "signs",
)
KEYWORDS = tuple(field for field in boxdecode.Params.__struct_fields__ if field not in _PER_CALL)
_LEAST_MASK_PIXELS = 1 << 16
_MOST_SLACK = 4
_SUMMARY = 4
_MASKS_MISSING = SUMMARY_FIELDS.index("masks_missing")


class BoxDecoderKeywords(TypedDict, total=False):
    """The keywords of `BoxDecoder`, which docs/ops/boxdecode.md explains. `None` keeps the profile's value."""

    task: Task
    score: float
    iou: float
    max_detections: int
    max_candidates: int
    class_agnostic: bool
    multi_label: bool
    keep_classes: Collection[int] | None
    clip: bool
    overlap: Overlap
    box_mapping: BoxMapping

    head_layout: Layout | None
    head_quant: Sequence[tuple[float, int] | None] | None
    classes: int | None
    activation: Activation | None
    strides: Sequence[int] | None
    anchors: Sequence[Sequence[float]] | None
    priors: PriorsName | NDArray[Any] | Sequence[Sequence[float]] | None
    normalized: bool | None
    keypoints: int | None
    box: BoxRule | None
    selection: Selection | None
    background: Background | None
    rows_per_cell: int | Sequence[int] | None
    y_first: bool | None
    keypoint_score: KeypointScore | None
    normalized_keypoints: bool | None
    fractions_of: Literal["canvas", "picture"]


class _DecoderPlan(CachedPlan):
    """A plan, and the summaries' signs that are known to show no misreading."""

    __slots__ = ("extras", "harmless_signs")

    def __init__(self, plan: Plan[Facts], run: Run) -> None:
        super().__init__(plan, run)
        # The names of the outputs after the summary.
        self.extras = plan.facts.form.outputs[_SUMMARY + 1 :]
        self.harmless_signs: set[int] = set()

    def require_possible(self, signs: int, image: int) -> None:
        heads = self.plan.facts.heads
        if signs not in self.harmless_signs and (fault := misreading(heads, Sign(signs))):
            field, message = fault
            where = f"in image {image} of the batch, " if heads.batch > 1 else ""
            raise InvalidRequest(where + message, operation="boxdecode", field=field)
        self.harmless_signs.add(signs)


class _Stream(NamedTuple):
    """The latest call, for the next to repeat: a video gives the same geometry and layout for every frame."""

    geometry: Geometry
    placement: NDArray[np.int32]
    prepared: _DecoderPlan
    spare: list[tuple[list[NDArray[Any]], list[NDArray[Any]]]]
    """Results that no thread is using, and their `_image_of`."""


class BoxDecoder(HighLevelOperation[_DecoderPlan]):
    """Decodes the outputs of one kind of detector: `BoxDecoder("yolov8", score=0.25)(outputs, geometry)`.

    `profile` is a name in `lanewise.ops.boxdecode.PROFILES`, or a `Profile` of your own. The keywords choose what
    to report, such as `task`, `score` and `iou`, or describe an export, such as `head_layout`, `head_quant` and
    `normalized`. docs/ops/boxdecode.md explains each.
    """

    def __init__(
        self,
        profile: str | boxdecode.Profile | Mapping[str, Any],
        *,
        target: str = "cpu",
        runtime: Runtime | None = None,
        **keywords: Unpack[BoxDecoderKeywords],
    ) -> None:
        super().__init__("boxdecode", target, runtime)
        for name in keywords:
            if name in _PER_CALL:
                message = f"BoxDecoder has no keyword {name!r}; each call's geometry says where the frame lay"
                raise InvalidRequest(message, operation="boxdecode", field=name)
        per_call = {"width": 1, "height": 1, "placement": True, "zero_unused": False, "signs": True}
        fields = {"profile": profile, **keywords, **per_call}
        self._params = boxdecode.Params.from_fields(fields)
        self._head = self._params.head
        # For a whole call. It is a guess from the last; a wrong one costs only time.
        self._mask_pixels = _LEAST_MASK_PIXELS
        self._stream: _Stream | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self._params, name) for name in KEYWORDS}

    def __call__(self, outputs: Any, geometry: Geometry) -> Detections:
        """`outputs` is the model's: a list in the profile's order, or a mapping by name."""
        if (stream := self._stream) and stream.geometry is geometry and type(outputs) is list:
            prepared = stream.prepared
            try:
                both = results, image = stream.spare.pop()
            except IndexError:
                results = prepared.empty_outputs()
                both = results, image = results, _image_of(results, 0)
            # The code's own checks tell whether the arrays fit it sooner than Python can make a key.
            launch = prepared.plan.launch
            status = launch.execute(launch.descriptor, [*outputs, stream.placement], results, None)
            found = None if status else _detections(image, prepared, geometry)
            stream.spare.append(both)
            if found is not None:
                return found
        if type(geometry) is not Geometry:
            raise _not_a_geometry(geometry, "geometry")
        placement = _placement(geometry)
        results, prepared = self._decode(self._arrays(outputs), geometry, placement)
        image = _image_of(results, 0)
        found = _detections(image, prepared, geometry)
        if self._runtime is None and prepared.plan.launch and "mask_pixels" not in prepared.extras:
            self._stream = _Stream(geometry, placement, prepared, [(results, image)])
        return found

    def batch(self, outputs: Any, geometries: Iterable[Geometry]) -> list[Detections]:
        """The detections of each image of a batch. The geometries share one canvas."""
        if not np.iterable(geometries):
            raise _not_a_geometry(geometries, "geometries")
        geometries = list(geometries)
        heads = self._arrays(outputs)
        for image, geometry in enumerate(geometries):
            if type(geometry) is not Geometry:
                raise _not_a_geometry(geometry, "geometries", f"[{image}]")
            first = geometries[0]
            if geometry.width != first.width or geometry.height != first.height:
                sizes = f"{geometry.width} by {geometry.height}, and geometries[0] of {first.width} by {first.height}"
                message = f"geometries must share one canvas, but geometries[{image}] has one of {sizes}"
                raise InvalidRequest(message, operation="boxdecode", field="geometries")
        if not geometries:
            self._require_batch(heads, 0)
            return []
        placement = np.array([geometry.placement for geometry in geometries], np.int32)
        results, prepared = self._decode(heads, geometries[0], placement)
        found = []
        for image, geometry in enumerate(geometries):
            if results[_SUMMARY].item(image, _MASKS_MISSING):
                own = [head[image : image + 1] for head in heads]
                room = _room_for(_mask_pixels(results, prepared, image))
                own_results, own_plan = self._run(own, geometry, _placement(geometry), room)
                found.append(_detections(_image_of(own_results, 0), own_plan, geometry))
            else:
                found.append(_detections(_image_of(results, image), prepared, geometry, image))
        return found

    def _arrays(self, outputs: Any) -> list[NDArray[Any]]:
        if type(outputs) is not list and not isinstance(outputs, list | tuple):
            if isinstance(outputs, Mapping):
                names = list(outputs) if len(outputs) == 1 else names_in(outputs, self._head, self._params.task)
                outputs = [outputs[name] for name in names]
            elif isinstance(outputs, Iterator | ValuesView):
                outputs = list(outputs)
            else:
                return [self._place.view(outputs, "outputs", "boxdecode")]
        for output in outputs:
            if type(output) is not np.ndarray:
                heads = expected_heads(self._head, self._params.task, len(outputs))
                pairs = zip(outputs, heads, strict=True)
                return [self._place.view(each, head.name, "boxdecode") for each, head in pairs]
        return list(outputs)

    def _decode(
        self, heads: list[NDArray[Any]], geometry: Geometry, placement: NDArray[np.int32]
    ) -> tuple[list[NDArray[Any]], _DecoderPlan]:
        """Runs with room for the masks. All images get the same, so one that needs far more is left short."""
        if self._params.task != "segment":
            return self._run(heads, geometry, placement, 0)
        images = len(placement)
        room = _room_for(self._mask_pixels // images)
        results, prepared = self._run(heads, geometry, placement, room)
        needs = [_mask_pixels(results, prepared, image) for image in range(images)]
        wanted = _room_for(min(max(needs), _MOST_SLACK * sum(needs) // images))
        # Shrinking slowly spares a stream from decoding twice whenever its objects grow a little.
        self._mask_pixels = min(max(room, wanted), 2 * wanted) * images
        return (results, prepared) if wanted <= room else self._run(heads, geometry, placement, wanted)

    def _run(
        self, heads: list[NDArray[Any]], geometry: Geometry, placement: NDArray[np.int32], mask_pixels: int
    ) -> tuple[list[NDArray[Any]], _DecoderPlan]:
        key: tuple[Any, ...] = (geometry.width, geometry.height, len(placement), mask_pixels)
        for head in heads:
            key += (head.shape, head.strides, head.dtype)
        prepared = self._plans.get(key) or self._prepare(key, heads, placement)
        results = prepared.empty_outputs()
        prepared.run([*heads, placement], results)
        return results, prepared

    def _prepare(self, key: tuple[Any, ...], heads: list[NDArray[Any]], placement: NDArray[np.int32]) -> _DecoderPlan:
        width, height, images, mask_pixels = key[:4]
        specs = [*self._specs(heads), TensorSpec.of(placement)]
        self._require_batch(heads, images)
        params = self._params.replace(width=width, height=height, mask_pixels=mask_pixels)
        plan = boxdecode.OPERATION.plan_for(specs, params)
        return self._plans.add(key, _DecoderPlan(plan, self._runner(plan)))

    def _specs(self, arrays: list[NDArray[Any]]) -> list[TensorSpec]:
        for head, array in zip(expected_heads(self._head, self._params.task, len(arrays)), arrays, strict=True):
            if not known_name(array.dtype):
                message = f"{head.name} must hold numbers in native byte order, got dtype {array.dtype}"
                raise InvalidBinding(message, operation="boxdecode", field=head.name)
        return [TensorSpec.of(array) for array in arrays]

    def _require_batch(self, arrays: list[NDArray[Any]], geometries: int) -> None:
        heads = expected_heads(self._head, self._params.task, len(arrays))
        rows = next(array for head, array in zip(heads, arrays, strict=True) if shows_rows(self._head, head))
        images = rows.shape[0] if len(rows.shape) > 2 else 1
        if images != geometries and "image" not in self._head.parts:
            message = f"the outputs hold {images} images, but there are {geometries} geometries; see BoxDecoder.batch"
            raise InvalidRequest(message, operation="boxdecode", field="geometries")


@functools.lru_cache(maxsize=256)
def _placement(geometry: Geometry) -> NDArray[np.int32]:
    return np.array([geometry.placement], np.int32)


def _image_of(results: list[NDArray[Any]], image: int) -> list[NDArray[Any]]:
    return [array[image] for array in results]


def _detections(results: list[NDArray[Any]], prepared: _DecoderPlan, geometry: Geometry, image: int = 0) -> Detections:
    """From one image's results. They are copies, which hold no more memory than they need."""
    count, truncated, dropped, _, signs = results[_SUMMARY].tolist()
    if signs not in prepared.harmless_signs:
        prepared.require_possible(signs, image)
    rows = slice(count)
    xyxy = results[0][rows].copy()
    score = results[1][rows].copy()
    class_id = results[2][rows].copy()
    index = results[3][rows].copy()
    found = Detections(xyxy, score, class_id, index, truncated > 0, dropped)
    if prepared.extras:
        for name, array in zip(prepared.extras, results[_SUMMARY + 1 :], strict=True):
            if name == "mask_window":
                found.masks = _masks(array[rows].copy(), results[-1], prepared.plan.facts.heads.batch, geometry)
            elif name != "mask_pixels":
                setattr(found, name, array[rows].copy())
    return found


def _mask_pixels(results: list[NDArray[Any]], prepared: _DecoderPlan, image: int) -> int:
    """The mask pixels that an image needs. No room is made for masks that make no sense."""
    count, *_, signs = results[_SUMMARY][image].tolist()
    prepared.require_possible(signs, image)
    return int(window_sizes(results[-2][image, :count]).sum(dtype=np.float64))


def _room_for(pixels: int) -> int:
    """`pixels` rounded up to a power of two, so that few plans serve all sizes."""
    return 1 << (max(pixels, _LEAST_MASK_PIXELS) - 1).bit_length()


def _masks(window: NDArray[np.int32], room: NDArray[np.bool_], images: int, geometry: Geometry) -> Masks:
    pixels = room[: window_sizes(window).sum()]
    # Masks that fill much of the batch's room are not worth copying.
    if pixels.size * _MOST_SLACK < room.size * images:
        pixels = pixels.copy()
    right = max(geometry.source_x + geometry.source_width, 0)
    bottom = max(geometry.source_y + geometry.source_height, 0)
    width, height = geometry.frame_width or right, geometry.frame_height or bottom
    masks = Masks(window, pixels, width=width, height=height)
    # A region may reach beyond its frame.
    return masks if right <= width and bottom <= height else packed(window, masks, width=width, height=height)


def _not_a_geometry(given: Any, field: str, item: str = "") -> InvalidRequest:
    wanted = "a Geometry" if field == "geometry" or item else "a sequence of Geometry"
    message = f"{field}{item} must be {wanted}, as Preprocess or Geometry.identity gives, got {type(given).__name__}"
    return InvalidRequest(message, operation="boxdecode", field=field)
