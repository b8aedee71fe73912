"""Histogram's parameters and request."""

from __future__ import annotations

from typing import ClassVar

from lanewise import authoring


class Params(authoring.Params, frozen=True, kw_only=True):
    operation: ClassVar[str] = "histogram"


class Request(authoring.Request[Params]):
    """Inputs `[image]`, outputs `[counts]`."""
