"""Legal instructions with one operand replaced, added or dropped."""

import random
import re

from tests.ptx.table import judge, samples

_OTHERS = "_ 1 -1 300 1.5 0f3F800000 0d3FF0000000000000 !%pred_9 %tid.x %clock64 %nowhere in_global in_shared place"
REPLACEMENTS = [
    *(f"%{name}_255" for name in judge.REGISTER_TYPES),
    *_OTHERS.split(),
    *("[%b64_255]", "{%b32_254, %b32_255}", "in_shared+4"),
]
TARGET = "sm_107a"


def statements(count, seed):
    random_ = random.Random(seed)
    pools = [[form for form in forms if form.supports(TARGET) and form.operands] for forms in samples.pools().values()]
    pools = [forms for forms in pools if forms]
    found = set()
    while len(found) < count:
        spelling, _, operands = judge.write(random_.choice(random_.choice(pools))).rstrip(";").partition(" ")
        edit = random_.random()
        if edit < 0.05:
            operands += ", " + random_.choice(REPLACEMENTS)
        elif edit < 0.1:
            operands = re.sub(r"(^|, )[%\w]+$", "", operands)
        else:
            old = random_.choice(list(re.finditer(r"[%\w-]+", operands)))
            new = random_.choice(REPLACEMENTS)
            if new[0] in "[{" and re.search(r"[\[{][^\]}]*$", operands[: old.start()]):
                continue
            operands = operands[: old.start()] + new + operands[old.end() :]
        found.add(f"{spelling} {operands};")
    return sorted(found)
