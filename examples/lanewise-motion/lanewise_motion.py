"""Motion: the share of pixels that differ by more than a threshold between two grey frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from lanewise import authoring, lang
from lanewise.authoring import Call, InvalidRequest, Plan, Program, TensorSpec

_Constants = lang.Record(threshold=lang.u8)
_PIXELS_A_GRAIN = 1 << 19


class Params(authoring.Params, frozen=True, kw_only=True):
    operation: ClassVar[str] = "motion"

    threshold: int = 16

    def check(self) -> None:
        if not 0 <= self.threshold <= 255:
            self.refuse("threshold", "must be from 0 to 255")


class Request(authoring.Request[Params]):
    """Inputs `[before, after]`, each uint8 `[h, w]` with any row pitch. Outputs `[share]`, float32 `[1]`."""


def _output_specs(inputs: Sequence[TensorSpec], params: Params) -> list[TensorSpec]:
    return [TensorSpec((1,), "float32")]


def _admit(request: Request) -> Plan[None]:
    inputs, outputs = ["before", "after"], ["share"]
    authoring.require_count("inputs", request.inputs, inputs)
    authoring.require_count("outputs", request.outputs, outputs)
    for name, spec in zip(inputs, request.inputs, strict=True):
        authoring.require_dtype(name, spec, ["uint8"])
        authoring.require_shape(name, spec, request.inputs[0].shape)
        if len(spec.shape) != 2 or not spec.size or spec.strides[1] != 1:
            raise InvalidRequest(f"{name} must be [height, width] adjacent pixels, not empty; got {spec}", field=name)
    authoring.require_spec("share", request.outputs[0], *_output_specs(request.inputs, request.params))
    # A count for each row, so that no two threads write one place.
    return Plan(request, inputs=inputs, outputs=outputs, facts=None, shared_bytes=8 * request.inputs[0].shape[0])


def _program(plan: Plan[None]) -> Program:
    return Program(_kernel, constants=_Constants.pack(threshold=plan.request.params.threshold))


def _kernel(call: Call) -> None:
    before, after, counts = call.input(0, lang.u8), call.input(1, lang.u8), call.shared.cast(lang.i64)
    height, width, lanes = before.shape[0], before.shape[1], lang.native_lanes(lang.u8)
    threshold = call.constants(_Constants).threshold
    with call.bands(height, grain=_PIXELS_A_GRAIN // width) as band:
        with lang.loop(band.start, band.stop) as y:
            changed = lang.var(lang.i64)
            with lang.loop(0, width, lanes) as x:
                # Lanes past the row's end load as 0 in both frames, so they never count.
                a, b = (frame.at(y, x).load(lanes, count=width - x) for frame in (before, after))
                changed.value += lang.count_true(lang.maximum(a, b) - lang.minimum(a, b) > threshold).to(lang.i64)
            counts[y] = changed.value
    total = lang.var(lang.i64)
    with lang.loop(height) as y:
        total.value += counts[y]
    call.output(0, lang.f32).data[0] = total.value.to(lang.f32) / (height * width).to(lang.f32)


OPERATION = authoring.Operation(request=Request, params=Params, admit=_admit, output_specs=_output_specs, cpu=_program)

check_inference = OPERATION.check_inference
output_specs = OPERATION.output_specs
create_context = OPERATION.create_context
execute = OPERATION.execute
make_executable = OPERATION.make_executable
