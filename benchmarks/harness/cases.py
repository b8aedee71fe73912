"""Declaring cases, and finding those that the modules of a package declare."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

Call = Callable[[], Any]


class Skip(Exception):
    """Raised while building a case that cannot run on this machine. The message is the reason."""


@dataclass(frozen=True)
class Prepared:
    setup: Callable[[], Call]


def prepared(setup: Callable[[], Call]) -> Prepared:
    """Mark a function that sets a contestant up and returns the call to time. The set-up is timed apart."""
    return Prepared(setup)


@dataclass(frozen=True)
class Work:
    """What one call gets done, such as `Work(2.5, "MB")`. It is reported as a rate."""

    amount: float
    unit: str


@dataclass(frozen=True)
class Figure:
    """A measurement that is not a race, such as `Figure("import to first tensor", seconds, "s")`."""

    name: str
    value: float
    unit: str


@dataclass(frozen=True, kw_only=True)
class Race:
    """Our call beside its peers.

    `verify` gets the result of `ours`, before and after the timing, and raises or returns False if it is wrong.
    `read` and `written` are the bytes that any implementation must move in one call; they give the floor.
    """

    ours: Call | Prepared
    verify: Callable[[Any], object]
    peers: Mapping[str, Call | Prepared] = field(default_factory=dict)
    read: int = 0
    written: int = 0
    work: Work | None = None


@dataclass(frozen=True)
class Case:
    id: str
    build: Callable[[], Race | Sequence[Figure]]
    threads: int = 1


Builder = TypeVar("Builder", bound=Callable[..., Race | Sequence[Figure]])
DECLARED: dict[str, Case] = {}


def case(case_id: str, /, *args: object, threads: int = 1, **keywords: object) -> Callable[[Builder], Builder]:
    """Declare a case that is built, only when it runs, by calling the decorated function with these arguments.

    `threads` is what the peers are given and what the report states. It is not passed to the function.
    """
    if not re.fullmatch(r"[\w.+-]+(/[\w.+-]+)+", case_id):
        raise ValueError(f"a case id looks like 'preproc/1080p', got {case_id!r}")

    def declare(builder: Builder) -> Builder:
        if case_id in DECLARED:
            raise ValueError(f"case {case_id!r} is declared twice")
        DECLARED[case_id] = Case(case_id, partial(builder, *args, **keywords), threads)
        return builder

    return declare


def discover(package: str) -> tuple[list[Case], dict[str, Exception]]:
    """The cases in order of id, and the modules that failed to import, which must not hide the others."""
    broken = {}
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if module.name.endswith(".__main__"):
            continue
        try:
            importlib.import_module(module.name)
        except Exception as error:
            broken[module.name] = error
    return [DECLARED[case_id] for case_id in sorted(DECLARED, key=natural_order)], broken


def natural_order(case_id: str) -> str:
    """A key that puts `nms/300` before `nms/1000`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), case_id)


def select(ids: Iterable[str], prefixes: Sequence[str]) -> list[str]:
    """The ids that start with one of the prefixes, or all of them if there is no prefix."""
    ids = list(ids)
    for prefix in prefixes:
        if not any(case_id.startswith(prefix) for case_id in ids):
            raise LookupError(f"no case starts with {prefix!r}; --list shows the ids")
    return [case_id for case_id in ids if not prefixes or case_id.startswith(tuple(prefixes))]
