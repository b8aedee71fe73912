"""`ptx.check` takes the operands that the table describes, and judges others as ptxas does."""

import re

import pytest

from lanewise import ptx
from lanewise.ptx import table
from lanewise.ptx.checker.module import problems
from tests.ptx.checker import operand_mutations
from tests.ptx.table import judge, samples


def refused(statement, target):
    try:
        ptx.check(judge.module([statement], target, table.LATEST_VERSION)[0])
    except (ptx.CheckError, ptx.ParseError):
        return True
    return False


def test_sampled_forms_of_every_family_pass():
    statements = {}
    for form in samples.representatives(3):
        if not form.availability.withdrawn:
            statements.setdefault((form.least_target, form.fields.get("cta_group")), []).append(judge.write(form))
    for (target, _), group in statements.items():
        assert list(map(str, problems(judge.module(group, target, table.LATEST_VERSION)[0]))) == []


@pytest.mark.parametrize(("count", "seed"), [(1500, 1), pytest.param(20_000, 2, marks=pytest.mark.full)])
def test_we_agree_with_ptxas_on_mutated_operands(count, seed):
    statements = operand_mutations.statements(count, seed)
    theirs = list(map(bool, judge.complaints(statements, operand_mutations.TARGET, table.LATEST_VERSION)))
    ours = [refused(statement, operand_mutations.TARGET) for statement in statements]
    verdicts = list(zip(statements, ours, theirs, strict=True))
    missed = [statement for statement, we, they in verdicts if they and not we]
    stricter = [statement for statement, we, they in verdicts if we and not they]
    print(f"of {count}, ptxas refuses {sum(theirs)}; we miss {len(missed)}, and refuse {len(stricter)} more")
    assert len(missed) <= 0.02 * sum(theirs), missed
    # ptxas takes a .f16x2 register for any 32-bit integer, and a special register for an address. The ISA does not.
    unexplained = [statement for statement in stricter if not re.search(r"%f16x2_255|\[%clock64", statement)]
    assert len(unexplained) <= 0.06 * (count - sum(theirs)), unexplained
    assert len(missed) + len(stricter) <= 0.04 * count
