"""Patterns for sets of spellings: `(.a|.b)` is a choice, and `{.a|.b}` a choice that may be left out.

The files of this folder restate the ISA's syntax and rules in these patterns. None of them imports the table.
"""

import itertools
import re

_CHOICE = re.compile(r"(\([^)]*\)|\{[^}]*\})")


def expand(patterns):
    """Every spelling that the patterns describe."""
    return {"".join(parts) for each in patterns for parts in itertools.product(*map(_choices, _CHOICE.split(each)))}


def _choices(part):
    if not _CHOICE.fullmatch(part):
        return [part]
    return part[1:-1].split("|") + [""] * part.startswith("{")


def one(words):
    """A choice among modifiers: "a b" gives "(.a|.b)"."""
    return "(" + "|".join(f".{word}" for word in words.split()) + ")"


def maybe(words):
    return "{" + one(words)[1:-1] + "}"


SCOPE = one("cta cluster gpu sys")
ROUNDING = one("rn rz rm rp")
HINT = "{.L2::cache_hint}"
OWN_SHARED = "{.shared|.shared::cta}"
