"""The text of `lanewise ptx explain`, and what a misspelling is told."""

import random

import pytest

import lanewise as lw
from lanewise.ptx import table
from lanewise.ptx.explain import explain
from lanewise.ptx.table import resolver
from tests.ptx.table import samples


def test_a_spelling_gives_its_operands_effects_tier_needs_and_section():
    assert explain("redux.sync.add.s32").splitlines() == [
        "redux.sync.add.s32 d, a, membermask",
        "  d           result, .s32",
        "  a           input, .s32",
        "  membermask  input, .u32",
        "  effects     observable, convergent",
        f"  tier        {table.resolve('redux.sync.add.s32')[0].tier}",
        "  needs       PTX ISA 7.0, sm_80 or above",
        "  section     PTX ISA 9.7.15.13",
    ]


@pytest.mark.parametrize(
    ("spelling", "fragment"),
    [
        ("shfl.sync.bfly.b32", "\n\nshfl.sync.bfly.b32 d|p, a, b, c, membermask\n"),
        ("ld.v4.f32.global", "ld.global.v4.f32 {d x4}, [a]"),
        ("setmaxnreg.inc.sync.aligned.u32", "a constant, from 24 to 256 in steps of 8"),
        ("add.bf16x2", "in a .b32 register"),
        ("shfl.bfly.b32", "withdrawn in PTX ISA 6.4 for sm_70 and above"),
        ("wgmma.fence.sync.aligned", "PTX ISA 8.0, sm_90a\n"),
        ("tex.2d.v4.f32.f32", "not described"),
        ("%clock64", "may change between reads"),
        ("tid.x", "fixed for the life of a thread"),
        ("cp.async", "cp.async.bulk.tensor (PTX ISA 9.7.10.28.5.3)"),
        ("mma.sp", "mma.(sp|sp::ordered_metadata).sync.aligned"),
        ("tcgen05.wait", "tcgen05.wait::st.sync.aligned"),
    ],
)
def test_the_text_says_what_is_particular(spelling, fragment):
    assert fragment in explain(spelling)


def test_a_pasted_statement_is_explained_by_its_spelling():
    assert explain("\t@!%p1 add.f32 \t%f1, %f2, %f3;\r\n") == explain("add.f32")


def test_every_family_and_special_register_can_be_explained():
    for form in samples.representatives(1):
        assert str(form) in explain(form.spelling)
    for name in [*table.opcodes(), *table.special_registers()]:
        assert name in explain(name)


@pytest.mark.parametrize(
    ("misspelling", "meant", "section"),
    [
        ("ld.globl.f32", "ld.global.f32", "9.7.10.8"),
        ("fma.f32", "fma.rn.f32", "9.7.3.6"),
        ("cvt.f16.f32", "cvt.rn.f16.f32", "9.7.10.24"),
        ("ldglobal.nc.u64", "ld.global.nc.u64", "9.7.10.8"),
        ("ADD.F32", "add.f32", "9.7.3.3"),
        ("shuffle.sync.bfly.b32", "shfl.sync.bfly.b32", "9.7.10.6"),
        ("add.ftz.f64", "add.f64", "9.7.3.3"),
        (
            "wgmma.mma_async.sync.aligned.m64n40k32.s32.s8.s8",
            "wgmma.mma_async.sync.aligned.m64n240k32.s32.s8.s8",
            "9.7.17.5.2",
        ),
        ("%tdi.x", "%tid.x", "10.1"),
    ],
)
def test_a_misspelling_gives_the_nearest_spelling_and_its_section(misspelling, meant, section):
    with pytest.raises(table.UnknownSpelling) as caught:
        explain(misspelling)
    assert (caught.value.nearest[0], caught.value.section) == (meant, section)
    assert meant in str(caught.value) and f"section {section}" in str(caught.value)


def test_a_dropped_letter_is_nearly_always_put_back():
    random_ = random.Random(7)
    tried = found = 0
    for form in random_.sample([form for form in samples.representatives(1) if not form.availability.withdrawn], 150):
        place = random_.randrange(len(form.spelling))
        typo = form.spelling[:place] + form.spelling[place + 1 :]
        try:
            table.resolve(typo)
        except table.UnknownSpelling as error:
            assert all(map(resolver.lookup, error.nearest))
            tried += 1
            found += form.spelling in error.nearest
    assert tried > 100 and found >= 0.9 * tried


def test_suggestions_try_a_few_spellings_and_never_list_a_grid(monkeypatch):
    tried = []
    lookup = resolver.lookup
    monkeypatch.setattr(resolver, "lookup", lambda spelling: tried.append(spelling) or lookup(spelling))
    monkeypatch.delattr(resolver.grammar, "grid")
    with pytest.raises(table.UnknownSpelling):
        explain("ld.volatile.relaxed.shared.nc.L2::evict_last.v8.f16")
    assert 1 < len(tried) < 500


@pytest.mark.parametrize(
    "text", ["", ";", "@p", ".", "%", "add..f32", "\0", "ld.é", "ld" + ".x" * 250, "x" * 10**6], ids=len
)
def test_nonsense_gets_a_short_error(text):
    with pytest.raises(lw.Error) as caught:
        explain(text)
    assert len(str(caught.value)) < 1000
