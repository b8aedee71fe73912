"""Class names in plain text: a name on each line, numbered lines, or a table. What is ambiguous raises ValueError."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from lanewise.contract.errors import brief

_DELIMITERS = "\t;,|"
# Titles of columns, in lower case and without punctuation. Of several, the first here counts.
_ID_TITLES = ("id", "classid", "labelid", "categoryid", "classindex", "index", "idx", "number", "unnamed0")
_NAME_TITLES = (
    *("name", "classname", "displayname", "labelname", "categoryname", "label", "class", "category"),
    *("names", "classnames", "labels", "classes", "categories"),
)
_ID_FIRST = re.compile(
    r"""["']?(?P<id>\d{1,9})["']?(?P<mark>\s*(?:[-=]>|[:,;=\t])|\s+[-\u2013\u2014]\s|[.)]\s)?(?P<name>.*)"""
)
_ID_LAST = re.compile(r"(?P<name>.*[^\s:=-])(?P<mark>\s*[:=]\s*|\s+-\s+|\s+)(?P<id>\d{1,9}),?")
_SYNSET = re.compile(r"n\d{8}[\s,:]+(.+)")
# A colour, a WordNet synset or a Freebase id.
_CODE = re.compile(r"#[0-9a-fA-F]{3,8}|n\d{8}|/m/\w+")
_SYNTAX = re.compile(
    r"[{}\t|]|</|/>|::|:$|\w\s?=|^\[.*\]$|^(id|name|label): |[a-z]:\d"  # markup, settings and stray columns
    r"|\s#[0-9a-fA-F]{6}$|(\s\d{1,3}){3}$"  # a colour after the name
)
# A comment or Excel's choice of delimiter, but not a row that starts with a colour.
_IGNORED_LINE = re.compile(r"\s*(sep=|#(?![0-9a-fA-F]{6}[\t;,|]))")
_LONGEST_LINE = 1 << 12
_USE_A_HEADER = "add a first line that calls the right columns id and name"
_USE_JSON = 'give the names as a JSON list, such as ["cat", "dog"]'


def from_lines(text: str, classes: int | None) -> dict[int, str]:
    lines = [line for line in text.splitlines() if not _IGNORED_LINE.match(line)]
    lines = [line.partition(" # ")[0].strip(" ") for line in lines]
    filled = [line for line in lines if not _is_empty(line)]
    if not filled:
        return {}
    if len(filled) == 1 and classes != 1 and not re.fullmatch(r"\d+[,;\t][^\d,;\t]+", filled[0]):
        delimiter = max(_DELIMITERS, key=filled[0].count)
        names = [name.strip() for name in _rows([filled[0].rstrip(delimiter)], delimiter)[0]]
        return _checked(_numbered(names, classes) or dict(enumerate(names)))
    if any(len(line) > _LONGEST_LINE for line in filled):
        raise ValueError(f"a line has more than {_LONGEST_LINE} characters; put one name on each line")
    if labels := _table_with_header(filled):
        return labels
    if len(synsets := [found[1] for line in filled if (found := _SYNSET.fullmatch(line))]) == len(filled):
        return _checked(_numbered(synsets, classes) or dict(enumerate(synsets)))
    return _checked(_table_without_header(filled) or _numbered(filled, classes) or _plain_list(lines, classes))


def by_id(pairs: Iterable[tuple[Any, str]]) -> dict[int, str]:
    labels: dict[int, str] = {}
    for number, name in pairs:
        if not str(number).isdecimal():
            raise ValueError(f"the id of {brief(name)} must be a whole number, got {brief(number)}")
        if int(number) in labels:
            raise ValueError(f"the id {number} occurs twice; give each class its own, or {_USE_JSON}")
        labels[int(number)] = name
    return labels


def _checked(labels: dict[int, str]) -> dict[int, str]:
    for name in labels.values():
        if _SYNTAX.search(name):
            raise ValueError(f"{brief(name)} looks like more than a name; {_USE_JSON}")
    return labels


def _plain_list(lines: list[str], classes: int | None) -> dict[int, str]:
    places = [k for k, line in enumerate(lines) if not _is_empty(line)]
    names = [_unquoted(lines[k]) for k in places]
    with_gaps = [_unquoted(line) for line in lines[places[0] : places[-1] + 1]]
    # pandas heads a column that has no title with 0.
    may_have_header = _title(names[0]) in _NAME_TITLES or (names[0] == "0" and "1" not in names)
    if classes is None and may_have_header:
        raise ValueError(f"{brief(names[0])} could be a header or the name of class 0; delete it, or {_USE_JSON}")
    if classes is None and len(with_gaps) > len(names):
        after = names[with_gaps.index("") - 1]
        raise ValueError(f"the empty line after {brief(after)} could stand for a class; delete it, or write a name")
    if may_have_header and len(names) != classes:
        return dict(enumerate(names[1:]))
    return dict(enumerate(with_gaps if len(with_gaps) == classes else names))


def _numbered(lines: list[str], classes: int | None) -> dict[int, str] | None:
    """Lines such as `0: cat`, `0 cat` or `cat: 0`. None if their numbers belong to the names, as in `20 km/h`."""
    if len(lines) > 1 and all(word in _ID_TITLES + _NAME_TITLES for word in _words(lines[0])):
        below = lines[1:]
        if len(_words(lines[0])) > 1 and all(map(_id_first, below)):
            lines = below
    matches = [found for line in lines if (found := _id_first(line))]
    if 2 * len(matches) <= len(lines):
        return _numbered_at_the_end(lines)
    ids = [int(found["id"]) for found in matches]
    names = [_unquoted(found["name"].removeprefix("-")) for found in matches]
    if not all(found["mark"] for found in matches):
        units = {name.removesuffix("s") for name in names}
        if _mostly_repeats([name.removesuffix("s") for name in names]):
            if len(units) > 1 and _counts_up(ids):
                raise _ids_or_names(matches[0].string)
            return None
        if min(ids) > 1 and (len(lines) == classes or len(matches) < len(lines)):
            return None
        if min(ids) > 1 and classes is None:
            raise _ids_or_names(matches[0].string)
    if len(matches) < len(lines):
        odd = next(line for line in lines if not _id_first(line))
        raise ValueError(f"{brief(odd)} has no id, unlike other lines; number it, delete it, or {_USE_JSON}")
    return by_id(zip(ids, names, strict=True))


def _id_first(line: str) -> re.Match[str] | None:
    found = _ID_FIRST.fullmatch(line.strip())
    # Without a mark, "3d printer", "1.5 l" and "4-6 years" are names.
    return found if found and (found["mark"] or re.match(r"\s|-[^\W\d]", found["name"])) else None


def _numbered_at_the_end(lines: list[str]) -> dict[int, str] | None:
    matches = [found for line in lines if (found := _ID_LAST.fullmatch(line))]
    names = [_unquoted(found["name"]) for found in matches]
    ids = [int(found["id"]) for found in matches]
    if len(matches) < max(len(lines), 2) or _mostly_repeats(names):
        return None
    if all(found["mark"].strip() for found in matches) and min(ids) <= 1:
        return by_id(zip(ids, names, strict=True))
    if _counts_up(ids):
        raise _ids_or_names(lines[0])
    return None


def _ids_or_names(line: str) -> ValueError:
    return ValueError(f"the number in {brief(line)} could be an id or part of the name; write ID: NAME, or {_USE_JSON}")


def _table_with_header(lines: list[str]) -> dict[int, str] | None:
    """Other columns, and the lines above the header, are ignored."""
    for delimiter in _DELIMITERS:
        rows = _rows(lines, delimiter)
        for k, header in enumerate(rows[:-1]):
            titles = [_title(cell) for cell in header]
            if titles == ["", "0"]:
                titles = ["", "name"]
            # A row with a number in it is data, even if its class is called "label".
            if sum(map(bool, titles)) + (titles[:1] == [""]) < 2 or any(map(str.isdecimal, titles)):
                continue
            has_id = any(title in _ID_TITLES for title in titles) or titles[0] == ""
            if any(title in _NAME_TITLES for title in titles) and (has_id or k == 0):
                return _titled_columns(titles, rows[k + 1 :])
    return None


def _titled_columns(titles: list[str], rows: list[list[str]]) -> dict[int, str]:
    if long := [row for row in rows if any(row[len(titles) :])]:
        raise ValueError(f"the row {brief(long[0])} has more cells than the header; put names in double quotes")
    columns = _columns([row + [""] * (len(titles) - len(row)) for row in rows])
    ids = [columns[titles.index(title)] for title in _ID_TITLES if title in titles]
    # pandas writes 3.0 for 3 in a column that once had a gap.
    ids = [[cell.removesuffix(".0") for cell in column] for column in ids]
    named = [columns[titles.index(title)] for title in _NAME_TITLES if title in titles]
    # In "label,name" the label is a number.
    names = min(named, key=_is_numbers)
    ids += [column for column in named if column is not names and _is_numbers(column)]
    # pandas leaves the title of its index empty.
    ids += [columns[0]] if titles[0] == "" and any(columns[0]) else []
    if not ids and any(column is not names and _could_be_ids(column) for column in columns):
        raise ValueError("a column could hold the class ids, but none is called id; call it id, or delete it")
    return by_id(zip(ids[0], names, strict=True)) if ids else dict(enumerate(names))


def _table_without_header(lines: list[str]) -> dict[int, str] | None:
    """The one column that can be ids and the one that can be names. None if the lines are no table."""
    for delimiter in _DELIMITERS:
        rows = _rows([line.rstrip(delimiter) for line in lines], delimiter)
        widths = {len(row) for row in rows}
        if min(widths) < 2:
            continue
        columns = _columns(rows)
        numbers = [column for column in columns if _is_numbers(column)]
        # "tench, Tinca tinca" is one name, with or without an id before it.
        is_prose = delimiter == "," and not any(re.search(r"\D,\S", line) for line in lines)
        if is_prose and not numbers and (len(widths) > 1 or len(lines) == 1 or all(map(_id_first, lines))):
            return None
        if is_prose and len(widths) > 1 and numbers == columns[:1]:
            return None
        ids = {tuple(column) for column in numbers if _could_be_ids(column)}
        # Ids with gaps come first or start low. Other numbers may be counts.
        if len(numbers) == 1 and (numbers[0] is columns[0] or min(map(int, numbers[0])) <= 1):
            ids = {tuple(numbers[0])}
        names = [column for column in columns if column not in numbers] or numbers[1:]
        if len(names) > 1:
            names = [column for column in names if not _mostly_repeats(column) and not _is_codes(column)]
        if len(numbers) == len(columns) == 2:
            ids = {tuple(columns[0])}
        if len(ids) != 1 or len(names) != 1:
            what = "ids" if len(ids) != 1 else "names"
            raise ValueError(f"in {brief(lines[0])}, it is not clear which column has the {what}; {_USE_A_HEADER}")
        return by_id(zip(ids.pop(), map(_unquoted, names[0]), strict=True))
    return None


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    # The space stands for a line break within a quoted cell.
    table = csv.reader((line + " " for line in lines), delimiter=delimiter, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in table]


def _columns(rows: list[list[str]]) -> list[list[str]]:
    return [list(column) for column in zip_longest(*rows, fillvalue="")]


def _is_numbers(column: list[str]) -> bool:
    return all(map(str.isdecimal, column))


def _is_codes(column: list[str]) -> bool:
    return all(map(_CODE.fullmatch, column))


def _could_be_ids(column: list[str]) -> bool:
    return _is_numbers(column) and _counts_up([int(cell) for cell in column])


def _counts_up(ids: list[int]) -> bool:
    """Whether these are all the numbers from 0 or 1 on, in any order."""
    return sorted(ids) in (list(range(len(ids))), list(range(1, len(ids) + 1)))


def _mostly_repeats(names: Sequence[str]) -> bool:
    """True of units and groups, and not of class names, where only placeholders repeat so often."""
    real = [name for name in names if name.lower() not in ("???", "n/a", "unused")]
    return 0 < 2 * len(set(real)) <= len(real)


def _is_empty(line: str) -> bool:
    return not line.strip(',;" \t\xa0')


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _words(line: str) -> list[str]:
    return [_title(word) for word in line.split()]


def _unquoted(name: str) -> str:
    name = name.strip().rstrip(",; \t")
    return name[1:-1].replace('""', '"') if len(name) > 1 and name[0] == name[-1] and name[0] in "\"'" else name
