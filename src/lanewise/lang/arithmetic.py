"""Lane-by-lane words that give the same bits on every target."""

from __future__ import annotations

from typing import Any

from lanewise.contract.errors import KernelError
from lanewise.lang import trace
from lanewise.lang.intrinsics import lanewise_intrinsic
from lanewise.lang.types import boolean, f32, i32
from lanewise.lang.values import Operand, Value, coerce, define, require, spread, unify

_NUMBERS = ("signed", "unsigned", "float")


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """`if_true` in the lanes where `condition` holds, `if_false` in the others. Both are computed."""
    require(condition, "select's condition", "bool")
    a, b = unify(if_true, if_false)
    if condition.lanes and not a.lanes:
        a, b = spread(a, condition.lanes), spread(b, condition.lanes)
    if condition.lanes not in (0, a.lanes):
        raise KernelError(f"select's condition has {condition.lanes} lanes, but its choices have {a.lanes}")
    return _choose(condition, _quiet_beside(a, b), _quiet_beside(b, a))


def _choose(condition: Value, a: Value, b: Value) -> Value:
    return define(a.type, f"select {condition.typed}, {a.typed}, {b.typed}")


def _quiet_beside(value: Value, other: Value) -> Value:
    """On Arm, LLVM makes `fminnm` of a choice between a float and a constant, and a signalling NaN wins that."""
    if value.type.kind == "float" and trace.target().family == "arm" and value.literal is None:
        return value if other.literal is None else lanewise_intrinsic("canonicalize", value)
    return value


def minimum(first: Operand, second: Operand) -> Value:
    """The smaller. Like Python's `min`, it is `first` if they are equal or either is NaN."""
    a, b = unify(first, second)
    require(a, "minimum", *_NUMBERS)
    b = _quiet_beside(b, a)
    # LLVM's `minnum` treats NaN and the two zeros differently from one target to the next.
    return _choose(b < a, b, a) if a.type.kind == "float" else lanewise_intrinsic(f"{a.type.kind[0]}min", a, b)


def maximum(first: Operand, second: Operand) -> Value:
    """The larger. Like Python's `max`, it is `first` if they are equal or either is NaN."""
    a, b = unify(first, second)
    require(a, "maximum", *_NUMBERS)
    b = _quiet_beside(b, a)
    return _choose(b > a, b, a) if a.type.kind == "float" else lanewise_intrinsic(f"{a.type.kind[0]}max", a, b)


def clamp(value: Operand, low: Operand, high: Operand) -> Value:
    """`value` held between `low` and `high`. NaN stays NaN."""
    return minimum(maximum(value, low), high)


def absolute(value: Value) -> Value:
    require(value, "abs", "signed", "float")
    if value.type.kind == "float":
        return lanewise_intrinsic("fabs", value)
    return lanewise_intrinsic("abs", value, coerce(False, boolean))


def is_finite(value: Value) -> Value:
    """False for NaN and the infinities."""
    return absolute(value) < float("inf")


def _float_word(name: str, word: str, *operands: Any) -> Value:
    first, *others = unify(*operands)
    require(first, word, "float")
    return lanewise_intrinsic(name, first, *others)


def sqrt(value: Value) -> Value:
    """The correctly rounded square root."""
    return _float_word("sqrt", "sqrt", value)


def floor(value: Value) -> Value:
    """The greatest whole number that is not above `value`, as a float."""
    return _float_word("floor", "floor", value)


def ceil(value: Value) -> Value:
    """The least whole number that is not below `value`, as a float."""
    return _float_word("ceil", "ceil", value)


def trunc(value: Value) -> Value:
    """`value` rounded toward zero, as a float."""
    return _float_word("trunc", "trunc", value)


def rint(value: Value) -> Value:
    """The nearest whole number, ties to even, as a float."""
    return _float_word("roundeven", "rint", value)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """`a * b + c` with one rounding. Nothing else is ever fused. The baseline tier calls the C library, slowly."""
    return _float_word("fma", "fma", a, b, c)


def round_small(value: Value) -> Value:
    """The nearest i32, ties to even, of an f32 of magnitude below 2**22. Two additions, with no range check."""
    # Beside 1.5 * 2**23 floats are whole numbers, so the sum rounds and its low bits are the answer.
    shifted: Value = coerce(value, value.type.of(f32)) + 12582912.0
    return shifted.view(i32) - 0x4B400000


def count_ones(value: Value) -> Value:
    """The number of set bits in each lane."""
    require(value, "count_ones", "signed", "unsigned")
    return lanewise_intrinsic("ctpop", value)


def trailing_zeros(value: Value) -> Value:
    """The position of the lowest set bit; the width if there is none."""
    require(value, "trailing_zeros", "signed", "unsigned")
    return lanewise_intrinsic("cttz", value, coerce(False, boolean))


def leading_zeros(value: Value) -> Value:
    """The zero bits above each lane's highest set one; the whole width for 0."""
    require(value, "leading_zeros", "signed", "unsigned")
    return lanewise_intrinsic("ctlz", value, coerce(False, boolean))
