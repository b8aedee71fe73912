"""Each rule of `ptx.check`, with ptxas as the witness that the example is legal or illegal."""

import pytest

from lanewise import ptx
from lanewise.ptx.checker.module import problems
from tests.ptx.toolchain import ptxas

MODULE = """\
.version {version}
.target {target}
.address_size 64
.global .align 16 .b32 table[16];
.func (.param .b32 sum) twice(.param .b32 x) {{ ret; }}
.visible .entry kernel(.param .u64 pointer) {{
    .shared .align 16 .b8 tile[256];
    .reg .pred %p<2>; .reg .b16 %h<2>; .reg .b32 %r<8>; .reg .b64 %rd<4>; .reg .f32 %f<4>; .reg .v2 .u32 pair;
top:
    {statement}
    ret;
}}
"""
LINE = 10


def module(statement, target="sm_80", version="9.0"):
    return MODULE.format(statement=statement, target=target, version=version)


LEGAL = [
    "ld.param.u64 %rd0, [pointer];",
    "ld.global.u8 %r0, [table+4];",
    "ld.global.u32 %r0, table[3];",
    "ld.v2.relaxed.global.gpu.u32 pair, [%rd0];",
    "add.u32 pair.x, pair.y, 1;",
    "mov.b64 {%r0, _}, %rd0;",
    "mov.u32 %r0, tile;",
    "mov.u16 %h0, %tid.x;",
    "cvta.shared.u64 %rd0, tile+16;",
    "setp.lt.and.f32 %p0|%p1, %f0, 0f3F800000, !%p1;",
    "shfl.sync.bfly.b32 %f0|%p0, %f1, 1, 31, -1;",
    "@!%p0 bra later; later:",
    "{ .reg .f64 %r0; add.f64 %r0, %r0, 1.0; }",
    "{ .param .b32 a, b; call (b), twice, (a); }",
    "{ .param .b32 a; proto: .callprototype _ (.param .b32 _); mov.u64 %rd0, twice; call %rd0, (a), proto; }",
    "places: .branchtargets top, top; brx.idx %r0, places;",
    "vadd.s32.s32.s32.sat %r0, %r1.b0, %r2.h1;",
    "vabsdiff4.u32.u32.u32.add %r0.b31, %r1.b0123, %r2.b7777, %r3;",
    "vset2.u32.s32.lt %r0.h10, %r1.h03, %r2, %r3;",
]

ILLEGAL = {
    "ld.globl.f32 %f0, [%rd0];": r"no modifier `\.globl`.*Nearest: ld\.global\.f32.*section 9\.7\.10\.8",
    "fmaa.rn.f32 %f0, %f0, %f0, %f0;": r"no opcode `fmaa`.*Nearest: fma\.rn\.f32",
    "mul.s32 %r0, %r1, %r2;": r"lacks one of `\.hi`, `\.lo`",
    "add.s32 %r0, %r1;": "cannot take 2 operands; it takes `d, a, b`",
    "ld.global.v4.u32 {%r0, %r1}, [%rd0];": "it takes `{d x4}, ",
    "add.s32 %r0, %f0, %r1;": r"`%f0` is a \.f32 register, but `a` is \.s32",
    "add.s64 %rd0, %rd1, %r1;": r"`%r1` is a \.b32 register",
    "cvt.f32.bf16 %rd0, %h0;": r"`%rd0` is a \.b64 register",
    "add.f32 %f0, %f1, 1;": r"such as 1\.0",
    "add.s32 %r0, %r1, 1.5;": "takes no 64-bit floating-point constant",
    "add.s32 1, %r1, %r2;": "must be a register",
    "add.s32 _, %r1, %r2;": "cannot be the sink",
    "add.s32 %r8, %r1, 1;": "`%r<8>` ends at `%r7`",
    "add.u32 %r0.x, %r1, 1;": r"no component `\.x`",
    "vadd4.u32.u32.u32 %r0, %r1.b3218, %r2, %r3;": r"takes a selector that matches `\.b\[0-7\]",
    "add.u32 %r0, %tid.x, 1;": "only `mov` and `cvt` can read",
    "mov.u32 %tid.x, 1;": "read-only",
    "mov.u32 %r0, %lanid;": "did you mean `%laneid`",
    "mov.u32 %r0, %cluster_ctarank;": "needs sm_90 or above",
    "mov.u32 %r0, tiles;": "did you mean `tile`",
    "lop3.b32 %r0, %r1, %r2, %r3, %r4;": "must be an integer constant, from 0 to 255",
    "bar.sync 16;": "must be from 0 to 15, not 16",
    "mbarrier.init.shared.b64 [tile], 0;": "must be from 1 to 1048575",
    "ld.global.u32 %r0, [tile];": r"`tile` is in \.shared memory",
    "cvta.global.u64 %rd0, tile;": r"`tile` is in \.shared memory",
    "ld.global.u32 %r0, [%f0];": "an address is an integer",
    "ld.global.u32 %r0, [64];": r"only \.local memory",
    "ld.global.u32 %r0, [%r1]; st.global.u32 [table], %r0;": "a global address has 64 bits",
    "mbarrier.init.b64 [%r0], 1;": r"a generic address has 64 bits; name `\.shared`",
    "cvta.shared.u32 %r0, tile;": "a generic address has 64 bits",
    "mbarrier.inval.b64 [table];": r"an mbarrier is in \.shared",
    "ld.u64 %rd0, [pointer];": "`cvta` first",
    "st.param.u64 [pointer], %rd0;": "an input of the function",
    "ld.global.u32 _, [%rd0];": "cannot be the sink",
    "st.global.v2.u32 [%rd0], {%r0, _};": "256 bits",
    "ld.global.v2.u16 {%r0, %h0}, [%rd0];": "must have one size",
    "st.global.v2.f32 [%rd0], {%f0, 1};": "all integers or all floats",
    "ld.global.L2::cache_hint.u32 %r0, [%rd0], 1.5;": "`policy` must be an integer",
    "redux.sync.and.b32 %f0, %r0, -1;": "`d` must be an integer",
    ".shared .b32 cell = 1;": "cannot have initial values",
    ".shared .b32 cells[];": "has no size",
    ".extern .shared .b32 cells[];": "outside the function",
    ".reg .b32 many[4];": "cannot be an array",
    ".reg .bf16 narrow;": r"declare `narrow` as \.b16",
    ".reg .v4 .f64 long;": "at most 16",
    ".local .pred flag;": "a scalar register",
    ".loc 1 2 3, function_name place, inlined_at 1 1 1": "an earlier `.loc`",
    "@%r0 ret;": r"`guard` is \.pred",
    "bra tpo;": "`tpo` is not declared",
    "bra tile;": "must be a label",
    "top:": "declared twice in one scope; the first is on line 9",
    "{ .reg .b32 inner; } mov.b32 inner, 1;": "`inner` is not declared",
    "{ .param .b32 b; call (b), twice; }": "`twice` has 1 argument, not 0",
    "{ .param .b64 a; .param .b32 b; call (b), twice, (a); }": "`a` does not have the type and size of `x`",
    "{ .param .b32 b; .param .texref a; call (b), twice, (a); }": "`a`",
    "elect.sync _|%p0, -1;": "needs sm_90 or above, but the target is sm_80",
    "wgmma.fence.sync.aligned;": "needs sm_90a",
    "shfl.bfly.b32 %r0, %r1, 1, 31;": r"withdrawn in PTX ISA 6\.4",
}


def refusal(text, match):
    assert not ptxas(text)
    with pytest.raises(ptx.CheckError, match=match) as caught:
        ptx.check(text)
    return caught.value


@pytest.mark.parametrize("statement", LEGAL)
def test_a_legal_statement_passes(statement):
    verdict = ptxas(module(statement))
    assert verdict, verdict.log
    ptx.check(module(statement))


@pytest.mark.parametrize("statement", ILLEGAL)
def test_an_illegal_statement_fails_with_its_line_and_cause(statement):
    error = refusal(module(statement), ILLEGAL[statement])
    assert error.line == LINE
    assert str(error).startswith(f"ptx.check: line {LINE}: ")


ILLEGAL_ITEMS = {
    ".global .b8 bytes[2] = {1, 2, 3};": "3 initial values for 2 places",
    ".global .f32 ratio = 1;": "cannot hold 1",
    ".global .b32 one = {1};": "one level of braces",
    ".global .u64 start = nowhere;": "`nowhere` is not declared",
    ".shared .b32 cell; .global .u64 start = cell;": "no address before a launch",
    ".extern .global .b64 table;": "does not agree with its declaration on line 4",
    ".const .b8 taps[70000];": "over 65536",
    ".local .b32 own;": "belongs in a function",
    ".func missing();": "has no body",
    ".func (.param .b32 sum) twice(.param .b64 x);": "does not agree",
    ".func (.param .b32 r) back() { .reg .b32 a; ld.param.b32 a, [r]; ret; }": "the function's result",
    ".func helper() .maxntid 32 { ret; }": "is for a kernel",
    ".alias other, twice;": "`other` is not declared",
    ".entry both() .maxntid 32 .reqntid 32 { ret; }": "not both",
    ".entry none() .reqntid 0 { ret; }": "positive numbers",
    ".entry pair() .reqnctapercluster 2 { ret; }": "sm_90 or above",
    ".entry large(.param .b8 block[40000]) { ret; }": "40000 bytes of parameters",
    ".entry large() { .shared .b8 a[30000], b[30000]; st.shared.b8 [a], 0; st.shared.b8 [b], 0; }": "60000 bytes",
    '.file 1 "a.cu" .file 1 "b.cu"': "already a `.file 1`",
    '.file 1 "caf\u00e9.cu"': r"the character '\\xe9'",
    "\0": "NUL byte",
    "// the end\0": "NUL byte",
    "\v": "outside a comment",
}


@pytest.mark.parametrize("item", ILLEGAL_ITEMS, ids=ascii)
def test_an_illegal_item_of_a_module_fails_with_its_line_and_cause(item):
    assert refusal(module("") + item, ILLEGAL_ITEMS[item]).line == LINE + 3


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("byte-order mark", "\ufeff" + module("")),
        ("NUL byte", module("") + "\0"),
        ("line feed", ("// saved on an old Mac\n" + module("")).replace("\n", "\r")),
        ("address_size 32", module("").replace("size 64", "size 32").replace(".u64 pointer", ".u32 pointer")),
    ],
    ids=lambda text: text[:15],
)
def test_what_only_ptxas_refuses_can_still_be_emulated(cause, text):
    refusal(text, cause)
    assert ptx.emulate(text, grid=1, block=1, args=[None]).instructions == 1


def test_formatting_repairs_a_file_that_ptxas_cannot_read():
    saved = (module("") + "// \u2014 \0").encode("utf-16")
    with pytest.raises(ptx.CheckError, match="UTF-16"):
        ptx.check(saved)
    repaired = str(ptx.parse(saved))
    ptx.check(repaired)
    assert ptxas(repaired)


def test_a_form_needs_its_version():
    assert refusal(module("tanh.approx.f32 %f0, %f0;", "sm_75", "6.5"), r"needs PTX ISA 7\.0").line == LINE


@pytest.mark.parametrize(
    ("target", "version", "cause"),
    [("sm_90a", "7.8", r"sm_90a needs PTX ISA 8\.0"), ("sm_79", "9.0", "no known"), ("sm_80", "9.9", "no PTX ISA 9.9")],
)
def test_a_header_must_name_a_target_that_its_version_has(target, version, cause):
    assert refusal(module("", target, version), cause).line == 2


def test_one_function_cannot_mix_cta_groups():
    single, paired = (f"tcgen05.relinquish_alloc_permit.cta_group::{size}.sync.aligned;" for size in (1, 2))
    ptx.check(module(f"{paired}\n{paired}", "sm_100a"))
    assert refusal(module(f"{single}\n{{ {paired} }}", "sm_100a"), f"as line {LINE} does").line == LINE + 1


def test_problems_lists_every_bad_statement():
    text = module("add.s32 %r0, %r1;\nadd.s32 %r0, %r1, 1;\nbra nowhere;")
    assert [problem.line for problem in problems(text)] == [LINE, LINE + 2]


def test_text_bytes_and_trees_are_checked_alike():
    text = module("add.s32 %r0, %r1;")
    saved_on_windows = text.replace("\n", "\r\n").encode("utf-8-sig")
    assert [next(problems(each)).line for each in (text, saved_on_windows, ptx.parse(text))] == [LINE] * 3
