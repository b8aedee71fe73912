"""Where the table leaves the text of ISA 9.4 to follow ptxas. docs/ptx/ptxas-differences.md explains each entry."""

from typing import NamedTuple

from tests.ptx.table.isa.copies import FABRIC_RECEIVE, FABRIC_SEND, fabric
from tests.ptx.table.isa.matrices import GROUP, LAYOUT, collector
from tests.ptx.table.isa.memory import COMPLETE_TX, OF_32, OF_64
from tests.ptx.table.isa.notation import HINT, maybe, one


class Refusal(NamedTuple):
    """The ISA's spellings that match `regex` are refused. Replacing the match gives a legal one with like operands."""

    opcode: str
    regex: str
    replacement: str
    count: int


_SCOPE = r"\.(?:cta|cluster|gpu|sys)\b"

REFUSED = {
    "cvt from bf16 with .sat": Refusal("cvt", r"^(cvt.*)\.sat(\.\w+\.bf16)$", r"\1\2", 40),
    "cvt.rs with .pzo": Refusal("cvt", r"^(cvt\.rs.*)\.pzo", r"\1", 18),
    "mixed fma with no rounding": Refusal("fma", r"^fma((?:\.sat)?\.f32(?:x2)?\.b?f16)", r"fma.rn\1", 6),
    "set.ftz.f16 of a source that cannot flush": Refusal("set", r"^(set\..*)\.ftz(\.f16\.(?!f16|f32))", r"\1\2", 224),
    "a read-only load of b128": Refusal("ld", r"(\.b128)\.proxy::readonly", r"\1", 2),
    "membar.proxy.async with a space": Refusal("membar", r"^membar(\.proxy\.async\.)", r"fence\1", 3),
    "multimem with a scope alone": Refusal(
        "multimem", rf"^(multimem\.(?:ld_reduce|st|red))({_SCOPE})", r"\1.relaxed\2", 2080
    ),
    "multimem with an ordering alone": Refusal(
        "multimem", rf"^(multimem\.(?:ld_reduce|st|red)\.(?:relaxed|acquire|release))(?!{_SCOPE})", r"\1.sys", 1040
    ),
    "multimem min or max with .acc": Refusal("multimem", r"^(multimem.*\.(?:min|max))\.acc::f\d+", r"\1", 1792),
    "a 16-bit multicast mask with overridden sizes": Refusal(
        "cp", r"\.multicast::cluster(?:::16b)?(\..*override::global_dim)", r".multicast::cluster::32b\1", 840
    ),
}


def withdrawn():
    """Legal only in old versions, which the ISA's notes mention and its syntax does not."""
    yield "(div|rcp|sqrt|rsqrt|sin|cos|lg2|ex2).f32"
    yield "(div|sqrt|rsqrt|mad).f64"
    usual = one("m16n16k16 m8n32k16 m32n8k16")
    yield f"wmma.load(.a|.b).sync{LAYOUT}{usual}{{.global|.shared}}.f16"
    yield f"wmma(.load.c|.store.d).sync{LAYOUT}{usual}{{.global|.shared}}(.f16|.f32)"
    yield f"wmma.mma.sync{LAYOUT}{LAYOUT}{usual}(.f16|.f32)(.f16|.f32)"


def undocumented():
    """Outside the ISA's syntax, but ptxas takes them and their meaning is plain."""
    yield "mov.v2" + one(f"b16 u16 s16 {OF_32} {OF_64}")
    yield "mov.v4" + one(f"b16 u16 s16 {OF_32}")
    yield "fma.rn.oob.sat(.f16|.f16x2)"
    yield "set(.lo|.ls|.hi|.hs){.and|.or|.xor}(.f16|.bf16)(.u16|.u32|.u64)"
    yield "prefetch(.L2::evict_last|.L2::evict_normal)"
    for data in (one(f"{OF_32} {OF_64} b128"), ".v2" + one(f"{OF_32} {OF_64}"), ".v4" + one(OF_32)):
        yield f"st.async.cluster{{.shared::cluster}}{COMPLETE_TX}{data}"
    multicast = ".multicast::cluster::32b.b64"
    yield f"mbarrier(.expect_tx|.complete_tx){{.relaxed.cta|.relaxed.cluster}}{multicast}"
    orderings = maybe("relaxed.cta relaxed.cluster release.cta release.cluster")
    yield f"mbarrier(.arrive|.arrive_drop){{.expect_tx}}{orderings}{multicast}"
    lookup = ".kind::mxf8f6f4.block_scale.decompress::lut::b.scale_vec::1X"
    yield f"tcgen05.mma{GROUP}{lookup}{collector('a')}{collector('b')}"


def newer():
    """Later than the text that the generators restate. Only ptxas 13.5 and the `cuda::ptx` headers witness these."""
    yield "(sin|cos).approx.2pi.ftz.f32"
    yield "trace.mark{.cond}{.b32|.b64}"
    yield "cp.async.bulk.wait_group.sync_restrict::proxy::async"
    primary = one("L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged")
    yield f"createpolicy.range.fabric{primary}{{.L2::evict_first|.L2::evict_unchanged}}.b64"
    yield "fence.alias.sync_restrict::read.release.sys"
    yield "fence.proxy.alias(.acquire|.release).sys"
    yield "fence.proxy.async::generic.release.sync_restrict::shared::cluster::read(.cta|.cluster)"
    place = "{.global|.shared::cta}.b1024"
    yield f"tensormap(.query.alloc_class_large|.replace.tile.alloc_large|.replace.tile.alloc_small){place}"
    yield f"tensormap.replace.tile.global_address{one('alloc_large alloc_small alloc_same')}{place}.b64"
    yield from _newer_fabric()


def _newer_fabric():
    yield "fabric(.submit.commit_group|.wait.sync_restrict::read)"
    hinted = (each for each in fabric() if each.startswith(("fabric.try_get", "fabric.try_put", "fabric.try_red")))
    yield from (each.replace(".relaxed", ".L2::cache_hint.relaxed") for each in hinted)
    operations = {"and or xor": "b32 b64", "exch cas": "b32 b64 b128", "add min max": "u32 u64 f16x2 bf16x2"}
    for names, types in [*operations.items(), ("add", "f32 f64")]:
        signal = FABRIC_SEND.removeprefix("{.multimem}")
        yield f"fabric.try_atom.async{signal}{HINT}.relaxed.sys{one(names)}{one(types)}"
    for rank in range(1, 6):
        sizes = "{.override::global_dim}" if rank == 1 else "{.override::global_dim_stride}"
        view = f".{rank}d{{.tile}}{HINT}.override::global_address{sizes}.relaxed.sys"
        send = f"{FABRIC_SEND}{{.counted::bytes}}{view}"
        yield f"fabric.try_get.async.tensor{FABRIC_RECEIVE}{view}.b128"
        yield f"fabric.try_put.async.tensor{send}.b128"
        yield f"fabric.try_red.async.tensor{send}{one('and or xor add min max')}"


ADDED = (withdrawn, undocumented, newer)
