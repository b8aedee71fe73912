"""Reads operands, initialisers and the values of debug sections."""

from __future__ import annotations

import re

from lanewise.ptx.text import tree
from lanewise.ptx.text.constants import read_constant, read_count, read_integer
from lanewise.ptx.text.tokens import Tokens

_NAME = re.compile(r"(?!WARP_SZ$)(?:[A-Za-z_]|[$%][\w$])", re.ASCII)
_ENDS = frozenset(",;})")


class OperandReader:
    """Equal one-token operands share one node, which keeps large files quick to read and small in memory."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._known: dict[str, tree.Operand] = {}

    def operand(self) -> tree.Operand:
        tokens = self._tokens
        token = tokens.items[tokens.at]
        if tokens.items[tokens.at + 1] in _ENDS:
            if (known := self._known.get(token)) is not None:
                tokens.at += 1
                return known
            start = tokens.at
            found = self._single()
            if tokens.at == start + 1:
                self._known[token] = found
        else:
            found = self._single()
        return tree.Pair(found, self._single()) if tokens.accept("|") else found

    def call_operand(self) -> tree.Operand:
        """In a call, parentheses hold a list, where elsewhere they hold a constant expression."""
        if self._tokens.peek() == "(":
            return tree.Arguments(self._tokens.enclosed("(", self.operand, ")"))
        return self.operand()

    def guard(self) -> tree.Name | tree.Not:
        return tree.Not(self._name()) if self._tokens.accept("!") else self._name()

    def initialiser(self) -> tree.Operand:
        tokens = self._tokens
        token, following = tokens.peek(), tokens.peek(1)
        if token == "{":
            return tree.Vector(tokens.enclosed("{", self.initialiser, "}"))
        if following in _ENDS:
            return self.operand()
        if token == "generic" and following == "(":
            tokens.at += 2
            base = self._name()
            tokens.expect(")")
            return tree.Generic(base, self._offset())
        if following == "(" and token[:1].isdigit():
            mask = read_count(tokens, "a mask")
            inner = tokens.enclosed("(", self.initialiser, ")")
            if len(inner) != 1:
                tokens.fail("a mask takes one value")
            return tree.Masked(mask, inner[0])
        if following == "=":
            name = tokens.identifier()
            tokens.take()
            return tree.Setting(name, self._single())
        return self._single()

    def section_value(self) -> tree.Operand:
        """A number, a label or a section's name with an offset, or the distance between two labels."""
        tokens = self._tokens
        token = tokens.peek()
        if token.isdigit() and tokens.peek(1)[:1] in (".", ","):
            if (known := self._known.get(token)) is None:
                return self._known.setdefault(token, read_constant(tokens))
            tokens.at += 1
            return known
        if not _NAME.match(token) and not (token[:1] == "." and _NAME.match(token[1:])):
            return read_constant(tokens)
        base = tree.Name(tokens.take())
        if tokens.peek() == "-" and _NAME.match(tokens.peek(1)):
            tokens.take()
            return tree.Difference(base, tree.Name(tokens.take()))
        return tree.Offset(base, offset) if (offset := self._offset()) else base

    def _single(self) -> tree.Operand:
        tokens = self._tokens
        token = tokens.peek()
        if token == "[":
            return self._address()
        if token == "{":
            return tree.Vector(tokens.enclosed("{", self.operand, "}"))
        if token in ("!", "-") and _NAME.match(tokens.peek(1)):
            return tree.Not(self._name()) if tokens.take() == "!" else tree.Negated(self._name())
        if not _NAME.match(token):
            return read_constant(tokens)
        name = self._name()
        if tokens.accept("["):
            element = tree.Element(name, *self._base_and_offset())
            tokens.expect("]")
            return element
        return tree.Offset(name, offset) if (offset := self._offset()) else name

    def _name(self) -> tree.Name:
        if not _NAME.match(self._tokens.peek()):
            self._tokens.unexpected("a name")
        name, _, part = self._tokens.take().partition(".")
        return tree.Name(name, part)

    def _offset(self) -> int:
        if self._tokens.peek() not in ("+", "-"):
            return 0
        return _signed(read_integer(self._tokens))

    def _base_and_offset(self) -> tuple[tree.Name | None, int]:
        if _NAME.match(self._tokens.peek()):
            return self._name(), self._offset()
        return None, _signed(read_integer(self._tokens))

    def _address(self) -> tree.Address:
        tokens = self._tokens
        tokens.take()
        base, offset = self._base_and_offset()
        extras: tuple[tree.Operand, ...] = ()
        if tokens.accept(","):
            tokens.descend()
            extras = tokens.separated(self.operand)
            tokens.ascend()
        tokens.expect("]", "after the address")
        return tree.Address(base, offset, extras, tokens.accept(".unified"))


def _signed(value: int) -> int:
    return value - (1 << 64) if value >= 1 << 63 else value
