"""Prefetches and cache policies (ISA 9.7.10.16 to 9.7.10.21)."""

from lanewise.ptx.table.families.copy import SIZE
from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS, OBSERVABLE, PURE

PRIORITIES = "7.4 sm_80"

FAMILIES = (
    Family(
        "prefetch",
        "9.7.10.16",
        OBSERVABLE,
        Syntax("{.$space}.$level", "[a:$space]", "2.0 sm_20", space="global local", level="L1 L2"),
        Syntax("{.$space}.$level", "[a:$space]", PRIORITIES, space="global", level="L2::evict_last L2::evict_normal"),
        Syntax("{.$space}.$level.valid_addr", "[a:$space]", "9.4 sm_90", space="global", level="L1::32B"),
        Syntax("{.$space}.tensormap", "[a:$space]", "8.0 sm_90", space="const param"),
    ),
    Family("prefetchu", "9.7.10.16", OBSERVABLE, Syntax(".$level", "[a:generic]", "2.0 sm_20", level="L1")),
    Family(
        "applypriority",
        "9.7.10.17",
        OBSERVABLE,
        Syntax("{.$space}.$level", "[a:$space], size:u32=128", PRIORITIES, space="global", level="L2::evict_normal"),
    ),
    Family(
        "applypriority.async.bulk",
        "9.7.10.18",
        CLOBBERS,
        Syntax("{.$space}.bulk_group.$level", f"[a:$space], {SIZE}", "9.4 sm_107f"),
        space="global",
        level="L2::evict_normal",
    ),
    Family(
        "discard",
        "9.7.10.20",
        CLOBBERS,
        Syntax("{.$space}.$level", "[a:$space], size:u32=128", PRIORITIES, space="global", level="L2"),
    ),
    Family(
        "createpolicy",
        "9.7.10.21",
        PURE,
        Syntax(
            ".range {.$space}.$primary{.$secondary}.$type",
            "out policy, [a:$space], primary_size:u32, total_size:u32",
            space="global",
        ),
        Syntax(
            ".range.fabric .$primary{.$secondary}.$type",
            "out policy, [endpoint:u32, offset:u64], primary_size:u32, total_size:u32",
            "9.4 sm_100",
        ),
        Syntax(".fractional .$primary{.$secondary}.$type", "out policy, fraction:f32?"),
        Syntax(".cvt .L2.$type", "out policy, property"),
        need=PRIORITIES,
        primary="L2::evict_last L2::evict_normal L2::evict_first L2::evict_unchanged",
        secondary="L2::evict_first L2::evict_unchanged",
        type="b64",
    ),
)
