"""ISA 9.7.10.28, 9.7.10.29 and 9.7.11: asynchronous, bulk and tensor copies, tensor maps and the fabric."""

from tests.ptx.table.isa.memory import COMPLETE_TX, PREFETCH, REDUCTIONS
from tests.ptx.table.isa.notation import HINT, SCOPE, maybe, one

_VALIDITY = [f"per_16bytes::{bits}" for bits in ("80000000", "8000", "80", "8")] + ["per_element::ff"]
REPORT = maybe(" ".join(["mbarrier::report::disabled", *(f"mbarrier::report::validity::{v}" for v in _VALIDITY)]))
MULTICAST = maybe("multicast::cluster multicast::cluster::16b multicast::cluster::32b")
TO_GLOBAL = ".global.shared::cta.bulk_group"
ANY_ORDER = maybe("relaxed.cta relaxed.cluster relaxed.gpu relaxed.sys")


def small_copies():
    yield f"cp.async(.ca|.cg)(.shared|.shared::cta).global{HINT}{PREFETCH}"
    yield "cp.async(.commit_group|.wait_group|.wait_all)"


def bulk_copies():
    def orderings(opcode, rest, scope=SCOPE):
        return f"{opcode}{{.weak}}{rest}", f"{opcode}.relaxed{scope}{rest}.b128"

    copy = "cp.async.bulk"
    yield from orderings(copy, f".shared::cta.global{COMPLETE_TX}{REPORT}{HINT}")
    yield from orderings(copy, f".shared::cta.global{COMPLETE_TX}{{.mbarrier::report::disabled}}{HINT}.ignore_oob")
    yield from orderings(copy, f".shared::cluster.global{COMPLETE_TX}{REPORT}{MULTICAST}{HINT}")
    yield from orderings(copy, f".shared::cluster.shared::cta{COMPLETE_TX}", "(.cta|.cluster)")
    yield from orderings(copy, f"{TO_GLOBAL}{HINT}{{.cp_mask}}")
    yield from orderings(f"multimem.{copy}", f"{TO_GLOBAL}{{.cp_mask}}")
    yield "cp.async.bulk.prefetch.L2.global{.L2::cache_hint|.L2::evict_last}"
    yield "cp.async.bulk(.commit_group|.wait_group|.wait_group.read)"
    yield "applypriority.async.bulk{.global}.bulk_group.L2::evict_normal"


def bulk_reductions():
    between_blocks = f"cp.reduce.async.bulk{{.relaxed.cta|.relaxed.cluster}}.shared::cluster.shared::cta{COMPLETE_TX}"
    for names, types in {"and or xor": "b32", "add": "u32 s32 u64", "inc dec": "u32", "min max": "u32 s32"}.items():
        yield between_blocks + one(names) + one(types)
    floats = [("add", "f32 f64"), ("add.noftz", "f16 bf16 f32"), ("min max", "f16 bf16")]
    for names, types in [*REDUCTIONS.items(), *floats]:
        yield f"cp.reduce.async.bulk{ANY_ORDER}{TO_GLOBAL}{HINT}{one(names)}{one(types)}"
        yield f"multimem.cp.reduce.async.bulk{ANY_ORDER}{TO_GLOBAL}{one(names)}{one(types)}"


def _views(four_rows, unrolled):
    """Each rank with the modes that it has, and the properties of the tensor map that these may override."""
    address = "{.override::global_address}"
    for rank in range(1, 6):
        attribute = ".override::global_dim" if rank == 1 else ".override::global_dim_stride"
        yield f".{rank}d", "{.tile}", maybe(f"override::global_address override::global_address{attribute}")
        if rank == 2 and four_rows:
            yield ".2d", f".{four_rows}", address
        if rank >= 3:
            yield f".{rank}d", one(unrolled), address


def tensor_copies():
    for rank, mode, overrides in _views("tile::gather4", "im2col im2col::w im2col::w::128"):
        for space, multicast in ((".shared::cta", ""), (".shared::cluster", MULTICAST)):
            signal = f"{COMPLETE_TX}{REPORT}{multicast}{{.cta_group::1|.cta_group::2}}"
            yield f"cp.async.bulk.tensor{rank}{space}.global{mode}{signal}{HINT}{overrides}"
        yield f"cp.async.bulk.prefetch.tensor{rank}.L2.global{mode}{{.L2::cache_hint|.L2::evict_last}}{overrides}"
        yield f"applypriority.async.bulk.tensor{rank}{{.global}}{mode}.bulk_group.L2::evict_normal{overrides}"
    for rank, mode, overrides in _views("tile::scatter4", "im2col_no_offs im2col_no_offs::w"):
        yield f"cp.async.bulk.tensor{rank}.global.shared::cta{mode}.bulk_group{HINT}{overrides}"
    operation = one("add min max inc dec and or xor")
    for rank, mode, overrides in _views(None, "im2col_no_offs im2col_no_offs::w"):
        yield f"cp.reduce.async.bulk.tensor{rank}.global.shared::cta{operation}{mode}.bulk_group{HINT}{overrides}"


def tensor_maps():
    place = "{.global|.shared::cta}.b1024"
    words = "rank box_dim global_dim element_stride elemtype interleave_layout swizzle_mode swizzle_atomicity fill_mode"
    yield f"tensormap.replace.tile{one(words)}{place}.b32"
    yield f"tensormap.replace.tile(.global_address|.global_stride){place}.b64"
    yield f"tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release{SCOPE}.sync.aligned"


FABRIC_RECEIVE = f".shared::cta{COMPLETE_TX}.mbarrier::report::fabric"
FABRIC_SEND = "{.multimem}.shared::cta.mbarrier::complete_tx::16B.mbarrier::report::fabric"
FABRIC_REDUCTIONS = {
    "and or xor": "b32 b64",
    "min max": "u32 s32 u64 s64 f16 bf16",
    "add": "u32 u64 f16 bf16 f32",
}


def fabric():
    yield f"fabric.try_get.async{FABRIC_RECEIVE}.relaxed.sys.b128"
    yield f"fabric.try_put.async{FABRIC_SEND}{{.counted::bytes|.cp_mask}}.relaxed.sys.b128"
    for names, types in [*FABRIC_REDUCTIONS.items(), ("add", "f64")]:
        yield f"fabric.try_red.async{FABRIC_SEND}{{.counted::bytes}}.relaxed.sys{one(names)}{one(types)}"
    for names, types in [
        *FABRIC_REDUCTIONS.items(),
        ("min max add.acc::f16", "e4m3 e5m2"),
        ("add.acc::f32", "f16 bf16"),
    ]:
        yield f"fabric.try_pullred.async.multimem{FABRIC_RECEIVE}.relaxed.sys{one(names)}{one(types)}.sync"
    yield "fabric.submit{.op_restrict::fetching}"
    yield "fabric.wait.sync_restrict::reads"


GENERATORS = (small_copies, bulk_copies, bulk_reductions, tensor_copies, tensor_maps, fabric)
