"""The forms that tests put to ptxas: all of them, or a seeded sample of every row."""

import functools
import random

from lanewise.ptx import table
from lanewise.ptx.table.resolver import lookup

DRAWS_PER_ROW = 40


def writable(form_or_family):
    """Calls and indexed branches need declarations around them, so the checker's tests have those."""
    return form_or_family.opcode not in ("call", "brx")


def broad_target(form):
    """One of the few targets that between them have every instruction."""
    return next(name for name in ("sm_107a", "sm_100a", "sm_120a", "sm_90a") if name in form.targets)


def strict_families():
    return [family for family in table.families() if family.strict and writable(family)]


def every_form(group):
    return [form for family in strict_families() if family.group == group for form in table.forms_of(family)]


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


def representatives(per_kind):
    """A few sampled forms of each family for each set of targets and versions that its forms have."""
    kinds = {}
    for form in sampled_forms():
        where = (tuple(form.availability.since.items()), form.availability.withdrawn)
        kinds.setdefault((form.family.key, where), []).append(form)
    random_ = random.Random(13)
    return [form for forms in kinds.values() for form in random_.sample(forms, min(per_kind, len(forms)))]
