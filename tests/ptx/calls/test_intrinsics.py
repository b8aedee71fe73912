"""The generated registry of intrinsics, its ceiling on effects, and the instruction that each one selects."""

import collections

import pytest

from lanewise import lang
from lanewise.codegen.nvptx import ARCHITECTURES
from lanewise.ptx import table
from lanewise.ptx.calls.intrinsics import key_of, registry
from lanewise.ptx.table import Effects, Memory, Tier
from lanewise.ptx.table.schema import CLOBBERS, COLLECTIVE, OBSERVABLE, PURE
from tests.ptx.calls.callers import forms_in, kernel_calling, least_arch
from tests.ptx.toolchain import assemble
from tools import ptx_intrinsics

FORMS = [
    form
    for key in ("warp/shfl", "warp/vote", "mma/mma")
    for form in table.forms_of(table.family(key))
    if form.tier is Tier.INTRINSIC
]


def test_the_committed_registry_equals_a_fresh_one():
    assert ptx_intrinsics.REGISTRY.read_text() == ptx_intrinsics.generate(), "run: python tools/ptx_intrinsics.py"


def test_the_registry_has_exactly_the_forms_of_the_intrinsic_tier():
    """The special registers' probe is in test_forms.py."""
    assert {key for key in registry() if key[0] != "%"} == set(map(key_of, FORMS))
    assert all(table.special_register(key).invariant for key in registry() if key[0] == "%")


def probe(forms, arch):
    """Compiles a kernel for each form, and asserts that its intrinsic selects that instruction."""
    text = lang.ptx_module(*(kernel_calling([form], f"k{n}") for n, form in enumerate(forms)), arch=arch)
    assert "inline asm" not in text
    for form, body in zip(forms, text.split(".visible .entry")[1:], strict=True):
        assert [found.spelling for found in forms_in(body) if found.family is form.family] == [form.spelling]
        assert ("|%p" in body) == (len(form.results) == 2)
    return text


def test_each_intrinsic_selects_its_instruction_on_its_least_target():
    by_header = collections.defaultdict(list)
    for form in FORMS:
        by_header[least_arch(form), form.version].append(form)
    for (arch, _), forms in by_header.items():
        probe(forms, arch)


@pytest.mark.full
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_intrinsic_selects_its_instruction_on_every_target(arch):
    by_version = collections.defaultdict(list)
    for form in FORMS:
        if form.supports(arch):
            by_version[form.availability.version_for(arch)].append(form)
    for forms in by_version.values():
        assemble(probe(forms, arch), arch, "-O0")


@pytest.mark.parametrize(
    ("attributes", "effects", "is_refused"),
    [
        ("nounwind memory(none)", PURE, False),
        ("nounwind memory(none)", Effects(Memory.PURE, convergent=True), False),
        ("nounwind memory(none)", OBSERVABLE, True),
        ("nounwind memory(inaccessiblemem: read)", OBSERVABLE, True),
        ("speculatable memory(none)", Effects(Memory.PURE, convergent=True), True),
        ("convergent memory(inaccessiblemem: readwrite)", COLLECTIVE, False),
        ("memory(inaccessiblemem: readwrite)", CLOBBERS, True),
        ("memory(argmem: readwrite)", CLOBBERS, True),
        ("convergent nounwind", CLOBBERS, False),
    ],
)
def test_a_declaration_that_promises_more_than_the_effects_is_refused(attributes, effects, is_refused):
    assert ptx_intrinsics.exceeds_ceiling(attributes, effects) == is_refused


def test_a_misspelt_or_mistyped_intrinsic_has_no_declaration():
    assert "memory(none)" in ptx_intrinsics.declared_attributes("llvm.nvvm.read.ptx.sreg.tid.x", ["i32"], [])
    assert ptx_intrinsics.declared_attributes("llvm.nvvm.read.ptx.sreg.tid.q", ["i32"], []) is None
    assert ptx_intrinsics.declared_attributes("llvm.nvvm.read.ptx.sreg.tid.x", ["i64"], []) is None
