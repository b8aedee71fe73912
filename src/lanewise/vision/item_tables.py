"""Frames as a table of items, which one call of Preproc's kernel draws.

The frames are no ports of that call: the table holds their addresses. So this file makes the checks that ports would
get, and keeps the frames alive. In return a plan depends on their format alone, and serves any size within its class.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import force_setattr
from numpy.typing import NDArray

from lanewise import stages
from lanewise.authoring import PLACEMENT_FIELDS, Geometry, InvalidRequest, Plan, TensorSpec, cpython
from lanewise.contract.binding import address_of
from lanewise.ops import preproc
from lanewise.ops.preproc.plan import Fit, Size, pipeline_of, regions_of
from lanewise.stages.pixels.frames import MAX_SIDE, Frame
from lanewise.stages.pixels.items import HEADS, NO_PLACEMENT, Capacity, ItemRecord, pack_body, shrink_of
from lanewise.stages.pixels.sources import layout_of
from lanewise.system.float_mode import in_default_float_mode
from lanewise.vision.pil_images import PilRows
from lanewise.vision.plans import PlanCache
from lanewise.vision.windows import percentile_window

# Scratch is planned for the first of these that an item does not exceed. Only as much as it needs is touched.
_WIDTHS = (4096, 8192, MAX_SIDE)
_SHRINKS = (32, 256, MAX_SIDE)
_MOST_READERS = 64

_BYTE = np.dtype(np.uint8)
_BLANK_GEOMETRY = Geometry.identity(width=1, height=1)


class Input(NamedTuple):
    """One frame, and the parameters for its format."""

    planes: Sequence[Any]
    """Arrays on either side, or one `PilRows`."""
    params: preproc.Params


class Reader:
    """Reads the frames of one format and layout. Keys compare it by identity, since equal sources only share code."""

    def __init__(self, params: preproc.Params, source: stages.Source) -> None:
        self.params = params
        self.source = source
        self.usual_kind: Kind | None = None


class Kind(NamedTuple):
    """All that a plan depends on of its items."""

    reader: Reader
    width: int
    """The class of the widest frame or region."""
    shrink: int
    canvas: Size


class Item(NamedTuple):
    """What like frames share, wherever they lie."""

    kind: Kind
    body: bytes
    geometry: Geometry


Row = tuple[int, Sequence[Any], bytes]
"""Of a table: the image of the output, the frame's planes, and the item's body."""
MakeTable = Callable[[Sequence[Row]], Any]


class ItemMaker:
    """Validates frames and places them, for parameters that differ at most in the frames' format."""

    def __init__(self, params: preproc.Params) -> None:
        self.fit = Fit(params)
        self._readers: PlanCache[Reader] = PlanCache(_MOST_READERS)

    def item(
        self, given: Input, region: Sequence[int] | None = None, is_flipped: bool = False, canvas: Size | None = None
    ) -> Item:
        """`region` is x1, y1, x2, y2. Without `canvas`, the item has its own."""
        frame, reader = self._read(given, region is not None)
        x, y, width, height = (0, 0, frame.width, frame.height) if region is None else _corner_and_size(region)
        if width and height:
            canvas, (left, top, scaled_width, scaled_height) = in_default_float_mode(
                self.fit.place, width, height, canvas
            )
        else:
            canvas, _ = self.fit.place(1, 1, canvas)
            left = top = scaled_width = scaled_height = 0
        if is_flipped and scaled_width > canvas[0]:
            # The canvas keeps the same columns, which now lie as far from the picture's other end.
            left = canvas[0] - scaled_width - left
        fields = x, y, width, height, left, top, scaled_width, scaled_height
        widest = frame.width if region is None else max(frame.width, width)
        kind = reader.usual_kind
        # The usual picture is in the first classes, and on the canvas of the one before it.
        shrink = _SHRINKS[0]
        is_usual = widest <= _WIDTHS[0] and width <= shrink * scaled_width and height <= shrink * scaled_height
        if not is_usual:
            kind = Kind(reader, _class_of(widest, _WIDTHS), _class_of(shrink_of(fields), _SHRINKS), canvas)
        elif kind is None or kind.canvas != canvas:
            kind = reader.usual_kind = Kind(reader, _WIDTHS[0], shrink, canvas)
        geometry = geometry_of(fields, canvas, is_flipped, None if region is None else (frame.width, frame.height))
        return Item(kind, pack_body(frame, fields, is_flipped, _window_of(given)), geometry)

    def placed(self, given: Input, fields: Sequence[int]) -> tuple[Kind, bytes]:
        """The kind and the body of a frame that the caller places, by a row of a placement tensor."""
        frame, reader = self._read(given, False)
        x, y, width, height, _, _, scaled_width, scaled_height = fields
        is_inside = 0 <= x < x + width <= frame.width and 0 <= y < y + height <= frame.height
        if not is_inside or min(scaled_width, scaled_height) < 1 or max(map(abs, fields)) > MAX_SIDE**2:
            raise InvalidRequest(f"a frame of {frame.width} by {frame.height} cannot have the placement {fields}")
        kind = Kind(reader, _class_of(frame.width, _WIDTHS), _class_of(shrink_of(fields), _SHRINKS), (0, 0))
        return kind, pack_body(frame, fields)

    def item_for_boxes(self, given: Input) -> tuple[Kind, bytes, Size]:
        """The kind, the body and the size of a frame whose regions are an input, which the kernel places."""
        frame, reader = self._read(given, True)
        width_class = _class_of(frame.width, _WIDTHS)
        canvas = given.params.width or 1, given.params.height or 1
        body = pack_body(frame, NO_PLACEMENT, window=_window_of(given))
        return Kind(reader, width_class, MAX_SIDE, canvas), body, (frame.width, frame.height)

    def _read(self, given: Input, is_padded: bool) -> tuple[Frame, Reader]:
        planes, params = given
        frame = stages.validate_frame(params.source, planes)
        if frame.images != 1:
            message = f"frame has shape {planes[0].shape}, which is {frame.images} frames; pass them to `batch`"
            raise InvalidRequest(message, field="frame")
        lists_rows = type(planes[0]) is PilRows
        key = params.source, params.matrix, params.range, is_padded, lists_rows, layout_of(frame)
        reader = self._readers.get(key)
        if reader is None:
            source = params.source_of(frame, is_padded=is_padded)
            reader = self._readers.add(key, Reader(params, source.listing_rows() if lists_rows else source))
        return frame, reader


def _window_of(given: Input) -> tuple[float, float]:
    """For the item's record. Only a source with percentiles reads it."""
    percentiles = given.params.percentiles
    return percentile_window(given.planes[0], percentiles) if percentiles else (0, 1)


def _class_of(size: int, classes: Sequence[int]) -> int:
    return next(limit for limit in classes if size <= limit)


def _corner_and_size(region: Sequence[int]) -> tuple[int, int, int, int]:
    x1, y1, x2, y2 = region
    width, height = max(x2 - x1, 0), max(y2 - y1, 0)
    if max(width, height) > MAX_SIDE:
        message = f"its region is {width} by {height}, and the limit of a side is {MAX_SIDE}"
        raise InvalidRequest(message, field="regions")
    return x1, y1, width, height


def geometry_of(fields: Sequence[int], canvas: Size, is_flipped: bool, frame: Size | None) -> Geometry:
    """From a placement of our own. The constructor's checks would take as long as the rest of a new item."""
    geometry: Geometry = _BLANK_GEOMETRY.__copy__()  # type: ignore[attr-defined]
    force_setattr(geometry, "width", canvas[0])
    force_setattr(geometry, "height", canvas[1])
    force_setattr(geometry, "flipped", is_flipped)
    if frame:
        force_setattr(geometry, "frame_width", frame[0])
        force_setattr(geometry, "frame_height", frame[1])
    for name, value in zip(PLACEMENT_FIELDS, fields):  # noqa: B905
        force_setattr(geometry, name, value)
    return geometry


def capacity_of(kind: Kind) -> Capacity:
    return Capacity(frame_width=kind.width, region_width=kind.width, shrink=kind.shrink)


def plan_table(kind: Kind, count: int, tensor: TensorSpec, may_flip: bool) -> Plan[stages.Pipeline]:
    """Inputs: a table of `count` items. Outputs: the tensor, of which they may be only some images."""
    items = stages.Items(capacity=capacity_of(kind), count=count, may_flip=may_flip)
    return _plan(kind, items, {"items": TensorSpec((count * ItemRecord.size,), "uint8")}, {"tensor": tensor})


def plan_boxes(kind: Kind, count: int, tensor: TensorSpec) -> Plan[stages.Pipeline]:
    """Inputs: a table of one item, and `count` regions of its frame. Outputs: the tensor and the placement."""
    regions = regions_of(kind.reader.params, port=1)
    items = stages.Items(capacity=regions.capacity(kind.width), regions=regions, count=count, records_placement=True)
    inputs = {"items": TensorSpec((ItemRecord.size,), "uint8"), "regions": TensorSpec((count, 4), "int32")}
    outputs = {"tensor": tensor, "placement": TensorSpec((count, len(PLACEMENT_FIELDS)), "int32")}
    return _plan(kind, items, inputs, outputs)


def _plan(
    kind: Kind, items: stages.Items, inputs: dict[str, TensorSpec], outputs: dict[str, TensorSpec]
) -> Plan[stages.Pipeline]:
    params = kind.reader.params
    pipeline = in_default_float_mode(pipeline_of, params, items, kind.reader.source, outputs["tensor"], kind.canvas)
    request = preproc.Request(inputs.values(), outputs.values(), params)
    return Plan(request, inputs=list(inputs), outputs=list(outputs), facts=pipeline, worker_bytes=pipeline.worker_bytes)


_DATA_OFFSET = cpython.Array.offsets["data"] if cpython.layouts_hold() else None


def _address(plane: Any) -> int:
    if type(plane) is PilRows:
        return plane.address
    # NumPy's own ways to give an address take as long as the rest of a small call.
    return ctypes.c_size_t.from_address(id(plane) + _DATA_OFFSET).value if _DATA_OFFSET else address_of(plane)


def _pack(rows: Sequence[Row]) -> bytes:
    records: list[bytes] = []
    for image, planes, body in rows:
        records += HEADS[len(planes)].pack(image, *map(_address, planes)), body
    return b"".join(records)


def table_on_host(rows: Sequence[Row]) -> NDArray[np.uint8]:
    """For a call on this thread, whose caller keeps the frames alive."""
    if len(rows) == 1 and len(rows[0][1]) == 1:
        # The usual call, for which the loops would take as long as the packing.
        ((image, (plane,), body),) = rows
        return np.frombuffer(HEADS[1].pack(image, _address(plane)) + body, _BYTE)
    return np.frombuffer(_pack(rows), _BYTE)


class _HoldingFrames(bytearray):
    rows: Sequence[Row]


def table_on_runtime(runtime: Any, rows: Sequence[Row]) -> NDArray[np.uint8]:
    """The table keeps the frames alive, because its job outlives a call that is interrupted."""
    from lanewise.runtime.indirect import require_no_writer

    arrays = [plane for _, planes, _ in rows for plane in planes if type(plane) is not PilRows]
    require_no_writer(runtime._scheduler, arrays, "frame", preproc.OPERATION.name)
    records = _HoldingFrames(_pack(rows))
    records.rows = rows
    return np.frombuffer(records, _BYTE)


def table_maker(place: Any, runtime: Any) -> MakeTable:
    if place.device is not None:
        return _tables_on_device()
    return table_on_host if runtime is None else functools.partial(table_on_runtime, runtime)


def _tables_on_device() -> MakeTable:
    """The call packs such a table, once it has found room for the frames that are on the host."""
    from lanewise.runtime.devices.indirect import Table

    def make(rows: Sequence[Row]) -> Table:
        arrays = rows[0][1] if len(rows) == 1 else [plane for _, planes, _ in rows for plane in planes]
        return Table(arrays, functools.partial(_pack_at, rows))

    return make


def _pack_at(rows: Sequence[Row], addresses: Sequence[int]) -> bytes:
    """`addresses` has one for each plane of each row."""
    records: list[bytes] = []
    first = 0
    for image, planes, body in rows:
        count = len(planes)
        records += HEADS[count].pack(image, *addresses[first : first + count]), body
        first += count
    return b"".join(records)
