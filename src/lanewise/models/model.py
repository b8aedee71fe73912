"""`Model`: a model's file, and everything around its forward pass."""

from __future__ import annotations

import copy
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import Error, ExecutionFailed, InvalidRequest, brief
from lanewise.contract.geometry import Geometry
from lanewise.models.engines import Providers, Run, open_engine
from lanewise.models.fitting import fit
from lanewise.models.fitting.classes import labels_for, own_labels
from lanewise.models.fitting.readings import Reading
from lanewise.models.fitting.recognition import recognised
from lanewise.models.keywords import PresetKeywords
from lanewise.models.labels import COCO, Labels, labels_from, read_labels
from lanewise.models.network import Network, on_host, stacked
from lanewise.models.preset import Preset, assemble, recipe_of
from lanewise.models.recipes import split
from lanewise.vision.bit_depth import is_deep_image
from lanewise.vision.boxes import BoxDecoder
from lanewise.vision.detections.tiling import merge, tiles
from lanewise.vision.frames import Frame, frame_of
from lanewise.vision.frames.conversion import counts_of
from lanewise.vision.keywords import changed_keywords
from lanewise.vision.pil_images import is_pil_image
from lanewise.vision.places import place_named
from lanewise.vision.preprocess import Preprocess
from lanewise.vision.windows import Window, window_keywords

MAX_BATCH = 8
"""Images in one run of a model whose batch is open. More gain little, and the memory grows with them."""

_FILES: tuple[type[Any], ...] = (str, os.PathLike, bytes, bytearray, io.IOBase)


class Input(NamedTuple):
    tensor: NDArray[Any]
    geometry: Geometry


class _Bound(NamedTuple):
    """An input tensor that is used again, and the model's run on it. It serves one call at a time."""

    tensor: NDArray[Any]
    run: Run


class Model:
    """Runs an ONNX or TFLite model on pictures: `Model("yolo11n.onnx")("photo.jpg")`. docs/model.md is its guide.

    `model` is a path, a name on the Hugging Face hub, a file's bytes, or an open session or interpreter. `preset` is a
    built-in preset's name, a saved one's file or a `Preset`, for a model that does not say what it is. `labels` is a
    file, a list, a mapping or "coco". With `tile`, large pictures are searched in overlapping squares of that side.
    `window` or `percentiles` serves every file, picture and gray16 array whose samples have more than 8 bits.
    Any keyword of the preset overrides what the model or the preset says.
    """

    def __init__(
        self,
        model: Any,
        *,
        preset: str | os.PathLike[str] | Preset | None = None,
        labels: str | os.PathLike[str] | Sequence[str] | Mapping[int, str] | None = None,
        tile: int | None = None,
        tile_overlap: float = 0.2,
        providers: Providers | None = None,
        threads: int | None = None,
        target: str = "cpu",
        runtime: Any = None,
        **keywords: Unpack[PresetKeywords],
    ) -> None:
        # A wrong name is refused before a model is loaded for it.
        recipe = None if preset is None else recipe_of("classifier" if preset == "imagenet" else preset)
        self._window = Window.of(keywords.pop("window", None), keywords.pop("percentiles", None))
        if recipe:
            self._window = self._window or Window.of(recipe.pre.get("window"), recipe.pre.get("percentiles"))
        if self._window:
            # Files get their window as they are read, so the preset needs it only for arrays.
            for_arrays = self._window if keywords.get("source") == "gray16" else None
            keywords.update(cast("PresetKeywords", window_keywords(for_arrays)))
        device = place_named(target, runtime, "model").device
        engine = open_engine(model, threads=threads, providers=providers, card=device.ordinal if device else None)
        self._network = network = Network(engine)
        network.require_known_inputs()
        self._recipe = recipe or recipe_of(recognised(network, keywords))
        self._source = keywords.get("source")
        self._video_keywords: dict[str, Any] = {
            key: value for key, value in keywords.items() if key in ("matrix", "range")
        } | window_keywords(self._window)
        if keywords.get("matrix") == "bt2020" and self._source is None:
            # A video is converted by this matrix as it is read. Preproc lacks it, and refuses it for arrays.
            del keywords["matrix"]
        self._changes = split({"source": "rgb", **keywords}, self._recipe)
        self._where = {"target": target, "runtime": runtime}
        fitted = fit(self._recipe, self._changes, network)
        network.forget_trials()
        if fitted.reading is None:
            message = f"the preset {self._recipe.name!r} has no decoder, and is one for `lanewise preprocess`"
            raise InvalidRequest(f"{message}; for a classifier, add profile='top_k'", field="preset")
        self._labels = self._labels_for(labels, fitted.reading)
        # Rows that hold their label as a number show only by their results whether the names are too few.
        self._last_class = max(self._labels, default=None) if labels and fitted.reading.classes is None else None
        self._preset = assemble(self._recipe, self._changes, fitted, network, self._labels.copy, **self._where)
        settings = self._preset.pre.settings
        self._layout = settings["layout"]
        has_one_canvas = settings["width"] is not None and settings["multiple"] is None
        self._has_one_shape = has_one_canvas and network.fixed_batch in (None, 1) and target == "cpu"
        self._spare: list[_Bound] = []
        self._tile, self._tile_overlap = tile, tile_overlap
        self._pres: dict[str | None, Preprocess] = {
            None: self._preset.pre if tile is None else self._pre_for_tiles(tile)
        }
        self._batch = network.fixed_batch or (MAX_BATCH if self._has_batch_axes() else 1)

    @property
    def preset(self) -> Preset:
        """The `Preprocess` and the decoder, as they were fitted to this model."""
        return self._preset

    @property
    def labels(self) -> dict[int, str]:
        """The name of each class id. It is empty if neither the model nor the caller gave any."""
        return dict(self._labels)

    def __call__(self, image: Any, *, source: str | None = None) -> Any:
        """The `Detections`, `Keypoints`, `Classification`, `Segmentation` or `Depth` of one picture, in its own pixels.

        `image` is a path, encoded bytes, a PIL image or a video's frame; or an array, whose format is `source`.
        """
        picture = self._decoded(image)
        if self._tile is not None:
            return self._in_tiles(picture, source)
        try:
            bound = self._spare.pop()
        except IndexError:
            bound = None
        tensor, geometry = self._prepare(picture, source, bound and bound.tensor)
        bound = bound or self._bound(tensor)
        (found,) = self._decode(self._infer(tensor, bound and bound.run), [geometry])
        if bound is not None:
            self._spare.append(bound)
        return found

    def batch(self, images: Iterable[Any], *, source: str | None = None) -> list[Any]:
        """What each picture gives alone. Neighbours with one canvas share a run, if the model takes batches."""
        if isinstance(images, _FILES) or not np.iterable(images):
            raise InvalidRequest(f"images must be a list of pictures, got {brief(images)}", field="images")
        stage = self._prepare if self._tile is None else self._in_tiles
        done = (self._numbered(number, stage, image, source) for number, image in enumerate(images))
        return list(self._results(done) if self._tile is None else done)

    def stream(self, frames: Any, *, source: str | None = None) -> Iterator[tuple[Any, Any]]:
        """Each frame of a video's file, or each picture of an iterable, with its result.

        The next few are read and run on other threads meanwhile. An error arrives after the frames before it.
        """
        if isinstance(frames, str | os.PathLike):
            from lanewise.media.video import read_video

            return self._stream_video(read_video(frames, **self._video_keywords))
        if isinstance(frames, _FILES) or not np.iterable(frames):
            raise InvalidRequest(f"frames must be a video's path or an iterable, got {brief(frames)}", field="frames")
        return self._stream(frames, source)

    def _stream_video(self, video: Any) -> Iterator[tuple[Any, Any]]:
        with video:
            yield from self._stream(video, None)

    def _stream(self, frames: Iterable[Any], source: str | None) -> Iterator[tuple[Any, Any]]:
        from lanewise.models.overlapping import overlapped

        def read() -> Iterator[tuple[Any, Input | None]]:
            for frame in frames:
                picture = self._decoded(frame if isinstance(frames, Sequence) else _own_copy(frame))
                yield picture, None if self._tile else self._prepare(picture, source)

        def infer(item: tuple[Any, Input | None]) -> tuple[Any, Any, Any]:
            picture, given = item
            if given is None:
                return picture, self._in_tiles(picture, source), None
            return picture, self._infer(given.tensor), given.geometry

        with closing(overlapped(read(), infer)) as inferred:
            for picture, outputs, geometry in inferred:
                yield picture, outputs if geometry is None else self._decode(outputs, [geometry])[0]

    def _numbered(self, number: int, stage: Any, image: Any, source: str | None) -> Any:
        try:
            return stage(self._decoded(image), source)
        except Error as error:
            error.message = f"images[{number}]: {error.message}"
            raise

    def _decoded(self, image: Any) -> Any:
        if type(image) is np.ndarray:
            return image
        window = self._window
        if isinstance(image, _FILES):
            from lanewise.media.images import read_image

            return Frame((read_image(image, **window_keywords(window)),))
        if window and is_pil_image(image) and is_deep_image(image):
            return Frame((window.levels(np.asarray(image)),), "gray")
        if window and hasattr(image, "reformat") and counts_of(image) is not None:
            return frame_of(image, window=window)
        return image

    def _prepare(self, picture: Any, source: str | None, out: NDArray[Any] | None = None) -> Input:
        tensor, geometry = self._pre_for(picture, source)(picture, out)
        return Input(self._for_engine(tensor), geometry)

    def _for_engine(self, tensor: Any) -> Any:
        """A device buffer stays where it is if the engine runs there."""
        return tensor if getattr(tensor, "device", None) == self._network.engine.device else on_host(tensor)

    def _bound(self, tensor: NDArray[Any]) -> _Bound | None:
        """None unless every call has a tensor like this one."""
        if not self._has_one_shape:
            return None
        names, network = self._preset.output_names or (), self._network
        return _Bound(tensor, network.engine.bind(names, network.feed(tensor, self._layout)))

    def _infer(self, tensor: NDArray[Any], bound: Run | None = None) -> list[NDArray[Any]]:
        return bound() if bound else self._network.run(self._preset.output_names or (), tensor, self._layout)

    def _decode(self, outputs: list[NDArray[Any]], geometries: list[Geometry]) -> list[Any]:
        count, preset = len(geometries), self._preset
        # A fixed batch was filled with copies of the last image.
        geometries = geometries + geometries[-1:] * ((self._network.fixed_batch or 0) - count)
        try:
            found = (
                [preset.post(outputs, *geometries)] if len(geometries) == 1 else preset.post.batch(outputs, geometries)
            )
        except InvalidRequest:
            if not self._fit_again(preset, outputs, geometries[0]):
                raise
            return self._decode(outputs, geometries[:count])
        if self._last_class is not None:
            self._require_names(found)
        return found[:count]

    def _fit_again(self, failed: Preset, outputs: list[NDArray[Any]], canvas: Geometry) -> bool:
        """Finished rows are empty for a trial's plain picture, so the first real ones may show more of their form."""
        names = failed.output_names or []
        changes = self._changes._replace(output_names=names)
        for image in range(len(outputs[0]) if outputs[0].ndim > 2 else 1):
            own = [output[image:] for output in outputs] if image else outputs
            trial = self._network.trial_of(dict(zip(names, own, strict=True)), width=canvas.width, height=canvas.height)
            with suppress(InvalidRequest):
                fitted = fit(self._recipe, changes, self._network, trial=trial)
                preset = assemble(self._recipe, self._changes, fitted, self._network, self._labels.copy, **self._where)
                if _differ_in_units(preset, failed):
                    self._preset = preset
                    return True
        return False

    def _results(self, inputs: Iterable[Input]) -> Iterator[Any]:
        group: list[Input] = []
        for given in inputs:
            if group and (len(group) >= self._batch or given.tensor.shape != group[0].tensor.shape):
                yield from self._run_together(group)
                group = []
            group.append(given)
        yield from self._run_together(group)

    def _run_together(self, group: Sequence[Input]) -> list[Any]:
        if len(group) > 1:
            tensor, geometries = stacked([each.tensor for each in group]), [each.geometry for each in group]
            if self._network.fixed_batch:
                return self._decode(self._infer(tensor), geometries)
            # Many exports leave the batch open, and yet reshape to a batch of one.
            with suppress(ExecutionFailed):
                outputs = self._infer(tensor)
                if all(output.shape[:1] == (len(group),) for output in outputs):
                    return self._decode(outputs, geometries)
            self._batch = 1
        return [self._decode(self._infer(tensor), [geometry])[0] for tensor, geometry in group]

    def _has_batch_axes(self) -> bool:
        """A list of boxes with no batch axis has an open first side too, but only two axes."""
        ports = [self._network.outputs[name] for name in self._preset.output_names or ()]
        least_axes = 3 if isinstance(self._preset.post, BoxDecoder) else 2
        return all(port.shape and port.side(0) is None for port in ports) and len(ports[0].shape) >= least_axes

    def _in_tiles(self, picture: Any, source: str | None) -> Any:
        """The whole picture is searched too, for the objects that are larger than a tile."""
        pre, whole = self._pre_for(picture, source), self._prepare(picture, source)
        width, height, side = whole.geometry.source_width, whole.geometry.source_height, self._tile or 0
        boxes = tiles(width=width, height=height, tile_width=side, tile_height=side, overlap=self._tile_overlap)
        found = list(self._results([whole]))
        if len(boxes) == 1:
            return found[0]
        for first in range(0, len(boxes), MAX_BATCH):
            tensor, geometries = pre.crops(picture, boxes[first : first + MAX_BATCH])
            found += self._results(map(Input, self._for_engine(tensor)[:, None], geometries))
        agnostic = self._preset.post.settings["class_agnostic"]
        return merge(found, class_agnostic=agnostic, tiles=np.vstack([(0, 0, width, height), boxes]))

    def _pre_for_tiles(self, side: int) -> Preprocess:
        """Crops share one canvas, so a preset whose canvas follows the picture gets the one that a tile gives."""
        if not isinstance(self._preset.post, BoxDecoder):
            raise InvalidRequest("tile is for detectors, whose boxes can be merged", field="tile")
        tiles(width=1, height=1, tile_width=side, tile_height=side, overlap=self._tile_overlap)
        pre = self._preset.pre
        if (settings := pre.settings)["width"] is not None:
            return pre.replace(multiple=None)
        geometry = pre.replace(source="gray", target="cpu", **window_keywords(None))(np.zeros((side, side), np.uint8))[
            1
        ]
        return pre.replace(**changed_keywords(settings, {"width": geometry.width, "height": geometry.height}))

    def _pre_for(self, picture: Any, source: str | None) -> Preprocess:
        if _is_video_frame(picture) or is_pil_image(picture):
            return self._pres[None]
        if (source := source or self._source) is None:
            _require_pixels(picture)
            message = "an array does not say what its pixels are; pass source='bgr' for OpenCV's, or 'rgb', 'nv12', ..."
            raise InvalidRequest(message, field="source")
        if (pre := self._pres.get(source)) is None:
            window = window_keywords(self._window if source == "gray16" else None)
            matrix = {key: value for key, value in self._video_keywords.items() if key == "matrix"}
            pre = self._pres[source] = self._pres[None].replace(source=source, **window, **matrix)
        return pre

    def _labels_for(self, given: Any, reading: Reading) -> Labels:
        if given is None:
            return own_labels(self._recipe.name, self._network, reading)
        if reading.keywords["profile"] == "depth":
            raise InvalidRequest("a depth model has no classes, so it takes no labels", field="labels")
        if isinstance(given, str | os.PathLike):
            read = partial(labels_from, list(COCO)) if str(given) == "coco" else partial(read_labels, Path(given))
        else:
            read = partial(labels_from, dict(given) if isinstance(given, Mapping) else list(given))
        return labels_for(read, reading, self._network.stated.classes)

    def _require_names(self, results: Iterable[Any]) -> None:
        highest = max(int(found.class_id.max(initial=0)) for found in results)
        if highest > (self._last_class or 0):
            message = (
                f"the model found class {highest}, but the labels end at {self._last_class}; are they this model's?"
            )
            raise InvalidRequest(message, field="labels")

    def __getstate__(self) -> dict[str, Any]:
        # A runtime's threads belong to this process, so a copy runs on its caller's thread.
        return vars(self) | {"_where": self._where | {"runtime": None}, "_spare": []}

    def __repr__(self) -> str:
        file = self._network.engine.file
        name = repr(file.name) if file else type(self._network.engine.handle).__name__
        tile = "" if self._tile is None else f", tile={self._tile}, tile_overlap={self._tile_overlap}"
        return f"Model({name}, labels={brief(self._labels)}{tile}, preset={self._preset!r})"


def _differ_in_units(first: Preset, second: Preset) -> bool:
    """Whether the two read the same head from the same pixels, but one as fractions and the other as pixels."""
    ours, theirs = first.post.settings, second.post.settings
    changed = {key for key in ours if ours[key] != theirs[key]}
    is_news = theirs.get("normalized") is None
    return is_news and bool(changed) and changed <= {"normalized", "normalized_keypoints"}


def _require_pixels(picture: Any) -> None:
    """Refuses what no `source` would make a picture. A tuple may be a frame's planes."""
    if picture is None or isinstance(picture, list):
        remedy = "cv2.imread gives None for a file that it cannot read" if picture is None else "for several, use batch"
        raise InvalidRequest(f"image must be one picture, got {brief(picture)}; {remedy}", field="image")


def _is_video_frame(picture: Any) -> bool:
    """Ours, or PyAV's, which this does not import."""
    return isinstance(picture, Frame) or hasattr(picture, "reformat")


def _own_copy(frame: Any) -> Any:
    """A camera refills its buffer, and Pillow moves one image from frame to frame, while we read ahead."""
    if isinstance(frame, _FILES) or _is_video_frame(frame):
        return frame
    return frame.copy() if is_pil_image(frame) else copy.deepcopy(frame)
