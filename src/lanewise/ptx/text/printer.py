"""Prints a module from its tree, in one fixed style."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from lanewise.ptx.text import tree

_INDENT = "    "


def print_module(module: tree.Module) -> str:
    page = _Page(module.comments)
    page.add(f".version {module.version[0]}.{module.version[1]}", module.line)
    page.add(f".target {', '.join(module.target)}", module.target_line)
    if module.address_size is not None:
        page.add(f".address_size {module.address_size}")
    previous: type | None = None
    for item in module.items:
        if type(item) is not previous or isinstance(item, tree.Function | tree.Section):
            page.rows.append("")
        previous = type(item)
        if isinstance(item, tree.Function):
            _add_function(page, item)
        elif isinstance(item, tree.Section):
            page.add(f".section {item.name}", item.line)
            _add_block(page, item.items, 0, 0, 0)
        else:
            page.add(print_statement(item), item.line)
    return page.finish()


def print_statement(node: tree.Node) -> str:
    """The text of anything that takes one line."""
    match node:
        case tree.Instruction():
            guard = f"@{print_operand(node.guard)} " if node.guard else ""
            return f"{guard}{node.spelling} {_operands(node.operands)}".rstrip() + ";"
        case tree.Data():
            return f".{node.type} {_operands(node.values)}"
        case tree.Label():
            return f"{node.name}:"
        case tree.Location():
            text = f".loc {_words(*node.position)}"
            if node.function_name is None:
                return text
            return f"{text}, function_name {print_operand(node.function_name)}, inlined_at {_words(*node.inlined_at)}"
        case tree.Variable():
            return f"{_variable(node)};"
        case tree.Pragma():
            return ".pragma " + ", ".join(f'"{string}"' for string in node.strings) + ";"
        case tree.Directive():
            return _words(f".{node.name}", ", ".join(map(str, node.values)))
        case tree.Targets():
            return f"{node.label}: .{node.kind} {', '.join(node.names)};"
        case tree.Prototype():
            signature = _words(_parameters(node.results), "_", _parameters(node.parameters))
            return _words(f"{node.label}: .callprototype", signature, *map(print_statement, node.directives)) + ";"
        case tree.File():
            return f'.file {node.index} "{node.path}"' + "".join(f", {detail}" for detail in node.details)
        case tree.Alias():
            return f".alias {node.name}, {node.target};"
        case tree.Dwarf():
            return _words("@@DWARF", node.text)
    raise TypeError(f"{type(node).__name__} is not a statement of one line")


def print_operand(operand: tree.Operand) -> str:
    match operand:
        case tree.Name():
            return f"{operand.name}.{operand.part}" if operand.part else operand.name
        case tree.Integer():
            return _integer(operand)
        case tree.Float():
            if operand.decimal:
                return repr(operand.value)
            return f"0f{operand.bits:08X}" if operand.width == 32 else f"0d{operand.bits:016X}"
        case tree.Address():
            inner = [_sum(operand.base, operand.offset), *map(print_operand, operand.extras)]
            return f"[{', '.join(inner)}]" + (".unified" if operand.unified else "")
        case tree.Vector():
            return f"{{{_operands(operand.items)}}}"
        case tree.Not():
            return f"!{print_operand(operand.operand)}"
        case tree.Negated():
            return f"-{print_operand(operand.operand)}"
        case tree.Offset():
            return _sum(operand.base, operand.offset)
        case tree.Element():
            return f"{print_operand(operand.array)}[{_sum(operand.index, operand.offset)}]"
        case tree.Pair():
            return f"{print_operand(operand.first)}|{print_operand(operand.second)}"
        case tree.Arguments():
            return f"({_operands(operand.items)})"
        case tree.Generic():
            return f"generic({print_operand(operand.base)})" + (f"+{operand.offset}" if operand.offset else "")
        case tree.Masked():
            return f"0x{operand.mask:X}({print_operand(operand.operand)})"
        case tree.Difference():
            return f"{print_operand(operand.left)}-{print_operand(operand.right)}"
        case tree.Setting():
            return f"{operand.name} = {print_operand(operand.value)}"


class _Page:
    """Rows of output. Each comment goes beside the statement that shared its line, or else above the next one."""

    def __init__(self, comments: Iterable[tree.Comment]) -> None:
        self.rows: list[str] = []
        self._comments = deque(comments)

    def add(self, text: str, line: int = 0, depth: int = 0, comment_depth: int | None = None) -> None:
        comments = self._comments
        while comments and comments[0].line < line:
            indent = _INDENT * (depth if comment_depth is None else comment_depth)
            self.rows.append(f"{indent}//{comments.popleft().text}")
        parts = [_INDENT * depth + text]
        while comments and comments[0].line == line:
            parts.append(f"//{comments.popleft().text}")
        self.rows.append(" ".join(parts))

    def finish(self) -> str:
        return "\n".join([*self.rows, *(f"//{comment.text}" for comment in self._comments), ""])


def _add_function(page: _Page, function: tree.Function) -> None:
    head = _words(
        _dotted(function.linkage),
        f".{function.kind}",
        _attributes(function.attributes),
        _parameters(function.results),
        function.name,
    )
    page.add(head + ("(" if function.parameters else "()"), function.line)
    for index, parameter in enumerate(function.parameters, 1):
        page.add(_variable(parameter) + ("," if index < len(function.parameters) else ""), parameter.line, 1)
    if function.parameters:
        page.add(")")
    for directive in function.directives:
        page.add(print_statement(directive), directive.line)
    if function.body is None:
        page.add(";")
    else:
        _add_block(page, function.body.statements, function.body.line, function.body.end_line, 0)


def _add_block(page: _Page, statements: Iterable[tree.Node], line: int, end_line: int, depth: int) -> None:
    page.add("{", line, depth)
    for statement in statements:
        if isinstance(statement, tree.Block):
            _add_block(page, statement.statements, statement.line, statement.end_line, depth + 1)
        else:
            own_depth = depth if isinstance(statement, tree.Label) else depth + 1
            page.add(print_statement(statement), statement.line, own_depth, depth + 1)
    page.add("}", end_line, depth, depth + 1)


def _variable(variable: tree.Variable) -> str:
    pointer = variable.pointer
    name = variable.name if variable.count is None else f"{variable.name}<{variable.count}>"
    return _words(
        _dotted(variable.linkage),
        f".{variable.space}",
        _attributes(variable.attributes),
        _alignment(variable.align),
        f".v{variable.vector}" if variable.vector > 1 else "",
        f".{variable.type}",
        _words(".ptr", _dotted(pointer.space), _alignment(pointer.align)) if pointer else "",
        name + "".join("[]" if size is None else f"[{size}]" for size in variable.dimensions),
        "" if variable.initialiser is None else f"= {print_operand(variable.initialiser)}",
    )


def _parameters(parameters: tuple[tree.Variable, ...]) -> str:
    return f"({', '.join(map(_variable, parameters))})" if parameters else ""


def _attributes(attributes: tuple[tree.Directive, ...]) -> str:
    texts = [f".{one.name}" + (f"({', '.join(map(str, one.values))})" if one.values else "") for one in attributes]
    return f".attribute({', '.join(texts)})" if texts else ""


def _integer(integer: tree.Integer) -> str:
    suffix = "U" if integer.unsigned and integer.value < 1 << 63 else ""
    if integer.value == -(1 << 63):
        # The magnitude alone would be read back as unsigned.
        return f"(.s64){1 << 63}"
    return f"0x{integer.value:X}{suffix}" if integer.hexadecimal else f"{integer.value}{suffix}"


def _sum(base: tree.Name | None, offset: int) -> str:
    if base is None:
        return str(offset)
    # ptxas reads a negative offset only in the form `base+-4`.
    return f"{print_operand(base)}+{offset}" if offset else print_operand(base)


def _operands(operands: Iterable[tree.Operand]) -> str:
    return ", ".join(map(print_operand, operands))


def _alignment(align: int | None) -> str:
    return f".align {align}" if align else ""


def _dotted(word: str) -> str:
    return f".{word}" if word else ""


def _words(*words: object) -> str:
    return " ".join(str(word) for word in words if word != "")
