"""`Preprocess`: from frames to a model's input tensor."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Never, TypeVar

import msgspec
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lanewise.contract.arrays import is_on_device
from lanewise.contract.dtypes import dtype_name, numpy_dtype
from lanewise.contract.errors import Error, ExecutionFailed, InvalidBinding, InvalidRequest
from lanewise.contract.geometry import Geometry, coordinates
from lanewise.contract.map_transform import MapTransform
from lanewise.contract.plan import Plan
from lanewise.contract.spec import TensorSpec
from lanewise.contract.transform import Transforms
from lanewise.ops import preproc
from lanewise.ops.preproc.plan import Size, tensor_shape
from lanewise.ops.preproc.request import Align, FitName, SizeRounding
from lanewise.stages.pixels.color import GrayWeights
from lanewise.stages.pixels.frames import MAX_SIDE, Format
from lanewise.stages.pixels.params import Normalization
from lanewise.stages.pixels.resamplers import PassOrder, Resize
from lanewise.system.float_mode import in_default_float_mode
from lanewise.vision import item_tables
from lanewise.vision.bit_depth import is_deep_image
from lanewise.vision.high_level import HighLevelOperation
from lanewise.vision.item_tables import Input, Item, Kind
from lanewise.vision.pil_images import PilPixels, PilRows, is_pil_image
from lanewise.vision.places import HOST
from lanewise.vision.plans import CachedPlan
from lanewise.vision.regions import Geometries, read_boxes, read_flips
from lanewise.vision.windows import Window, window_keywords

if TYPE_CHECKING:
    from lanewise.runtime.runtime import Runtime

_NAME = "preproc"
_WARP = "warp"
_MOST_ITEMS = 64
# A missing `source` is refused as any other wrong parameter is, with an `InvalidRequest`.
_REQUIRED: Any = ...

PerChannel = float | Sequence[float] | NDArray[Any]
"""One number, or one for each channel."""
ResultT = TypeVar("ResultT")


class Preprocess(HighLevelOperation[CachedPlan]):
    """Converts colour, resizes, places, normalises and casts, in one pass. docs/ops/preproc.md lists the keywords.

    ```
    pre = Preprocess(source="bgr", width=640, height=640, fit="letterbox", pad=114, scale=1 / 255)
    tensor, geometry = pre(frame)
    ```
    """

    def __init__(
        self,
        *,
        source: Format = _REQUIRED,
        matrix: Literal["bt601", "bt709"] = "bt601",
        range: Literal["limited", "full"] = "limited",
        window: tuple[float, float] | None = None,
        percentiles: tuple[float, float] | None = None,
        color: Literal["rgb", "bgr", "gray"] = "rgb",
        gray_weights: GrayWeights = "bt601",
        width: int | None = None,
        height: int | None = None,
        fit: FitName = "stretch",
        align: Align = "center",
        pad: PerChannel = 0,
        pad_value: PerChannel | None = None,
        size_rounding: SizeRounding = "nearest",
        short_side: int | None = None,
        max_side: int | None = None,
        multiple: int | None = None,
        resize: Resize = "linear",
        pass_order: PassOrder = "auto",
        scale: PerChannel = 1.0,
        mean: PerChannel = 0.0,
        std: PerChannel = 1.0,
        normalization: Normalization = "affine",
        dtype: DTypeLike = "float32",
        quant: tuple[float, int] | None = None,
        layout: Literal["nchw", "nhwc"] = "nchw",
        patch: int | tuple[int, int] | None = None,
        patch_group: int = 1,
        patch_copies: int = 1,
        target: str = "cpu",
        runtime: Runtime | None = None,
        **unknown: Never,
    ) -> None:
        arguments = dict(locals())
        super().__init__(_NAME, target, runtime)
        for name, remedy in (("placement", "each call returns its geometry"), ("size", "give width and height")):
            if name in unknown:
                raise InvalidRequest(f"unknown parameter {name!r}; {remedy}", operation=_NAME, field=name)
        fields = {name: arguments[name] for name in preproc.Params.__struct_fields__ if name != "placement"}
        if source is _REQUIRED:
            del fields["source"]
        if isinstance(dtype, np.dtype | type):
            fields["dtype"] = dtype_name(dtype)
        self._params = preproc.Params.from_fields(fields | unknown)
        self._window = Window.of(self._params.window, self._params.percentiles)
        self._by_format: dict[tuple[str, str, str], preproc.Params] = {}
        self._maker = item_tables.ItemMaker(self._params)
        self._items: dict[Hashable, Item] = {}
        self._table = item_tables.table_maker(self._place, runtime)

    @property
    def settings(self) -> dict[str, Any]:
        settings = msgspec.structs.asdict(self._params)
        del settings["placement"]
        return settings

    def __call__(self, frame: Any, out: Any = None) -> tuple[Any, Geometry]:
        """The tensor, with a batch axis of 1, and where the frame went on it.

        An array, or a tuple of YUV planes, has the format `source`. A PIL image and a video frame state their own.
        """
        if type(frame) is np.ndarray:
            planes: Sequence[Any] = (frame,)
            layout = frame.shape, frame.strides, frame.dtype
            item = self._items.get(layout) or self._new_item(layout, Input(planes, self._params))
        else:
            given = self._input(frame)
            planes = given.planes
            item = self._item(given)
        kind, body, geometry = item
        if out is None:
            cached = self._plans.get(kind) or self._plan_table(kind, kind, 1, 1, None)
            out = tensor = self._place.empty(cached.plan.request.outputs[0])
        else:
            # The call itself compares the shape and the dtype of `out` with the plan's.
            tensor = out if type(out) is np.ndarray else self._place.view_out(out, _NAME)
            key = kind, tensor.strides
            cached = self._plans.get(key) or self._plan_table(key, kind, 1, 1, tensor)
            self._require_apart(tensor, planes)
        cached.run([self._table([(0, planes, body)])], [tensor])
        return out, geometry

    def batch(
        self,
        frames: Iterable[Any],
        out: Any = None,
        *,
        regions: ArrayLike | None = None,
        flips: ArrayLike | None = None,
    ) -> tuple[Any, list[Geometry]]:
        """One tensor for frames of any sizes. Where the canvas follows the picture, all get one that holds each.

        `regions` has a box x1, y1, x2, y2 for each frame, which is cut out as by `crops`. `flips` has a flag for each,
        which mirrors its resized picture left to right.
        """
        if not np.iterable(frames):
            raise InvalidBinding(f"frames must be a list, got {type(frames).__name__}", operation=_NAME, field="frames")
        boxes = None if regions is None else read_boxes(self._place, regions, "regions").tolist()
        flags = None if flips is None else read_flips(self._place, flips)
        if type(frames) in (list, tuple) or hasattr(frames, "__dlpack__") or is_on_device(frames):
            return self._batch_at_once(_each(self._input, frames), out, boxes, flags)
        # Any other iterable may refill one buffer, as a camera's does, so a frame is used up before the next is taken.
        canvas = self._maker.fit.fixed_canvas
        if canvas and self._place is HOST and boxes is None and flags is None:
            return self._batch_in_turn(frames, out, canvas)
        return self._batch_at_once(_each(self._copied_input, frames), out, boxes, flags)

    def crops(self, frame: Any, boxes_xyxy: ArrayLike, out: Any = None) -> tuple[Any, Geometries]:
        """One image for each box `[n, 4]` of the frame. Fractional boxes grow to whole pixels; outside is `pad`."""
        boxes = read_boxes(self._place, boxes_xyxy, "boxes_xyxy", is_limited=True)
        count = len(boxes)
        given = self._input(frame, boxes)
        kind, body, size = _named(self._maker.item_for_boxes, given)
        view = None if out is None else self._place.view_out(out, _NAME)
        key = "crops", kind, count, None if view is None else view.strides
        cached = self._plans.get(key)
        if cached is None:
            spec = self._tensor_spec(count, kind.canvas, view)
            cached = self._keep(key, _named(item_tables.plan_boxes, kind, count, spec))
        tensor_spec, placement_spec = cached.plan.request.outputs
        if view is not None:
            self._require_apart(view, given.planes)
        tensor = self._place.empty(tensor_spec) if view is None else view
        placement = np.empty(placement_spec.shape, np.int32)
        try:
            cached.run([self._table([(0, given.planes, body)]), boxes], [tensor, placement])
        except ExecutionFailed as error:
            _name_oversized_box(error, boxes, given.params)
            raise
        geometries = Geometries(placement, width=kind.canvas[0], height=kind.canvas[1], frame=size)
        return tensor if out is None else out, geometries

    def warps(
        self, frame: Any, matrices: ArrayLike, out: Any = None, *, widths: ArrayLike | None = None
    ) -> tuple[Any, Transforms]:
        """One image for each matrix, `[n, 2, 3]` or `[n, 3, 3]`, which maps the frame to the canvas.

        Sampling is bilinear, with `pad` outside the frame. With `widths`, image k has `pad_value`, or else zeros, from
        column `widths[k]` on.
        """
        width, height = self._params.width, self._params.height
        if width is None or height is None:
            message = "matrices need a canvas to map to; give width and height"
            raise InvalidRequest(message, operation=_WARP, field="width")
        if type(matrices) is not np.ndarray and is_on_device(matrices):
            matrices = self._place.host_array(matrices, "matrices", _WARP)
        transforms = Transforms(matrices, width=width, height=height, widths=widths)
        arrays = [transforms.matrices] if widths is None else [transforms.matrices, transforms.widths]
        return self._warp(frame, arrays, out), transforms

    def remap(self, frame: Any, map_xy: ArrayLike, out: Any = None) -> tuple[Any, MapTransform]:
        """One image, whose pixel x, y shows the frame at `map_xy[y, x]`. NaN there gives `pad`."""
        if type(map_xy) is not np.ndarray and is_on_device(map_xy):
            positions = self._place.view(map_xy, "map_xy", _WARP)
        elif getattr(map_xy, "dtype", None) == np.int16:
            message = "an int16 map_xy is half of OpenCV's fixed-point form, without its fractions; ask for CV_32FC2"
            raise InvalidRequest(message, operation=_WARP, field="map_xy")
        else:
            with np.errstate(over="ignore"):
                positions = np.require(coordinates(map_xy, 2, "map_xy", _WARP), np.float32, ["C", "A"])
        transform = MapTransform(positions)
        return self._warp(frame, [positions], out), transform

    def _warp(self, frame: Any, arrays: Sequence[Any], out: Any) -> Any:
        given = self._input(frame)
        kind, body, _ = _named(self._maker.item_for_boxes, given)
        view = None if out is None else self._place.view_out(out, _WARP)
        key = kind.reader, len(arrays), arrays[0].shape, None if view is None else view.strides
        cached = self._plans.get(key)
        if cached is None:
            from lanewise.vision.warps import plan_warp

            cached = self._keep(key, _named(in_default_float_mode, plan_warp, kind, arrays, view, operation=_WARP))
        if view is not None:
            self._require_apart(view, given.planes)
        tensor = self._place.empty(cached.output_specs[0]) if view is None else view
        cached.run([self._table([(0, given.planes, body)]), *arrays], [tensor])
        return tensor if out is None else out

    def _input(self, frame: Any, boxes: NDArray[np.int32] | None = None) -> Input:
        """Nothing outside `boxes` will be read."""
        params = self._params
        if type(frame) is np.ndarray:
            return Input((frame,), params)
        if is_pil_image(frame):
            if self._window and is_deep_image(frame):
                levels = self._window.levels(np.asarray(frame))
                return Input((levels,), self._params_for("gray", params.matrix, params.range))
            pixels = PilPixels(frame, "frame", _NAME)
            needed = range(boxes[:, 1].min(), boxes[:, 3].max()) if boxes is not None and len(boxes) else None
            plane = pixels.rows(needed) if self._place is HOST else pixels.copy()
            return Input((plane,), self._params_for(pixels.source, params.matrix, params.range))
        if hasattr(frame, "planes"):
            # A program that passes only arrays starts sooner without this.
            from lanewise.vision import frames

            if isinstance(frame, getattr(sys.modules.get("av"), "VideoFrame", ())):
                on_card = self._place is not HOST and frames.frame_on_card(frame)
                frame = on_card or frames.frame_of(frame, window=self._window)
            if isinstance(frame, frames.Frame):
                params = self._params_for(frame.source, frame.matrix, frame.range)
                frame = frame.planes
        planes = frame if isinstance(frame, tuple | list) else [frame]
        return Input([self._place.view(plane, "frame", _NAME) for plane in planes], params)

    def _copied_input(self, frame: Any) -> Input:
        if is_pil_image(frame):
            return self._input(frame.copy())
        planes, params = self._input(frame)
        return Input([self._place.host_array(plane, "frame", _NAME).copy() for plane in planes], params)

    def _params_for(self, source: str, matrix: str, range: str) -> preproc.Params:
        """This object's parameters, for a frame that states its own format."""
        key = source, matrix, range
        if key not in self._by_format:
            window = window_keywords(self._window if source == "gray16" else None)
            self._by_format[key] = self._params.replace(source=source, matrix=matrix, range=range, **window)
        return self._by_format[key]

    def _item(self, given: Input) -> Item:
        """Of a whole frame on its own canvas. Like frames get the very same `Geometry`, which a decoder recognises."""
        planes, params = given
        key: tuple[Any, ...] = ()
        for plane in planes:
            key += plane.shape, plane.strides, plane.dtype
        if params is not self._params:
            key += params.source, params.matrix, params.range, type(planes[0]) if planes else None
        return self._items.get(key) or self._new_item(key, given)

    def _new_item(self, key: Hashable, given: Input) -> Item:
        # An item is cheap to make, and forgetting them all is cheaper than finding the oldest.
        if len(self._items) >= _MOST_ITEMS:
            self._items.clear()
        item = _named(self._maker.item, given)
        # With percentiles, an item holds its own frame's window.
        if not given.params.percentiles:
            self._items[key] = item
        return item

    def _batch_at_once(
        self, inputs: Sequence[Input], out: Any, boxes: list[list[int]] | None, flags: list[bool] | None
    ) -> tuple[Any, list[Geometry]]:
        """One call for each format. Every frame is checked before the first of them."""
        items, canvas = self._batch_items(inputs, boxes, flags)
        view = None if out is None else self._place.view_out(out, _NAME)
        tensor = self._batch_tensor(len(inputs), canvas, view)
        if view is not None:
            _each(functools.partial(self._require_apart, view), [given.planes for given in inputs])
        images_by_reader: dict[item_tables.Reader, list[int]] = {}
        for image, item in enumerate(items):
            images_by_reader.setdefault(item.kind.reader, []).append(image)
        may_flip = flags is not None
        calls = []
        for reader, images in images_by_reader.items():
            kinds = {items[image].kind for image in images}
            kind = Kind(reader, max(kind.width for kind in kinds), max(kind.shrink for kind in kinds), canvas)
            key = kind, len(images), len(items), tensor.strides, may_flip
            cached = self._plans.get(key) or self._plan_table(key, kind, len(images), len(items), view, may_flip)
            table = self._table([(image, inputs[image].planes, items[image].body) for image in images])
            calls.append((cached, table))
        for cached, table in calls:
            cached.run([table], [tensor])
        return tensor if out is None else out, [item.geometry for item in items]

    def _batch_items(
        self, inputs: Sequence[Input], boxes: list[list[int]] | None, flags: list[bool] | None
    ) -> tuple[list[Item], Size]:
        """The items, all on one canvas, and that canvas."""
        count = len(inputs)
        for field, values in (("regions", boxes), ("flips", flags)):
            if values is not None and len(values) != count:
                message = f"{field} must have one entry for each of the {count} frames, got {len(values)}"
                raise InvalidRequest(message, operation=_NAME, field=field)
        no_regions: list[Any] = [None] * count
        columns = inputs, boxes or no_regions, flags or [False] * count
        is_plain = boxes is None and flags is None
        items = _each(self._item, inputs) if is_plain else _each(self._maker.item, *columns)
        canvas = self._maker.fit.fixed_canvas
        if canvas is None:
            canvas = self._maker.fit.shared_canvas([item.kind.canvas for item in items])
            if any(item.kind.canvas != canvas for item in items):
                items = _each(self._maker.item, *columns, [canvas] * count)
        return items, canvas

    def _batch_in_turn(self, frames: Iterable[Any], out: Any, canvas: Size) -> tuple[Any, list[Geometry]]:
        results = _each(self, frames)
        view = None if out is None else self._place.view_out(out, _NAME)
        tensor = self._batch_tensor(len(results), canvas, view)
        if not tensor.flags.writeable:
            raise InvalidBinding("out is read-only", operation=_NAME, field="out")
        for number, (image, _) in enumerate(results):
            tensor[number] = image[0]
        return tensor if out is None else out, [geometry for _, geometry in results]

    def _batch_tensor(self, images: int, canvas: Size, view: Any) -> Any:
        spec = self._tensor_spec(images, canvas, view)
        return self._place.empty(spec) if view is None else view

    def _tensor_spec(self, images: int, canvas: Size, view: Any) -> TensorSpec:
        """Dense, or else that of the caller's `out`, which must fit."""
        shape = _named(tensor_shape, self._params, images, *canvas)
        dtype = self._params.dtype
        if view is not None and (view.shape != shape or view.dtype != numpy_dtype(dtype)):
            message = f"out must be {dtype} with shape {shape}, got {view.dtype} with shape {view.shape}"
            raise InvalidBinding(message, operation=_NAME, field="out")
        return _named(TensorSpec, shape, dtype, None if view is None else view.strides)

    def _plan_table(
        self, key: Hashable, kind: Kind, count: int, images: int, view: Any, may_flip: bool = False
    ) -> CachedPlan:
        """For `count` items, which are among a tensor's `images`."""
        spec = self._tensor_spec(images, kind.canvas, view)
        return self._keep(key, _named(item_tables.plan_table, kind, count, spec, may_flip))

    def _keep(self, key: Hashable, plan: Plan[Any]) -> CachedPlan:
        return self._plans.add(key, CachedPlan(plan, self._runner(plan)))

    def _require_apart(self, tensor: Any, planes: Sequence[Any]) -> None:
        for plane in planes:
            if type(plane) is not PilRows and self._place.overlap(plane, tensor):
                raise InvalidBinding("out overlaps a frame; give it memory of its own", operation=_NAME, field="out")


def _named(function: Callable[..., ResultT], *arguments: Any, operation: str = _NAME) -> ResultT:
    """`function`'s result. A refusal names the operation."""
    try:
        return function(*arguments)
    except Error as error:
        error.operation = operation
        raise


def _each(function: Callable[..., ResultT], *columns: Iterable[Any]) -> list[ResultT]:
    """`function`'s result for each item of a batch. A refusal says which item it is about."""
    results = []
    for number, arguments in enumerate(zip(*columns, strict=True)):
        try:
            results.append(function(*arguments))
        except (InvalidRequest, InvalidBinding) as error:
            error.operation = _NAME
            _reword(error, f"frames[{number}]: {error.message}")
            raise
    return results


def _name_oversized_box(error: Error, regions: NDArray[np.int32], params: preproc.Params) -> None:
    """The kernel's refusal is a fixed text."""
    sizes = regions[:, 2:].astype(np.int64) - regions[:, :2]
    limit = (params.width or 0, params.height or 0) if params.fit == "pad" else (MAX_SIDE, MAX_SIDE)
    if len(oversized := np.flatnonzero((sizes > limit).any(1))):
        width, height = sizes[oversized[0]]
        _reword(error, f"{error.message} (box {oversized[0]} is {width} by {height})")


def _reword(error: Error, message: str) -> None:
    error.message = message
    error.args = (message,)
