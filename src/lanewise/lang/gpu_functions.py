"""`@lang.device_function`: a PTX `.func` with a stated signature."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, overload

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.control import leave
from lanewise.lang.functions import call_pointer, finish
from lanewise.lang.gpu_parameters import Aggregate, annotations_of, receive
from lanewise.lang.gpu_trace import checked_name, gpu_trace
from lanewise.lang.pointers import Pointer
from lanewise.lang.types import PointerType, u8
from lanewise.lang.values import coerce


class DeviceFunction:
    """A function that stays a function in PTX. Call it from a kernel or another device function, or from itself."""

    def __init__(self, body: Callable[..., Any], name: str, outer_names: Mapping[str, Any]) -> None:
        self.__doc__ = body.__doc__
        self.name = checked_name(name)
        self.parameters, self.result = annotations_of(body, outer_names)
        self._body = body
        if any(isinstance(type, Aggregate) for type in self.parameters.values()):
            raise KernelError(f"{name} cannot take a record or array by value; pass a pointer to it, or a vector")

    @property
    def pointer(self) -> Pointer:
        """The function's address, for `lang.call_pointer`."""
        if gpu_trace("lang.device_function").claim(self.name, self):
            self._trace()
        return Pointer(PointerType(u8), f"@{self.name}")

    def __call__(self, *arguments: Any) -> Any:
        if len(arguments) != len(self.parameters):
            raise KernelError(f"{self.name} takes ({', '.join(self.parameters)}), got {len(arguments)} arguments")
        return call_pointer(self.pointer, self.result, *map(coerce, arguments, self.parameters.values()))

    def _trace(self) -> None:
        with trace.function_body() as function:
            received = [receive(function, type) for type in self.parameters.values()]
            returned = self._body(*(value for _, value in received))
            # A body that has left by `lang.leave` on every path need not return anything itself.
            if returned is not None or not (self.result and function.returned):
                leave(coerce(returned, self.result) if self.result else returned)
        if function.captures:
            raise KernelError(f"{self.name} uses a traced value of its caller; pass that as an argument")
        result = finish(
            function, f"@{self.name}", [text for text, _ in received], linkage="internal", attributes="noinline"
        )
        if result != self.result:
            raise KernelError(f"{self.name} is annotated to return {self.result}, but it returns {result}")


@overload
def device_function(body: Callable[..., Any], /) -> DeviceFunction: ...
@overload
def device_function(*, name: str | None = None) -> Callable[[Callable[..., Any]], DeviceFunction]: ...
def device_function(body: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
    """Make a PTX function of a Python function whose parameters and result are annotated.

    It returns one number, vector or pointer, or nothing, and it may call itself. A plain Python function is traced
    into each caller instead, which is usually faster.
    """

    def make(outer_names: Mapping[str, Any], body: Callable[..., Any]) -> DeviceFunction:
        return DeviceFunction(body, body.__name__ if name is None else name, outer_names)

    decorate = functools.partial(make, sys._getframe(1).f_locals)
    return decorate if body is None else decorate(body)
