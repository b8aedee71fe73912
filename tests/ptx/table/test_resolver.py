"""What the resolver says of forms whose results or effects cannot be guessed from their spelling."""

import subprocess
import sys

import pytest

from lanewise.ptx import table
from lanewise.ptx.table import Memory


@pytest.mark.parametrize(
    ("spelling", "result_types"),
    [
        ("setp.lt.f32", "pred"),
        ("set.lt.u32.f32", "u32"),
        ("testp.finite.f64", "pred"),
        ("popc.b64", "u32"),
        ("clz.b64", "u32"),
        ("bfind.s64", "u32"),
        ("mul.wide.s16", "s32"),
        ("cvt.rn.f16.f32", "f16"),
        ("cvt.rn.satfinite.e2m1x2.f32", "e2m1x2"),
        ("prmt.b32.f4e", "b32"),
        ("st.global.f32", ""),
        ("red.global.add.u32", ""),
        ("mbarrier.try_wait.parity.shared.b64", "pred"),
        ("mbarrier.arrive.shared.b64", "b64"),
        ("mbarrier.arrive.shared::cluster.b64", ""),
        ("ldmatrix.sync.aligned.m8n8.x2.b16", "b32 b32"),
        ("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16", "f16x2 f16x2"),
    ],
)
def test_results_have_the_types_that_the_isa_gives_them(spelling, result_types):
    assert list(table.resolve(spelling)[0].result_types) == result_types.split()


@pytest.mark.parametrize(
    ("spelling", "memory", "convergent"),
    [
        ("fma.rn.f32", Memory.PURE, False),
        ("addc.cc.u32", Memory.OBSERVABLE, False),
        ("activemask.b32", Memory.OBSERVABLE, True),
        ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", Memory.PURE, True),
        ("cp.async.wait_all", Memory.CLOBBERS, False),
        ("bar.sync", Memory.CLOBBERS, True),
    ],
)
def test_effects_are_those_that_keep_the_optimiser_right(spelling, memory, convergent):
    effects = table.resolve(spelling)[0].effects
    assert (effects.memory, effects.convergent) == (memory, convergent)


def test_operands_pick_among_the_forms_of_one_spelling():
    assert table.select("setp.lt.s32", ["x|x", "x", "x"]).result_types == ("pred", "pred")
    assert table.select("mov.b64", ["{2}", "x"]).result_types == ("b32", "b32")
    with pytest.raises(table.NoSuchForm, match="cannot take 1 operand;"):
        table.select("mov.b64", ["x"])


def test_modifiers_may_move_but_types_keep_their_order():
    assert table.resolve("atom.add.global.relaxed.u32")[0].spelling == "atom.relaxed.global.add.u32"
    assert table.resolve("cvt.u32.u64")[0].result_types == ("u32",)
    assert table.resolve("cvt.u64.u32")[0].result_types == ("u64",)


def test_importing_the_table_loads_no_family_no_compiler_and_no_parser():
    script = "import sys, lanewise.ptx.explain; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "lanewise.ptx.table.resolver" in loaded
    heavy = ("lanewise.ptx.table.families.", "lanewise.ptx.text", "lanewise.lang", "llvmlite")
    assert [name for name in loaded if name.startswith(heavy)] == []
