"""`lanewise_NAME_preprocess`: Preproc for a frame whose size and strides come with the call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lanewise import lang, stages
from lanewise.authoring.export import interface
from lanewise.authoring.export.calling import Memory, Workspace, require_apart, require_buffer
from lanewise.authoring.export.data import Draft
from lanewise.authoring.export.linking import Reply, define_function, object_around
from lanewise.codegen.target import Target
from lanewise.contract.geometry import PLACEMENT_FIELDS
from lanewise.contract.plan import Plan, Recipe
from lanewise.contract.spec import TensorSpec
from lanewise.lang import Pointer, Ptr, Value, f64, i32, i64, trace, u8, u64
from lanewise.models.exporting.canvases import Canvases
from lanewise.ops import preproc
from lanewise.ops.preproc.plan import Size, pipeline_of, tensor_shape
from lanewise.stages import placement
from lanewise.stages.pixels.frames import Frame, separate_specs
from lanewise.stages.pixels.items import Capacity, ItemRecord, most_shrink

# Any even size at which no row is short enough to pass for a turned frame's.
_SAMPLE_SIDE = 64
_MAX_STRIDE = 1 << 31


class _Tensor(NamedTuple):
    """One of the frame's tensors. The numbers are i64."""

    data: Pointer
    rows: Value
    columns: Value
    stride: Value


class Preprocessing:
    def __init__(self, name: str, params: preproc.Params, max_frame: Size) -> None:
        params.require_fixed_window()
        self._name = name
        self.params = params
        self.canvases = Canvases(params, max_frame)
        if params.fit == "pad" and self.canvases.is_fixed:
            max_frame = min(max_frame[0], params.width or 0), min(max_frame[1], params.height or 0)
        self.max_frame = max_frame
        self.frame: Frame = stages.validate_frame(params.source, separate_specs(params.source, _SAMPLE_SIDE))
        """Only its format counts."""
        self.plans = [self._plan(canvas) for canvas in self.canvases.samples]
        self.tensors = [plan.request.outputs[0] for plan in self.plans]
        self.pixel_bytes = params.channels * params.patch_copies * self.tensors[0].itemsize

    def _plan(self, canvas: Size) -> Plan[stages.Pipeline]:
        """Inputs: a table of one item. Outputs: the tensor."""
        params, width = self.params, self.max_frame[0]
        sides = params.short_side or 0, params.longest_side
        shrink = most_shrink(placement.Rule.of(params), (params.width, params.height), *sides, max(self.max_frame))
        items = stages.Items(capacity=Capacity(frame_width=width, region_width=width, shrink=shrink), count=1)
        tensor = TensorSpec(tensor_shape(params, 1, *canvas), params.dtype)
        pipeline = pipeline_of(params, items, params.source_of(self.frame, is_padded=False), tensor, canvas)
        request = preproc.Request([TensorSpec((ItemRecord.size,), "uint8")], [tensor], params)
        return Plan(request, inputs=["items"], outputs=["tensor"], facts=pipeline, worker_bytes=pipeline.worker_bytes)

    def trace(self, tier: Target, recipe: Recipe) -> trace.Module:
        """`recipe` is the scratch that the header states."""
        plan = self.plans[-1]
        program = stages.cpu_program(plan)

        def preprocess(
            reply: Reply, frame: Pointer, tensor: Pointer, room: Value, geometry: Pointer, *rest: Any
        ) -> None:
            require_buffer(reply, "frame", frame, interface.Frame.alignment)
            require_buffer(reply, "tensor", tensor, self.tensors[0].itemsize)
            require_buffer(reply, "geometry", geometry, interface.Geometry.alignment)
            size = frame[0].width, frame[0].height
            canvas, fields = self._place(reply, *size)
            planes, read = self._planes(reply, frame[0], *[side.to(i64) for side in size])
            needed = canvas[0].to(i64) * canvas[1].to(i64) * self.pixel_bytes
            reply.demand(room >= needed.to(u64), f"tensor must hold {self._tensor_bytes} bytes")
            workspace = Workspace(reply, recipe, interface.scratch_macro(self._name), *rest)
            written = Memory("tensor", tensor, needed), Memory("geometry", geometry, interface.Geometry.size)
            require_apart(reply, read, [*written, workspace.memory])

            draft = Draft(plan, program)
            constants = draft.constants(plan.facts._record())
            self.canvases.follow(constants, [each.facts.pack() for each in self.plans], canvas)
            result = workspace.run(draft.descriptor, [self._item(size, fields, planes), tensor])
            reply.require_success(result, failures)
            _write_geometry(geometry, canvas, fields)

        def place(reply: Reply, width: Value, height: Value, geometry: Pointer) -> None:
            require_buffer(reply, "geometry", geometry, interface.Geometry.alignment)
            _write_geometry(geometry, *self._place(reply, width, height))

        with object_around(program, tier) as (module, failures):
            geometry = Ptr[interface.Geometry]
            types = Ptr[interface.Frame], Ptr[u8], u64, geometry, *Workspace.TYPES
            define_function(f"lanewise_{self._name}_preprocess", "preprocess", types, preprocess)
            if not self.canvases.is_fixed:
                define_function(f"lanewise_{self._name}_place", "place", (i32, i32, geometry), place)
        return module

    @property
    def _tensor_bytes(self) -> str:
        width, height = self.canvases.largest
        if self.canvases.is_fixed:
            return str(width * height * self.pixel_bytes)
        return f"LANEWISE_{self._name.upper()}_TENSOR_FOR(geometry)"

    def _place(self, reply: Reply, width: Value, height: Value) -> tuple[list[Value], list[Value]]:
        """The canvas and the row of a placement tensor, as `Fit.place` gives them. All are i32."""
        params, rule = self.params, placement.Rule.of(self.params)
        is_cut = params.fit == "pad" and self.canvases.is_fixed
        remedy = "fit='pad' cannot hold more on the canvas" if is_cut else "for more, export with a larger max_frame"
        for name, side, most in zip(("width", "height"), (width, height), self.max_frame, strict=True):
            reply.demand((side >= 1) & (side <= most), f"the frame's {name} must be from 1 to {most}; {remedy}")
        stated = f64(params.width or 0), f64(params.height or 0)
        sides = f64(params.short_side or 0), f64(params.longest_side)
        step = self.canvases.step
        source = width.to(f64), height.to(f64)
        scaled = placement.scaled_size(lang, rule, source, stated, *sides, multiple=1 if params.width else step)
        canvas = list(stated)
        if not self.canvases.is_fixed:
            canvas = [lang.ceil(side / step) * step for side in scaled]
            if params.width and params.fit != "pad":
                canvas = [lang.minimum(*pair) for pair in zip(canvas, stated, strict=True)]
            for name, side, most in zip(("width", "height"), canvas, self.canvases.largest, strict=True):
                reply.demand(side <= most, f"the canvas's {name} would be above the limit of {most}; set max_side")
        corner = [placement.offset(lang, rule, *pair) for pair in zip(scaled, canvas, strict=True)]
        placed = [number.to(i32) for number in (*corner, *scaled)]
        return [side.to(i32) for side in canvas], [i32(0), i32(0), width, height, *placed]

    def _planes(self, reply: Reply, frame: Any, width: Value, height: Value) -> tuple[list[_Tensor], list[Memory]]:
        """The frame's tensors, and the memory that each spans."""
        source, count = self.params.source, len(self.frame.names)
        given = [frame.planes[number] for number in range(count)]
        is_stacked = given[1].data.is_null if count > 1 else lang.boolean(False)
        remedy = "crop it, or give each plane its own pointer" if count > 1 else "crop one column"
        chroma = self.frame.planes[-1]
        for name, side, is_halved in (("width", width, chroma.shift_x), ("height", height, chroma.shift_y)):
            if is_halved:
                is_whole = (side & 1) == 0
                holds = is_whole | ~is_stacked if count > 1 else is_whole
                reply.demand(holds, f"a frame of {source} in one buffer needs an even {name}; {remedy}")
        planes: list[_Tensor] = []
        spans = []
        for number, (buffer, axes) in enumerate(zip(given, self.frame.axes, strict=True)):
            name = f"frame->planes[{number}]"
            plane = next(plane for plane in self.frame.planes if plane.tensor == number)
            rows, columns = lang.ceil_div(height, 1 << plane.shift_y), lang.ceil_div(width, 1 << plane.shift_x)
            column_bytes = axes[5]
            row_bytes = columns * column_bytes
            data, stride = lang.var(buffer.data), lang.var(lang.select(buffer.stride == 0, row_bytes, buffer.stride))
            with lang.when(is_stacked & (number > 0)):
                if number:
                    before = planes[-1]
                    data.value = before.data.offset(before.rows * before.stride)
                    stride.value = planes[0].stride if count == 2 else row_bytes
            with lang.otherwise():
                require_buffer(reply, f"{name}.data", data.value, plane.size)
                _check_stride(reply, name, stride.value, row_bytes, plane.size)
                reply.demand(
                    buffer.bytes >= _span(rows, stride.value, row_bytes).to(u64),
                    f"{name}.bytes is less than its rows need, which is (rows - 1) * stride + the bytes of a row",
                )
            planes.append(_Tensor(data.value, rows, columns, stride.value))
            lowest = data.value.offset(lang.minimum((rows - 1) * stride.value, 0))
            spans.append(Memory(name, lowest, _span(rows, stride.value, row_bytes)))
        if count > 1:
            with lang.when(is_stacked):
                self._check_stacked(reply, given, planes, spans)
        return planes, spans

    def _check_stacked(
        self, reply: Reply, given: Sequence[Any], planes: Sequence[_Tensor], spans: Sequence[Memory]
    ) -> None:
        if len(planes) == 3:
            reply.demand(given[2].data.is_null, "frame->planes[1].data is a null pointer")
            # V4L2 halves the stride for chroma, and OpenCV puts two rows side by side before the padding.
            message = "padded rows of i420 can lie in one buffer in two ways; give each plane its own pointer"
            reply.demand(planes[0].stride == planes[0].columns, message)
        start = lang.minimum(spans[0].start.address, spans[-1].start.address)
        end = lang.maximum(*[span.start.offset(span.size).address for span in (spans[0], spans[-1])])
        message = "frame->planes[0].bytes is less than the rows of all planes need, and no other plane is given"
        reply.demand(given[0].bytes >= end - start, message)

    def _item(self, size: Sequence[Value], fields: Sequence[Value], planes: Sequence[_Tensor]) -> Pointer:
        table = lang.local(ItemRecord)
        lang.zero_bytes(table, ItemRecord.size)
        item = table[0]
        item.frame_width, item.frame_height = size
        item.placement.store(i32.x(len(fields))(list(fields)))
        for number, (plane, axes) in enumerate(zip(planes, self.frame.axes, strict=True)):
            item.addresses[number] = plane.data.address
            item.axes[number].lengths.store(i64.x(4)([plane.rows, plane.columns, *axes[2:4]]))
            item.axes[number].strides.store(i64.x(4)([plane.stride, *axes[5:]]))
        return table


def _span(rows: Value, stride: Value, row_bytes: Value) -> Value:
    return (rows - 1) * abs(stride) + row_bytes


def _check_stride(reply: Reply, name: str, stride: Value, row_bytes: Value, sample_bytes: int) -> None:
    reply.demand((stride >= -_MAX_STRIDE) & (stride <= _MAX_STRIDE), f"{name}.stride must be within 2**31 bytes")
    reply.demand(abs(stride) >= row_bytes, f"{name}.stride is less than a row; it counts bytes, not pixels")
    if sample_bytes > 1:
        reply.demand((stride & (sample_bytes - 1)) == 0, f"{name}.stride must be a multiple of {sample_bytes} bytes")


def _write_geometry(geometry: Pointer, canvas: Sequence[Value], fields: Sequence[Value]) -> None:
    for name, number in zip(("width", "height", *PLACEMENT_FIELDS), (*canvas, *fields), strict=True):
        setattr(geometry[0], name, number)
