"""PTX that nvcc and Triton wrote gives NumPy's results, and the sanitizer finds nothing in it."""

import pytest

from tests.ptx.corpus import programs


@pytest.mark.parametrize("program", programs.programs())
def test_a_compiled_kernel_gives_numpys_result_with_no_false_alarm(program):
    program.run()


def test_the_corpus_has_at_least_forty_cuda_kernels():
    assert len({program.entry for program in programs.CUDA}) >= 40
