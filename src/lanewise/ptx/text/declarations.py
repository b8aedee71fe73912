"""Reads the declarations of variables and parameters."""

from __future__ import annotations

from dataclasses import replace

from lanewise.ptx.text import tree
from lanewise.ptx.text.constants import read_count, read_integer
from lanewise.ptx.text.operands import OperandReader
from lanewise.ptx.text.tokens import Tokens

MAX_VARIABLE_BYTES = 1 << 34
MAX_NAME_COUNT = 1 << 24
MAX_DIMENSIONS = 16

SPACES = frozenset({".reg", ".sreg", ".const", ".global", ".local", ".param", ".shared", ".tex"})
LINKAGES = frozenset({".visible", ".extern", ".weak", ".common"})
_VECTORS = {".v2": 2, ".v4": 4, ".v8": 8}


def read_variables(tokens: Tokens, operands: OperandReader, linkage: str = "") -> tuple[tree.Variable, ...]:
    """A declaration up to its semicolon, as one variable for each name."""
    common = replace(_read_type(tokens), linkage=linkage)
    variables = tokens.separated(lambda: _read_declarator(tokens, operands, common))
    tokens.expect(";", "after the declaration")
    return variables


def read_parameters(tokens: Tokens, operands: OperandReader) -> tuple[tree.Variable, ...]:
    """A list of parameters, which may be left out."""
    if tokens.peek() != "(":
        return ()
    return tokens.enclosed("(", lambda: _read_declarator(tokens, operands, _read_type(tokens)), ")")


def read_attributes(tokens: Tokens) -> tuple[tree.Directive, ...]:
    """`.attribute(.managed)` or `.attribute(.unified(1, 2))`, which may be left out."""

    def attribute() -> tree.Directive:
        if tokens.peek() not in (".managed", ".unified"):
            tokens.unexpected("'.managed' or '.unified'")
        name = tokens.take()[1:]
        values = tokens.enclosed("(", lambda: read_count(tokens, "a number"), ")") if tokens.peek() == "(" else ()
        return tree.Directive(name, values, line=tokens.line)

    return tokens.enclosed("(", attribute, ")") if tokens.accept(".attribute") else ()


def _read_type(tokens: Tokens) -> tree.Variable:
    """What the names of a declaration share. Its words come in any order."""
    line = tokens.line
    space, kind, vector, align = "", "", 1, None
    attributes: tuple[tree.Directive, ...] = ()
    pointer = None
    while (token := tokens.peek()).startswith("."):
        if token == ".attribute":
            attributes += read_attributes(tokens)
        elif tokens.accept(".align"):
            align = _read_alignment(tokens)
        elif tokens.accept(".ptr"):
            pointee = tokens.take()[1:] if tokens.peek() in SPACES else ""
            pointer = tree.Pointer(pointee, _read_alignment(tokens) if tokens.accept(".align") else None)
        elif token in SPACES and not space:
            space = tokens.take()[1:]
        elif token in _VECTORS and vector == 1:
            vector = _VECTORS[tokens.take()]
        elif token[1:] in tree.TYPE_BYTES and not kind:
            kind = tokens.take()[1:]
        else:
            tokens.unexpected("a name" if kind else "a type such as '.u32'")
    if not space or not kind:
        tokens.unexpected("a type such as '.u32'" if space else "a state space such as '.param'")
    return tree.Variable(space, kind, "", vector=vector, align=align, pointer=pointer, attributes=attributes, line=line)


def _read_alignment(tokens: Tokens) -> int:
    align = read_count(tokens, "an alignment")
    if align.bit_count() != 1 or align > MAX_VARIABLE_BYTES:
        tokens.fail(f"an alignment must be a power of two up to {MAX_VARIABLE_BYTES}, got {align}")
    return align


def _read_declarator(tokens: Tokens, operands: OperandReader, common: tree.Variable) -> tree.Variable:
    line = tokens.line
    name = tokens.identifier()
    count = None
    if tokens.accept("<"):
        count = read_count(tokens, "a count")
        if count > MAX_NAME_COUNT:
            tokens.fail(f"{name}<{count}> declares more names than the limit of {MAX_NAME_COUNT}")
        tokens.expect(">")
    dimensions: list[int | None] = []
    while tokens.accept("["):
        size = None if tokens.peek() == "]" and not dimensions else read_integer(tokens)
        if size is not None and size < 0:
            tokens.fail(f"{name} has the negative dimension {size}")
        dimensions.append(size)
        if len(dimensions) > MAX_DIMENSIONS:
            tokens.fail(f"{name} has more dimensions than the limit of {MAX_DIMENSIONS}")
        tokens.expect("]")
    initialiser = operands.initialiser() if tokens.accept("=") else None
    variable = replace(common, name=name, count=count, dimensions=tuple(dimensions), initialiser=initialiser, line=line)
    if variable.nbytes > MAX_VARIABLE_BYTES:
        tokens.fail(f"{name} takes {variable.nbytes} bytes, over the limit of {MAX_VARIABLE_BYTES}", line)
    return variable
