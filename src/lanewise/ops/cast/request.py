"""Cast's parameters and request."""

from __future__ import annotations

from typing import ClassVar, Literal

from lanewise import authoring

FloatType = Literal["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]


class Params(authoring.Params, frozen=True, kw_only=True):
    operation: ClassVar[str] = "cast"

    dtype: FloatType | None = None
    """The output's dtype. Only `output_specs` needs it; a request's output says the same."""
    saturate: bool = False
    """Whether infinities and values beyond the largest finite one become that one."""


class Request(authoring.Request[Params]):
    """Inputs `[x]`, outputs `[y]`."""
