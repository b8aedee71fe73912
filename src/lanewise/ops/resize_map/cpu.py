"""ResizeMap's CPU kernel."""

from __future__ import annotations

from typing import Any

from lanewise import lang
from lanewise.authoring import Call, Plan, Program, ScratchLayout
from lanewise.lang import Pointer, Value, f32, u8
from lanewise.ops.resize_map.equations import blend
from lanewise.stages.maps.cpu import MOST_LANES, planes_in, read_line, resample
from lanewise.stages.maps.ports import Map, MapFacts, MapForm

_PIXELS_A_GRAIN = 1 << 17


def scratch_layout(cells: Any) -> ScratchLayout:
    return ScratchLayout(line=(f32, cells + MOST_LANES))


def program(plan: Plan[MapFacts]) -> Program:
    return Program(kernel, (plan.facts.form,), plan.facts.constants())


def kernel(call: Call, form: MapForm) -> None:
    source = Map(call, form)
    height = source.down.length
    grain = _PIXELS_A_GRAIN // (source.across.length + source.across.cells)
    with call.bands(source.batch * source.channels * height, grain=grain) as band:
        numbers = scratch_layout(source.across.cells).carve(band.scratch)["line"]
        with planes_in(band, height) as (plane, start, stop):
            image, channel = plane // source.channels, plane % source.channels
            resized = call.output(0, f32)
            origin, pitch = resized.at(image, channel), resized.strides[2]

            def line_at(line: Value) -> Pointer:
                cells = source.line(image, channel, line)
                if form != MapForm("float32", has_dense_lines=True):
                    read_line(source, cells, numbers)
                    return numbers
                # Such a line is read where it lies, if it fills a register.
                chosen = lang.var(cells)
                with lang.when(source.across.cells < MOST_LANES):
                    read_line(source, cells, numbers)
                    chosen.value = numbers
                first: Pointer = chosen.value
                return first

            def write(y: Value, x: Value, values: Value, count: Value) -> None:
                (origin.offset(y * pitch) + x).store(values, count=count)

            def prefetch(y: Value, x: Value) -> None:
                # A line that is enlarged serves two rows or more.
                (origin.offset(y * pitch) + 2 * x).prefetch(2 * lang.native_lanes(u8), write=True)

            resample(line_at, source.across, source.down, (start, stop), write, blend, prefetch)
