"""Comparison and selection."""

from __future__ import annotations

import numpy as np

from lanewise.ptx.emulator.lanes import Array
from lanewise.ptx.emulator.scalar import Builder, Function, join, split
from lanewise.ptx.emulator.scalar.bits import LOGIC
from lanewise.ptx.emulator.scalar.formats import FORMATS
from lanewise.ptx.table import Form, bits

TESTS: dict[str, Function] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lo": np.less,
    "ls": np.less_equal,
    "hi": np.greater,
    "hs": np.greater_equal,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


def _numbers(form: Form, type_name: str) -> Function:
    """From operands to numbers that NumPy compares as PTX does. A pair gives a row of two."""
    kind = FORMATS.get(type_name.removesuffix("x2"))
    if kind is None:
        return lambda a: a

    def numbers(a: Array) -> Array:
        a = split(a, "u2") if type_name.endswith("x2") else a
        a = kind.flush(a) if "ftz" in form.fields else a
        return a.view(np.float32) if a.itemsize == 4 else kind.decode(a)

    return numbers


def _comparison(form: Form) -> Function:
    test, numbers = TESTS[form.fields["cmp"]], _numbers(form, form.fields["type"])
    return lambda a, b: test(numbers(a), numbers(b))


def _set_predicates(form: Form) -> Function:
    compare, combine = _comparison(form), LOGIC[form.fields.get("bool", "and")]

    def function(a: Array, b: Array, c: Array | None = None) -> Array | tuple[Array, ...]:
        holds: Array = compare(a, b)
        if len(form.results) == 1:
            return holds if c is None else combine(holds, c)
        both = holds.T if holds.ndim == 2 else (holds, ~holds)
        return tuple(each if c is None else combine(each, c) for each in both)

    return function


def _set(form: Form) -> Function:
    compare, combine = _comparison(form), LOGIC[form.fields.get("bool", "and")]
    paired, kind = form.fields["type"].endswith("x2"), FORMATS.get(form.fields["dtype"].removesuffix("x2"))
    width = 16 if paired else bits(form.fields["dtype"])
    true = np.array([kind.one if kind else 2**width - 1], f"u{width // 8}")

    def function(a: Array, b: Array, c: Array | None = None) -> Array:
        holds = compare(a, b)
        values: Array = true * (holds if c is None else combine(holds, c[:, None] if paired else c))
        return join(values) if paired else values

    return function


def _select_by_sign(form: Form) -> Function:
    numbers = _numbers(form, form.fields["ctype"])
    return lambda a, b, c: np.where(numbers(c) >= 0, a, b)


BUILDERS: dict[str, Builder] = {
    "compare/set": _set,
    "compare/setp": _set_predicates,
    "compare/selp": lambda form: lambda a, b, c: np.where(c, a, b),
    "compare/slct": _select_by_sign,
}
