"""Collectives of one warp: shuffles, votes, matches and reductions (ISA 9.7.10.5, 9.7.10.6 and 9.7.15)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import COLLECTIVE, Tier

WITHOUT_SYNC = {"": "until 6.4 sm_70"}

FAMILIES = (
    Family(
        "shfl",
        "9.7.10.6",
        COLLECTIVE,
        Syntax(".sync.$mode.$type", "out d | p:pred?, a, b:u32, c:u32, membermask:u32", "6.0 sm_30"),
        Syntax(".$mode.$type", "out d | p:pred?, a, b:u32, c:u32", "3.0 sm_30", needs=WITHOUT_SYNC),
        tier={"sync": Tier.INTRINSIC, "": Tier.ASM},
        mode="up down bfly idx",
        type="b32",
    ),
    Family(
        "vote",
        "9.7.15.10",
        COLLECTIVE,
        Syntax(".sync.$mode.$type", "out d, !a:pred, membermask:u32", "6.0 sm_30", mode="all any uni", type="pred"),
        Syntax(".sync.$mode.$type", "out d, !a:pred, membermask:u32", "6.0 sm_30", mode="ballot", type="b32"),
        Syntax(".$mode.$type", "out d, !a:pred", "1.2 sm_12", mode="all any uni", type="pred", needs=WITHOUT_SYNC),
        Syntax(".$mode.$type", "out d, !a:pred", "2.0 sm_20", mode="ballot", type="b32", needs=WITHOUT_SYNC),
        tier={"sync": Tier.INTRINSIC, "": Tier.ASM},
    ),
    Family(
        "match",
        "9.7.15.11",
        COLLECTIVE,
        Syntax(".$mode.sync.$type", "out d:b32, a, membermask:u32", mode="any"),
        Syntax(".$mode.sync.$type", "out d:b32 sink | p:pred sink?, a, membermask:u32", mode="all"),
        need="6.0 sm_70",
        type="b32 b64",
    ),
    Family("activemask", "9.7.15.12", COLLECTIVE, Syntax(".$type", "out d", "6.2 sm_30", type="b32")),
    Family(
        "redux",
        "9.7.15.13",
        COLLECTIVE,
        Syntax(".sync.$op.$type", "out d, a, membermask:u32", "7.0 sm_80", op="add min max", type="u32 s32"),
        Syntax(".sync.$op.$type", "out d, a, membermask:u32", "7.0 sm_80", op="and or xor", type="b32"),
        Syntax(".sync.$op{.abs}{.NaN}.$type", "out d, a, membermask:u32", "8.6 sm_100f", op="min max", type="f32"),
    ),
    Family("elect", "9.7.15.15", COLLECTIVE, Syntax(".sync", "out d:b32 sink | p:pred, membermask:u32", "8.0 sm_90")),
)
