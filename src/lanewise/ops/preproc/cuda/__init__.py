"""Preproc's GPU kernel. In one launch, each block resizes a tile of one canvas and stores it."""

from __future__ import annotations

from typing import Any

from lanewise import lang, ptx
from lanewise.authoring import PLACEMENT_FIELDS, Plan
from lanewise.authoring.device import DeviceCall, DeviceProgram, Route, Step
from lanewise.lang import Pointer, Value, i32
from lanewise.ops.preproc import filters, placement, regions
from lanewise.ops.preproc.cuda import many_taps, two_taps
from lanewise.ops.preproc.cuda.source import Source
from lanewise.ops.preproc.cuda.tile import SIDE, THREADS, Tile
from lanewise.ops.preproc.plan import Facts
from lanewise.ops.preproc.settings import Options, Settings, settings_of


def program(plan: Plan[Facts]) -> DeviceProgram:
    (options, values), job = settings_of(plan), plan.facts.job
    # Only a grid's x is long enough for any batch.
    grid = job.images, -(-job.width // SIDE), -(-job.height // SIDE)
    # Left alone, ptxas spills to fit one more block. Many taps need more registers, and so do several planes.
    min_blocks = 4 >> (options.resize in filters.FILTERS) + (len(options.reading.forms) > 1)
    return DeviceProgram([Step(kernel, (options,), grid, THREADS, min_blocks=min_blocks)], Settings.pack(**values))


def kernel(call: DeviceCall, options: Options) -> None:
    settings, thread = call.constants(Settings), ptx.block.thread()
    image, across, down = (ptx.sreg(f"%ctaid.{axis}").to(i32) for axis in "xyz")
    fields = _place_region(call, settings, options.region_rule, image) if options.region_rule else settings.placement
    with lang.when((settings.records_placement != 0) & (across + down == 0) & (thread < len(PLACEMENT_FIELDS))):
        call.output(1, i32).at(image)[thread] = fields[thread]
    x, y, width, height, left, top, scaled_width, scaled_height = (fields[k] for k in range(len(PLACEMENT_FIELDS)))
    axes = filters.Axis(width, scaled_width), filters.Axis(height, scaled_height)
    tile = Tile(settings, options.writing, (across * SIDE, down * SIDE), (left, top), axes)
    with lang.when(tile.shows_picture):
        source = Source(call, settings, options.reading, image, (x, y) if options.region_rule else None)
        if filter := filters.FILTERS.get(options.resize):
            many_taps.resize(filter, source, tile)
        else:
            two_taps.resize(options.resize, source, tile)
    with lang.otherwise():
        tile.fill()
    ptx.block.sync()
    tile.store(call, image)


def _place_region(call: DeviceCall, settings: Any, rule: placement.Rule, image: Value) -> Pointer:
    """The region's row of the placement tensor. The blocks of a region that is refused end here."""
    boxes, fields = call.input(settings.regions_port, i32), lang.shared(i32, len(PLACEMENT_FIELDS), align=16)
    box, is_first = [boxes.at(image, column)[0] for column in range(4)], ptx.block.thread() == 0
    for is_wrong, message in regions.faults(rule, box, settings):
        with lang.when(is_wrong, likely=False):
            with lang.when(is_first):
                call.report(message)
            lang.leave()
    # This is float64 work, of which most cards do little, so one thread does it for all.
    with lang.when(is_first):
        for column, field in enumerate(regions.place(rule, box, settings)):
            fields[column] = field
    ptx.block.sync()
    return fields


ROUTE = Route("lanewise.preproc", program)
