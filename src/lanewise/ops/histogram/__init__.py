"""Histogram: how often each of the 256 levels occurs in each channel. See docs/ops/histogram.md."""

from lanewise.authoring import Operation
from lanewise.ops.histogram import cpu, plan
from lanewise.ops.histogram.request import Params, Request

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
