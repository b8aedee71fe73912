"""The instructions that the kernel language has an operator or a word for, with exactly the same result.

Shifts by a register, integer division and conversions from floats are not here: the language treats their edge cases
differently.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from lanewise import lang
from lanewise.ptx.calls.value_types import value_type
from lanewise.ptx.text import tree
from lanewise.ptx.transpiler.expressions import Expression, cast, constant, negated, operation
from lanewise.ptx.transpiler.operands import Operands
from lanewise.ptx.transpiler.steps import Step

Rule = Callable[..., Expression | None]

_INTEGER = r"([bsu](?:16|32|64))"
_FLOAT = r"(f32|f64)"
_SYMBOLS = {"add": "+", "sub": "-", "mul.lo": "*", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
_RELATIONS = {"eq": "==", "ne": "!=", "neu": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_RULES: list[tuple[re.Pattern[str], Rule]] = []


def as_operator(operands: Operands, step: Step) -> Expression | None:
    """The value of the instruction's one result, if the language can say it."""
    found = _rule_for(step.form.spelling)
    if found is None or any(operand.shape != "x" for operand in step.form.operands):
        return None
    rule, words = found
    return rule(operands, step, *words)


@functools.lru_cache(maxsize=4096)
def _rule_for(spelling: str) -> tuple[Rule, tuple[str, ...]] | None:
    return next(((rule, found.groups()) for pattern, rule in _RULES if (found := pattern.fullmatch(spelling))), None)


def _rule(*patterns: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.extend((re.compile(pattern), rule) for pattern in patterns)
        return rule

    return register


def _inputs(operands: Operands, step: Step, type: str) -> list[Expression]:
    return [operands.typed(step, operand, value_type(type)) for operand in step.operands[1:]]


def _any_sign(operands: Operands, step: Step, type: str) -> list[Expression]:
    return operands.common_type(step, step.operands[1:], value_type(type))


@_rule(r"mov\.(\w+)")
def _move(operands: Operands, step: Step, type: str) -> Expression:
    return operands.value(step, step.operands[1], value_type(type))


@_rule(rf"(add|sub|mul\.lo|and|or|xor)\.{_INTEGER}", r"(and|or|xor)\.(pred)")
def _wrapping(operands: Operands, step: Step, name: str, type: str) -> Expression:
    a, b = _any_sign(operands, step, type)
    if name == "add" and b.bits is not None and b.bits > 1 << b.type.bits - 1:
        return operation(a, "-", constant(-b.bits, b.type))
    return operation(a, _SYMBOLS[name], b)


@_rule(rf"mad\.lo\.{_INTEGER}")
def _multiply_add(operands: Operands, step: Step, type: str) -> Expression:
    a, b, c = _any_sign(operands, step, type)
    return Expression(f"{operation(a, '*', b).text} + {c.number or c.atom}", a.type, has_operator=True)


@_rule(r"mul\.wide\.([su])(16|32)")
def _multiply_wide(operands: Operands, step: Step, sign: str, bits: str) -> Expression:
    a, b = (cast(value, value_type(f"{sign}{2 * int(bits)}")) for value in _inputs(operands, step, sign + bits))
    return operation(a, "*", b)


@_rule(rf"not\.{_INTEGER}", r"not\.(pred)")
def _invert(operands: Operands, step: Step, type: str) -> Expression:
    return negated(_any_sign(operands, step, type)[0])


@_rule(rf"neg\.{_INTEGER}")
def _negate(operands: Operands, step: Step, type: str) -> Expression:
    (a,) = _any_sign(operands, step, type)
    return Expression(f"-{a.atom}", a.type, has_operator=True)


@_rule(rf"(shl|shr)\.{_INTEGER}")
def _shift(operands: Operands, step: Step, name: str, type: str) -> Expression | None:
    _, source, count = step.operands
    wanted = value_type(type)
    if not isinstance(count, tree.Integer) or not 0 <= count.value < wanted.bits:
        return None
    a = operands.common_type(step, [source], wanted)[0] if name == "shl" else operands.typed(step, source, wanted)
    return operation(a, "<<" if name == "shl" else ">>", constant(count.value, a.type))


@_rule(rf"(min|max)\.{_INTEGER}")
def _extreme(operands: Operands, step: Step, name: str, type: str) -> Expression:
    a, b = _inputs(operands, step, type)
    return Expression(f"lang.{name}imum({a.text}, {b.bare})", a.type)


@_rule(rf"(add|sub|mul)(?:\.rn)?\.{_FLOAT}", rf"(div)\.rn\.{_FLOAT}")
def _rounded(operands: Operands, step: Step, name: str, type: str) -> Expression:
    a, b = _inputs(operands, step, type)
    return operation(a, _SYMBOLS[name], b)


@_rule(rf"(fma|sqrt)\.rn\.{_FLOAT}")
def _word(operands: Operands, step: Step, name: str, type: str) -> Expression:
    first, *others = _inputs(operands, step, type)
    return Expression(f"lang.{name}({', '.join([first.text, *(value.bare for value in others)])})", first.type)


@_rule(rf"setp\.(eq|ne|lt|le|gt|ge)\.{_INTEGER}", rf"setp\.(eq|neu|lt|le|gt|ge)\.{_FLOAT}")
def _compare(operands: Operands, step: Step, relation: str, type: str) -> Expression:
    ignores_sign = relation in ("eq", "ne") and type[0] != "f"
    a, b = (_any_sign if ignores_sign else _inputs)(operands, step, type)
    return operation(a, _RELATIONS[relation], b, lang.boolean)


@_rule(r"selp\.(\w+)")
def _select(operands: Operands, step: Step, type: str) -> Expression:
    a, b = (operands.value(step, operand, value_type(type)) for operand in step.operands[1:3])
    common = a.type if a.bits is None else b.type
    a, b, condition = cast(a, common), cast(b, common), operands.value(step, step.operands[3], lang.boolean)
    return Expression(f"lang.select({condition.text}, {a.text if b.number else a.bare}, {b.bare})", common)


@_rule(r"cvt\.([su](?:8|16|32|64))\.([su](?:8|16|32|64))")
def _resize(operands: Operands, step: Step, result: str, source: str) -> Expression:
    to, given = value_type(result), value_type(source)
    read = operands.typed if to.bits > given.bits else operands.value
    return cast(read(step, step.operands[1], given), to)
