"""Arithmetic on mixed precisions (ISA 9.7.5) and on packed FP8, FP6 and FP4 (ISA 9.7.6)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

ROUNDING = "rn rz rm rp"
SCALAR = "8.6 sm_100"
PAIRS = "9.4 sm_107f"
QUADS = "9.4 sm_100a sm_103a"

FP8 = "e5m2x4 e4m3x4"
SMALL = f"{FP8} e3m2x4 e2m3x4 e2m1x4 e2m1p4x4 ue8m0x4"
TWO_TYPES = "out d:$dtype, a:$atype, c:$dtype"
THREE_TYPES = "out d:$dtype, a:$atype, c:$ctype"


def _narrowing() -> tuple[Syntax, ...]:
    return (
        Syntax(
            ".$rnd.ftz.$dtype.$atype.$ctype", THREE_TYPES, PAIRS, rnd="rz", dtype="f16x2", atype="f32x2", ctype="f32x2"
        ),
        Syntax(
            ".$rnd.$dtype.$atype.$ctype", THREE_TYPES, PAIRS, rnd="rz", dtype="bf16x2", atype="f32x2", ctype="f32x2"
        ),
    )


def _additive(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax("{.$rnd}{.sat}.$dtype.$atype", TWO_TYPES, SCALAR, dtype="f32", atype="f16 bf16"),
        Syntax("{.$rnd}.$dtype.$atype.$ctype", THREE_TYPES, PAIRS, dtype="f32x2", atype="f16x2 bf16x2", ctype="f32x2"),
        *_narrowing(),
        Syntax("{.$rnd}{.satfinite}.$dtype.$atype", TWO_TYPES, QUADS, rnd="rn", dtype=FP8, atype=SMALL),
        rnd=ROUNDING,
    )


FAMILIES = (
    _additive("add", "9.7.5.1"),
    _additive("sub", "9.7.5.2"),
    Family(
        "fma",
        "9.7.5.3",
        PURE,
        Syntax(
            ".$rnd{.sat}.$dtype.$atype", "out d:f32, a:$atype, b:$atype, c:f32", SCALAR, dtype="f32", atype="f16 bf16"
        ),
        Syntax(
            ".$rnd.$dtype.$atype.$btype.$ctype",
            "out d:$dtype, a:$atype, b:$btype, c:$ctype",
            PAIRS,
            dtype="f32x2",
            atype="f16x2 bf16x2",
            btype="f32x2",
            ctype="f32x2",
        ),
        Syntax(
            "{.$rnd}{.satfinite}.$dtype.$atype.$btype",
            "out d:$dtype, a:$atype, b:$btype, c:$dtype",
            QUADS,
            rnd="rn",
            dtype=FP8,
            atype=SMALL,
            btype=SMALL,
        ),
        rnd=ROUNDING,
    ),
    Family(
        "mul",
        "9.7.5.4",
        PURE,
        *_narrowing(),
        Syntax(".$dtype.$atype.$ctype", THREE_TYPES, PAIRS, dtype="bf16x2", atype="bf16x2", ctype="f16x2"),
        Syntax(".$dtype.$atype.$ctype", THREE_TYPES, PAIRS, dtype="f16x2", atype="f16x2", ctype="bf16x2"),
        Syntax(
            "{.$rnd}{.satfinite}.$dtype.$atype.$ctype",
            THREE_TYPES,
            QUADS,
            rnd="rn",
            dtype=FP8,
            atype=SMALL,
            ctype=SMALL,
        ),
    ),
)
