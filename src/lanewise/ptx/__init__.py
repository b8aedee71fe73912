"""PTX: call any instruction from a kernel, and read, check, translate or run any PTX file without a GPU."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lanewise.ptx.calls.addresses import address
    from lanewise.ptx.calls.instruction import lowering, op, sreg
    from lanewise.ptx.calls.unchecked import raw
    from lanewise.ptx.checker.module import check
    from lanewise.ptx.errors import CheckError, EmulationError, ParseError, PtxError, TranspileError
    from lanewise.ptx.launch import emulate
    from lanewise.ptx.tensor_map import TensorMap
    from lanewise.ptx.text.parser import parse
    from lanewise.ptx.text.tree import Module

# Each public name and its module. A module loads on first use, so that importing this package stays quick.
_HOMES = {
    "CheckError": "errors",
    "EmulationError": "errors",
    "Module": "text.tree",
    "ParseError": "errors",
    "PtxError": "errors",
    "TensorMap": "tensor_map",
    "TranspileError": "errors",
    "address": "calls.addresses",
    "check": "checker.module",
    "emulate": "launch",
    "lowering": "calls.instruction",
    "op": "calls.instruction",
    "parse": "text.parser",
    "raw": "calls.unchecked",
    "sreg": "calls.instruction",
}

__all__ = [
    "CheckError",
    "EmulationError",
    "Module",
    "ParseError",
    "PtxError",
    "TensorMap",
    "TranspileError",
    "address",
    "check",
    "emulate",
    "lowering",
    "op",
    "parse",
    "raw",
    "sreg",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
