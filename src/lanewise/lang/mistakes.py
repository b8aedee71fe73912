"""Finds Python that would do, while it is traced, something else than it reads.

A block is traced once, whether it then runs never or many times. That invites two mistakes.

- Escapes: Python obeys a `break`, `continue` or `return` out of the block once, during the trace.
- Rebinding: `total += x` in a loop starts afresh on every pass, and `best = b` in a branch happens always. The frames'
  values show what a block has changed, and their bytecode shows whether anything reads it.
"""

from __future__ import annotations

import ast
import bisect
import dis
import functools
import linecache
import numbers
import re
import sys
from collections.abc import Callable, Iterator
from inspect import isfunction
from types import CodeType, FrameType
from typing import Any, NoReturn

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.values import Traced

# A string over several lines can hide where a block ends, so that is suspect too.
_SUSPECT = r"(^|[:;])\s*(break|continue|return)\b|'{3}|\"{3}"
_WITH = r"\s*with\b"
_REMEDIES = {
    ast.Break: "`break` cannot leave a traced block; use lang.exit_loop()",
    ast.Continue: "`continue` cannot leave a traced block; use lang.next_iteration()",
    ast.Return: "`return` cannot leave a traced block; keep the result in a lang.var, or use lang.leave()",
}


def refuse_escapes(frame: FrameType) -> None:
    """Check the `with` statement that `frame` is entering. Code without a source file is checked as it leaves."""
    lines = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
    # Parsing costs milliseconds, and few blocks hold one of these keywords at all.
    if not any(map(re.compile(_SUSPECT).search, _indented_under(lines, frame.f_lineno))):
        return
    for statement in _with_statements("".join(lines)):
        if statement.lineno <= frame.f_lineno <= (statement.items[-1].context_expr.end_lineno or 0):
            for escape in _escapes(statement, in_python_loop=False):
                raise KernelError(f"{frame.f_code.co_filename}:{escape.lineno}: {_REMEDIES[type(escape)]}")


def refuse_escape_taken(frame: FrameType) -> None:
    """Check how a `frame` without a source file, such as that of `python -c`, is leaving its `with` statement."""
    code = frame.f_code
    if not linecache.getlines(code.co_filename, frame.f_globals) and (kind := _escaping_exits(code).get(frame.f_lasti)):
        raise KernelError(f"{code.co_filename}:{frame.f_lineno}: {_REMEDIES[kind]}")


@functools.lru_cache(maxsize=64)
def _escaping_exits(code: CodeType) -> dict[int, type[ast.stmt]]:
    """The kind of escape at each offset where one calls `__exit__(None, None, None)`.

    Just before that call, a returned value is swapped out of the way, or the keyword leaves a NOP of its own width.
    """
    by_width: dict[int, type[ast.stmt]] = {len(kind.__name__): kind for kind in _REMEDIES}
    exits = {}
    pending = None
    for instruction in dis.get_instructions(code):
        name = instruction.opname
        place = instruction.positions
        if instruction.is_jump_target:
            pending = None
        elif name == "SWAP":
            pending = by_width[len("return")]
        elif name == "NOP" and place and place.lineno == place.end_lineno:
            pending = by_width.get((place.end_col_offset or 0) - (place.col_offset or 0))
        elif name in ("PRECALL", "CALL") and pending:
            exits[instruction.offset] = pending
        elif not (name.startswith("LOAD_") and instruction.argval is None):
            pending = None
    return exits


def _indented_under(lines: list[str], number: int) -> Iterator[str]:
    """The lines of the `with` statement whose header includes line `number`."""
    starts = (start for start in reversed(range(min(number, len(lines)))) if re.match(_WITH, lines[start]))
    depth = None
    for line in lines[next(starts, len(lines)) :]:
        text = line.lstrip()
        if depth is None:
            depth = len(line) - len(text)
        elif text and text[0] not in "#)]}" and len(line) - len(text) <= depth:
            return
        yield line


@functools.lru_cache(maxsize=8)
def _with_statements(source: str) -> list[ast.With]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.With)]
    except SyntaxError:
        return []


def _escapes(node: ast.AST, *, in_python_loop: bool) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) or (isinstance(child, ast.Break | ast.Continue) and not in_python_loop):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            yield from _escapes(child, in_python_loop=in_python_loop or isinstance(child, ast.For | ast.While))


# Lanewise's own kernels are tested against references, and watching their names would slow every trace.
_TRUSTED = ("lanewise.", "contextlib")
_NAME_ACCESS = r"(LOAD|STORE)_(?:FAST(?!_AND_CLEAR)|DEREF|CLOSURE|NAME|GLOBAL)"
_LONGEST_CONTAINER = 1024


class Watch:
    """A record of the Python names as a block opens. `check` compares it with them once the block has closed."""

    def __init__(self, *, repeats: bool, condition: Callable[[], Any] | None = None) -> None:
        self._repeats = repeats
        is_users = not str(getattr(condition, "__module__", "")).startswith(_TRUSTED)
        self._read_by_condition = condition.__code__.co_freevars if is_users and isfunction(condition) else ()
        self._function = trace.current_function()
        self._first_line = len(self._function.lines)
        self._frames = [(frame, frame.f_lasti, _slots_of(frame)) for frame in _user_frames()]

    def check(self) -> None:
        for frame, start, before in self._frames:
            if frame.f_lasti != start:
                refuse_escape_taken(frame)
            after = _slots_of(frame)
            for slot, new in after.items():
                old = before.get(slot, new)
                if old is new or (_is_number(old) and _is_number(new) and old == new):
                    continue
                # A list that has been replaced whole is judged by its name, not by its items.
                name = re.split(r"[.[]", slot)[0]
                if name == slot or before[name] is after[name]:
                    self._check_slot(frame, start, slot, old, new)

    def _check_slot(self, frame: FrameType, start: int, slot: str, old: Any, new: Any) -> None:
        offsets, kinds = _accesses(frame.f_code).get(slot, ((), ()))
        first = bisect.bisect(offsets, start)
        after = bisect.bisect(offsets, frame.f_lasti)
        inside = kinds[first:after]
        if "STORE" in inside:
            is_carried = inside[0] == "LOAD" or slot in self._read_by_condition
            is_read_later = after < len(kinds) and kinds[after] == "LOAD"
        else:
            # An item, an attribute, or a name that an inner function assigns. Python's own counters are let be.
            is_carried = isinstance(new, Traced) and self._may_have_read(old)
            is_read_later = isinstance(new, Traced) and isinstance(old, Traced)
        if self._repeats and is_carried and _holds_values(old) and _holds_values(new):
            _refuse(frame, f"`{slot}` would start afresh on every pass of this loop, whose block is traced once")
        # A value that was made inside the block refuses any later use by itself.
        if is_read_later and _holds_values(old) and _outlives_block(new):
            _refuse(frame, f"`{slot}` would be assigned whether or not this block runs, since it is traced once")

    def _may_have_read(self, value: Any) -> bool:
        if not isinstance(value, Traced) or value._scope is None or id(value) in self._function.captures:
            return True
        use = re.compile(rf"{re.escape(value._name)}\b")
        return any(map(use.search, self._function.lines[self._first_line :]))


def _refuse(frame: FrameType, problem: str) -> NoReturn:
    remedy = "create it with lang.var(...) before the block and assign its `.value`, or give the new value a new name"
    raise KernelError(f"{frame.f_code.co_filename}:{frame.f_lineno}: {problem}; {remedy}")


def _user_frames() -> Iterator[FrameType]:
    """The frames of users' code between the start of the trace and here."""
    frame: FrameType | None = sys._getframe()
    outermost = trace.current_module().caller
    while frame and frame is not outermost:
        if not str(frame.f_globals.get("__name__")).startswith(_TRUSTED):
            yield frame
        frame = frame.f_back


def _slots_of(frame: FrameType) -> dict[str, Any]:
    """What the frame's names hold, and the items and attributes of those, each under its spelling in Python."""
    names = {name: frame.f_globals[name] for name in _assigned_globals(frame.f_code) if name in frame.f_globals}
    names.update(frame.f_locals)
    slots = names.copy()
    for name, value in names.items():
        if not isinstance(value, Traced):
            slots.update(_parts(name, value, depth=2))
    return slots


def _parts(spelling: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | dict) and len(value) <= _LONGEST_CONTAINER:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        parts = [(f"{spelling}[{key!r}]", item) for key, item in items if isinstance(key, int | str | tuple)]
    elif hasattr(type(value), "__dict__") and not callable(value) and not type(value).__module__.startswith(_TRUSTED):
        attributes = {} if isinstance(value, type(sys)) else getattr(value, "__dict__", {})
        parts = [(f"{spelling}.{name}", item) for name, item in attributes.items()]
    else:
        return
    for part in parts:
        yield part
        if depth > 1 and isinstance(part[1], list):
            yield from _parts(*part, depth - 1)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real)


def _holds_values(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_values, value))
    return isinstance(value, Traced) or _is_number(value)


def _outlives_block(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_outlives_block, value))
    if isinstance(value, Traced):
        return value._scope is None or value._scope.is_open
    return _is_number(value)


@functools.lru_cache(maxsize=256)
def _assigned_globals(code: CodeType) -> tuple[str, ...]:
    return tuple(each.argval for each in dis.get_instructions(code) if each.opname == "STORE_GLOBAL")


@functools.lru_cache(maxsize=256)
def _accesses(code: CodeType) -> dict[str, tuple[list[int], list[str]]]:
    """For each name, the offsets of the instructions that mention it, and whether each is a "LOAD" or a "STORE"."""
    found: dict[str, tuple[list[int], list[str]]] = {}
    for instruction in dis.get_instructions(code):
        # From Python 3.13 one instruction can do two of these.
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        for kind, name in zip(re.findall(_NAME_ACCESS, instruction.opname), names, strict=False):
            offsets, kinds = found.setdefault(name, ([], []))
            offsets.append(instruction.offset)
            kinds.append(kind)
    return found
