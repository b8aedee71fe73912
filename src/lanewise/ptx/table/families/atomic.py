"""Atomics and reductions, and the stores and reductions that complete later (ISA 9.7.10 and 9.7.15)."""

from lanewise.ptx.table.families.memory import COMMON_NEEDS, SCOPES, SHARED
from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS

ORDERING = "{.$sem}{.$scope}{.$space}"
HALVES = "f16 f16x2 bf16 bf16x2"
SCALARS = "b8 b16 b32 b64 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64"

NEEDS = {
    **COMMON_NEEDS,
    "": "1.1 sm_11",
    "!space": "2.0 sm_20",
    "space=shared|shared::cta": "1.2 sm_12",
    "sem": "6.0 sm_70",
    "scope": "5.0 sm_60",
    "type=b64|u64|s64": "1.2 sm_12",
    "type=b64|u64|s64 space=shared|shared::cta": "2.0 sm_20",
    "type=b64|u64|s64 op=and|or|xor|min|max": "3.1 sm_32",
    "type=f32": "2.0 sm_20",
    "type=f32 noftz": "9.4 sm_90",
    "type=f64": "5.0 sm_60",
    "type=f16x2": "6.2 sm_60",
    "type=f16|b16": "6.3 sm_70",
    "type=bf16|bf16x2": "7.8 sm_90",
    "type=b128": "8.3 sm_90",
    "vec": "8.1 sm_90",
}
NEVER = ["hint space space!=global", "vec space space!=global", "vec=v8 type=f16x2|bf16x2"]


def _arithmetic(operands: str) -> tuple[Syntax, ...]:
    """The rows that `atom` and `red` share."""
    plain = ORDERING + ".$op{.$hint}.$type"
    return (
        Syntax(plain, operands, op="and or xor", type="b32 b64"),
        Syntax(plain, operands, op="inc dec", type="u32"),
        Syntax(plain, operands, op="min max", type="u32 s32 u64 s64"),
        Syntax(plain, operands, op="add", type="u32 s32 u64 f64"),
        Syntax(ORDERING + ".$op{.noftz}{.$hint}{.$vec}.$type", operands, op="add", vec="v2 v4", type="f32"),
        Syntax(ORDERING + ".$op.noftz{.$hint}.$type", operands, op="add", type=HALVES),
        Syntax(ORDERING + ".$op.noftz{.$hint}.$vec.$type", operands, op="add min max", vec="v2 v4 v8", type=HALVES),
    )


ATOM = "out d*$vec sink, [a:$space], b*$vec, policy:b64 if hint"
TO_MBARRIER = "[a:$space], b*$vec, [mbarrier:$space]"
COMPLETE_TX = "mbarrier::complete_tx::bytes"
RELEASING = "8.7 sm_100"

FAMILIES = (
    Family(
        "atom",
        "9.7.15.5",
        CLOBBERS,
        *_arithmetic(ATOM),
        Syntax(ORDERING + ".$op{.$hint}.$type", ATOM, op="exch", type="b32 b64 b128"),
        Syntax(ORDERING + ".$op.$type", "out d sink, [a:$space], b, c", op="cas", type="b16 b32 b64 b128"),
        needs=NEEDS,
        never=NEVER,
        sem="relaxed acquire release acq_rel",
        scope=SCOPES,
        space=f"global {SHARED}",
        hint="L2::cache_hint",
    ),
    Family(
        "red",
        "9.7.15.6",
        CLOBBERS,
        *_arithmetic("[a:$space], b*$vec, policy:b64 if hint"),
        need="1.2",
        needs=NEEDS,
        never=NEVER,
        sem="relaxed release",
        scope=SCOPES,
        space=f"global {SHARED}",
        hint="L2::cache_hint",
    ),
    Family(
        "red.async",
        "9.7.15.7",
        CLOBBERS,
        *(
            Syntax(".$sem.$scope{.$space}.$completion.$op.$type", TO_MBARRIER, "8.1 sm_90", op=op, type=types)
            for op, types in {"inc dec": "u32", "min max": "u32 s32", "and or xor": "b32", "add": "u32 s32 u64"}.items()
        ),
        Syntax(
            "{.mmio}.$sem.$scope{.$space}.$op.$type",
            "[a:$space], b",
            RELEASING,
            never=["mmio scope!=sys"],
            sem="release",
            scope="gpu sys",
            space="global",
            op="add",
            type="u32 s32 u64 s64",
        ),
        sem="relaxed",
        scope="cluster",
        space="shared::cluster",
        completion=COMPLETE_TX,
    ),
    Family(
        "st.async",
        "9.7.10.12",
        CLOBBERS,
        Syntax(
            "{.$sem}{.$scope}{.$space}.$completion{.$vec}.$type",
            TO_MBARRIER,
            "8.1 sm_90",
            needs={"type=b128": "9.2"},
            never=["vec=v4 type=b64|u64|s64|f64", "vec type=b128", "sem scope"],
            sem="weak",
            scope="cluster",
            space="shared::cluster",
            completion=COMPLETE_TX,
            vec="v2 v4",
            type="b32 b64 b128 u32 u64 s32 s64 f32 f64",
        ),
        Syntax(
            "{.mmio}.$sem.$scope{.$space}.$type",
            "[a:$space], b wider",
            RELEASING,
            never=["mmio scope!=sys"],
            sem="release",
            scope="gpu sys",
            space="global",
            type=SCALARS,
        ),
    ),
    Family(
        "st.bulk",
        "9.7.10.14",
        CLOBBERS,
        Syntax("{.$sem}{.$space}", "[a:$space], size:u64~0..16777216/8, value:u64=0", "8.6 sm_100"),
        Syntax("{.$sem}{.$space}", "[a:$space], size:u32~0..16777216/8, value:u64=0", "9.0 sm_100"),
        sem="weak",
        space="shared::cta",
    ),
)
