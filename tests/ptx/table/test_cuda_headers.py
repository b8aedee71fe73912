"""Everything that NVIDIA's own `cuda::ptx` wrappers emit is in the table."""

import re

import lanewise as lw
from lanewise.ptx import table
from tests.ptx.table import cuda_headers


def test_the_reader_finds_the_instructions_of_the_pinned_headers():
    spellings = {spelling for spelling, _ in cuda_headers.instructions()}
    assert len(spellings) == 2318
    assert {"elect.sync", "mbarrier.try_wait.parity.shared::cta.b64", "fence.proxy.async"} <= spellings


def test_every_spelling_resolves_with_its_operands():
    refused = []
    for spelling, operands in cuda_headers.instructions():
        try:
            table.select(spelling, cuda_headers.shapes(operands))
        except lw.Error as error:
            refused.append(str(error))
    assert refused == []


def test_every_special_register_resolves():
    names = {name for _, operands in cuda_headers.instructions() for name in re.findall(r"%(%[\w.]+)", operands)}
    assert {"%tid.x", "%clock64"} <= names
    assert names <= set(table.special_registers())
