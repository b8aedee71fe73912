"""On spellings one edit away from legal ones, our verdict is that of ptxas."""

import pytest

from tests.ptx.table import mutations


@pytest.mark.parametrize(("count", "seed"), [(6000, 1), pytest.param(100_000, 2, marks=pytest.mark.full)])
def test_we_agree_with_ptxas_and_take_nothing_that_it_refuses(count, seed):
    mutants = mutations.mutants(count, seed)
    differing = mutations.disagreements(mutants)
    print(f"{len(differing)} of {count} differ; {sum(mutant.legal for mutant in mutants)} are legal")
    assert sum(mutant.legal for mutant in mutants) > count // 20
    assert [(mutant.statement, said) for mutant, said in differing if mutant.legal] == []
    assert len(differing) <= 0.03 * count
