"""The verdicts of `misreading` as a table, so that exported code refuses the heads that `BoxDecoder` refuses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.authoring.export.interface import Status
from lanewise.authoring.export.linking import Reply
from lanewise.lang import Value, i32
from lanewise.ops.boxdecode.heads.layout import Heads
from lanewise.ops.boxdecode.heads.misreading import misreading
from lanewise.ops.boxdecode.heads.signs import Sign


class _Undecided(Exception):
    """A verdict depends on one more sign, which is the argument."""


class _SomeSigns(NamedTuple):
    """Stands in for a `Sign` of which only the bits of `known` are decided."""

    known: int
    present: int

    def __and__(self, asked: int) -> int:
        if undecided := int(asked) & ~self.known:
            raise _Undecided(undecided & -undecided)
        return self.present & int(asked)

    def __contains__(self, asked: Any) -> bool:
        return bool((self & asked) == asked)


def _verdicts(heads: Heads, signs: Any) -> Iterator[tuple[int, int, str]]:
    """The signs that each refusal looks at, those of them that are present, and its message."""
    try:
        fault = misreading(heads, signs)
    except _Undecided as undecided:
        (sign,) = undecided.args
        for present in (0, sign):
            yield from _verdicts(heads, _SomeSigns(signs.known | sign, signs.present | present))
    else:
        if fault:
            yield signs.known, signs.present, fault[1]


def require_possible(reply: Reply, heads: Heads, signs: Value) -> None:
    of_parts = {"image": Sign.UNKNOWN_IMAGE, "label": Sign.FRACTIONAL_LABEL}
    never_given = sum(int(sign) for part, sign in of_parts.items() if part not in heads.dtypes)
    verdicts = list(_verdicts(heads, _SomeSigns(never_given, 0)))
    messages = sorted({message for _, _, message in verdicts})
    numbers = [number for known, present, message in verdicts for number in (known, present, messages.index(message))]
    table = lang.table(i32, numbers)
    with lang.loop(0, len(numbers), 3) as row:
        reply.demand((signs & table[row]) != table[row + 1], messages, table[row + 2], Status.EXECUTION_FAILED)
