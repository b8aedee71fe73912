"""Copies and reductions across the fabric that joins GPUs (ISA 9.7.11)."""

from lanewise.ptx.table.families import tensor_copy
from lanewise.ptx.table.families.copy import COMPLETE_TX, HINT, POLICY, RUBIN
from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import CLOBBERS, COLLECTIVE_CLOBBERS, Effects

FABRIC = "9.3 sm_100"
SMALL_FLOATS = "sm_100f sm_110f sm_120f"

REPORTING = ".$space.$completion.$report"
ORDERING = ".$sem.$scope"
TENSOR = ".$dim.$space{.$mode}.$completion.$report"
OVERRIDES = "{.$hint}.$address{.$attribute}"

HANDLE = "[endpoint:u32, offset:u64]"
SEND = f"{HANDLE} if !counted, [endpoint:u32, offset:u64, counter:u64] if counted, [src:$space], size:u32"
MBARRIER = "[mbarrier:$space]"
BITWISE = {"and xor or": "b32 b64"}
EXTREMES = {"min max": "u32 s32 u64 s64 f16 bf16"}


def _receive_tensor(fields: Fields) -> str:
    return f"[dst:$space], {tensor_copy.tensor(fields, 'endpoint:u32, offset:u64')}, {MBARRIER}, {POLICY}"


def _send_tensor(fields: Fields) -> str:
    handle = "endpoint:u32, offset:u64" + ", counter:u64" * ("counted" in fields)
    return f"{tensor_copy.tensor(fields, handle)}, [src:$space], size:u32, {MBARRIER}, {POLICY}"


def _transfer(name: str, section: str, *rows: Syntax, effects: Effects = CLOBBERS) -> Family:
    receives = "get" in name or "pullred" in name
    return Family(
        name,
        section,
        effects,
        *rows,
        need=FABRIC,
        needs={"hint": "9.4", "dim": RUBIN},
        never=tensor_copy.NEVER,
        space="shared::cta",
        completion=COMPLETE_TX if receives else "mbarrier::complete_tx::16B",
        report="mbarrier::report::fabric",
        counted="counted::bytes",
        hint=HINT,
        sem="relaxed",
        scope="sys",
        type="b128",
        dim=tensor_copy.DIMENSIONS,
        mode="tile",
        address=tensor_copy.ADDRESS,
        attribute=tensor_copy.ATTRIBUTES,
    )


def _pull(op: str, types: str, need: str = "", acc: str = "") -> Syntax:
    return Syntax(
        ".multimem" + REPORTING + ORDERING + ".$op" + ".$acc" * bool(acc) + ".$type.sync",
        f"[dst:$space], {HANDLE}, size:u32, {MBARRIER}, membermask:u32=4294967295",
        need,
        op=op,
        acc=acc,
        type=types,
    )


FAMILIES = (
    _transfer(
        "fabric.try_get.async",
        "9.7.11.5.1",
        Syntax(REPORTING + "{.$hint}" + ORDERING + ".$type", f"[dst:$space], {HANDLE}, size:u32, {MBARRIER}, {POLICY}"),
    ),
    _transfer(
        "fabric.try_put.async",
        "9.7.11.5.2",
        Syntax(
            "{.multimem}" + REPORTING + "{.$counted}{.$hint}{.cp_mask}" + ORDERING + ".$type",
            f"{SEND}, {MBARRIER}, byte_mask:b16 if cp_mask, {POLICY}",
            never=["counted cp_mask"],
        ),
    ),
    _transfer(
        "fabric.try_red.async",
        "9.7.11.5.3",
        *(
            Syntax(
                "{.multimem}" + REPORTING + "{.$counted}{.$hint}" + ORDERING + ".$op.$type",
                f"{SEND}, {MBARRIER}, {POLICY}",
                op=op,
                type=types,
            )
            for op, types in {**BITWISE, **EXTREMES, "add": "u32 u64 f16 bf16 f32 f64"}.items()
        ),
    ),
    _transfer(
        "fabric.try_pullred.async",
        "9.7.11.5.4",
        *(_pull(op, types) for op, types in {**BITWISE, **EXTREMES, "add": "u32 u64 f16 bf16 f32"}.items()),
        _pull("min max", "e4m3 e5m2", SMALL_FLOATS),
        _pull("add", "e4m3 e5m2", SMALL_FLOATS, acc="acc::f16"),
        _pull("add", "f16 bf16", SMALL_FLOATS, acc="acc::f32"),
        effects=COLLECTIVE_CLOBBERS,
    ),
    Family(
        "fabric.submit",
        "9.7.11.5.5",
        CLOBBERS,
        Syntax("{.$restrict}", "", FABRIC, restrict="op_restrict::fetching"),
        Syntax(".commit_group", "", "9.5 sm_100"),
    ),
    Family(
        "fabric.wait",
        "9.7.11.5.6",
        CLOBBERS,
        Syntax(".$restrict", "", FABRIC, restrict="sync_restrict::reads"),
        Syntax(".$restrict", "pending:u32=any", "9.5 sm_100", restrict="sync_restrict::read"),
    ),
    _transfer(
        "fabric.try_get.async.tensor",
        "9.7.11.5.7",
        Syntax(TENSOR + OVERRIDES + ORDERING + ".$type", _receive_tensor),
    ),
    _transfer(
        "fabric.try_put.async.tensor",
        "9.7.11.5.8",
        Syntax("{.multimem}" + TENSOR + "{.$counted}" + OVERRIDES + ORDERING + ".$type", _send_tensor),
    ),
    _transfer(
        "fabric.try_red.async.tensor",
        "9.7.11.5.9",
        Syntax(
            "{.multimem}" + TENSOR + "{.$counted}" + OVERRIDES + ORDERING + ".$op",
            _send_tensor,
            op="and xor or add min max",
        ),
    ),
    _transfer(
        "fabric.try_atom.async",
        "9.7.11.5.10",
        *(
            Syntax(
                REPORTING + "{.$hint}" + ORDERING + ".$op.$type",
                f"{HANDLE}, [dst:$space], [src:$space], {MBARRIER}, {POLICY}",
                "9.4",
                op=op,
                type=types,
            )
            for op, types in {
                **BITWISE,
                "exch cas": "b32 b64 b128",
                "min max": "u32 u64 f16x2 bf16x2",
                "add": "u32 u64 f16x2 bf16x2 f32 f64",
            }.items()
        ),
    ),
)
