"""The kernel's outline: bands of canvas rows, and in each the padding and the resized picture."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.authoring import PLACEMENT_FIELDS, Call, Plan, Program
from lanewise.lang import Value, f32, f64, i32, i64
from lanewise.ops.preproc import color, filters, placement, regions
from lanewise.ops.preproc.cpu import planes
from lanewise.ops.preproc.cpu.canvas import Canvas, Writing
from lanewise.ops.preproc.cpu.many_taps import ManyTaps
from lanewise.ops.preproc.cpu.picture import Picture, ScratchLayout, Span, Workspace
from lanewise.ops.preproc.cpu.source import SourceRows
from lanewise.ops.preproc.cpu.two_taps import TwoTaps
from lanewise.ops.preproc.plan import Facts

Constants = lang.Record(
    planes=lang.Array(planes.Address, 3),
    scratch=ScratchLayout,
    frame_width=i64,
    frame_height=i64,
    images=i64,
    width=i64,
    height=i64,
    strides=lang.Array(i64, 4),
    grain=i64,
    regions_port=i64,
    records_placement=i64,
    short_side=f64,
    max_side=f64,
    placement=lang.Array(i32, len(PLACEMENT_FIELDS)),
    matrix=color.Matrix,
    pad=lang.Array(i32, 3),
    gain=lang.Array(f32, 3),
    bias=lang.Array(f32, 3),
    quant_scale=f32,
    zero_point=i32,
)

# About what a core reads and writes in the 40 microseconds that make a band worth handing over.
_GRAIN_BYTES = 1 << 20


class Options(NamedTuple):
    reading: planes.Reading
    resize: str
    writing: Writing
    region_rule: placement.Rule | None
    """None for whole frames, whose placement admission has computed."""


def program(plan: Plan[Facts]) -> Program:
    request, (job, strides, is_interleaved, scratch) = plan.request, plan.facts
    params, frame = request.params, job.frame
    reading, addresses = planes.describe(frame, params, request.inputs, may_leave_frame=not job.placement)
    writing = Writing(params.dtype, params.channels, is_interleaved)
    options = Options(reading, params.resize, writing, None if job.placement else placement.Rule.of(params))
    quant_scale, zero_point = params.quant or (1.0, 0)
    # Whatever the dtype, a pixel costs about as much as storing it in float32.
    row_bytes = 4 * params.channels * job.width + 3 * frame.width * frame.height // job.height * bool(job.placement)
    constants = Constants.pack(
        planes=addresses,
        scratch=ScratchLayout.layout.pack(*scratch),
        frame_width=frame.width,
        frame_height=frame.height,
        images=job.images,
        width=job.width,
        height=job.height,
        strides=strides,
        grain=_GRAIN_BYTES // row_bytes,
        regions_port=len(frame.names),
        records_placement=params.placement,
        short_side=params.short_side or 0,
        max_side=params.longest_side,
        placement=job.placement or (),
        matrix=color.MATRICES[params.matrix, params.range],
        pad=params.pad_levels,
        gain=params.gains,
        bias=params.biases,
        quant_scale=quant_scale,
        zero_point=zero_point,
    )
    return Program(kernel, (options,), constants)


def kernel(call: Call, options: Options) -> None:
    constants = call.constants(Constants)
    height = constants.height
    if options.region_rule:
        with lang.loop(constants.images) as image:
            for is_wrong, message in regions.faults(options.region_rule, _region(call, constants, image), constants):
                with lang.when(is_wrong, likely=False):
                    call.fail(message)
    with call.bands(constants.images * height, grain=constants.grain) as band:
        canvas, workspace = Canvas(call, constants, options.writing), Workspace(band.scratch, constants.scratch)
        with lang.loop(band.start // height, (band.stop + height - 1) // height) as image:
            start, stop = (lang.clamp(end - image * height, 0, height) for end in (band.start, band.stop))
            if options.region_rule:
                fields = regions.place(options.region_rule, _region(call, constants, image), constants)
            else:
                fields = [constants.placement[column] for column in range(len(PLACEMENT_FIELDS))]
            with lang.when((start == 0) & (constants.records_placement != 0)):
                call.output(1, i32).at(image).store(i32.x(len(fields))(fields))
            picture = _picture(fields, constants.width, image, is_region=bool(options.region_rule))
            _draw(call, constants, options, picture, workspace, canvas, image, (start, stop))


def _region(call: Call, constants: Any, image: Value) -> list[Value]:
    boxes = call.input(constants.regions_port, i32)
    return [boxes.at(image, column)[0] for column in range(4)]


def _picture(fields: list[Value], width: Value, image: Value, *, is_region: bool) -> Picture:
    x, y, source_width, source_height, left, top, scaled_width, scaled_height = fields
    first, last = lang.maximum(left.to(i64), 0), lang.minimum((left + scaled_width).to(i64), width)
    return Picture(
        frame=i64(0) if is_region else image,
        is_region=is_region,
        source_x=x.to(i64),
        source_y=y.to(i64),
        columns=filters.Axis(source_width, scaled_width),
        rows=filters.Axis(source_height, scaled_height),
        left=left.to(i64),
        top=top.to(i64),
        visible=Span(first, last - first),
    )


def _draw(
    call: Call,
    constants: Any,
    options: Options,
    picture: Picture,
    workspace: Workspace,
    canvas: Canvas,
    image: Value,
    rows: tuple[Value, Value],
) -> None:
    """One image's canvas rows, from the first of `rows` up to the second."""
    (start, stop), width, visible = rows, constants.width, picture.visible
    top, bottom = (lang.clamp(y, start, stop) for y in (picture.top, picture.top + picture.rows.scaled.to(i64)))
    with lang.loop(start, top) as y:
        canvas.fill(canvas.row(image, y), i64(0), width)
    with lang.when(top < bottom):
        open_rows = functools.partial(SourceRows, call, constants, options.reading, picture, workspace)
        filter = filters.FILTERS.get(options.resize)
        resize = (
            ManyTaps(filter, picture, workspace, open_rows)
            if filter
            else TwoTaps(options.resize, picture, workspace, open_rows)
        )
        with lang.loop(top, bottom) as y:
            row, right = canvas.row(image, y), visible.start + visible.pixels
            levels = resize.row((y - picture.top).to(i32))
            with lang.when(visible.start > 0):
                canvas.fill(row, i64(0), visible.start)
            canvas.write(row, visible, levels)
            with lang.when(right < width):
                canvas.fill(row, right, width - right)
    with lang.loop(bottom, stop) as y:
        canvas.fill(canvas.row(image, y), i64(0), width)
