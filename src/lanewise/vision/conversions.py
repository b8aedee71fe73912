"""One-line conversions between number formats."""

from __future__ import annotations

from typing import Any

from lanewise.contract.arrays import as_array
from lanewise.contract.dtypes import dtype_name
from lanewise.contract.spec import TensorSpec
from lanewise.ops import cast as cast_op


def cast(x: Any, dtype: Any, out: Any = None, *, saturate: bool = False) -> Any:
    """`x` in another float format, rounded to nearest even. Returns `out` if it is given, else a new array."""
    x = as_array(x, "x", "cast")
    params = cast_op.Params(dtype=dtype_name(dtype), saturate=saturate)  # type: ignore[arg-type]
    result = TensorSpec(x.shape, params.dtype).empty() if out is None else as_array(out, "out", "cast")
    plan = cast_op.check_inference(cast_op.Request([TensorSpec.of(x)], [TensorSpec.of(result)], params))
    cast_op.execute(plan, [x], [result])
    return result if out is None else out
