"""How the arguments of `lanewise_NAME_decode` reach the kernels of boxes, keypoints and maps."""

from __future__ import annotations

from typing import Any

from lanewise import lang
from lanewise.authoring.export.calling import require_buffer
from lanewise.authoring.export.files import refuse
from lanewise.authoring.export.interface import Status
from lanewise.contract.dtypes import ITEM_BYTES
from lanewise.contract.geometry import Geometry
from lanewise.contract.plan import Plan
from lanewise.contract.request import Request
from lanewise.contract.spec import TensorSpec
from lanewise.lang import Pointer, Value, f32, i32, i64, u64
from lanewise.models.exporting.canvases import refuse_changing_canvas
from lanewise.models.exporting.decoding import PLACEMENT, TRACED, Arguments, Decoding, Results
from lanewise.models.exporting.misreadings import require_possible
from lanewise.ops import superpoint
from lanewise.ops.boxdecode.decoding import runs, tables
from lanewise.ops.boxdecode.params import MAX_MASK_PIXELS
from lanewise.ops.preproc.plan import Size
from lanewise.ops.superpoint.cpu import image as keypoint_image
from lanewise.ops.superpoint.plan import require_canvas
from lanewise.registry import make_request
from lanewise.stages.maps.ports import MapConstants
from lanewise.stages.suppression.rotated import probiou_reach
from lanewise.vision.boxes import BoxDecoder
from lanewise.vision.dense import MapDecoder
from lanewise.vision.keypoints import KeypointDecoder


def decoding_for(post: Any) -> type[Decoding] | None:
    """None for a decoder that has no kernel, as a classifier's."""
    kinds = {BoxDecoder: Boxes, KeypointDecoder: Keypoints, MapDecoder: Maps}
    return next((decoding for kind, decoding in kinds.items() if isinstance(post, kind)), None)


def _rows_of(plan: Plan[Any]) -> dict[str, TensorSpec]:
    """The outputs that have a row for each result, without their batch axis."""
    ports = [port for port in plan.ports if port.writable and port.name not in ("summary", "mask_pixels")]
    return {port.name: TensorSpec(port.spec.shape[1:], port.spec.dtype) for port in ports}


class Boxes(Decoding):
    results: Results

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        form, params = self.plan.facts.form, self.plan.request.params
        self.thresholds = {"score": params.score} | ({"iou": params.iou} if form.suppresses else {})
        self.summary = "Writes the first `count` rows of `results`, best first, in the frame's pixels."
        members = _rows_of(self.plan)
        if form.has("prototypes"):
            self.pixels = "masks"
            members["mask_bytes"] = TensorSpec((), "uint64")
            self.summary += (
                " `masks` gets each mask's window, row by row and end to end, as bytes of 0 and 1. If they need more"
                " than `masks_bytes`, the code is LANEWISE_OUTPUT_TOO_SMALL and `results->mask_bytes` says how many."
            )
        self.results = Results(members, tables.SUMMARY_FIELDS)
        if len({program.tables[tables.PRIORS].tobytes() for program in self.programs}) > 1:
            refuse_changing_canvas("the decoder's priors change with it")

    def _request(self, heads: list[TensorSpec], canvas: Size) -> Request[Any]:
        fields = {"width": canvas[0], "height": canvas[1], "placement": True, "zero_unused": False, "signs": True}
        return make_request("boxdecode", [*heads, PLACEMENT], params=self.post.settings | fields)

    def _check(self, given: Arguments) -> Value:
        given.reply.demand(~given.pixels.is_null | (given.pixel_room == 0), "masks is a null pointer")
        room: Value = lang.minimum(given.pixel_room, MAX_MASK_PIXELS).to(i64)
        return room

    def _prepare(self, given: Arguments) -> list[Pointer]:
        draft, follow = given.draft, self.canvases.follow
        record = draft.constants(tables.Constants)
        # The largest canvas's capacities serve all, and a placement comes as a tensor.
        unneeded = "runs", "key_capacity", "max_candidates", "placement"
        follow(record, [program.constants for program in self.programs], given.canvas, but=unneeded)
        levels = draft.table(tables.LEVELS, tables.LevelRecord)
        follow(levels, [program.tables[tables.LEVELS].tobytes() for program in self.programs], given.canvas)
        constants = record[0]
        constants.score = given.thresholds["score"].to(f32)
        if (iou := given.thresholds.get("iou")) is not None:
            constants.iou = iou.to(f32)
            if self.plan.facts.form.overlap == "probiou":
                constants.probiou_reach = probiou_reach(iou, TRACED).to(f32)
        constants.runs = self._plan_scan(given, constants.score)
        if self.pixels:
            draft.rules[len(self.plan.ports) - 1].shape[1] = self._check(given)
        places = {name: self.results.at(given.results, name) for name in self.results.members}
        given.summary = lang.local(i32, len(tables.SUMMARY_FIELDS) + 1)
        places |= {"summary": given.summary, "mask_pixels": given.pixels if self.pixels else given.results}
        return [places[name] for name in self.plan.facts.form.outputs]

    def _plan_scan(self, given: Arguments, score: Value) -> Value:
        """As `runs.plan_scan`, for this call's canvas and score. Returns the number of runs."""
        heads = self.plan.facts.heads
        table = given.draft.table(tables.RUNS, tables.RunRecord)
        count = lang.var(i64, 0)
        for number, level in enumerate(heads.levels):
            samples = [runs.packed_spans(plan.facts.heads, number) for plan in self.plans]
            spans = given.draft.copy_of(samples[-1], tables.RunRecord)
            self.canvases.follow(spans, samples, given.canvas)
            test = runs.traced_least_code(TRACED, heads, level, score)
            with lang.loop(len(samples[-1]) // tables.RunRecord.size) as span:
                runs.write_runs(spans[span], test, table, count)
        total: Value = count.value
        return total

    def _finish(self, given: Arguments) -> None:
        member = {name: self.results.at(given.results, name) for name in self.results.members}
        for column, name in enumerate(tables.SUMMARY_FIELDS):
            member[name][0] = given.summary[column]
        require_possible(given.reply, self.plan.facts.heads, given.summary[len(tables.SUMMARY_FIELDS)])
        if not self.pixels:
            return
        needed = lang.var(u64, 0)
        with lang.loop(member["count"][0]) as k:
            x1, y1, x2, y2 = (member["mask_window"] + 4 * k).load(4)
            needed.value += (x2 - x1).to(u64) * (y2 - y1).to(u64)
        member["mask_bytes"][0] = needed.value
        message = "the masks do not fit; call again with room for results->mask_bytes"
        given.reply.demand(member["masks_missing"][0] == 0, message, status=Status.OUTPUT_TOO_SMALL)


class Keypoints(Decoding):
    results: Results
    summary = "Writes the first `count` rows of `results`, best first, in the frame's pixels."

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.thresholds = {"score": self.plan.request.params.selection.score}
        self.results = Results(_rows_of(self.plan), superpoint.plan.SUMMARY_FIELDS)

    def _request(self, heads: list[TensorSpec], canvas: Size) -> Request[Any]:
        if not self.canvases.is_fixed:
            refuse_changing_canvas("a decoder of keypoints is exported for one")
        request = make_request("superpoint", [*heads, PLACEMENT], params=self.post.settings)
        cells = (heads[0].shape[request.params.head_layout.index(axis)] for axis in "hw")
        require_canvas(Geometry.identity(width=canvas[0], height=canvas[1]), *cells)
        return request

    def _prepare(self, given: Arguments) -> list[Pointer]:
        given.draft.constants(keypoint_image.Constants)[0].score = given.thresholds["score"].to(f32)
        return [self.results.at(given.results, name) for name in (*_rows_of(self.plan), "count")]


class Maps(Decoding):
    has_placement = False
    pixels: str

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        settings = self.post.settings
        if settings.get("probabilities"):
            refuse("an export gives each pixel's class, and no probabilities; set probabilities=False", "probabilities")
        self.pixels = "depth" if settings["profile"] == "depth" else "class_id"
        self.pixels_dtype = self.plan.request.outputs[0].dtype
        self.summary = f"Writes `{self.pixels}` for each pixel of the frame, in rows with no gaps."
        if getattr(self.plan.request.params, "threshold", None) is not None:
            self.thresholds = {"score": settings["score"]}

    def _request(self, heads: list[TensorSpec], canvas: Size) -> Request[Any]:
        if len(heads) != 1:
            refuse(f"this preset takes one head, got {len(heads)}", "heads")
        identity = Geometry.identity(width=canvas[0], height=canvas[1])
        request: Request[Any] = self.post.request(
            heads[0], identity.replace(source_width=self.max_frame[0], source_height=self.max_frame[1])
        )
        if request.inputs[0].shape[0] != 1:
            refuse(f"the head must hold one image, got the shape {heads[0].shape}", "heads")
        return request

    def _check(self, given: Arguments) -> Value:
        reply, item = given.reply, ITEM_BYTES[self.pixels_dtype]
        if (score := given.thresholds.get("score")) is not None:
            reply.demand((score > 0.0) & (score < 1.0), "score must be above 0 and below 1")
        require_buffer(reply, self.pixels, given.pixels, item)
        needed: Value = given.geometry.source_width.to(i64) * given.geometry.source_height.to(i64) * item
        message = f"{self.pixels} must hold {item} byte{'s' * (item > 1)} for each pixel of the frame"
        reply.demand(given.pixel_room >= needed.to(u64), message)
        return needed

    def _prepare(self, given: Arguments) -> list[Pointer]:
        record, geometry = given.draft.constants(MapConstants), given.geometry
        self.canvases.follow(record, [program.constants for program in self.programs], given.canvas)
        constants = record[0]
        for axis, side, corner in ((constants.x, "width", geometry.left), (constants.y, "height", geometry.top)):
            axis.pixels = getattr(geometry, f"source_{side}")
            axis.scaled = getattr(geometry, f"scaled_{side}")
            axis.corner = corner
        if (score := given.thresholds.get("score")) is not None:
            is_probability = self.post.settings["activation"] == "none"
            constants.threshold = (score if is_probability else TRACED.log(score / (1 - score))).to(f32)
        row_axis = len(self.plan.request.outputs[0].shape) - 2
        given.draft.rules[1].strides[row_axis] = geometry.source_width.to(i64) * ITEM_BYTES[self.pixels_dtype]
        return [given.pixels.cast(i32)]
