"""Quant: floats to integer codes, as ONNX `QuantizeLinear`. See docs/ops/quant.md."""

from lanewise.authoring import Operation
from lanewise.ops.quant import cpu, plan
from lanewise.ops.quant.request import Params, Request

OPERATION = Operation(
    request=Request,
    params=Params,
    admit=plan.admit,
    output_specs=plan.output_specs,
    cpu=cpu.program,
    cuda=f"{__name__}.cuda",
)

check_inference = OPERATION.check_inference
output_specs = OPERATION.output_specs
create_context = OPERATION.create_context
execute = OPERATION.execute
make_executable = OPERATION.make_executable

__all__ = [
    "OPERATION",
    "Params",
    "Request",
    "check_inference",
    "create_context",
    "execute",
    "make_executable",
    "output_specs",
]
