"""Literals and constant expressions, by the rules of section 4.6 of the ISA."""

from __future__ import annotations

import math
import operator
import re
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

from lanewise.ptx.text.tokens import Tokens
from lanewise.ptx.text.tree import Float, Integer

Constant: TypeAlias = Integer | Float

_INTEGER = re.compile(r"(?:0[xX](?P<r16>[\da-fA-F]+)|0[bB](?P<r2>[01]+)|(?P<r8>0[0-7]*)|(?P<r10>[1-9]\d*))U?", re.ASCII)
_EXACT_FLOAT = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}", re.ASCII)
_DECIMAL_FLOAT = re.compile(r"(?:\d++\.\d*+|\.\d++)(?:[eE][-+]?\d+)?|\d++[eE][-+]?\d+", re.ASCII)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS, 1) for symbol in symbols.split()}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE: dict[str, Callable[[int, int], int]] = {"&": operator.and_, "|": operator.or_, "^": operator.xor}
_WORD = (1 << 64) - 1


def read_constant(tokens: Tokens) -> Constant:
    condition = _binary(tokens, 1)
    if not tokens.accept("?"):
        return condition
    tokens.descend()
    if_true = read_constant(tokens)
    tokens.expect(":")
    if_false = read_constant(tokens)
    tokens.ascend()
    chosen = if_true if condition.value else if_false
    if isinstance(if_true, Integer) and isinstance(if_false, Integer):
        return _wrap(int(chosen.value), if_true.unsigned or if_false.unsigned)
    return chosen


def read_integer(tokens: Tokens) -> int:
    """A constant expression that must be an integer."""
    return _integer(tokens, read_constant(tokens)).value


def read_count(tokens: Tokens, what: str) -> int:
    """One integer literal, for places where `>` or a following number ends the value."""
    if not _INTEGER.fullmatch(tokens.peek()):
        tokens.unexpected(what)
    return _integer(tokens, _literal(tokens)).value


def _integer(tokens: Tokens, constant: Constant) -> Integer:
    if not isinstance(constant, Integer):
        tokens.fail(f"expected an integer, got {constant.value}")
    return constant


def _binary(tokens: Tokens, least: int) -> Constant:
    left = _unary(tokens)
    while (level := PRECEDENCE.get(tokens.peek(), 0)) >= least:
        symbol = tokens.take()
        tokens.descend()
        left = _fold(tokens, symbol, left, _binary(tokens, level + 1))
        tokens.ascend()
    return left


def _unary(tokens: Tokens) -> Constant:
    symbol = tokens.peek()
    if symbol not in ("-", "+", "!", "~", "("):
        return _literal(tokens)
    tokens.take()
    tokens.descend()
    result: Constant
    if symbol != "(":
        result = _fold_unary(tokens, symbol, _unary(tokens))
    elif tokens.peek() in (".s64", ".u64"):
        unsigned = tokens.take() == ".u64"
        tokens.expect(")")
        result = _wrap(_integer(tokens, _unary(tokens)).value, unsigned)
    else:
        result = read_constant(tokens)
        tokens.expect(")")
    tokens.ascend()
    return result


def _literal(tokens: Tokens) -> Constant:
    token = tokens.peek()
    result: Constant
    if match := _INTEGER.fullmatch(token):
        group = str(match.lastgroup)
        digits = match[group].lstrip("0") or "0"
        if len(digits) > 64 or (value := int(digits, int(group[1:]))) > _WORD:
            tokens.unexpected("an integer that fits in 64 bits")
        result = Integer(value, token[-1] == "U" or value >> 63 == 1, group == "r16")
    elif _EXACT_FLOAT.fullmatch(token):
        result = Float(int(token[2:], 16), 4 * (len(token) - 2))
    elif _DECIMAL_FLOAT.fullmatch(token):
        result = _double(float(token))
    elif token == "WARP_SZ":
        result = Integer(32)
    else:
        tokens.unexpected("an operand")
    tokens.take()
    return result


def _wrap(value: int, unsigned: bool) -> Integer:
    value &= _WORD
    return Integer(value if unsigned or value >> 63 == 0 else value - (1 << 64), unsigned)


def _double(value: float) -> Float:
    return Float(int.from_bytes(struct.pack("<d", value), "little"), 64, math.isfinite(value))


def _fold_unary(tokens: Tokens, symbol: str, operand: Constant) -> Constant:
    if symbol == "+":
        return operand
    if symbol == "!":
        return Integer(int(not operand.value))
    if symbol == "~":
        return _wrap(~_integer(tokens, operand).value, True)
    if isinstance(operand, Float):
        return Float(operand.bits ^ (1 << (operand.width - 1)), operand.width, operand.decimal)
    return _wrap(-operand.value, operand.unsigned)


def _fold(tokens: Tokens, symbol: str, left: Constant, right: Constant) -> Constant:
    if symbol in ("/", "%") and right.value == 0:
        tokens.fail("a constant expression divides by zero")
    if isinstance(left, Float) or isinstance(right, Float):
        if symbol in _COMPARISONS:
            return Integer(int(_COMPARISONS[symbol](left.value, right.value)))
        if symbol in _ARITHMETIC or symbol == "/":
            return _double(_ARITHMETIC.get(symbol, operator.truediv)(left.value, right.value))
    return _fold_integers(symbol, _integer(tokens, left), _integer(tokens, right))


def _fold_integers(symbol: str, left: Integer, right: Integer) -> Integer:
    if symbol in ("&&", "||"):
        return Integer(int((all if symbol == "&&" else any)((left.value, right.value))))
    if symbol in ("<<", ">>"):
        distance = min(right.value & 0xFFFFFFFF, 64)
        return _wrap(left.value << distance if symbol == "<<" else left.value >> distance, left.unsigned)
    if symbol == "%":
        return _wrap((left.value & _WORD) % (right.value & _WORD), False)
    unsigned = left.unsigned or right.unsigned
    a, b = _wrap(left.value, unsigned).value, _wrap(right.value, unsigned).value
    if symbol in _COMPARISONS:
        return Integer(int(_COMPARISONS[symbol](a, b)))
    if symbol == "/":
        return _wrap(abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1), unsigned)
    return _wrap((_ARITHMETIC | _BITWISE)[symbol](a, b), unsigned)
