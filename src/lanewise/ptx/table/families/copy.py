"""Asynchronous copies of a few bytes and in bulk (ISA 9.7.10.28)."""

from lanewise.ptx.table.families.memory import SCOPES
from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS

HINT = "L2::cache_hint"
POLICY = "policy:b64 if hint"
COMPLETE_TX = "mbarrier::complete_tx::bytes"
RUBIN = "9.4 sm_107f"

MULTICASTS = "multicast::cluster multicast::cluster::16b multicast::cluster::32b"
CTA_MASK = "cta_mask:b16 if multicast=multicast::cluster|multicast::cluster::16b, " + (
    "cta_mask:b32 if multicast=multicast::cluster::32b"
)
REPORTS = "mbarrier::report::disabled " + " ".join(
    f"mbarrier::report::validity::{pattern}"
    for pattern in (
        "per_16bytes::80000000",
        "per_16bytes::8000",
        "per_16bytes::80",
        "per_16bytes::8",
        "per_element::ff",
    )
)
BULK_NEEDS = {
    "": "8.0 sm_90",
    "dst=shared::cta": "8.6",
    "multicast=multicast::cluster::16b": "9.4",
    "multicast=multicast::cluster::32b": RUBIN,
    "report": RUBIN,
}

# A bulk copy is weak, or relaxed with a scope and the type `.b128`.
ORDERED = "{.$sem}{.$scope}.$dst.$src.$completion"
ORDERED_NEEDS = {"sem": "9.3", "cp_mask": "8.6 sm_100"}
HALF_ORDERED = ["sem=relaxed !scope", "sem=relaxed !type", "sem!=relaxed scope", "sem!=relaxed type"]
SIZE = "size:u32~0..4294967280/16"
BULK = f"[dst:$dst], [src:$src], {SIZE}"

TO_CLUSTER = {"and or xor": "b32", "add": "u32 s32 u64", "inc dec": "u32", "min max": "u32 s32"}
TO_GLOBAL = {
    "and or xor": "b32 b64",
    "add": "u32 s32 u64 f32 f64",
    "inc dec": "u32",
    "min max": "u32 s32 u64 s64 f16 bf16",
}


def _small(last_operand: str, need: str) -> Syntax:
    size = "size:u32=4|8|16 if cop=ca, size:u32=16 if cop=cg"
    return Syntax(
        ".$cop.$dst.$src{.$hint}{.$prefetch}", f"[dst:$dst], [src:$src], {size}{last_operand}, {POLICY}", need
    )


def _reduce(name: str, section: str, need: str, hint: str, *more: Syntax) -> Family:
    operands = f"{BULK}, {POLICY}"
    return Family(
        name,
        section,
        CLOBBERS,
        *(Syntax(ORDERED + hint + ".$op.$type", operands, op=op, type=types) for op, types in TO_GLOBAL.items()),
        Syntax(ORDERED + hint + ".$op.noftz.$type", operands, op="add", type="f16 bf16 f32", needs={"type=f32": "9.4"}),
        *more,
        need=need,
        needs={"sem": "9.3"},
        never=["sem !scope", "scope !sem"],
        sem="relaxed",
        scope=SCOPES,
        dst="global",
        src="shared::cta",
        completion="bulk_group",
        hint=HINT,
    )


FAMILIES = (
    Family(
        "cp.async",
        "9.7.10.28.3.1",
        CLOBBERS,
        _small(", src_size:u32?", ""),
        _small(", !ignore_src:pred register", "7.5"),
        need="7.0 sm_80",
        needs={"hint": "7.4", "prefetch": "7.4", "dst=shared::cta": "7.8"},
        cop="ca cg",
        dst="shared shared::cta",
        src="global",
        hint=HINT,
        prefetch="L2::64B L2::128B L2::256B",
    ),
    Family("cp.async.commit_group", "9.7.10.28.3.2", CLOBBERS, Syntax("", "", "7.0 sm_80")),
    Family("cp.async.wait_group", "9.7.10.28.3.3", CLOBBERS, Syntax("", "pending:u32=any", "7.0 sm_80")),
    Family("cp.async.wait_all", "9.7.10.28.3.3", CLOBBERS, Syntax("", "", "7.0 sm_80")),
    Family(
        "cp.async.bulk",
        "9.7.10.28.4.1",
        CLOBBERS,
        Syntax(
            ORDERED + "{.$report}{.$hint}{.ignore_oob}{.$type}",
            f"{BULK}, left:u32~0..15 if ignore_oob, right:u32~0..15 if ignore_oob, [mbarrier:$dst], {POLICY}",
            needs={"ignore_oob": "9.2"},
            never=["ignore_oob report report!=mbarrier::report::disabled"],
            dst="shared::cta",
        ),
        Syntax(
            ORDERED + "{.$report}{.$multicast}{.$hint}{.$type}",
            f"{BULK}, [mbarrier:$dst], {CTA_MASK}, {POLICY}",
            needs={"sem=relaxed": "sm_90a sm_100f sm_110f"},
            dst="shared::cluster",
        ),
        Syntax(
            ORDERED + "{.$type}",
            f"{BULK}, [mbarrier:$dst]",
            scope="cta cluster",
            dst="shared::cluster",
            src="shared::cta",
        ),
        Syntax(
            ORDERED + "{.$hint}{.cp_mask}{.$type}",
            f"{BULK}, {POLICY}, byte_mask:b16 if cp_mask",
            dst="global",
            src="shared::cta",
            completion="bulk_group",
        ),
        needs={**BULK_NEEDS, **ORDERED_NEEDS},
        never=HALF_ORDERED,
        sem="weak relaxed",
        scope=SCOPES,
        src="global",
        completion=COMPLETE_TX,
        report=REPORTS,
        multicast=MULTICASTS,
        hint=HINT,
        type="b128",
    ),
    _reduce(
        "cp.reduce.async.bulk",
        "9.7.10.28.4.2",
        "8.0 sm_90",
        "{.$hint}",
        *(
            Syntax(
                ORDERED + ".$op.$type",
                f"{BULK}, [mbarrier:$dst]",
                scope="cta cluster",
                dst="shared::cluster",
                completion=COMPLETE_TX,
                op=op,
                type=types,
            )
            for op, types in TO_CLUSTER.items()
        ),
    ),
    Family(
        "cp.async.bulk.prefetch",
        "9.7.10.28.4.3",
        CLOBBERS,
        Syntax(".L2.$src{.$hint}", f"[src:$src], {SIZE}, {POLICY}", "8.0 sm_90", hint=HINT),
        Syntax(".L2.$src.$priority", f"[src:$src], {SIZE}", RUBIN, priority="L2::evict_last"),
        src="global",
    ),
    Family(
        "multimem.cp.async.bulk",
        "9.7.10.28.4.4",
        CLOBBERS,
        Syntax(ORDERED + "{.cp_mask}{.$type}", f"{BULK}, byte_mask:b16 if cp_mask", "9.1 sm_90"),
        needs=ORDERED_NEEDS,
        never=HALF_ORDERED,
        sem="weak relaxed",
        scope=SCOPES,
        dst="global",
        src="shared::cta",
        completion="bulk_group",
        type="b128",
    ),
    _reduce("multimem.cp.reduce.async.bulk", "9.7.10.28.4.5", "9.1 sm_90", ""),
    Family("cp.async.bulk.commit_group", "9.7.10.28.6.1", CLOBBERS, Syntax("", "", "8.0 sm_90")),
    Family(
        "cp.async.bulk.wait_group",
        "9.7.10.28.6.2",
        CLOBBERS,
        Syntax("{.read}", "pending:u32=any", "8.0 sm_90"),
        Syntax(".$restrict", "pending:u32=any", "9.5 sm_90", restrict="sync_restrict::proxy::async"),
    ),
)
