"""How `ptx.op` and `ptx.raw` take inputs and give results."""

import numpy as np
import pytest

from lanewise import lang, ptx
from lanewise.lang import bf16, boolean, f16, f32, i32, i64, u8, u16, u32, u64
from tests.ptx.calls.callers import run, text_of
from tests.ptx.toolchain import assemble


def types_of(found):
    return tuple(map(types_of, found)) if isinstance(found, tuple) else found if found is None else found.type


@pytest.mark.parametrize(
    ("spelling", "inputs", "options", "types"),
    [
        ("setp.lt.f32", [f32, f32], {}, boolean),
        ("setp.lt.f32", [f32, f32], {"results": 2}, (boolean, boolean)),
        ("set.lt.u32.f32", [f32, f32], {}, u32),
        ("testp.finite.f64", [lang.f64], {}, boolean),
        ("popc.b64", [u64], {}, u32),
        ("mul.wide.s32", [i32, u32], {}, i64),
        ("dp4a.s32.u32", [i32, u32, i32], {}, i32),
        ("cvt.rn.bf16x2.f32", [f32, f32], {}, bf16.x(2)),
        ("cvt.rn.satfinite.e4m3x2.f32", [f32, f32], {}, lang.f8e4m3.x(2)),
        ("cvt.rn.satfinite.e2m1x2.f32", [f32, f32], {}, u8),
        ("fma.rn.f16x2", [f16.x(2), u32, f16.x(2)], {}, f16.x(2)),
        ("shfl.sync.up.b32", [f32, u32, u32, u32], {}, f32),
        ("shfl.sync.up.b32", [f16.x(2), u32, u32, u32], {"results": 2}, (f16.x(2), boolean)),
        ("match.any.sync.b32", [f32, u32], {}, u32),
        ("prmt.b32", [i32, u32, u32], {"results": u8.x(4)}, u8.x(4)),
        ("mov.b64", [(f32, f32)], {}, u64),
        ("mov.b64", [u64], {"results": f32}, (f32, f32)),
        ("mov.b64", [u64], {"results": 4}, (u16,) * 4),
        ("mov.b128", [u64.x(2)], {}, u64.x(2)),
        ("add.cc.u64", [u64, u64], {}, (u64, boolean)),
        ("ld.global.v2.b32", ["global"], {"results": (f32, i32)}, (f32, i32)),
        ("atom.global.exch.b32", ["global", f32], {}, f32),
        ("st.global.v4.f32", ["global", f32.x(4)], {}, None),
        ("mbarrier.arrive.shared.b64", ["shared"], {}, u64),
        ("mbarrier.arrive.shared.b64", ["shared"], {"results": 0}, None),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16", ["shared"], {}, (u32,)),
    ],
)
def test_result_types_come_from_the_form(spelling, inputs, options, types):
    def body(memory):
        def make(wanted):
            if isinstance(wanted, str):
                return memory if wanted == "global" else lang.shared(u64, 2)
            return tuple(map(make, wanted)) if isinstance(wanted, tuple) else memory.cast(wanted)[0]

        assert types_of(ptx.op(spelling)(*map(make, inputs), **options)) == types

    text_of(body, "sm_100a")


def test_numbers_are_patterns_of_bits_and_numpy_scalars_count_as_numbers():
    def body(memory):
        memory[0] = ptx.op("add.u32")(-1, np.uint8(3))
        memory[1] = ptx.op("add.s32")(0xFFFFFFFF, -5).to(u32)
        memory[2] = ptx.op("cvt.rzi.u32.f16")(ptx.op("add.f16")(1.5, np.float32(2)))

    assert run(body, [0] * 3) == [2, 2**32 - 6, 3]


def test_a_marked_address_takes_an_offset_in_every_tier():
    def body(memory):
        tile = lang.shared(u32, 4)
        short, wide = tile.address.to(u32), memory.address
        ptx.op("st.shared.v2.u32")(ptx.address(short, 8), (ptx.op("ld.global.u32")(ptx.address(wide + 8, -4)), 6))
        ptx.op("red.global.add.u32")(ptx.address(wide + 4, -4), ptx.op("ld.volatile.shared.u32")(ptx.address(short, 8)))
        ptx.op("st.u32")(ptx.address(wide, 8), tile[3])

    assert run(body, [1, 20, 0]) == [21, 20, 6]
    assemble(text_of(body))


def test_the_operands_types_choose_between_forms_of_one_shape():
    def body(memory):
        copy, tile = ptx.op("cp.async.ca.shared.global"), lang.shared(u32, 4)
        copy(tile, memory, 4, memory[1])
        copy(tile, memory, 4, memory[1] > 0)

    text = text_of(body)
    assert ", 4, %r" in text and ", 4, %p" in text


def test_a_borrow_passes_through_a_subtraction():
    def body(memory):
        memory[0], borrow = ptx.op("sub.cc.u32")(memory[0], 1)
        memory[1], borrow = ptx.op("subc.cc.u32")(memory[1], 0, borrow)
        memory[2] = ptx.op("subc.u32")(memory[2], 0, borrow)

    assert run(body, [0, 0, 5]) == [2**32 - 1, 2**32 - 1, 4]
    assert run(body, [0, 1, 5]) == [2**32 - 1, 0, 5]


def test_raw_writes_any_instruction_with_every_effect():
    def body(memory):
        ptx.raw("vadd.u32.u32.u32")(memory[0], 5, results=u32)
        memory[1] = ptx.raw("vmax.u32.u32.u32", "$0, $1.b0, $2.h1")(memory[0], memory[0], results=u32)
        texel = ptx.raw("tex.1d.v4.f32.s32", "{$0, $1, $2, $3}, [$4, {$5}]")(u64(1), i32(0), results=[f32] * 4)
        ptx.raw("st.global.v4.f32", version=(8, 1))(memory, texel)

    text = text_of(body)
    assemble(text)
    assert "vadd.u32.u32.u32 %r" in text and text.count("ld.global") == 2 and ".version 8.1" in text


def test_a_numpy_boolean_is_a_predicate():
    def body(memory):
        for index, truth in enumerate((np.True_, np.False_)):
            memory[index] = ptx.op("selp.u32")(5, 7, truth)

    assert run(body, [0, 0]) == [5, 7]
