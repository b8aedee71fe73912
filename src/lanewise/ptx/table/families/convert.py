"""Conversions (ISA 9.7.10.24 and 9.7.10.25). A packed result has its first source in the high part."""

from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import PURE

INTEGERS = "u8 u16 u32 u64 s8 s16 s32 s64"
FLOATS = "f16 bf16 f32 f64"
TO_FLOAT = "rn rz rm rp"
TO_INTEGER = "rni rzi rmi rpi"
FP8 = "e4m3x2 e5m2x2"
FP6_FP4 = "e2m3x2 e3m2x2 e2m1x2"

BLACKWELL = "8.6 sm_100f sm_110f sm_120f"
RUBIN = "9.4 sm_107f"
STOCHASTIC = "8.7 sm_100a sm_103a sm_107a"
FIXED_POINT = "9.1 sm_100a sm_103a sm_107a sm_110a sm_120a sm_121a"

PLAIN = "{.$rnd}{.ftz}{.sat}.$dtype.$atype"
PACKED = "out d:$dtype, a:$atype, b:$atype if atype=f32"
SCALED_DOWN = f"{PACKED}, scale:b8 if scaled"
SCALED_UP = "out d:$dtype, a:$atype, scale:b16 if scaled"

# `.sat` is refused where the result holds every value of the source.
CANNOT_OVERFLOW = [
    "sat atype=u8 dtype!=s8",
    "sat atype=u16 dtype=u16|u32|u64|s32|s64",
    "sat atype=u32 dtype=u32|u64|s64",
    "sat atype=u64 dtype=u64",
    "sat atype=s8 dtype=s8|s16|s32|s64",
    "sat atype=s16 dtype=s16|s32|s64",
    "sat atype=s32 dtype=s32|s64",
    "sat atype=s64 dtype=s64",
]
SCALAR_RULES = ["ftz dtype!=f32 atype!=f32", "sat dtype=bf16", "sat atype=bf16"]
LATE_FLUSHES = {"ftz dtype=u64|s64|f64": "1.5", "ftz atype=u8|s8": "1.5"}
BRAIN = {"dtype=bf16": "7.8 sm_90", "atype=bf16": "7.8 sm_90"}


def _one(fields: Fields) -> str:
    """Beside bf16, ptxas takes only ordinary registers of the exact size."""
    if "bf16" in (fields["dtype"], fields["atype"]):
        return "out d:$dtype, a:$atype"
    return "out d:$dtype wider, a:$atype wider special"


def _scalar(modifiers: str, dtype: str, atype: str, rnd: str = "", *never: str) -> Syntax:
    return Syntax(modifiers, _one, dtype=dtype, atype=atype, rnd=rnd, needs=BRAIN, never=[*SCALAR_RULES, *never])


ROUNDED = ".$rnd{.ftz}{.sat}.$dtype.$atype"
EXACT = "{.ftz}{.sat}.$dtype.$atype"

FAMILIES = (
    Family(
        "cvt",
        "9.7.10.24",
        PURE,
        _scalar(EXACT, INTEGERS, INTEGERS, "", *CANNOT_OVERFLOW),
        _scalar(ROUNDED, INTEGERS, FLOATS, TO_INTEGER),
        _scalar(ROUNDED, FLOATS, INTEGERS, TO_FLOAT),
        # To the same type, with or without rounding to a whole number.
        *(_scalar(PLAIN, name, name, TO_INTEGER) for name in FLOATS.split()),
        # Widening.
        _scalar(EXACT, "f32", "f16"),
        _scalar(EXACT, "f64", "f16 bf16 f32"),
        Syntax("{.ftz}.$dtype.$atype", _one, "7.1 sm_80", dtype="f32", atype="bf16", needs={"ftz": "7.8 sm_90"}),
        # Narrowing.
        _scalar(ROUNDED, "f16 bf16 f32", "f64", TO_FLOAT),
        _scalar(ROUNDED, "f16", "f32", TO_FLOAT),
        _scalar(PLAIN, "f16", "bf16", TO_FLOAT),
        _scalar(PLAIN, "bf16", "f16", TO_FLOAT),
        Syntax(
            ".$rnd{.ftz}.$dtype.$atype",
            _one,
            "7.0 sm_80",
            rnd=TO_FLOAT,
            dtype="bf16",
            atype="f32",
        ),
        Syntax(
            ".$rnd{.relu}{.satfinite}{.pzo}.$dtype.$atype",
            "out d:$dtype wider, a:f32, b:f32 if dtype=f16x2|bf16x2",
            "7.0 sm_70",
            dtype="f16 bf16 f16x2 bf16x2",
            atype="f32",
            needs={"satfinite": "8.1", "relu": "sm_80", "dtype!=f16": "sm_80"},
            never=["dtype=f16|bf16 !relu !satfinite !pzo"],
        ),
        Syntax(
            ".$rnd{.satfinite}.$dtype.$atype",
            "out d:tf32, a:f32",
            "7.0 sm_80",
            rnd="rna",
            dtype="tf32",
            atype="f32",
            needs={"satfinite": "8.1"},
        ),
        Syntax(
            ".$rnd{.satfinite}{.relu}{.pzo}.$dtype.$atype",
            "out d:tf32, a:f32",
            "7.8 sm_90",
            dtype="tf32",
            atype="f32",
            needs={"satfinite": "8.6 sm_100"},
        ),
        # Stochastic rounding.
        Syntax(
            ".$rnd{.relu}{.satfinite}.$dtype.$atype",
            "out d:$dtype, a:f32, b:f32, rbits:b32 register",
            STOCHASTIC,
            rnd="rs",
            dtype="f16x2 bf16x2",
            atype="f32",
        ),
        Syntax(
            ".$rnd{.relu}.satfinite.$dtype.$atype",
            "out d:$dtype, a:f32*4, rbits:b32 register",
            STOCHASTIC,
            rnd="rs",
            dtype="e4m3x4 e5m2x4 e2m3x4 e3m2x4 e2m1x4",
            atype="f32",
        ),
        # Pairs of FP8, FP6 and FP4.
        Syntax(
            ".$rnd.satfinite{.relu}{.pzo}{.$scaled}.$dtype.$atype",
            SCALED_DOWN,
            "7.8 sm_90; 8.1 sm_89",
            scaled="scaled::n1::ue8m0",
            dtype=f"{FP8} {FP6_FP4}",
            atype="f32 f16x2 bf16x2",
            needs={
                "dtype!=e4m3x2|e5m2x2": BLACKWELL,
                "dtype!=e4m3x2|e5m2x2 atype=f16x2": "9.1",
                "atype=bf16x2": "9.1 sm_100f sm_110f sm_120f",
                "rnd=rz": RUBIN,
                "scaled": RUBIN,
            },
        ),
        Syntax(".$rnd{.relu}.$dtype.$atype", PACKED, "7.8 sm_90; 8.1 sm_89", rnd="rn", dtype="f16x2", atype=FP8),
        Syntax(".$rnd{.relu}.$dtype.$atype", PACKED, BLACKWELL, rnd="rn", dtype="f16x2", atype=FP6_FP4),
        Syntax(
            ".$rnd{.relu}{.satfinite}{.$scaled}.$dtype.$atype",
            SCALED_UP,
            "9.2 sm_100f sm_110f sm_120f",
            rnd="rn",
            dtype="bf16x2",
            atype=f"{FP8} {FP6_FP4}",
        ),
        # Scale factors and fixed point.
        Syntax(".$rnd{.satfinite}.$dtype.$atype", PACKED, BLACKWELL, rnd="rz rp", dtype="ue8m0x2", atype="f32 bf16x2"),
        Syntax(".$rnd.$dtype.$atype", PACKED, BLACKWELL, rnd="rn", dtype="bf16x2", atype="ue8m0x2"),
        Syntax(
            ".$rnd.satfinite{.relu}{.$scaled}.$dtype.$atype",
            f"{PACKED}, scale:b16 if scaled",
            FIXED_POINT,
            dtype="s2f6x2",
            atype="f32 bf16x2",
            needs={"rnd=rz": RUBIN},
        ),
        Syntax(
            ".$rnd{.satfinite}{.relu}{.$scaled}.$dtype.$atype",
            SCALED_UP,
            FIXED_POINT,
            rnd="rn",
            dtype="bf16x2",
            atype="s2f6x2",
        ),
        Syntax(
            ".$rnd{.satfinite}{.$scaled}.$dtype.$atype",
            SCALED_DOWN,
            RUBIN,
            rnd="rn rz rp",
            scaled="scaled::n1::ue8m0",
            dtype="ue5m3x2",
            atype="f32 f16x2 bf16x2",
            never=["scaled rnd=rp"],
        ),
        Syntax(".$rnd.$dtype.$atype", PACKED, RUBIN, rnd="rn", dtype="f16x2", atype="ue5m3x2"),
        Syntax(
            ".$rnd{.satfinite}{.$scaled}.$dtype.$atype", SCALED_UP, RUBIN, rnd="rn", dtype="bf16x2", atype="ue5m3x2"
        ),
        needs={"dtype=f64": "sm_13", "atype=f64": "sm_13", "pzo": RUBIN, **LATE_FLUSHES},
        rnd="rn rz",
        scaled="scaled::n2::ue8m0",
    ),
    Family(
        "cvt.pack",
        "9.7.10.25",
        PURE,
        Syntax(".sat.$dtype.$atype", "out d:u32, a:s32, b:s32", dtype="u16 s16"),
        Syntax(".sat.$dtype.$atype.$ctype", "out d:u32, a:s32, b:s32, c:b32", dtype="u2 s2 u4 s4 u8 s8", ctype="b32"),
        need="6.5 sm_72",
        needs={"dtype=u2|s2|u4|s4": "sm_75"},
        atype="s32",
    ),
)
