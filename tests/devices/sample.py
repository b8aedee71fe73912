"""An operation that uses all that a route offers: `y = gain * sum(table[x_k])`, and the count of negative indices.

Its inputs are int32 vectors of any strides. An index past the table is a failure that only the device can see.
"""

from typing import ClassVar

import numpy as np

import lanewise as lw
from lanewise import authoring, lang, ptx
from lanewise.authoring.device import DeviceProgram, Route, Step
from lanewise.lang import i32, i64

TABLE = np.int32([1, 10, 100, 1000])
Constants = lang.Record(gain=i32, inputs=i32)
_THREADS = 32


class Params(authoring.Params, frozen=True, kw_only=True):
    operation: ClassVar[str] = "lookup"

    gain: int = 1


class Request(authoring.Request[Params]):
    pass


def _output_specs(inputs, params):
    return [lw.TensorSpec(inputs[0].shape, "int32"), lw.TensorSpec((min(inputs[0].size, 1),), "int32")]


def _admit(request):
    return authoring.Plan(
        request, inputs=[f"x{k}" for k in range(len(request.inputs))], outputs=["y", "negative"], facts=0
    )


def _constants(plan):
    return Constants.pack(gain=plan.request.params.gain, inputs=len(plan.request.inputs))


def _total(call, position, on_negative, on_overrun):
    total = lang.var(i32)
    with lang.loop(call.constants(Constants).inputs) as port:
        index = call.input(port, i32).at(position)[0]
        with lang.when(index < 0):
            on_negative()
        with lang.when(index >= len(TABLE)):
            on_overrun("an index is past the table")
        total.value += call.table(0, i32)[lang.clamp(index, 0, len(TABLE) - 1)]
    return total.value


def _on_cpu(call):
    y, negative = call.output(0, i32), call.output(1, i32).data
    negative[0] = 0
    with lang.loop(y.shape[0]) as position:
        total = _total(call, position, lambda: negative.store(negative[0] + 1), call.fail)
        y.at(position)[0] = total * call.constants(Constants).gain


def _position():
    return (ptx.sreg("%ctaid.x") * _THREADS + ptx.sreg("%tid.x")).to(i64)


def gather(call):
    scratch, position = call.scratch.cast(i32), _position()
    with lang.when(position < call.input(0, i32).shape[0]):
        scratch[1 + position] = _total(call, position, lambda: lang.atomic_update(scratch, "add", 1), call.report)


def scale(call):
    scratch, position, y = call.scratch.cast(i32), _position(), call.output(0, i32)
    staged = lang.dynamic_shared(i32) + ptx.sreg("%tid.x")
    with lang.when(~call.has_failed & (position < y.shape[0])):
        staged[0] = scratch[1 + position] * call.constants(Constants).gain
        ptx.op("fence.acq_rel.cta")()
        y.at(position)[0] = staged[0]
        with lang.when(position == 0):
            call.output(1, i32).data[0] = scratch[0]


def _program(plan):
    if plan.request.params.gain == 0:
        raise authoring.UnsupportedTarget("gain 0 has no GPU kernel", field="gain")
    length = plan.request.inputs[0].size
    blocks = -(-length // _THREADS)
    steps = [Step(gather, (), blocks, _THREADS), Step(gather, (), 0), Step(scale, (), blocks, _THREADS, 4 * _THREADS)]
    return DeviceProgram(steps, _constants(plan), [TABLE], scratch_bytes=4 + 4 * length, zeroed_bytes=4)


OPERATION = authoring.Operation(
    request=Request,
    params=Params,
    admit=_admit,
    output_specs=_output_specs,
    cpu=lambda plan: authoring.Program(_on_cpu, (), _constants(plan), [TABLE]),
    cuda=Route("tests.lookup", _program),
)
check_inference, output_specs, execute = OPERATION.check_inference, OPERATION.output_specs, OPERATION.execute


def request(length, inputs=1, **params):
    specs = [lw.TensorSpec((length,), "int32")] * inputs
    return Request(specs, _output_specs(specs, None), Params(**params))


def cast(shape, source="float32", dtype="float16"):
    """A request of Cast, for the many tests that need only some operation."""
    return lw.make_request("cast", [lw.TensorSpec(shape, source)], params={"dtype": dtype})
