"""Moves between registers, and arithmetic on addresses (ISA 9.7.10)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

SHARED = "shared shared::cta shared::cluster"
WINDOWS = f"const global local {SHARED} param param::entry"
WINDOW_NEEDS = {
    "space=const": "3.1",
    "space=param": "7.7 sm_70",
    "space=param::entry": "8.3 sm_70",
    "space=shared::cta": "7.8",
    "space=shared::cluster": "7.8 sm_90",
}

FAMILIES = (
    Family(
        "mov",
        "9.7.10.3",
        PURE,
        Syntax(".$type", "out d, a symbol special", type="b16 b32 b64 u16 u32 u64 s16 s32 s64"),
        Syntax(".$type", "out d, a", type="f32 f64 b128"),
        Syntax(".$type", "out d, !a special", type="pred"),
        Syntax(".$type", "out d, a:b8*2", type="b16"),
        Syntax(".$type", "out d, a:b16*2", type="b32"),
        Syntax(".$type", "out d, a:b8*4", type="b32"),
        Syntax(".$type", "out d, a:b32*2", type="b64"),
        Syntax(".$type", "out d, a:b16*4", type="b64"),
        Syntax(".$type", "out d, a:b64*2", type="b128"),
        Syntax(".$type", "out d, a:b32*4", type="b128"),
        Syntax(".$type", "out d:b8*2 sink, a", type="b16"),
        Syntax(".$type", "out d:b16*2 sink, a", type="b32"),
        Syntax(".$type", "out d:b8*4 sink, a", type="b32"),
        Syntax(".$type", "out d:b32*2 sink, a", type="b64"),
        Syntax(".$type", "out d:b16*4 sink, a", type="b64"),
        Syntax(".$type", "out d:b64*2 sink, a", type="b128"),
        Syntax(".$type", "out d:b32*4 sink, a", type="b128"),
        Syntax(
            ".$vec.$type",
            "out d*$vec sink, a*$vec special",
            vec="v2 v4",
            type="b16 b32 b64 u16 u32 u64 s16 s32 s64 f32 f64",
            never=["vec=v4 type=b64|u64|s64|f64"],
        ),
        needs={"type=f64": "sm_13", "type=b128": "8.3 sm_70"},
    ),
    Family(
        "prmt",
        "9.7.10.7",
        PURE,
        Syntax(".$type{.$mode}", "out d, a, b, c", "2.0 sm_20", type="b32", mode="f4e b4e rc8 ecl ecr rc16"),
    ),
    Family(
        "isspacep",
        "9.7.10.22",
        PURE,
        Syntax(".$space", "out p:pred, a:u64", "2.0 sm_20", space=WINDOWS),
        Syntax(".$space", "out p:pred, a:u32", "2.0 sm_20", space=WINDOWS),
        needs=WINDOW_NEEDS,
    ),
    Family(
        "cvta",
        "9.7.10.23",
        PURE,
        Syntax(".$space.$type", "out d, a symbol"),
        Syntax(".to .$space.$type", "out d, a"),
        need="2.0 sm_20",
        needs=WINDOW_NEEDS,
        space=WINDOWS,
        type="u32 u64",
    ),
    Family(
        "mapa",
        "9.7.10.26",
        PURE,
        Syntax("{.$space}.$type", "out d, a symbol, rank:u32", "7.8 sm_90", space="shared::cluster", type="u32 u64"),
    ),
    Family(
        "getctarank",
        "9.7.10.27",
        PURE,
        Syntax("{.$space}.$type", "out d:u32, a symbol", "7.8 sm_90", space="shared::cluster", type="u32 u64"),
    ),
)
