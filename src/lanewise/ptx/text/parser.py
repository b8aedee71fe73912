"""Parses a PTX module. The grammar needs no list of opcodes: whether an instruction exists is for `check` to say."""

from __future__ import annotations

import re

from lanewise.ptx.text import tree
from lanewise.ptx.text.constants import read_count
from lanewise.ptx.text.declarations import LINKAGES, SPACES, read_attributes, read_parameters, read_variables
from lanewise.ptx.text.operands import OperandReader
from lanewise.ptx.text.tokens import END, Tokens

MAX_EXPANDED_TARGETS = 1 << 20

_VERSION = re.compile(r"(\d{1,3})\.(\d{1,3})", re.ASCII)
_MODIFIER = re.compile(r"\.(?:[A-Za-z_]|\d+[A-DF-Za-df-z])", re.ASCII)
_FUNCTION_DIRECTIVES = frozenset(
    {".maxnreg", ".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".noreturn", ".abi_preserve"}
    | {".abi_preserve_control", ".reqnctapercluster", ".explicitcluster", ".maxclusterrank", ".blocksareclusters"}
    | {".minperctamemory", ".language"}
)


def parse(text: str | bytes) -> tree.Module:
    """Reads PTX text into a frozen tree. Raises ParseError, with the line, if the text is not PTX."""
    return _Parser(Tokens(text)).module()


def as_module(source: str | bytes | tree.Module) -> tree.Module:
    """For functions that take either text or a tree."""
    return source if isinstance(source, tree.Module) else parse(source)


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.operands = OperandReader(tokens)
        self.expanded_targets = 0

    def module(self) -> tree.Module:
        tokens = self.tokens
        line = tokens.line
        tokens.expect(".version", "at the start of a PTX module")
        if not (version := _VERSION.fullmatch(tokens.peek())):
            tokens.unexpected("a version such as 8.0")
        tokens.take()
        target_line = tokens.line
        tokens.expect(".target", "after the version")
        target = self.target()
        address_size = None
        items: list[tree.Item] = []
        while tokens.peek() != END:
            if address_size is None and tokens.accept(".address_size"):
                if tokens.peek() not in ("32", "64"):
                    tokens.unexpected("an address size of 32 or 64")
                address_size = int(tokens.take())
            else:
                items += self.items()
        number = int(version[1]), int(version[2])
        return tree.Module(number, target, address_size, tuple(items), target_line, tokens.comments, line=line)

    def target(self) -> tuple[str, ...]:
        return self.tokens.separated(lambda: self.tokens.identifier("a target such as sm_80"))

    def items(self) -> tuple[tree.Item, ...]:
        tokens = self.tokens
        line = tokens.line
        if annotation := self.annotation():
            return (annotation,)
        if tokens.accept(".section"):
            return (self.section(line),)
        if tokens.accept(".target"):
            return (tree.Directive("target", self.target(), line=line),)
        if tokens.accept(".alias"):
            name = tokens.identifier()
            tokens.expect(",")
            alias = tree.Alias(name, tokens.identifier(), line=line)
            tokens.expect(";")
            return (alias,)
        linkage = tokens.take()[1:] if tokens.peek() in LINKAGES else ""
        if tokens.peek() in (".entry", ".func"):
            return (self.function(linkage, line),)
        if tokens.peek() not in SPACES and tokens.peek() != ".align":
            tokens.unexpected("a function, a variable or a directive")
        return read_variables(tokens, self.operands, linkage)

    def annotation(self) -> tree.Pragma | tree.File | tree.Location | tree.Dwarf | None:
        """The directives that may stand both inside and outside a function."""
        tokens = self.tokens
        line = tokens.line
        if tokens.accept(".loc"):
            return self.location(line)
        if tokens.peek() == ".pragma":
            return self.pragma()
        if tokens.accept(".file"):
            index, path = self.number(), tokens.string()
            return tree.File(index, path, tokens.separated(self.number) if tokens.accept(",") else (), line=line)
        if tokens.peek().startswith("@@DWARF"):
            return tree.Dwarf(tokens.take().removeprefix("@@DWARF").strip(), line=line)
        return None

    def number(self) -> int:
        return read_count(self.tokens, "a number")

    def pragma(self) -> tree.Pragma:
        line = self.tokens.line
        self.tokens.take()
        pragma = tree.Pragma(self.tokens.separated(self.tokens.string), line=line)
        self.tokens.expect(";", "after the pragma")
        return pragma

    def location(self, line: int) -> tree.Location:
        tokens = self.tokens
        position = self.number(), self.number(), self.number()
        if not tokens.accept(","):
            return tree.Location(position, line=line)
        tokens.expect("function_name")
        name = self.operands.section_value()
        tokens.expect(",")
        tokens.expect("inlined_at")
        return tree.Location(position, name, (self.number(), self.number(), self.number()), line=line)

    def section(self, line: int) -> tree.Section:
        tokens = self.tokens
        name = tokens.take() if _MODIFIER.match(tokens.peek()) else tokens.identifier("a section's name")
        tokens.expect("{")
        items: list[tree.Label | tree.Data] = []
        while not tokens.accept("}"):
            at = tokens.line
            if tokens.peek() in (".b8", ".b16", ".b32", ".b64"):
                items.append(tree.Data(tokens.take()[1:], tokens.separated(self.operands.section_value), line=at))
            else:
                items.append(tree.Label(tokens.identifier("data such as '.b8 1', a label or '}'"), line=at))
                tokens.expect(":")
        return tree.Section(name, tuple(items), line=line)

    def function(self, linkage: str, line: int) -> tree.Function:
        tokens = self.tokens
        kind = tokens.take()[1:]
        attributes = read_attributes(tokens)
        results = read_parameters(tokens, self.operands) if kind == "func" else ()
        name = tokens.identifier("the function's name")
        parameters = read_parameters(tokens, self.operands)
        directives = self.function_directives()
        body = self.block() if tokens.peek() == "{" else None
        if body is None and not tokens.accept(";") and not tokens.peek().startswith("."):
            tokens.unexpected(f"the body of {name} or ';'")
        return tree.Function(kind, name, parameters, results, body, linkage, directives, attributes, line=line)

    def function_directives(self) -> tuple[tree.Directive | tree.Pragma, ...]:
        tokens = self.tokens
        directives: list[tree.Directive | tree.Pragma] = []

        def value() -> int | str:
            return f'"{tokens.string()}"' if tokens.peek().startswith('"') else self.number()

        while True:
            line = tokens.line
            if tokens.peek() == ".pragma":
                directives.append(self.pragma())
            elif tokens.peek() in _FUNCTION_DIRECTIVES:
                name = tokens.take()[1:]
                has_values = tokens.peek()[:1].isdigit() or tokens.peek().startswith('"')
                directives.append(tree.Directive(name, tokens.separated(value) if has_values else (), line=line))
            else:
                return tuple(directives)

    def block(self) -> tree.Block:
        tokens = self.tokens
        line = tokens.line
        tokens.take()
        tokens.descend()
        statements: list[tree.Statement] = []
        while (token := tokens.peek()) != "}":
            if token == END:
                tokens.fail("this '{' never closes; the file may be cut short", line)
            elif token == "{":
                statements.append(self.block())
            elif token[0] == "." or token.startswith("@@"):
                statements += self.declarations()
            elif tokens.peek(1) == ":":
                statements.append(self.labelled())
            elif not tokens.accept(";"):
                statements.append(self.instruction())
        end_line = tokens.line
        tokens.take()
        tokens.ascend()
        return tree.Block(tuple(statements), end_line, line=line)

    def declarations(self) -> tuple[tree.Statement, ...]:
        tokens = self.tokens
        if annotation := self.annotation():
            return (annotation,)
        linkage = tokens.take()[1:] if tokens.peek() in LINKAGES else ""
        if tokens.peek() in (".entry", ".func"):
            tokens.fail("a function cannot start inside another; a '}' is missing above")
        if tokens.peek() not in SPACES and tokens.peek() != ".align":
            tokens.unexpected("an instruction or a declaration")
        return read_variables(tokens, self.operands, linkage)

    def labelled(self) -> tree.Label | tree.Targets | tree.Prototype:
        tokens = self.tokens
        line = tokens.line
        label = tokens.identifier("a label")
        tokens.take()
        found: tree.Targets | tree.Prototype
        if tokens.peek() in (".branchtargets", ".calltargets"):
            kind = tokens.take()[1:]
            names = tuple(name for group in tokens.separated(self.target_names) for name in group)
            found = tree.Targets(label, kind, names, line=line)
        elif tokens.accept(".callprototype"):
            results = read_parameters(tokens, self.operands)
            tokens.expect("_")
            parameters = read_parameters(tokens, self.operands)
            found = tree.Prototype(label, results, parameters, self.function_directives(), line=line)
        else:
            return tree.Label(label, line=line)
        tokens.expect(";")
        return found

    def target_names(self) -> list[str]:
        """A label, or the labels that `L<3>` stands for."""
        tokens = self.tokens
        name = tokens.identifier()
        if not tokens.accept("<"):
            return [name]
        count = self.number()
        tokens.expect(">")
        self.expanded_targets += count * len(name)
        if count == 0 or self.expanded_targets > MAX_EXPANDED_TARGETS:
            tokens.fail(f"ranges of labels must expand to between 1 and {MAX_EXPANDED_TARGETS} characters in all")
        return [f"{name}{index}" for index in range(count)]

    def instruction(self) -> tree.Instruction:
        tokens = self.tokens
        line = tokens.line
        guard = self.operands.guard() if tokens.accept("@") else None
        first = tokens.peek()[:1]
        if not (first.isalpha() or first == "_") or not first.isascii():
            tokens.unexpected("an instruction")
        words = [tokens.take()]
        while tokens.peek()[:1] == "." and _MODIFIER.match(tokens.peek()):
            words.append(tokens.take())
        spelling = "".join(words)
        is_call = spelling == "call" or spelling.startswith("call.")
        read = self.operands.call_operand if is_call else self.operands.operand
        operands = () if tokens.peek() == ";" else tokens.separated(read)
        if not tokens.accept(";"):
            if tokens.line != tokens.lines[tokens.at - 1]:
                tokens.fail(f"expected ';' after {spelling[:80]}", tokens.lines[tokens.at - 1])
            tokens.unexpected("',' or ';'")
        return tree.Instruction(spelling, operands, guard, line=line)
