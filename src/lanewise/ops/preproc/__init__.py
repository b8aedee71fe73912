"""Preproc: from a camera frame to a model's input tensor, in one pass. See docs/ops/preproc.md."""

from typing import Any

from lanewise.authoring import Executable, Operation
from lanewise.ops.preproc import plan, variants
from lanewise.ops.preproc.cpu import kernel
from lanewise.ops.preproc.request import Params, Request

OPERATION = Operation(
    request=Request,
    params=Params,
    admit=plan.admit,
    output_specs=plan.output_specs,
    cpu=kernel.program,
    cuda=f"{__name__}.cuda",
    variants={"with_geometry": variants.with_geometry},
)

check_inference = OPERATION.check_inference
output_specs = OPERATION.output_specs
create_context = OPERATION.create_context
execute = OPERATION.execute
make_executable = OPERATION.make_executable


def with_geometry(executable: Executable, **fields: Any) -> Executable:
    """`executable` for another frame size, canvas or fit. The whole contract is checked again, and nothing compiles.

    Give the frame as `source_width` and `source_height`, or as `inputs`. Outputs are dense unless `outputs` is given.
    The other fields are `Params`' own: `width`, `height`, `fit`, `align`, `size_rounding`, `short_side`, `max_side`
    and `multiple`.
    """
    return OPERATION.variant(executable, "with_geometry", **fields)


__all__ = [
    "OPERATION",
    "Params",
    "Request",
    "check_inference",
    "create_context",
    "execute",
    "make_executable",
    "output_specs",
    "with_geometry",
]
