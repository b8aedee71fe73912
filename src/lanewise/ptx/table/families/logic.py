"""Logic and shifts (ISA 9.7.9)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

BITS = "b16 b32 b64"


def _bitwise(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax(".$type", "out d, a, b", type=BITS),
        Syntax(".$type", "out d, !a, !b", type="pred"),
    )


FAMILIES = (
    _bitwise("and", "9.7.9.1"),
    _bitwise("or", "9.7.9.2"),
    _bitwise("xor", "9.7.9.3"),
    Family("not", "9.7.9.4", PURE, Syntax(".$type", "out d, a", type=BITS), Syntax(".$type", "out d, !a", type="pred")),
    Family("cnot", "9.7.9.5", PURE, Syntax(".$type", "out d, a", type=BITS)),
    Family(
        "lop3",
        "9.7.9.6",
        PURE,
        Syntax(".$type", "out d, a, b, c, lut=0..255", "4.3 sm_50"),
        Syntax(".$bool.$type", "out d sink | p:pred, a, b, c, lut=0..255, !q:pred", "8.2 sm_70", bool="or and"),
        type="b32",
    ),
    Family(
        "shf",
        "9.7.9.7",
        PURE,
        Syntax(".$direction .$mode.$type", "out d, a, b, c:u32", "3.1 sm_32"),
        direction="l r",
        mode="clamp wrap",
        type="b32",
    ),
    Family("shl", "9.7.9.8", PURE, Syntax(".$type", "out d, a, b:u32", type=BITS)),
    Family("shr", "9.7.9.9", PURE, Syntax(".$type", "out d, a, b:u32", type=f"{BITS} u16 u32 u64 s16 s32 s64")),
)
