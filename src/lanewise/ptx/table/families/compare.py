"""Comparison and selection (ISA 9.7.7), with the half-precision comparisons of 9.7.8."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

SCALARS = "b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64"
ORDERED = "eq ne lt le gt ge"
FLOAT_TESTS = f"{ORDERED} equ neu ltu leu gtu geu num nan"
TESTS = f"{FLOAT_TESTS} lo ls hi hs"

SET = ".$cmp{.$bool}{.ftz}.$dtype.$type"
SET_OPERANDS = "out d:$dtype, a, b, !c:pred if bool"
SETP = ".$cmp{.$bool}{.ftz}.$type"

# Which tests suit the type that is compared.
MISMATCHED = [
    "type=b16|b32|b64 cmp!=eq|ne",
    "cmp=lo|ls|hi|hs type!=u16|u32|u64|u16x2|u8x4",
    "cmp=equ|neu|ltu|leu|gtu|geu|num|nan type!=f16|f16x2|bf16|bf16x2|f32|f64",
]
BY_TYPE = {"type=f64": "sm_13", "type=f16|f16x2": "4.2 sm_53", "type=bf16|bf16x2": "7.8 sm_90"}

FAMILIES = (
    Family(
        "set",
        "9.7.7.1",
        PURE,
        Syntax(SET, SET_OPERANDS, dtype="u32 s32 f32", type=SCALARS),
        Syntax(SET, SET_OPERANDS, "4.2 sm_53", dtype="f16", type=f"{SCALARS} f16"),
        Syntax(SET, SET_OPERANDS, "7.8 sm_90", dtype="bf16", type=f"{SCALARS} f16", never=["ftz"]),
        Syntax(SET, SET_OPERANDS, "6.5", dtype="u16 s16 u32 s32", type="f16 bf16"),
        Syntax(SET, SET_OPERANDS, dtype="f16x2 u32 s32", type="f16x2", needs={"dtype!=f16x2": "6.5"}),
        Syntax(SET, SET_OPERANDS, dtype="bf16x2 u32 s32", type="bf16x2"),
        Syntax(".$cmp.$type", "out d, a, b", "9.4 sm_107f", type="u8x4 s8x4 u16x2 s16x2"),
        needs=BY_TYPE,
        never=[*MISMATCHED, "ftz type!=f32|f16|f16x2"],
        cmp=TESTS,
        bool="and or xor",
    ),
    Family(
        "setp",
        "9.7.7.2",
        PURE,
        Syntax(SETP, "out p:pred sink | q:pred sink?, a, b, !c:pred if bool", type=SCALARS),
        Syntax(SETP, "out p:pred sink, a, b, !c:pred if bool", type="f16 bf16"),
        Syntax(SETP, "out p:pred sink | q:pred sink, a, b, !c:pred if bool", type="f16x2 bf16x2"),
        needs=BY_TYPE,
        never=[*MISMATCHED, "ftz type!=f32|f16|f16x2"],
        cmp=TESTS,
        bool="and or xor",
    ),
    Family("selp", "9.7.7.3", PURE, Syntax(".$type", "out d, a, b, !c:pred", type=SCALARS), needs=BY_TYPE),
    Family(
        "slct",
        "9.7.7.4",
        PURE,
        Syntax("{.ftz}.$type.$ctype", "out d, a, b, c:$ctype", type=SCALARS, ctype="s32 f32"),
        needs=BY_TYPE,
        never=["ftz ctype=s32"],
    ),
)
