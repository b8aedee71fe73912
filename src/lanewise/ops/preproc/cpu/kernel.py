"""The kernel's outline: bands of canvas rows, and in each the padding and the resized picture."""

from __future__ import annotations

import functools
from typing import Any

from lanewise import lang
from lanewise.authoring import PLACEMENT_FIELDS, Call, Plan, Program
from lanewise.lang import Value, i32, i64
from lanewise.ops.preproc import filters, regions
from lanewise.ops.preproc.cpu.canvas import Canvas
from lanewise.ops.preproc.cpu.many_taps import ManyTaps
from lanewise.ops.preproc.cpu.picture import Picture, ScratchLayout, Span, Workspace
from lanewise.ops.preproc.cpu.source import SourceRows
from lanewise.ops.preproc.cpu.two_taps import TwoTaps
from lanewise.ops.preproc.plan import Facts
from lanewise.ops.preproc.settings import Options, Settings, settings_of

Constants = lang.Record(**Settings.fields, scratch=ScratchLayout, grain=i64)

# About what a core reads and writes in the 40 microseconds that make a band worth handing over.
_GRAIN_BYTES = 1 << 20


def program(plan: Plan[Facts]) -> Program:
    (options, values), job, scratch = settings_of(plan), plan.facts.job, plan.facts.scratch
    params, frame = plan.request.params, job.frame
    # Whatever the dtype, a pixel costs about as much as storing it in float32.
    row_bytes = 4 * params.channels * job.width + 3 * frame.width * frame.height // job.height * bool(job.placement)
    constants = Constants.pack(**values, scratch=ScratchLayout.layout.pack(*scratch), grain=_GRAIN_BYTES // row_bytes)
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
            else TwoTaps(options.resize, picture, workspace, open_rows, canvas.is_quick)
        )
        with lang.loop(top, bottom) as y:
            row, right = canvas.row(image, y), visible.start + visible.pixels
            with lang.when(visible.start > 0):
                canvas.fill(row, i64(0), visible.start)
            resize.draw_row((y - picture.top).to(i32), functools.partial(canvas.write, row, visible))
            with lang.when(right < width):
                canvas.fill(row, right, width - right)
    with lang.loop(bottom, stop) as y:
        canvas.fill(canvas.row(image, y), i64(0), width)
