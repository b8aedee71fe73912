"""`Executable`: a plan and the code that carries it out on one target."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from lanewise.contract.errors import InvalidRequest
from lanewise.contract.plan import Plan, Recipe
from lanewise.contract.request import Request

Variant = Callable[..., Plan[Any]]
"""Takes a plan and keyword fields, and returns a plan that the same code can run."""


class Executable:
    """Immutable and picklable. It holds no buffers, threads or device; `Runtime.prepare` adds those."""

    __slots__ = ("_plan", "_target", "_variants")

    def __init__(self, plan: Plan[Any], target: str, variants: Mapping[str, Variant]) -> None:
        self._plan = plan
        self._target = target
        self._variants = variants

    @property
    def plan(self) -> Plan[Any]:
        return self._plan

    @property
    def request(self) -> Request[Any]:
        return self._plan.request

    @property
    def operation(self) -> str:
        return self._plan.operation

    @property
    def target(self) -> str:
        return self._target

    @property
    def recipe(self) -> Recipe:
        """The scratch that one job needs. Executables with equal recipes can share it."""
        return self._plan.recipe

    @property
    def variants(self) -> tuple[str, ...]:
        """The names that `variant` takes."""
        return tuple(self._variants)

    def variant(self, name: str, /, **fields: Any) -> Executable:
        """This executable with another geometry. Nothing is compiled."""
        if name not in self._variants:
            message = f"has no variant {name!r}; it has {', '.join(map(repr, self._variants)) or 'none'}"
            raise InvalidRequest(message, operation=self.operation, field="variant")
        derive = self._variants[name]
        try:
            inspect.signature(derive).bind(self._plan, **fields)
        except TypeError as error:
            raise InvalidRequest(f"variant {name!r}: {error}", operation=self.operation, field="variant") from None
        try:
            plan = derive(self._plan, **fields)
        except InvalidRequest as error:
            error.operation = error.operation or self.operation
            raise
        return plan.request.implementation.executable_of(plan, self._target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Executable) and (self.request, self._target) == (other.request, other._target)

    def __hash__(self) -> int:
        return hash((self.request, self._target))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.request.make_executable, (self._target,)

    def __repr__(self) -> str:
        return f"Executable({self.request}, target={self._target!r})"
