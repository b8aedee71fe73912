"""The parameters of kernels and device functions, read from their annotations."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.gpu_trace import checked_alignment, gpu_trace
from lanewise.lang.pointers import Pointer, traced
from lanewise.lang.records import Array, Record
from lanewise.lang.types import PointerType, Type

# With an older ISA, LLVM quietly copies the parameter to local memory, where a tensor map does not work.
_GRID_CONSTANT_VERSION = (7, 7)


@dataclass(frozen=True)
class Aggregate:
    """A record or array that a launch passes by value. The kernel sees the record's fields, or a pointer."""

    content: Record | Array
    alignment: int
    is_grid_constant: bool

    @property
    def size(self) -> int:
        return self.content.size


@dataclass(frozen=True)
class _AggregateAnnotation:
    is_grid_constant: bool

    def __getitem__(self, key: Any) -> Aggregate:
        content, align = key if isinstance(key, tuple) else (key, None)
        if not isinstance(content, Record | Array) or content.size < 1:
            raise KernelError(f"a parameter of several values is a lang.Record or lang.Array, got {content!r}")
        return Aggregate(content, checked_alignment(align, content), self.is_grid_constant)


ByValue: Any = _AggregateAnnotation(is_grid_constant=False)
"""`ByValue[record]` or `ByValue[array, alignment]`: each thread has a copy that it may change. A bare record or array
means the same."""
GridConstant: Any = _AggregateAnnotation(is_grid_constant=True)
"""`GridConstant[record]` or `GridConstant[array, alignment]`: read-only, never copied, at one address for the grid."""


def annotations_of(body: Callable[..., Any], outer_names: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    """Each parameter's type, and the result's or None. `outer_names` are the locals where `body` was defined."""
    try:
        signature = inspect.signature(body, eval_str=True, locals=outer_names)
    except NameError as error:
        raise KernelError(f"an annotation of {body.__name__} cannot be evaluated: {error}") from None
    types = {}
    for name, parameter in signature.parameters.items():
        type = parameter.annotation
        is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
        if not is_positional or not isinstance(type, Type | PointerType | Aggregate | Record | Array):
            example = "lang.u32, lang.Ptr[lang.f32] or a lang.Record"
            raise KernelError(f"{body.__name__}'s parameter {name} must be positional, with a type such as {example}")
        if isinstance(type, Type) and type.kind == "bool" and type.lanes:
            raise KernelError(f"{body.__name__}'s parameter {name} is a mask, which has no layout in memory")
        types[name] = ByValue[type] if isinstance(type, Record | Array) else type
    result = signature.return_annotation
    if result is not None and result is not signature.empty and not isinstance(result, Type | PointerType):
        raise KernelError(f"{body.__name__} must return one lang type or None, got {result!r}")
    return types, None if result is signature.empty else result


def receive(function: trace.Function, type: Any) -> tuple[str, Any]:
    """One parameter: its text in the function's header, and what the body is given."""
    name = function.fresh("%argument")
    if not isinstance(type, Aggregate):
        return f"{type.ir} {name}", traced(type, name, function.scopes[0])
    content, text = type.content, f"ptr byval([{type.size} x i8]) align {type.alignment}"
    pointer = Pointer(PointerType(content.element if isinstance(content, Array) else content), name, function.scopes[0])
    if type.is_grid_constant:
        gpu_trace("lang.GridConstant").require_version(_GRID_CONSTANT_VERSION)
        text, pointer = f'{text} "nvvm.grid_constant"', pointer.as_constant()
    return f"{text} {name}", pointer if isinstance(content, Array) else pointer[0]
