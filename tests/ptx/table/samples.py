"""The forms that tests put to ptxas: all of them, or a seeded sample of every row."""

import functools
import random

from lanewise.ptx import table
from lanewise.ptx.table.resolver import lookup

DRAWS_PER_ROW = 40


def writable(form):
    """Calls and indexed branches need declarations around them, so test_check.py has those."""
    return form.opcode not in ("call", "brx")


def strict_families():
    return [family for family in table.families() if family.strict and family.opcode not in ("call", "brx")]


def every_form():
    return [form for family in strict_families() for form in table.forms_of(family)]


@functools.cache
def pools():
    """For each family, the forms of randomly drawn legal spellings. Drawing avoids listing the largest grids."""
    random_ = random.Random(95)
    return {family.key: _draw(family, random_) for family in strict_families()}


def sampled_forms():
    return [form for forms in pools().values() for form in forms]


def _draw(family, random_):
    found = {}
    for row in family.rows:
        for _ in range(DRAWS_PER_ROW * max(1, len(row.never) // 2)):
            words = [random_.choice(slot.values) for slot in row.slots if not slot.optional or random_.random() < 0.4]
            spelling = ".".join([family.name, *words])
            if spelling not in found:
                found[spelling] = lookup(spelling)
    return [form for forms in found.values() for form in forms]
