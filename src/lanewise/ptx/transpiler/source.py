"""Names, strings and lines of the generated Python. Text from a PTX file reaches the output only through here."""

from __future__ import annotations

import json
import keyword
import re
from collections.abc import Iterable, Iterator

INDENT = "    "
_WIDTH = 120
_RESERVED = frozenset({*keyword.kwlist, "ARCH", "KERNELS", "lang", "ptx", "print", "range"})
_PIECE = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,"])+,?')
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Names:
    """Hands out Python identifiers that differ from each other and from those of the scope around."""

    def __init__(self, outer: Names | None = None) -> None:
        self._outer = outer._taken if outer else _RESERVED
        self._taken: set[str] = set() if outer else set(_RESERVED)
        self._repeats: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", wanted)) or "unnamed"
        stem = f"n{stem}" if stem[0].isdigit() else stem
        name = f"{stem}_" if stem in _RESERVED else stem
        while name in self._taken or name in self._outer:
            self._repeats[stem] = self._repeats.get(stem, 1) + 1
            name = f"{stem}_{self._repeats[stem]}"
        self._taken.add(name)
        return name


def quoted(text: str) -> str:
    """A string literal of one line, in ASCII."""
    return json.dumps(text)


def as_tuple(items: Iterable[str]) -> str:
    texts = list(items)
    return f"({', '.join(texts)}{',' * (len(texts) == 1)})"


def assignment(targets: list[str], value: str) -> str:
    listed = ", ".join(targets)
    return f"({listed}) = {value}" if len(targets) > 1 and len(listed) > _WIDTH // 2 else f"{listed} = {value}"


def wrapped(line: str) -> Iterator[str]:
    """A statement over as many lines as it needs, broken after commas that stand within brackets."""
    if len(line) <= _WIDTH or line.lstrip().startswith("#"):
        yield line
        return
    margin = " " * (len(line) - len(line.lstrip())) + INDENT * (2 if line.endswith(":") else 1)
    row, depth = "", 0
    for piece in _PIECE.findall(line):
        if depth and len(row) + len(piece) > _WIDTH:
            yield row
            row = margin + piece.lstrip()
        else:
            row += piece
        code = _STRING.sub("", piece)
        depth += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
    yield row
