"""For the tests of GPU kernels: which cases run by default, and what their PTX holds."""

import re

import pytest


def sample(every, *by_default):
    """Cases for `parametrize`: these few, and under `full` all the others."""
    every = list(every)
    assert all(case in every for case in by_default)
    return [pytest.param(*case, marks=() if case in by_default else pytest.mark.full) for case in every]


def wide_accesses(text, instruction):
    """How many of the PTX's `ld` or `st` move 16 bytes of global memory."""
    return len(re.findall(rf"{instruction}\.global(?:\.nc)?\.(?:v4\.b32|v2\.b64)", text))
