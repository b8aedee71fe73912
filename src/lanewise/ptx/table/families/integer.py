"""Integer arithmetic (ISA 9.7.1)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

INTEGERS = "u16 u32 u64 s16 s32 s64"
PACKED_BYTES = "9.2 sm_120f sm_107f"
PACKED = {"type=u16x2|s16x2": "8.0 sm_90", "type=u8x4|s8x4": PACKED_BYTES}


def _extreme(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax(".$type", "out d, a, b", type="u16 u32 u64 s16 s64 u16x2 u8x4"),
        Syntax("{.relu}.$type", "out d, a, b", type="s32 s16x2 s8x4", needs={"relu": "8.0 sm_90"}),
        needs=PACKED,
    )


FAMILIES = (
    Family(
        "add",
        "9.7.1.1",
        PURE,
        Syntax(".$type", "out d, a, b", type="u16 u64 s16 s64"),
        Syntax("{.sat}.$type", "out d, a, b", type="s32 u32 u16x2 s16x2 u8x4 s8x4"),
        needs={**PACKED, "sat type!=s32": PACKED_BYTES},
    ),
    Family(
        "sub",
        "9.7.1.2",
        PURE,
        Syntax(".$type", "out d, a, b", type="u16 u32 u64 s16 s64"),
        Syntax("{.sat}.$type", "out d, a, b", type="s32 u8x4 s8x4"),
        needs=PACKED,
    ),
    Family(
        "mul",
        "9.7.1.3",
        PURE,
        Syntax(".$mode .$type", "out d, a, b", mode="hi lo", type=INTEGERS),
        Syntax(".$mode .$type", "out d:u32, a, b", mode="wide", type="u16"),
        Syntax(".$mode .$type", "out d:s32, a, b", mode="wide", type="s16"),
        Syntax(".$mode .$type", "out d:u64, a, b", mode="wide", type="u32"),
        Syntax(".$mode .$type", "out d:s64, a, b", mode="wide", type="s32"),
    ),
    Family(
        "mad",
        "9.7.1.4",
        PURE,
        Syntax(".$mode {.sat}.$type", "out d, a, b, c", mode="hi lo", type=INTEGERS),
        Syntax(".$mode .$type", "out d:u32, a, b, c:u32", mode="wide", type="u16"),
        Syntax(".$mode .$type", "out d:s32, a, b, c:s32", mode="wide", type="s16"),
        Syntax(".$mode .$type", "out d:u64, a, b, c:u64", mode="wide", type="u32"),
        Syntax(".$mode .$type", "out d:s64, a, b, c:s64", mode="wide", type="s32"),
        never=["sat mode=lo", "sat type!=s32"],
    ),
    Family("clmad", "9.7.1.5", PURE, Syntax(".$mode .$type", "out d, a, b, c", "9.3 sm_80", mode="hi lo", type="u64")),
    Family("mul24", "9.7.1.6", PURE, Syntax(".$mode .$type", "out d, a, b", mode="hi lo", type="u32 s32")),
    Family(
        "mad24",
        "9.7.1.7",
        PURE,
        Syntax(".$mode {.sat}.$type", "out d, a, b, c", mode="hi lo", type="u32 s32"),
        never=["sat mode=lo", "sat type!=s32"],
    ),
    Family("sad", "9.7.1.8", PURE, Syntax(".$type", "out d, a, b, c", type=INTEGERS)),
    Family("div", "9.7.1.9", PURE, Syntax(".$type", "out d, a, b", type=INTEGERS)),
    Family("rem", "9.7.1.10", PURE, Syntax(".$type", "out d, a, b", type=INTEGERS)),
    Family("abs", "9.7.1.11", PURE, Syntax(".$type", "out d, a", type="s16 s32 s64")),
    Family("neg", "9.7.1.12", PURE, Syntax(".$type", "out d, a", type="s16 s32 s64 s8x4"), needs=PACKED),
    _extreme("min", "9.7.1.13"),
    _extreme("max", "9.7.1.14"),
    Family("popc", "9.7.1.15", PURE, Syntax(".$type", "out d:u32, a", "2.0 sm_20", type="b32 b64")),
    Family("clz", "9.7.1.16", PURE, Syntax(".$type", "out d:u32, a", "2.0 sm_20", type="b32 b64")),
    Family("bfind", "9.7.1.17", PURE, Syntax("{.shiftamt}.$type", "out d:u32, a", "2.0 sm_20", type="u32 u64 s32 s64")),
    Family("fns", "9.7.1.18", PURE, Syntax(".$type", "out d, mask, base, offset:s32", "6.0 sm_30", type="b32")),
    Family("brev", "9.7.1.19", PURE, Syntax(".$type", "out d, a", "2.0 sm_20", type="b32 b64")),
    Family(
        "bfe",
        "9.7.1.20",
        PURE,
        Syntax(".$type", "out d, a, start:u32~0..255, length:u32~0..255", "2.0 sm_20", type="u32 u64 s32 s64"),
    ),
    Family(
        "bfi",
        "9.7.1.21",
        PURE,
        Syntax(".$type", "out d, a, b, start:u32~0..255, length:u32~0..255", "2.0 sm_20", type="b32 b64"),
    ),
    Family(
        "szext",
        "9.7.1.22",
        PURE,
        Syntax(".$mode.$type", "out d, a, b:u32", "7.6 sm_70", mode="clamp wrap", type="u32 s32"),
    ),
    Family(
        "bmsk",
        "9.7.1.23",
        PURE,
        Syntax(".$mode.$type", "out d, start, length", "7.6 sm_70", mode="clamp wrap", type="b32"),
    ),
    Family(
        "dp4a",
        "9.7.1.24",
        PURE,
        Syntax(".$atype.$btype", "out d:u32, a:u32, b:u32, c:u32", atype="u32", btype="u32"),
        Syntax(".$atype.$btype", "out d:s32, a:$atype, b:$btype, c:s32", never=["atype=u32 btype=u32"]),
        need="5.0 sm_61",
        atype="u32 s32",
        btype="u32 s32",
    ),
    Family(
        "dp2a",
        "9.7.1.25",
        PURE,
        Syntax(".$mode .$atype.$btype", "out d:u32, a:u32, b:u32, c:u32", atype="u32", btype="u32"),
        Syntax(".$mode .$atype.$btype", "out d:s32, a:$atype, b:$btype, c:s32", never=["atype=u32 btype=u32"]),
        need="5.0 sm_61",
        mode="lo hi",
        atype="u32 s32",
        btype="u32 s32",
    ),
)
