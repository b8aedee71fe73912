"""Functions in the compiled code: a kernel's own, and those of the process that it calls."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import msgspec

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.control import leave
from lanewise.lang.memory import bounds
from lanewise.lang.memory.pointers import Pointer, Ptr, local, traced
from lanewise.lang.mistakes import Watch
from lanewise.lang.values import Traced, assign, coerce, declare, u8

F = TypeVar("F", bound=Callable[..., Any])


def parameters_of(function: trace.Function, types: Sequence[Any]) -> list[Any]:
    return [traced(type, function.fresh("%argument"), function.scopes[0]) for type in types]


def finish(
    function: trace.Function, name: str, parameters: Sequence[str], *, linkage: str = "", attributes: str = ""
) -> Any:
    """Add a traced function to the module. Returns its result's type, or None."""
    if len(set(function.returned)) > 1:
        kinds = " and ".join(sorted({str(type or "nothing") for type in function.returned}))
        raise KernelError(f"{name[1:]} must always return the same type, but it returns {kinds}")
    result = function.returned[0]
    target = trace.target()
    if target.family == "nvptx":
        # Any function may hold a barrier or a shuffle.
        attributes += " convergent"
    else:
        # Without the widths, LLVM splits 512-bit vectors in two.
        bits = 8 * target.vector_bytes
        attributes += f' "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}" {target.abi.attributes}'
    header = f"define {linkage} {result.ir if result else 'void'} {name}({', '.join(parameters)}) nounwind {attributes}"
    trace.current_module().definitions.append(function.text(header))
    return result


def _call(callee: str, result: Any, arguments: Sequence[Traced], *, is_c: bool = False) -> Any:
    is_gpu = trace.target().family == "nvptx"
    operands = [_extended(each) if is_c and not is_gpu else each.typed for each in arguments]
    instruction = f"call {result.ir if result else 'void'} {callee}({', '.join(operands)})"
    if is_gpu:
        instruction += " convergent"
    if result:
        return traced(result, *assign(instruction))
    trace.emit(instruction)
    return None


def _extended(argument: Traced) -> str:
    """The operand for a C function, which may expect its caller to have widened a narrow integer to 32 bits."""
    type = argument.type
    if type.kind == "pointer" or type.lanes or type.bits >= 32:
        return argument.typed
    return f"{type.ir} {'signext' if type.kind == 'signed' else 'zeroext'} {argument.ir}"


def function(body: F) -> F:
    """Compile `body` once and call it, instead of tracing it into every place that uses it.

    Traced arguments are passed when the kernel runs; any other argument must be hashable, and each distinct one makes
    a copy of the code. The body may use values of the function around it, and returns one traced value or nothing.
    """

    @functools.wraps(body)
    def call(*arguments: Any) -> Any:
        module = trace.current_module()
        key = (body, *map(_identity, arguments))
        if key not in module.shared:
            module.shared[key] = None
            module.shared[key] = _instantiate(body, arguments)
        if module.shared[key] is None:
            raise KernelError(f"{body.__name__} calls itself, which a lang.function cannot; use a loop")
        name, result, captured = module.shared[key]
        return _call(name, result, [*_passed(arguments), *captured])

    return cast(F, call)


def _identity(argument: Any) -> Any:
    if isinstance(argument, Traced):
        return "traced", argument.type
    # Python calls 0.0 and -0.0 equal, but they make different code.
    return ("float", argument.hex()) if isinstance(argument, float) else argument


def _passed(arguments: Sequence[Any]) -> list[Traced]:
    """The traced arguments; in a bounds-checked build each pointer brings its bounds."""
    passed: list[Traced] = []
    for argument in arguments:
        if isinstance(argument, Traced):
            passed.append(argument)
        if isinstance(argument, Pointer) and trace.target().check_bounds:
            passed += bounds.or_everything(argument.bounds)
    return passed


def _instantiate(body: Callable[..., Any], arguments: Sequence[Any]) -> tuple[str, Any, list[Traced]]:
    name = trace.current_module().fresh(re.sub(r"[^A-Za-z0-9_]", "_", body.__name__))
    types = [each.type for each in _passed(arguments)]
    with trace.function_body() as inner:
        parameters = parameters_of(inner, types)
        signature = [parameter.typed for parameter in parameters]
        remaining = iter(parameters)
        seen = []
        for argument in arguments:
            seen.append(next(remaining) if isinstance(argument, Traced) else argument)
            if isinstance(argument, Pointer) and trace.target().check_bounds:
                seen[-1].bounds = next(remaining), next(remaining)
        leave(body(*seen))
    signature += [f"{value.type.ir} {alias}" for value, alias in inner.captures.values()]
    # Across a call, a GPU would forget which state space each pointer is in.
    inlining = "alwaysinline" if trace.target().family == "nvptx" else "noinline"
    result = finish(inner, name, signature, linkage="internal", attributes=inlining)
    return name, result, [value for value, _ in inner.captures.values()]


class Outlined(msgspec.Struct):
    """A block that became a function. Its first parameter is `captures`, which holds the outer values that it uses."""

    parameters: list[Any]
    function: Pointer
    captures: Any = None


@contextmanager
def outlined(stem: str, *types: Any) -> Iterator[Outlined]:
    """Trace the block into a function that can be handed to another thread. The block must end with `leave`."""
    name = trace.current_module().fresh(stem)
    with trace.function_body() as inner:
        block = Outlined(parameters_of(inner, types), Pointer(Ptr[u8], name))
        signature = ["ptr %captures", *(parameter.typed for parameter in block.parameters)]
        watch = Watch(repeats=True)
        yield block
    watch.check()
    places = []
    size = 0
    for value, alias in inner.captures.values():
        inner.prologue.append(f"  {alias}.place = getelementptr i8, ptr %captures, i64 {size}")
        inner.prologue.append(f"  {alias} = load {value.type.ir}, ptr {alias}.place, align 1")
        places.append((value, size))
        size += value.type.size + -value.type.size % 8
    finish(inner, name, signature, linkage="internal", attributes="noinline")
    block.captures = local(u8, size, align=8)
    for value, start in places:
        trace.emit(f"store {value.typed}, {block.captures.offset(start).typed}, align 1")


def external(name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
    """A C function of this process, such as `external("rand", lang.i32)`. `result` is None for `void`."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise KernelError(f"an external function's name is a C identifier, got {name!r}")

    def call(*arguments: Any) -> Any:
        if len(arguments) != len(parameters):
            raise KernelError(f"{name} takes {len(parameters)} arguments, got {len(arguments)}")
        declare(name, result, parameters)
        trace.current_module().externals.add(name)
        return _call(f"@{name}", result, [coerce(*pair) for pair in zip(arguments, parameters, strict=True)], is_c=True)

    return call


def call_pointer(callee: Pointer, result: Any, *arguments: Traced) -> Any:
    """Call the C function at an address. The arguments' types are its signature."""
    return _call(callee.ir, result, arguments, is_c=True)
