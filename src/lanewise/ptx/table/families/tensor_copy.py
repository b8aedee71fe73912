"""Copies through a tensor map, and changes to the map (ISA 9.7.10.28.5, 9.7.10.29 and 9.7.15.17)."""

from lanewise.ptx.table.families.copy import BULK_NEEDS, COMPLETE_TX, CTA_MASK, HINT, MULTICASTS, POLICY, REPORTS, RUBIN
from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import CLOBBERS, COLLECTIVE_CLOBBERS

DATACENTER = "8.6 sm_100f sm_110f"
EDITABLE_MAP = "8.3 sm_90a sm_100f sm_110f sm_120f"

DIMENSIONS = "1d 2d 3d 4d 5d"
LOAD_MODES = "tile tile::gather4 im2col im2col::w im2col::w::128"
STORE_MODES = "tile im2col_no_offs im2col_no_offs::w"
OVERRIDES = "{.$address}{.$attribute}"
ADDRESS = "override::global_address"
ATTRIBUTES = "override::global_dim override::global_dim_stride"

NEEDS = {
    **BULK_NEEDS,
    "mode=tile::gather4|im2col::w dst=shared::cta": "8.6 sm_100",
    "mode=tile::gather4|im2col::w dst!=shared::cta": DATACENTER,
    "mode=tile::scatter4|im2col::w::128": DATACENTER,
    "mode=im2col_no_offs::w": RUBIN,
    "cta_group": DATACENTER,
    "address": RUBIN,
    "priority": RUBIN,
}
NEVER = [
    "mode=tile::gather4|tile::scatter4 dim!=2d",
    "mode=im2col|im2col::w|im2col::w::128|im2col_no_offs|im2col_no_offs::w dim=1d|2d",
    "attribute !address",
    "attribute mode mode!=tile",
    "attribute multicast multicast!=multicast::cluster::32b",
    "attribute=override::global_dim dim!=1d",
    "attribute=override::global_dim_stride dim=1d",
]


def tensor(fields: Fields, base: str = "base:u64") -> str:
    """The bracket that names a box: the map, whatever overrides it, and the coordinates."""
    rank = int(fields["dim"][0])
    parts = ["@map:generic"]
    if "address" in fields:
        parts.append(base)
    if "attribute" in fields:
        parts.append(f"sizes:b8*{rank} wider")
    if "attribute" in fields and rank > 1:
        parts += [f"low_strides:b32*{rank - 1}", "high_strides:b16"]
    four_rows = fields.get("mode") in ("tile::gather4", "tile::scatter4")
    return f"[{', '.join(parts)}, coordinates:s32*{5 if four_rows else rank}]"


def _im2col(fields: Fields) -> str:
    offsets = int(fields["dim"][0]) - 2
    return f"offsets:u16*{offsets} if mode=im2col, halo_and_offset:u16*2 if mode=im2col::w|im2col::w::128"


def _load(fields: Fields) -> str:
    return f"[dst:$dst], {tensor(fields)}, [mbarrier:$dst], {_im2col(fields)}, {CTA_MASK}, {POLICY}"


def _store(fields: Fields) -> str:
    return f"{tensor(fields)}, [src:$src], {POLICY}"


def _touch(fields: Fields) -> str:
    return f"{tensor(fields)}, {_im2col(fields)}, {POLICY}"


def _tensor_family(name: str, section: str, *rows: Syntax) -> Family:
    return Family(
        name,
        section,
        CLOBBERS,
        *rows,
        needs=NEEDS,
        never=NEVER,
        dim=DIMENSIONS,
        hint=HINT,
        address=ADDRESS,
        attribute=ATTRIBUTES,
    )


def _replace(field: str, operands: str, type_name: str = "b32", need: str = "") -> Syntax:
    return Syntax(".$mode.$field{.$space}.b1024.$type", f"[map:$space], {operands}", need, field=field, type=type_name)


FAMILIES = (
    _tensor_family(
        "cp.async.bulk.tensor",
        "9.7.10.28.5.3",
        Syntax(
            ".$dim.$dst.$src{.$mode}.$completion{.$report}{.$multicast}{.$cta_group}{.$hint}" + OVERRIDES,
            _load,
            never=["multicast dst=shared::cta"],
            dst="shared::cta shared::cluster",
            src="global",
            mode=LOAD_MODES,
            completion=COMPLETE_TX,
            report=REPORTS,
            multicast=MULTICASTS,
            cta_group="cta_group::1 cta_group::2",
        ),
        Syntax(
            ".$dim.$dst.$src{.$mode}.$completion{.$hint}" + OVERRIDES,
            _store,
            dst="global",
            src="shared::cta",
            mode=f"{STORE_MODES} tile::scatter4",
            completion="bulk_group",
        ),
    ),
    _tensor_family(
        "cp.reduce.async.bulk.tensor",
        "9.7.10.28.5.4",
        Syntax(
            ".$dim.$dst.$src.$op{.$mode}.$completion{.$hint}" + OVERRIDES,
            _store,
            dst="global",
            src="shared::cta",
            op="add min max inc dec and or xor",
            mode=STORE_MODES,
            completion="bulk_group",
        ),
    ),
    _tensor_family(
        "cp.async.bulk.prefetch.tensor",
        "9.7.10.28.5.5",
        Syntax(
            ".$dim.L2.$src{.$mode}{.$hint}{.$priority}" + OVERRIDES,
            _touch,
            never=["hint priority"],
            src="global",
            mode=LOAD_MODES,
            priority="L2::evict_last",
        ),
    ),
    _tensor_family(
        "applypriority.async.bulk.tensor",
        "9.7.10.19",
        Syntax(
            ".$dim{.$src}.$completion{.$mode}.$priority" + OVERRIDES,
            _touch,
            src="global",
            completion="bulk_group",
            mode=LOAD_MODES,
            priority="L2::evict_normal",
        ),
    ),
    Family(
        "tensormap.replace",
        "9.7.10.29",
        CLOBBERS,
        Syntax(
            ".$mode.$field{.$allocation}{.$space}.b1024.$type",
            "[map:$space], value",
            field="global_address",
            allocation="alloc_small alloc_large alloc_same",
            type="b64",
        ),
        Syntax(".$mode.$allocation{.$space}.b1024", "[map:$space]", allocation="alloc_small alloc_large"),
        _replace("rank", "value~0..4"),
        _replace("box_dim global_dim element_stride", "axis:u32=0..4, value"),
        _replace("global_stride", "axis:u32=0..4, value", "b64"),
        _replace("elemtype", "value=0..15"),
        _replace("interleave_layout", "value=0..2"),
        _replace("swizzle_mode", "value=0..4"),
        _replace("fill_mode", "value=0..1"),
        _replace("swizzle_atomicity", "value=0..3", need="8.6 sm_100f sm_110f sm_120f"),
        need=EDITABLE_MAP,
        needs={"allocation": "9.5"},
        mode="tile",
        space="global shared::cta",
    ),
    Family(
        "tensormap.query",
        "9.7.10.30",
        CLOBBERS,
        Syntax(".alloc_class_large {.$space}.b1024", "out p:pred, [map:$space]", "9.5", space="global shared::cta"),
        need=EDITABLE_MAP,
    ),
    Family(
        "tensormap.cp_fenceproxy",
        "9.7.15.17",
        COLLECTIVE_CLOBBERS,
        Syntax(".$dst.$src.$kind.$sem.$scope.sync.aligned", "[dst:$dst], [src:$src], size:u32=128", "8.3 sm_90"),
        dst="global",
        src="shared::cta",
        kind="tensormap::generic",
        sem="release",
        scope="cta cluster gpu sys",
    ),
)
