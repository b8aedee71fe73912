"""An operation that runs whichever kernel a test registers. Its inputs are x0, x1, ... and its outputs y0, y1, ..."""

from typing import ClassVar

import lanewise as lw
from lanewise import authoring, lang
from lanewise.lang import f32

_KERNELS = {}


class Params(authoring.Params, frozen=True, kw_only=True):
    operation: ClassVar[str] = "sample"

    kernel: str
    shared_bytes: int = 0
    worker_bytes: int = 0


class Request(authoring.Request[Params]):
    pass


def kernel(body):
    """Registers `body(call)`, and stands for the parameters that choose it."""
    name = f"{body.__module__}.{body.__qualname__}.{len(_KERNELS)}"
    _KERNELS[name] = body
    return Params(kernel=name)


def _admit(request):
    return authoring.Plan(
        request,
        inputs=[f"x{k}" for k in range(len(request.inputs))],
        outputs=[f"y{k}" for k in range(len(request.outputs) or 1)],
        facts=None,
        in_place={"y0": "x0"},
        shared_bytes=request.params.shared_bytes,
        worker_bytes=request.params.worker_bytes,
    )


OPERATION = authoring.Operation(
    request=Request,
    params=Params,
    admit=_admit,
    output_specs=lambda inputs, params: [lw.TensorSpec(inputs[0].shape, inputs[0].dtype)],
    cpu=lambda plan: authoring.Program(_KERNELS[plan.request.params.kernel]),
    variants={"scratch": lambda plan, *, size: plan_with(plan.request, worker_bytes=size)},
)
check_inference, output_specs = OPERATION.check_inference, OPERATION.output_specs
create_context, execute, make_executable = OPERATION.create_context, OPERATION.execute, OPERATION.make_executable


def plan_with(request, **changes):
    return check_inference(Request(request.inputs, request.outputs, request.params.replace(**changes)))


def plan_for(params, inputs, outputs):
    return check_inference(Request(map(lw.TensorSpec.of, inputs), map(lw.TensorSpec.of, outputs), params))


@kernel
def nothing(call):
    """For tests of the checks alone."""


@kernel
def _double(call):
    x, y = call.input(0, f32), call.output(0, f32)
    with call.bands(x.shape[0], grain=1) as band:
        staged = band.scratch.cast(f32)
        with lang.loop(band.start, band.stop) as row, lang.loop(x.shape[1]) as column:
            staged[0] = x.at(row, column)[0]
            y.at(row, column)[0] = staged[0] * 2


double = _double.replace(worker_bytes=4)
"""y0 = 2 * x0 for float32 matrices, by way of scratch."""
