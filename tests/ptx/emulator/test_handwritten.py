"""PTX as people write it, and as old compilers did."""

import numpy as np
import pytest

from lanewise import ptx
from tests.ptx.emulator.kernels import launch, run

OLD = """
.version 1.4
.target sm_10, map_f64_to_f32
.entry scale (.param .u32 values, .param .f32 factor)
{
    .reg .u16 %rh<3>; .reg .u32 %r<4>; .reg .f32 %f<4>;
$LBB1_scale:
    mov.u16 %rh1, %ctaid.x; mov.u16 %rh2, %ntid.x; mul.wide.u16 %r1, %rh1, %rh2;
    cvt.u32.u16 %r2, %tid.x; add.u32 %r1, %r1, %r2;
    ld.param.u32 %r3, [values]; mul24.lo.u32 %r1, %r1, 4; add.u32 %r3, %r3, %r1;
    ld.global.f32 %f1, [%r3+0]; ld.param.f32 %f2, [factor];
    mad.f32 %f3, %f1, %f2, 0f3f800000; st.global.f32 [%r3+0], %f3;
    exit;
$LDWend_scale:
} // scale
"""


@pytest.mark.parametrize(
    "save",
    [
        str,
        str.encode,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        ptx.parse,
    ],
    ids=["text", "bytes", "mark", "windows", "tree"],
)
def test_a_32_bit_module_for_sm_10_runs_however_it_is_saved(save):
    values = np.arange(40, dtype=np.float32)
    ptx.emulate(save(OLD), "scale", grid=2, block=20, args=[values, np.float32(3)])
    assert values.tolist() == [*range(1, 120, 3)]


@pytest.mark.parametrize(("target", "wanted"), [("sm_13", 1), ("sm_20", 1.25)])
def test_code_for_the_first_gpus_flushes_subnormal_numbers(target, wanted):
    text = OLD.replace("1.4", "2.0").replace("sm_10, map_f64_to_f32", target)
    values = np.float32([2.0**-128])
    ptx.emulate(text, grid=1, block=1, args=[values, 2.0**126])
    assert values[0] == wanted


def test_lines_count_the_same_with_windows_line_ends():
    with pytest.raises(ptx.EmulationError) as caught:
        ptx.emulate(OLD.replace("\n", "\r\n").encode("utf-8-sig"), grid=1, block=1, args=[None, 1.0])
    assert caught.value.line == 11


def test_shuffles_and_votes_without_sync_take_the_active_lanes():
    text = """.version 5.0
    .target sm_35
    .address_size 64
    .entry old(.param .u64 out) { .reg .b32 a, b; .reg .pred p; .reg .b64 at;
        mov.u32 a, %laneid; ld.param.u64 at, [out]; mad.wide.u32 at, a, 4, at; setp.ge.u32 p, a, 4; @p exit;
        vote.ballot.b32 b, !p; shfl.bfly.b32 a, a, 1, 31; mad.lo.u32 a, b, 10, a; st.global.u32 [at], a; }"""
    out = np.zeros(5, np.uint32)
    launch(text, [out], assemble=False)
    assert out.tolist() == [151, 150, 153, 152, 0]


def results(body, count, top=""):
    """One thread's registers from r0 on."""
    stores = "".join(f"st.u32 [out+{4 * index}], r{index};" for index in range(count))
    return run(body + stores, top=top, block=1, out=np.zeros(count, np.int32)).tolist()


def test_inner_scopes_hide_registers_and_labels():
    body = """.reg .u32 n; mov.u32 n, 1; mov.u32 r1, 0;
        { .reg .u32 n; mov.u32 n, 3; L: add.u32 r1, r1, 10; sub.u32 n, n, 1; setp.ne.u32 p0, n, 0; @p0 bra L; }
        { bra L; mov.u32 n, 7; L: { add.u32 r0, n, 1; } }"""
    assert results(body, 2) == [2, 30]


def test_vector_registers_work_whole_and_by_part():
    body = """.reg .v4 .u32 v, w; .reg .v2 .b16 pair; ld.global.v4.u32 v, [data]; mov.v4.u32 w, v;
        add.u32 w.x, v.y, v.w; mov.v4.u32 {r0, r1, r2, r3}, w; mov.v2.u32 {r1, r2}, {r2, r1};
        mov.b16 pair.x, 5; mov.b16 pair.g, 1; mov.b32 r4, pair; mov.v4.u32 v, %ntid; mov.u32 r5, v.z;"""
    assert results(body, 6, ".global .align 16 .u32 data[4] = {1, 2, 3, 4};") == [6, 3, 2, 4, 0x10005, 1]


def test_moves_pack_and_unpack_every_width():
    body = """.reg .b128 wide; .reg .b8 b<4>; mov.b64 x0, 0x0807060504030201; mov.b64 {h0, h1, _, h3}, x0;
        mov.b32 r0, {h3, h0}; mov.b32 {b0, b1, b2, b3}, r0; mov.b32 r1, {b3, b2, b1, b0};
        mov.b64 x1, {r0, r1}; mov.b128 wide, {x0, x1}; mov.b128 {x2, x3}, wide;
        mov.b64 {r2, r3}, x2; mov.b64 {r4, _}, x3;"""
    assert results(body, 5) == [0x02010807, 0x07080102, 0x04030201, 0x08070605, 0x02010807]


def test_wider_registers_are_extended_by_the_type_and_cut_when_stored():
    body = """ld.const.s8 r0, [bytes]; ld.const.u8 r1, [bytes]; ld.const.s16 x0, [bytes]; mov.b64 {r2, r3}, x0;
        cvt.s8.s32 r4, r1; cvt.s32.s8 r5, r1; .local .b32 own; st.local.u32 [own], 0; st.local.u8 [own], x0;
        ld.local.u32 r6, [own];"""
    assert results(body, 7, ".const .align 2 .s8 bytes[] = {-2, -1};") == [-2, 254, -2, -1, -2, -2, 254]


def test_a_shared_variable_has_a_32_bit_a_64_bit_and_a_generic_address():
    body = """.shared .u32 cells[4]; mov.u32 r9, cells; st.shared.u32 [r9+4], 11;
        mov.u64 x0, cells; ld.shared.u32 r0, [x0+4];
        cvta.shared.u64 x1, x0; ld.u32 r1, [x1+4]; cvta.to.shared.u64 x2, x1; ld.shared.u32 r2, [x2+4];
        ld.shared.u32 r3, cells[1]; ld.u32 r4, [cells+4];
        isspacep.shared p0, x1; isspacep.global p1, x1; isspacep.global p2, out; isspacep.local p3, out;
        selp.u32 r5, 1, 0, p0; selp.u32 r6, 1, 0, p1; selp.u32 r7, 1, 0, p2; selp.u32 r8, 1, 0, p3;"""
    assert results(body, 9) == [11] * 5 + [1, 0, 1, 0]


def test_initialisers_may_be_short_nested_and_hold_addresses():
    top = """.global .s32 square[2][3] = {{1, 2, 3}, {-4, 5, 6}}; .global .u32 few[4] = {7}; .const .f32 half = 0.5;
        .const .u32 answer = 6 * 7; .global .u64 pointers[] = {generic(answer), square + 12};"""
    body = """ld.global.u32 r0, [few+12]; ld.const.f32 r1, [half]; ld.global.u64 x0, [pointers]; ld.u32 r2, [x0];
        ld.global.u64 x0, [pointers+8]; ld.global.u32 r3, [x0];"""
    assert results(body, 4, top) == [0, 0x3F00_0000, 42, -4]


def test_calls_pass_registers_constants_and_structures():
    top = """.func (.reg .u32 quotient, .reg .u32 rest) divide(.reg .u32 a, .reg .u32 b) {
            div.u32 quotient, a, b; rem.u32 rest, a, b; }
        .func (.param .b32 sum) add3(.param .align 4 .b8 pair[8], .param .b32 third) { .reg .b32 t<3>;
            ld.param.b32 t0, [pair]; ld.param.b32 t1, [pair+4]; ld.param.b32 t2, [third];
            add.u32 t0, t0, t1; add.u32 t0, t0, t2; st.param.b32 [sum], t0; ret; }"""
    body = """mov.u32 r0, 47; call (r1, r0), divide, (r0, 10);
        { .param .align 4 .b8 pair[8]; .param .b32 third, sum; st.param.b32 [pair], r0; st.param.b32 [pair+4], r1;
          st.param.b32 [third], 100; call.uni (sum), add3, (pair, third); ld.param.b32 r2, [sum]; }"""
    assert results(body, 3, top) == [7, 4, 111]


def test_threads_recurse_to_different_depths():
    top = """.func (.reg .u32 total) triangle(.reg .u32 n) { .reg .pred last; .reg .u32 less; .local .u32 kept;
        mov.u32 total, 0; setp.eq.u32 last, n, 0; @last ret; st.local.u32 [kept], n; sub.u32 less, n, 1;
        call (total), triangle, (less); ld.local.u32 less, [kept]; add.u32 total, total, less;
        add.u32 total, total, n; ret; }"""
    assert run("call (r0), triangle, (tid); st.u32 [out_t], r0;", top=top).tolist() == [n * (n + 1) for n in range(32)]


def test_a_table_of_labels_or_of_functions_sends_each_thread_its_own_way():
    top = """.func (.reg .u32 y) twice(.reg .u32 x) { add.u32 y, x, x; } .func (.reg .u32 y) square(.reg .u32 x) {
        mul.lo.u32 y, x, x; } .global .u64 functions[2] = {twice, square};"""
    body = """and.b32 r0, tid, 1; mov.u64 x0, functions; mad.wide.u32 x0, r0, 8, x0; ld.global.u64 x0, [x0];
        both: .calltargets twice, square; call (r1), x0, (tid), both;
        rem.u32 r0, tid, 3; ways: .branchtargets A, B, C; brx.idx r0, ways;
        A: add.u32 r1, r1, 100; B: add.u32 r1, r1, 100; C: st.u32 [out_t], r1;"""
    assert run(body, top=top, block=6).tolist() == [200, 101, 4, 209, 108, 25]


def test_a_loop_can_take_and_give_back_stack():
    body = """mov.u32 r0, 0; mov.u32 r1, 0; AGAIN: stacksave.u64 x0; alloca.u64 x1, 300000, 64;
        st.local.u32 [x1+299996], r1;
        ld.local.u32 r2, [x1+299996]; add.u32 r0, r0, r2; stackrestore.u64 x0; add.u32 r1, r1, 1; setp.lt.u32 p0, r1, 5;
        @p0 bra AGAIN;"""
    assert results(body, 1) == [10]


@pytest.mark.parametrize(
    ("instruction", "wanted"),
    [
        ("vadd4.u32.u32.u32 r0, r1, r2, r3;", 0x007F0305),
        ("vadd4.u32.u32.u32.sat r0, r1, r2, r3;", 0xFFFF0305),
        ("vadd4.s32.s32.s32.sat r0, r1, r2, r3;", 0x00800305),
        ("vsub2.s32.s32.s32 r0.h0, r1.h01, r2.h22, r3;", 0x1122FD7D),
        ("vavrg4.s32.s32.s32 r0, r1, r2, r3;", 0x00BF0203),
        ("vabsdiff4.u32.u32.u32.add r0.b310, r1, r2, r3;", 0x11223344 + 254 + 1 + 1),
        ("vmin4.s32.s32.u32 r0.b32, r1.b3300, r2, r3;", 0xFFFF3344),
        ("vmax2.u32.u32.u32 r0, r1, r2, r3;", 0xFF800203),
        ("vset4.s32.s32.lt r0, r1, r2, r3;", 0x01010101),
        ("vset2.u32.u32.gt.add r0, r1, r2, r3;", 0x11223345),
    ],
)
def test_video_instructions_select_merge_and_accumulate(instruction, wanted):
    body = "mov.b32 r1, 0xFF800102; mov.b32 r2, 0x01FF0203; mov.b32 r3, 0x11223344;"
    assert results(body + instruction, 1)[0] % 2**32 == wanted
