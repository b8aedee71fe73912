"""The object around a kernel: C functions that answer with a status, and what linkers and debuggers expect."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from lanewise import lang
from lanewise.authoring.export import data, processor
from lanewise.authoring.export.interface import Status, StatusRecord
from lanewise.authoring.program import KERNEL_SYMBOL, Program, trace_program
from lanewise.codegen.target import Target
from lanewise.lang import Pointer, Ptr, Value, i64, trace, u128
from lanewise.lang.float_mode import default_float_mode
from lanewise.lang.functions import finish, parameters_of
from lanewise.system.abis import WINDOWS_PROBE, WINDOWS_PROBE_CODE, Hardening

_FUNCTION_HEADER = re.compile(r"(?m)^define .* nounwind\b")
_KERNEL_HEADER = re.compile(rf"^define +(\w+ @{KERNEL_SYMBOL}\(.* nounwind)\b")
# How LLVM merges a module flag.
_LOWEST_WINS = 8
# Clear of any metadata that a kernel has numbered.
_FIRST_FLAG = 1_000_000


class Reply:
    """Ends the function being traced with a status. Every message is a constant, so a call needs no memory for one."""

    def __init__(self, operation: str, status: Pointer) -> None:
        self._operation = operation
        self._status = status

    def demand(
        self,
        holds: Value,
        messages: str | Sequence[str],
        number: Value | int = 0,
        status: Status = Status.INVALID_BINDING,
    ) -> None:
        """Unless the condition holds, leave with the message, or with the one that has this number."""
        with lang.when(~holds, likely=False):
            self.write(status, messages, number)
            lang.leave()

    def require_success(self, result: Value, failures: Sequence[str]) -> None:
        """`result` is what a kernel with these failures returned."""
        if failures:
            self.demand(result == 0, failures, result.to(i64) - 1, Status.EXECUTION_FAILED)

    def write(self, status: Status, messages: str | Sequence[str], number: Value | int = 0) -> None:
        listed = [messages] if isinstance(messages, str) else messages
        self._status[0].code = int(status)
        self._status[0].message = data.text([each and f"{self._operation}: {each}" for each in listed], number)


@contextmanager
def object_around(program: Program, tier: Target) -> Iterator[tuple[trace.Module, list[str]]]:
    """A module with the program's kernel, and the kernel's failures. Other objects see only its `define_function`s."""
    kernel, failures = trace_program(program, tier)
    with trace.tracing(tier) as module:
        module.declarations, module.externals, module.numbers = kernel.declarations, kernel.externals, kernel.numbers
        # The kernel takes its descriptor for constant, so it must stay apart from the code that fills one in.
        module.definitions = [_KERNEL_HEADER.sub(r"define internal \1 noinline", each) for each in kernel.definitions]
        yield module, failures
    _fit_for_linking(module)


def define_function(symbol: str, operation: str, types: Sequence[Any], body: Callable[..., None]) -> None:
    """A C function that checks the processor, and runs `body(reply, *parameters)` in the default float mode."""
    tier = trace.target()
    with trace.function_body() as function:
        # Windows returns a struct through a hidden first argument.
        hidden = parameters_of(function, [] if tier.abi.returns_pairs_in_registers else [Ptr[StatusRecord]])
        parameters = parameters_of(function, types)
        signature = [parameter.typed for parameter in (*hidden, *parameters)]
        status = hidden[0] if hidden else lang.local(StatusRecord)

        @lang.function
        def answer(own_status: Pointer, *arguments: Any) -> None:
            reply = Reply(operation, own_status)
            body(reply, *arguments)
            reply.write(Status.OK, "")

        with lang.when(processor.has_tier(tier) if tier.family == "x86" else True), default_float_mode():
            answer(status, *parameters)
        with lang.otherwise():
            message = f"this processor or its operating system lacks the tier {tier.name}; export for a lower one"
            Reply(operation, status).write(Status.UNSUPPORTED_TARGET, message)
        # A 128-bit integer comes back in the same two registers as a `lanewise_status`.
        lang.leave(status if hidden else (status[0].message.address.to(u128) << 64) | status[0].code.to(u128))
    # The function has to run on a processor that lacks the tier, to say so.
    finish(function, f"@{symbol}", signature, attributes=processor.ANY_X86 if tier.family == "x86" else "")


def _fit_for_linking(module: trace.Module) -> None:
    """Add what a C compiler's objects have: unwind tables, for profilers and crash handlers, and hardening."""
    abi = module.target.abi
    if WINDOWS_PROBE in abi.helpers:
        module.definitions.append(processor.machine_code_function(f"@{WINDOWS_PROBE}", "", WINDOWS_PROBE_CODE))
        # Its calls are made after LLVM has dropped unused functions.
        used = f'@llvm.used = appending global [1 x ptr] [ptr @{WINDOWS_PROBE}], section "llvm.metadata"'
        module.definitions.append(used)
    hardening = abi.hardening.get(module.target.family, Hardening())
    attributes = rf"\g<0> uwtable {hardening.attributes}"
    module.definitions = [_FUNCTION_HEADER.sub(attributes, each) for each in module.definitions]
    flags = [f'!{{i32 {_LOWEST_WINS}, !"{name}", i32 1}}' for name in hardening.module_flags]
    module.definitions += [f"!{number} = {flag}" for number, flag in enumerate(flags, _FIRST_FLAG)]
    numbers = ", ".join(f"!{_FIRST_FLAG + k}" for k in range(len(flags)))
    module.definitions.append(f"!llvm.module.flags = !{{{numbers}}}")
