"""ISA 9.7.1 to 9.7.9 and 9.7.20.2: arithmetic, comparisons and logic."""

from tests.ptx.table.isa.notation import ROUNDING, maybe, one

INTEGER = one("u16 u32 u64 s16 s32 s64")
WORD_OR_DOUBLE = one("u32 s32 u64 s64")
BITS = one("b16 b32 b64")
ANY_ROUNDING = maybe("rn rz rm rp")
HALF, BRAIN = one("f16 f16x2"), one("bf16 bf16x2")


def integer():
    yield f"(add|sub|sad|div|rem|min|max){INTEGER}"
    yield "add{.sat}" + one("u32 s32 u16x2 s16x2 u8x4 s8x4")
    yield "sub{.sat}" + one("s32 u8x4 s8x4")
    yield f"(mul|mad)(.hi|.lo){INTEGER}"
    yield "(mul|mad).wide" + one("u16 u32 s16 s32")
    yield "(mad|mad24).hi.sat.s32"
    yield "clmad(.hi|.lo).u64"
    yield "(mul24|mad24)(.hi|.lo)(.u32|.s32)"
    yield "(abs|neg)(.s16|.s32|.s64)"
    yield "neg.s8x4"
    yield "(min|max)(.u16x2|.u8x4)"
    yield "(min|max){.relu}(.s32|.s16x2|.s8x4)"
    yield "(popc|clz|brev|bfi)(.b32|.b64)"
    yield f"(bfind|bfind.shiftamt|bfe){WORD_OR_DOUBLE}"
    yield "fns.b32"
    yield "szext(.clamp|.wrap)(.u32|.s32)"
    yield "bmsk(.clamp|.wrap).b32"
    yield "(dp4a|dp2a.lo|dp2a.hi)(.u32|.s32)(.u32|.s32)"


def extended_precision():
    yield f"(add|sub|mad.hi|mad.lo).cc{WORD_OR_DOUBLE}"
    yield f"(addc|subc|madc.hi|madc.lo){{.cc}}{WORD_OR_DOUBLE}"


def floating_point():
    yield "testp" + one("finite infinite number notanumber normal subnormal") + "(.f32|.f64)"
    yield "copysign(.f32|.f64)"
    for opcodes, rounding in (("(add|sub|mul)", ANY_ROUNDING), ("fma", ROUNDING)):
        yield opcodes + rounding + "{.ftz}{.sat}.f32"
        yield opcodes + rounding + "(.f32x2|.ftz.f32x2|.f64)"
    yield f"mad{ANY_ROUNDING}{{.ftz}}{{.sat}}.f32"
    yield f"(mad|div|rcp|sqrt){ROUNDING}.f64"
    yield f"(div|rcp|sqrt){ROUNDING}{{.ftz}}.f32"
    yield "(div.full|abs|neg){.ftz}.f32"
    yield "(div|rcp|sqrt|rsqrt|sin|cos|lg2|ex2).approx{.ftz}.f32"
    yield "(abs|neg|min|max).f64"
    yield "(min|max){.ftz}{.NaN}{.xorsign.abs|.abs}.f32"
    yield "(rcp.approx.ftz|rsqrt.approx|rsqrt.approx.ftz).f64"
    yield "tanh.approx.f32"


def half_precision():
    yield "(add|sub|mul){.rn}{.ftz}{.sat}" + HALF
    yield "(add|sub|mul){.rn}" + BRAIN
    yield "fma.rn{.ftz}{.sat|.relu}" + HALF
    yield "fma.rn{.relu}" + BRAIN
    yield "fma.rn.oob{.relu}" + one("f16 f16x2 bf16 bf16x2")
    yield "(neg|abs){.ftz}" + HALF
    yield "(neg|abs|tanh.approx|ex2.approx.ftz)" + BRAIN
    yield "(min|max){.ftz}{.NaN}{.xorsign.abs}" + HALF
    yield "(min|max){.NaN}{.xorsign.abs}" + BRAIN
    yield "(tanh|ex2).approx" + HALF


def mixed_precision():
    yield f"(add|sub|fma){ANY_ROUNDING}{{.sat}}.f32(.f16|.bf16)"
    yield f"(add|sub){ANY_ROUNDING}.f32x2(.f16x2|.bf16x2).f32x2"
    yield f"fma{ANY_ROUNDING}.f32x2(.f16x2|.bf16x2).f32x2.f32x2"
    yield "(add|sub|mul)(.rz.ftz.f16x2|.rz.bf16x2).f32x2.f32x2"
    yield "mul(.bf16x2.bf16x2.f16x2|.f16x2.f16x2.bf16x2)"


def alternate_formats():
    source = one("e5m2x4 e4m3x4 e3m2x4 e2m3x4 e2m1x4 e2m1p4x4 ue8m0x4")
    result = "{.rn}{.satfinite}(.e5m2x4|.e4m3x4)"
    yield f"(add|sub){result}{source}"
    yield f"(mul|fma){result}{source}{source}"


def _comparisons(type_name):
    ordered = "eq ne lt le gt ge"
    by_kind = {"b": "eq ne", "s": ordered, "u": f"{ordered} lo ls hi hs"}
    return one(f"{ordered} equ neu ltu leu gtu geu num nan" if "f" in type_name else by_kind[type_name[0]])


def comparison():
    scalars = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64"
    for source in f"{scalars} f16 f16x2 bf16 bf16x2".split():
        test = _comparisons(source) + "{.and|.or|.xor}"
        flush = "{.ftz}" if source in ("f32", "f16", "f16x2") else ""
        yield f"setp{test}{flush}.{source}"
        if source.endswith("x2"):
            yield f"set{test}{flush}(.u32|.s32|.{source}).{source}"
        elif source.endswith("f16"):
            yield f"set{test}{flush}(.u16|.s16|.u32|.s32).{source}"
        else:
            yield f"set{test}{flush}(.u32|.s32|.f32).{source}"
    for source in f"{scalars} f16".split():
        # The half-precision section has no .lo, .ls, .hi or .hs.
        test = _comparisons(source.replace("u", "s")) + "{.and|.or|.xor}"
        yield f"set{test}(.f16|.ftz.f16|.bf16).{source}"
    for packed in ("u8x4", "s8x4", "u16x2", "s16x2"):
        yield f"set{_comparisons(packed)}.{packed}"
    yield f"selp{one(scalars)}"
    yield f"slct{one(scalars)}.s32"
    yield f"slct{{.ftz}}{one(scalars)}.f32"


def logic():
    yield "(and|or|xor|not)(.pred|.b16|.b32|.b64)"
    yield f"(cnot|shl|shr){BITS}"
    yield f"shr{INTEGER}"
    yield "lop3{.or|.and}.b32"
    yield "shf(.l|.r)(.clamp|.wrap).b32"


def simd_video():
    sign = "(.u32|.s32)"
    yield f"(vadd|vsub|vavrg|vabsdiff|vmin|vmax)(2|4){sign}{sign}{sign}{{.sat|.add}}"
    yield f"vset(2|4){sign}{sign}{one('eq ne lt le gt ge')}{{.add}}"


GENERATORS = (
    integer,
    extended_precision,
    floating_point,
    half_precision,
    mixed_precision,
    alternate_formats,
    comparison,
    logic,
    simd_video,
)
