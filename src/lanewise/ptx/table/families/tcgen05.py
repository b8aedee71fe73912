"""Tensor memory, and the matrix products that use it (ISA 9.7.18)."""

import math
from functools import partial

from lanewise.ptx.table.families.copy import CTA_MASK, MULTICASTS, RUBIN
from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import CLOBBERS, COLLECTIVE_CLOBBERS, Effects

DATACENTER = "8.6 sm_100f sm_110f"
EXACT_TARGETS = "sm_100a sm_103a sm_107a sm_110a"
SHAPES = "16x64b 16x128b 16x256b 32x32b 16x32bx2"
REPEATS = "x1 x2 x4 x8 x16 x32 x64 x128"
TOO_MANY_REGISTERS = ["shape=16x128b num=x128", "shape=16x256b num=x64|x128"]
COLUMNS = "columns:u32~32|64|128|256|512 if !exclusive, columns:u32~32..1024/32 if exclusive"
HALF_SPLIT = "half_offset:u32=any if shape=16x32bx2"


def _family(name: str, section: str, effects: Effects, *rows: Syntax, needs: dict[str, str] | None = None) -> Family:
    return Family(
        f"tcgen05.{name}", section, effects, *rows, need=DATACENTER, needs=needs, cta_group="cta_group::1 cta_group::2"
    )


def _registers(fields: Fields) -> int:
    return int(fields["num"][1:]) * {"16x128b": 2, "16x256b": 4}.get(fields["shape"], 1)


def _load(fields: Fields) -> str:
    return f"out d:b32*{_registers(fields)}, out reduced if red, [a:tmem], {HALF_SPLIT}"


def _load_compressed(fields: Fields) -> str:
    count = _registers(fields)
    return f"out metadata:b32*{math.ceil(count / 32)}, out d:b32*{count // 2}, out reduced if red, [a:tmem]"


def _store(fields: Fields) -> str:
    return f"[a:tmem], {HALF_SPLIT}, b:b32*{_registers(fields)}"


def _collectors(*buffers: str) -> str:
    return " ".join(
        f"collector::{buffer}::{use}" for buffer in buffers for use in ("fill", "use", "lastuse", "discard")
    )


def _product(fields: Fields, *, a: str, tail: str) -> str:
    lanes = 4 if fields["cta_group"] == "cta_group::1" else 8
    tail = tail.replace("LANES", f"disabled_lanes:b32*{lanes}")
    return f"[d:tmem], {a}, b_desc:b64, [metadata:tmem] if sp, [table:tmem] if decompress, idesc:b32, {tail}"


def _products(modifiers: str, tail: str, need: str = "", *, never: tuple[str, ...] = (), **values: str) -> list[Syntax]:
    """Matrix A comes from shared memory or from tensor memory, and only there can it be shifted."""
    values = {
        "collector_a": _collectors("a"),
        "collector_b": _collectors("b"),
        "decompress": "decompress::lut::b",
        **values,
    }
    never += (
        "ashift collector_a=collector::a::fill|collector::a::use",
        "decompress sp",
        "decompress ashift",
        "decompress kind!=kind::f8f6f4|kind::mxf8f6f4",
        "collector_b kind=kind::i8",
    )
    return [
        Syntax(modifiers, partial(_product, a=a, tail=tail), need, needs=None, never=(*never, *rule), **values)
        for a, rule in (("a_desc:b64", ["ashift"]), ("[a:tmem]", []))
    ]


PLAIN = "{.sp}.$cta_group.$kind{.$decompress}{.ashift}{.$collector_a}{.$collector_b}"
KINDS = "kind::f16 kind::tf32 kind::f8f6f4 kind::i8 kind::ti16"
KIND_NEEDS = {"kind=kind::i8": "sm_100a sm_110a", "kind=kind::ti16": RUBIN}

FAMILIES = (
    _family(
        "alloc",
        "9.7.18.7.1",
        COLLECTIVE_CLOBBERS,
        Syntax(
            "{.exclusive}.$cta_group.sync.aligned{.$space}.$type",
            f"[dst:$space], {COLUMNS}",
            space="shared::cta",
            type="b32",
        ),
        needs={"exclusive": "9.4"},
    ),
    _family(
        "dealloc",
        "9.7.18.7.1",
        COLLECTIVE_CLOBBERS,
        Syntax("{.exclusive}.$cta_group.sync.aligned.$type", f"address, {COLUMNS}", type="b32"),
        needs={"exclusive": "9.4"},
    ),
    _family("relinquish_alloc_permit", "9.7.18.7.1", COLLECTIVE_CLOBBERS, Syntax(".$cta_group.sync.aligned")),
    _family(
        "ld",
        "9.7.18.8.3",
        COLLECTIVE_CLOBBERS,
        Syntax(
            ".sync.aligned.$shape.$num{.$pack}.$type",
            _load,
            never=TOO_MANY_REGISTERS,
            shape=SHAPES,
            num=REPEATS,
            pack="pack::16b",
            type="b32",
        ),
        Syntax(
            ".red .sync.aligned.$shape.$num.$op{.abs}{.NaN}.$type",
            _load,
            "8.8 sm_103f sm_110f",
            never=["num=x1", "abs type!=f32", "NaN type!=f32"],
            shape="32x32b 16x32bx2",
            num=REPEATS,
            op="min max",
            type="f32 u32 s32",
        ),
        Syntax(
            "{.red}.spcompress .sync.aligned.$shape.$num.$op.$factor{.abs}{.NaN}.$type.$index",
            _load_compressed,
            "9.4 sm_107a",
            never=["num=x1|x2", "NaN !red"],
            shape="32x32b",
            num=REPEATS,
            op="min max",
            factor="sp::2:4",
            type="f32",
            index="b2",
        ),
    ),
    _family(
        "st",
        "9.7.18.8.4",
        COLLECTIVE_CLOBBERS,
        Syntax(
            ".sync.aligned.$shape.$num{.$unpack}.$type",
            _store,
            never=TOO_MANY_REGISTERS,
            shape=SHAPES,
            num=REPEATS,
            unpack="unpack::16b",
            type="b32",
        ),
    ),
    _family("wait::ld", "9.7.18.8.5", COLLECTIVE_CLOBBERS, Syntax(".sync.aligned")),
    _family("wait::st", "9.7.18.8.5", COLLECTIVE_CLOBBERS, Syntax(".sync.aligned")),
    _family(
        "cp",
        "9.7.18.9.2",
        CLOBBERS,
        Syntax(
            ".$cta_group.$shape{.$multicast}{.$type}{.$stored}",
            "[dst:tmem], src_desc:b64",
            never=[
                "type !stored",
                "stored !type",
                "shape=128x256b|4x256b|128x128b multicast",
                "shape=64x128b multicast!=warpx2::02_13|warpx2::01_23",
                "shape=32x128b multicast!=warpx4",
            ],
            shape="128x256b 4x256b 128x128b 64x128b 32x128b",
            multicast="warpx2::02_13 warpx2::01_23 warpx4",
            type="b8x16",
            stored="b6x16_p32 b4x16_p64",
        ),
    ),
    _family("shift", "9.7.18.9.3", CLOBBERS, Syntax(".$cta_group.down", "[a:tmem]", EXACT_TARGETS)),
    _family(
        "mma",
        "9.7.18.10.10.1",
        CLOBBERS,
        *_products(PLAIN, "LANES?, accumulate:pred", kind=KINDS),
        *_products(PLAIN, "LANES?, accumulate:pred, scale_d:u32=0..15", "sm_100f", kind="kind::f16 kind::tf32"),
        *_products(
            "{.sp}.$cta_group.$kind.block_scale{.$decompress}{.$scale_vec}{.$collector_a}{.$collector_b}",
            "[scale_a:tmem], [scale_b:tmem], accumulate:pred",
            never=(
                "kind=kind::mxf8f6f4 scale_vec scale_vec!=scale_vec::1X|block32",
                "kind=kind::mxf4 scale_vec scale_vec!=scale_vec::2X|block32",
                "kind=kind::mxf4nvf4 scale_vec!=scale_vec::2X|scale_vec::4X|block16|block32",
            ),
            kind="kind::mxf8f6f4 kind::mxf4 kind::mxf4nvf4",
            scale_vec="scale_vec::1X scale_vec::2X scale_vec::4X block16 block32",
        ),
        needs={
            **KIND_NEEDS,
            "kind=kind::mxf4nvf4": "8.7",
            "kind=kind::mxf4|kind::mxf4nvf4 sp": EXACT_TARGETS,
            "scale_vec=scale_vec::1X|scale_vec::2X|scale_vec::4X": EXACT_TARGETS,
            "scale_vec=block16|block32": "8.8",
            "decompress": RUBIN,
            "collector_b": RUBIN,
        },
    ),
    _family(
        "mma.ws",
        "9.7.18.10.10.3",
        CLOBBERS,
        *_products(
            "{.sp}.$cta_group.$kind{.$collector}",
            "accumulate:pred, zero_columns_desc:b64?",
            cta_group="cta_group::1",
            kind=KINDS,
            collector=_collectors("b0", "b1", "b2", "b3"),
        ),
        needs=KIND_NEEDS,
    ),
    _family("fence::before_thread_sync", "9.7.18.11.1", CLOBBERS, Syntax("")),
    _family("fence::after_thread_sync", "9.7.18.11.1", CLOBBERS, Syntax("")),
    _family(
        "commit",
        "9.7.18.12.1",
        CLOBBERS,
        Syntax(
            ".$cta_group.$completion{.$restrict}{.$space}{.$multicast}.$type",
            f"[mbarrier:$space], {CTA_MASK}",
            completion="mbarrier::arrive::one",
            restrict="sync_restrict::shared::read::mma::a",
            space="shared::cluster",
            multicast=MULTICASTS,
            type="b64",
        ),
        needs={
            "restrict": RUBIN,
            "multicast=multicast::cluster::16b": "9.4",
            "multicast=multicast::cluster::32b": RUBIN,
        },
    ),
)
