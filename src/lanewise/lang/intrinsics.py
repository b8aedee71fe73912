"""Calls to LLVM's intrinsics: how a word reaches one particular instruction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lanewise.lang import trace
from lanewise.lang.types import Type
from lanewise.lang.values import Traced, Value, define


def declare(name: str, result: Any, parameters: Sequence[Any]) -> None:
    """Declare a function. LLVM supplies an intrinsic's attributes itself."""
    signature = ", ".join(type.ir for type in parameters)
    trace.current_module().declarations.setdefault(
        name, f"declare {result.ir if result else 'void'} @{name}({signature})"
    )


def intrinsic(name: str, result: Type, *operands: Traced) -> Value:
    """Call `llvm.NAME`. The caller has made sure that the target has it, for LLVM ends the process if not."""
    declare(f"llvm.{name}", result, [operand.type for operand in operands])
    return define(result, f"call {result.ir} @llvm.{name}({', '.join(operand.typed for operand in operands)})")


def effect(name: str, *operands: Traced) -> None:
    """Call an intrinsic that has no result."""
    declare(f"llvm.{name}", None, [operand.type for operand in operands])
    trace.emit(f"call void @llvm.{name}({', '.join(operand.typed for operand in operands)})")


def lanewise_intrinsic(name: str, first: Value, *others: Value) -> Value:
    """Call an intrinsic that is overloaded on, and returns, its first operand's type."""
    return intrinsic(f"{name}.{first.type.suffix}", first.type, first, *others)
