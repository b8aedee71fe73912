"""Loads and stores (ISA 9.7.10.8 to 9.7.10.11)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS, Tier

TYPES = "b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f32 f64"
SHARED = "shared shared::cta shared::cluster"
SCOPES = "cta cluster gpu sys"

VALUES = {
    "type": TYPES,
    "vec": "v2 v4 v8",
    "scope": SCOPES,
    "l1": "L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate",
    "l2": "L2::evict_normal L2::evict_first L2::evict_last",
    "hint": "L2::cache_hint",
    "prefetch": "L2::64B L2::128B L2::256B",
}

# What the modifiers that many memory instructions share need.
COMMON_NEEDS = {
    "space=shared::cta": "7.8",
    "space=shared::cluster": "7.8 sm_90",
    "scope=cluster": "7.8 sm_90",
    "hint": "7.4 sm_80",
    "type=b128": "8.3 sm_70",
    "type=b128 scope=sys": "8.4",
}
NEEDS = {
    **COMMON_NEEDS,
    "!space": "2.0 sm_20",
    "space=param::entry": "8.3",
    "space=param::func": "8.3",
    "sem=weak|relaxed|acquire|release": "6.0 sm_70",
    "sem=volatile": "1.1",
    "sem=volatile space=local": "9.1",
    "mmio": "8.2 sm_70",
    "mmio sem!=relaxed": "9.3 sm_75",
    "cop": "2.0 sm_20",
    "l1": "7.4 sm_70",
    "prefetch": "7.4 sm_75",
    "prefetch=L2::256B": "sm_80",
    "type=f64": "sm_13",
    "vec=v8": "8.8 sm_100",
    "vec=v4 type=b64|u64|s64|f64": "8.8 sm_100",
}
NEVER = [
    "vec type=b128",
    # 256-bit accesses are global, and they alone take an L2 priority.
    "vec=v8 type!=b32|u32|s32|f32",
    "vec=v8 space space!=global",
    "vec=v4 type=b64|u64|s64|f64 space space!=global",
    "l2 vec!=v4|v8",
    "l2 vec=v4 type!=b64|u64|s64|f64",
    # Cache controls are for global memory, and a cache operator excludes the priorities.
    *(f"{field} space space!=global" for field in ("l1", "l2", "hint", "prefetch")),
    "cop l1",
    "cop l2",
]

# LLVM can say a load or store with no ordering and no cache control.
PLAIN = "!sem !cop !l1 !l2 !hint !prefetch !nc !proxy type!=b128 vec!=v8"
TIER = {f"{PLAIN} space=global|shared|local": Tier.CORE, f"{PLAIN} !space": Tier.CORE, "": Tier.ASM}

LOAD = "out d*$vec wider sink, [a:$space], policy:b64 if hint"
STORE = "[a:$space], b*$vec wider sink, policy:b64 if hint"

FAMILIES = (
    Family(
        "ld",
        "9.7.10.8",
        CLOBBERS,
        Syntax(
            "{.$sem}{.$space}{.$cop}{.$l1}{.$l2}{.$hint}{.$prefetch}{.$vec}.$type",
            LOAD,
            sem="weak",
            space=f"const global local param param::entry param::func {SHARED}",
            cop="ca cg cs lu cv",
        ),
        Syntax(".$sem{.$space}{.$prefetch}{.$vec}.$type", LOAD, sem="volatile", space=f"global local {SHARED}"),
        Syntax(
            ".$sem.$scope{.$space}{.$l1}{.$l2}{.$hint}{.$prefetch}{.$vec}.$type",
            LOAD,
            sem="relaxed acquire",
            space=f"global {SHARED}",
        ),
        Syntax(".mmio.$sem.$scope{.$space}.$type", LOAD, sem="relaxed acquire", scope="sys", space="global"),
        Syntax(
            ".$space{.$cop}.nc{.$l1}{.$l2}{.$hint}{.$prefetch}{.$vec}.$type",
            LOAD,
            "3.1 sm_32",
            space="global",
            cop="ca cg cs",
        ),
        Syntax(
            "{.$space}.$type.$proxy", LOAD, "9.4 sm_90", never=["type=b128"], space="global", proxy="proxy::readonly"
        ),
        needs=NEEDS,
        never=NEVER,
        tier=TIER,
        strict=True,
        **VALUES,
    ),
    Family(
        "ldu",
        "9.7.10.10",
        CLOBBERS,
        Syntax(
            "{.$space}{.$vec}.$type",
            "out d*$vec wider, [a:$space]",
            "2.0 sm_20",
            space="global",
            vec="v2 v4",
            type=TYPES,
        ),
        needs=NEEDS,
        never=["vec type=b128", "vec=v4 type=b64|u64|s64|f64"],
    ),
    Family(
        "st",
        "9.7.10.11",
        CLOBBERS,
        Syntax(
            "{.$sem}{.$space}{.$cop}{.$l1}{.$l2}{.$hint}{.$vec}.$type",
            STORE,
            sem="weak",
            space=f"global local param param::func {SHARED}",
            cop="wb cg cs wt",
        ),
        Syntax(".$sem{.$space}{.$vec}.$type", STORE, sem="volatile", space=f"global local {SHARED}"),
        Syntax(
            ".$sem.$scope{.$space}{.$l1}{.$l2}{.$hint}{.$vec}.$type",
            STORE,
            sem="relaxed release",
            space=f"global {SHARED}",
        ),
        Syntax(".mmio.$sem.$scope{.$space}.$type", STORE, sem="relaxed release", scope="sys", space="global"),
        needs={**NEEDS, "space=param|param::func": "2.0 sm_20"},
        never=NEVER,
        tier=TIER,
        strict=True,
        **VALUES,
    ),
)
