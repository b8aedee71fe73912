"""The corpus: kernels in CUDA C++ and Triton, each compiled for sm_80 and sm_90a, and by nvcc also with -G."""

import pytest

from tests.ptx.corpus import asynchronous, calls, cooperative, elementwise, half, triton_cases

_FILES = (elementwise.kernel, cooperative.kernel, calls.kernel, calls.recursion, half.kernel, asynchronous.kernel)

CUDA = tuple(program for file in _FILES for program in file.programs)
TRITON = tuple(triton_cases.PROGRAMS)


def programs():
    """Every program, for `pytest.mark.parametrize`. Triton's run only in the full suite."""
    return [_parameter(program, program.id) for program in CUDA + TRITON]


def modules():
    """One program of each compiled module, for tests that are about a whole file."""
    return [_parameter(program, name) for name, program in {one.module_id: one for one in CUDA + TRITON}.items()]


def _parameter(program, name):
    return pytest.param(program, id=name, marks=[pytest.mark.full] if program in TRITON else [])
