"""`Stage`: a frozen part of a kernel, whose fields either pick the code or are read when the code runs."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, dataclass_transform

from lanewise import lang

# Without `functools.cache`'s own types, which take a class for unhashable.
_cached: Callable[[Callable[..., Any]], Callable[..., Any]] = functools.cache


def constant(element: Any, default: Any = dataclasses.MISSING) -> Any:
    """A field that the kernel reads when it runs, so a new value compiles nothing. `element` is its `lang` type."""
    return dataclasses.field(default=default, compare=False, repr=False, metadata={"element": element})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Stage:
    """Each subclass is a frozen dataclass with keyword fields, which may hold other stages.

    Two stages are equal if they need the same code, so a stage serves as a `Program`'s option. Its `constant` fields
    are left out of that comparison, and go into the program's constants.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]

    def __init_subclass__(cls) -> None:
        # Each method that `dataclass` writes is compiled anew at every start, so all stages share those below.
        dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)(cls)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._options() == other._options()

    def __hash__(self) -> int:
        return hash(self._options())

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={getattr(self, name)!r}" for name in _options_of(type(self)))
        return f"{type(self).__qualname__}({options})"

    def _options(self) -> tuple[Any, ...]:
        return tuple(map(vars(self).__getitem__, _options_of(type(self))))

    def pack(self) -> bytes:
        """The constants of this stage and of those in it, for a program."""
        return self._packed()[1]

    def without_constants(self) -> Self:
        """An equal stage that holds only what picks the code, so that a key made from its fields is equal too."""
        bare = object.__new__(type(self))
        for name, value in vars(self).items():
            if not self.__dataclass_fields__[name].compare:
                value = None
            vars(bare)[name] = value.without_constants() if isinstance(value, Stage) else value
        return bare

    def traced(self, call: Any) -> Self:
        """In a kernel whose constants are `pack()`: a copy in which each constant is a traced value."""
        return self._reading(call.constants(self._record()))

    def _packed(self) -> tuple[lang.Record, bytes]:
        values = {name: getattr(self, name) for name in _constants_of(type(self))}
        nested = []
        for name, stage in self._stages().items():
            record, values[name] = stage._packed()
            nested.append((name, record))
        record = _record_of(type(self), *nested)
        return record, record.pack(**values)

    def _reading(self, view: Any) -> Self:
        reader = copy.copy(self)
        for name in _constants_of(type(self)):
            vars(reader)[name] = getattr(view, name)
        for name, stage in self._stages().items():
            vars(reader)[name] = stage._reading(getattr(view, name))
        return reader

    def _stages(self) -> dict[str, Stage]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Stage)}

    def _record(self) -> lang.Record:
        nested = [(name, stage._record()) for name, stage in self._stages().items()]
        record: lang.Record = _record_of(type(self), *nested)
        return record


@_cached
def _options_of(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.compare]


@_cached
def _constants_of(kind: Any) -> dict[str, Any]:
    return {field.name: field.metadata["element"] for field in dataclasses.fields(kind) if "element" in field.metadata}


@_cached
def _record_of(kind: Any, *nested: tuple[str, lang.Record]) -> lang.Record:
    return lang.Record(**_constants_of(kind), **dict(nested))
