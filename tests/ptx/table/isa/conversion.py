"""ISA 9.7.10.24 and 9.7.10.25: `cvt` and `cvt.pack`."""

import itertools

from tests.ptx.table.isa.notation import ROUNDING, maybe, one

INTEGERS = {f"u{bits}": range(2**bits) for bits in (8, 16, 32, 64)}
INTEGERS |= {f"s{bits}": range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for bits in (8, 16, 32, 64)}
FLOAT_BITS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
TO_WHOLE = "rni rzi rmi rpi"


def _rounding(result, source):
    if source in INTEGERS:
        return "" if result in INTEGERS else ROUNDING
    if result in INTEGERS:
        return one(TO_WHOLE)
    if result == source:
        return maybe(TO_WHOLE)
    if FLOAT_BITS[result] == FLOAT_BITS[source]:
        return maybe("rn rz rm rp")
    return ROUNDING if FLOAT_BITS[result] < FLOAT_BITS[source] else ""


def _can_saturate(result, source):
    if result in INTEGERS and source in INTEGERS:
        return INTEGERS[source][0] not in INTEGERS[result] or INTEGERS[source][-1] not in INTEGERS[result]
    return result != "bf16"


def scalar():
    for result, source in itertools.product([*INTEGERS, *FLOAT_BITS], repeat=2):
        flags = "{.ftz}" * ("f32" in (result, source)) + "{.sat}" * _can_saturate(result, source)
        yield f"cvt{_rounding(result, source)}{flags}.{result}.{source}"


def packed():
    pair, four = one("e4m3x2 e5m2x2 e2m1x2 e2m3x2 e3m2x2"), one("e4m3x4 e5m2x4 e2m1x4 e2m3x4 e3m2x4")
    wide, one_scale, two_scales = one("f32 f16x2 bf16x2"), "{.scaled::n1::ue8m0}", "{.scaled::n2::ue8m0}"
    yield "cvt(.rn|.rz){.relu}{.satfinite}{.pzo}(.f16|.bf16|.f16x2|.bf16x2|.tf32).f32"
    yield "cvt.rs{.relu}{.satfinite}{.pzo}(.f16x2|.bf16x2).f32"
    yield "cvt.rna{.satfinite}.tf32.f32"
    yield f"cvt(.rn|.rz).satfinite{{.relu}}{{.pzo}}{one_scale}{pair}{wide}"
    yield f"cvt.rn{{.relu}}.f16x2{pair}"
    yield f"cvt.rn{{.relu}}{{.satfinite}}{two_scales}.bf16x2{pair}"
    yield f"cvt.rs{{.relu}}.satfinite{{.pzo}}{four}.f32"
    yield "cvt(.rz|.rp){.satfinite}.ue8m0x2(.f32|.bf16x2)"
    yield "cvt.rn(.bf16x2.ue8m0x2|.f16x2.ue5m3x2)"
    yield f"cvt(.rn|.rz).satfinite{{.relu}}{two_scales}.s2f6x2(.f32|.bf16x2)"
    yield f"cvt.rn{{.satfinite}}{{.relu}}{two_scales}.bf16x2.s2f6x2"
    yield f"cvt.rp{{.satfinite}}.ue5m3x2{wide}"
    yield f"cvt(.rn|.rz){{.satfinite}}{one_scale}.ue5m3x2{wide}"
    yield f"cvt.rn{{.satfinite}}{two_scales}.bf16x2.ue5m3x2"
    yield "cvt.pack.sat(.u16|.s16).s32"
    yield f"cvt.pack.sat{one('u2 s2 u4 s4 u8 s8')}.s32.b32"


GENERATORS = (scalar, packed)
