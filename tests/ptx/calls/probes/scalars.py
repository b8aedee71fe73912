"""One call of each instruction that works on registers alone, with its result worked out from the ISA."""

import math

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, f64, i64
from lanewise.ptx import table
from lanewise.ptx.calls.binding import inputs_of
from lanewise.ptx.calls.value_types import value_type
from tests.ptx.calls.callers import flattened
from tests.ptx.calls.probes.probe import probe

TINY = 2.0**-30

INTEGER = [
    ("add.sat.s32", (2**31 - 2, 5), 2**31 - 1),
    ("sub.u16", (1, 2), 65535),
    ("mul.wide.s32", (-(2**20), 2**20), -(2**40)),
    ("mad.hi.u32", (2**31, 6, 4), 7),
    ("mul24.lo.u32", (0x1000003, 5), 15),
    ("mad24.lo.s32", (0xFFFFFF, 5, 7), 2),
    ("sad.u32", (3, 10, 100), 107),
    ("div.s32", (-7, 2), -3),
    ("rem.u32", (7, 4), 3),
    ("abs.s32", (-4,), 4),
    ("neg.s64", (9,), -9),
    ("min.s32", (-1, 1), -1),
    ("max.u32", (2**32 - 1, 1), 2**32 - 1),
    ("popc.b64", (0xF0F0F0F0F0,), 20),
    ("clz.b32", (0x100,), 23),
    ("bfind.u32", (0x150,), 8),
    ("fns.b32", (0b101100, 0, 2), 3),
    ("brev.b32", (6,), 0x60000000),
    ("bfe.s32", (0xE0, 4, 4), -2),
    ("bfi.b32", (0xF5, 0x1000, 4, 4), 0x1050),
    ("szext.clamp.s32", (0x1F, 4), -1),
    ("bmsk.clamp.b32", (4, 3), 0x70),
    ("dp4a.u32.s32", (0x04030201, 0x01FF0102, 10), 15),
    ("dp2a.hi.u32.u32", (0x00030002, 0x05040000, 1), 24),
]
CARRY = [
    ("add.cc.u32", (2**32 - 1, 3), 2, True),
    ("addc.cc.u32", (5, 6, True), 12, False),
    ("sub.cc.u32", (1, 2), 2**32 - 1, True),
    ("subc.cc.u32", (5, 4, True), 0, False),
    ("mad.lo.cc.u32", (2**16, 2**15, 2**31), 0, True),
    ("madc.hi.u32", (2**31, 4, 10, True), 13),
]
FLOATING = [
    ("testp.subnormal.f32", (1e-40,), True),
    ("copysign.f32", (-1, 3), -3),
    ("add.rp.f32", (1, TINY), 1 + 2.0**-23),
    ("sub.rz.f32", (1, TINY), 1 - 2.0**-24),
    ("mul.rn.sat.f32", (3, 0.5), 1),
    ("fma.rn.f32", (1 + 2.0**-12, 1 + 2.0**-12, -1), 2.0**-11 + 2.0**-24),
    ("mad.rn.f64", (2, 3, 4), 10),
    ("div.rn.f64", (1, 3), 1 / 3),
    ("abs.f32", (-2,), 2),
    ("neg.f64", (2,), -2),
    ("min.f32", (math.nan, 2), 2),
    ("max.f64", (1, 2), 2),
    ("rcp.rn.f64", (7,), 1 / 7),
    ("sqrt.rn.f64", (2,), math.sqrt(2)),
]
APPROXIMATE = [
    ("rsqrt.approx.f32", (2,), 0.5**0.5),
    ("sin.approx.f32", (1,), math.sin(1)),
    ("cos.approx.f32", (1,), math.cos(1)),
    ("lg2.approx.f32", (10,), math.log2(10)),
    ("ex2.approx.f32", (1.5,), 2**1.5),
    ("tanh.approx.f32", (0.5,), math.tanh(0.5)),
    ("tanh.approx.f16", (0.5,), math.tanh(0.5)),
    ("ex2.approx.f16", (1.5,), 2**1.5),
]
HALF = [
    ("add.f16", (2048, 1), 2048),
    ("sub.f16", (1, 3), -2),
    ("mul.f16", (300, 300), math.inf),
    ("fma.rn.relu.bf16", (2, -3, 1), 0),
    ("neg.f16", (2,), -2),
    ("abs.bf16", (-2,), 2),
    ("min.f16", (1, -1), -1),
    ("max.bf16", (1, -1), 1),
]
MIXED = [
    ("add.f32.f16", (2048, 1), 2049),
    ("sub.f32.bf16", (256, 0.5), 255.5),
    ("fma.rn.f32.f16", (300, 300, 1), 90001),
]
MIXED_PAIRS = [("mul.f16x2.f16x2.bf16x2", (3, 2), 6, 6)]
BITS = [
    ("set.lt.u32.f32", (1, 2), 2**32 - 1),
    ("setp.gtu.f32", (math.nan, 2), True),
    ("selp.s32", (1, 2, False), 2),
    ("slct.u32.s32", (1, 2, 0), 1),
    ("and.b32", (12, 10), 8),
    ("or.pred", (False, True), True),
    ("xor.b16", (12, 10), 6),
    ("not.b16", (1,), 65534),
    ("cnot.b32", (0,), 1),
    ("lop3.b32", (0xF0, 0xCC, 0xAA, 0xE8), 0xE8),
    ("shf.l.wrap.b32", (0x80000000, 1, 33), 3),
    ("shl.b32", (1, 32), 0),
    ("shr.s32", (-8, 40), -1),
    ("mov.b32", (7,), 7),
    ("prmt.b32", (0x33221100, 0x77665544, 0x0426), 0x00442266),
    ("cvt.rni.sat.u8.f32", (300,), 255),
    ("cvt.pack.sat.u16.s32", (70000, 2), 0xFFFF0002),
]
# Each lane is worked on alone. The last input supplies the lanes that are not written, and here all are.
VIDEO = [
    (
        f"{name}{lanes}.u32.u32{'.gt' if name == 'vset' else '.u32'}",
        (9 << shift | 2, 4 << shift | 6, 0),
        high << shift | low,
    )
    for lanes, shift in ((2, 16), (4, 8))
    for name, high, low in (
        ("vadd", 13, 8),
        ("vsub", 5, 2**shift - 4),
        ("vavrg", 7, 4),
        ("vabsdiff", 5, 4),
        ("vmin", 4, 2),
        ("vmax", 9, 6),
        ("vset", 1, 0),
    )
]
CARRYLESS = [("clmad.lo.u64", (0b11, 0b11, 0b1), 0b100)]


def _add(name, arch, rows, tolerance=0):
    """The inputs come from memory, so that no compiler can work the results out instead."""

    def body(inputs: Ptr[f64], results: Ptr[f64]):
        read, written = 0, 0
        for spelling, numbers, *_ in rows:
            values = []
            for operand, number in zip(inputs_of(table.resolve(spelling)[0]), numbers, strict=True):
                values.append(number if operand.kind is table.Kind.CONSTANT else _as(inputs[read], operand.type))
                read += 1
            for result in flattened(ptx.op(spelling)(*values)):
                (results + written).store(result.to(f64))
                written += result.lanes or 1

    body.__name__ = name
    inputs = np.float64([number for _, numbers, *_ in rows for number in numbers])
    expected = np.float64([number for _, _, *results in rows for number in results])
    probe(arch, inputs, expected=expected, block=1, tolerance=tolerance)(body)


def _as(number, name):
    type = value_type(name)
    return type(number.to(i64) if type.is_integer else number.to(lang.f32) if type.kind == "narrow_float" else number)


_add("integer", "sm_75", INTEGER)
_add("carry_flag", "sm_75", CARRY)
_add("floating", "sm_75", FLOATING)
_add("approximate", "sm_75", APPROXIMATE, tolerance=2e-3)
_add("half", "sm_80", HALF)
_add("mixed", "sm_100", MIXED)
_add("mixed_pairs", "sm_107f", MIXED_PAIRS)
_add("bits", "sm_75", BITS)
_add("video", "sm_75", VIDEO)
_add("carryless", "sm_80", CARRYLESS)
