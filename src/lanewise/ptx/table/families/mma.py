"""Matrix products of one warp, and the moves of their fragments (ISA 9.7.16.5 and 9.7.16.6)."""

from lanewise.ptx.table.families.fragments import dimensions, fragment
from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import COLLECTIVE, COLLECTIVE_CLOBBERS, Effects, Memory, Tier

FP8 = "e4m3 e5m2"
FP8_FP6_FP4 = f"{FP8} e3m2 e2m3 e2m1"
GEFORCE = "8.7 sm_120f"
BLACKWELL = "8.6 sm_100f sm_110f sm_120f"

LAYOUT = ".sync.aligned.$shape.$alayout.$blayout"
TYPES = ".$dtype.$atype.$btype.$ctype"
SCALED = ".$kind.block_scale{.$scale_vec}" + TYPES + ".$stype"

# The accumulators have one type, and so have the two inputs unless both are integers or small floats.
MIXED_ACCUMULATORS = ["dtype=f16 ctype=f32", "dtype=f32 ctype=f16"]
WRONG_SCALE = [
    "kind=kind::mxf8f6f4 scale_vec scale_vec!=scale_vec::1X",
    "kind=kind::mxf4 scale_vec scale_vec!=scale_vec::2X",
    "kind=kind::mxf4nvf4 scale_vec!=scale_vec::2X|scale_vec::4X",
    "stype=ue4m3 scale_vec!=scale_vec::4X",
]
SCALE_NEEDS = {"scale_vec=scale_vec::4X stype=ue8m0": "9.1"}


def _operands(fields: Fields) -> str:
    m, n, k = dimensions(fields)
    # The old m8n8k4 runs four products, each on eight threads.
    threads = 8 if fields["shape"] == "m8n8k4" and fields["atype"] == "f16" else 32
    if fields.get("kind") in ("kind::mxf4", "kind::mxf4nvf4"):
        k //= 2  # these kinds pack two FP4 values into the byte that the others give to one
    operands = [
        "out " + fragment("d", fields["dtype"], m * n, threads),
        fragment("a", fields["atype"], m * k // (2 if "sparse" in fields else 1), threads),
        fragment("b", fields["btype"], k * n, threads),
        fragment("c", fields["ctype"], m * n, threads),
    ]
    if "sparse" in fields:
        operands += ["metadata:b32", f"selector:u32=0..{_last_selector(fields)}"]
    if "block_scale" in fields:
        operands += ["scale_a:b32", "select_a:u16*2", "scale_b:b32", "select_b:u16*2"]
    return ", ".join(operands)


def _last_selector(fields: Fields) -> int:
    """One, two or all four threads of a quad hold the metadata, which leaves four, two or one choice."""
    k = dimensions(fields)[2]
    one_thread_k = {"tf32": 8, "f16": 16, "bf16": 16, "u4": 32, "s4": 32}.get(fields["atype"], 16)
    return max(4 * one_thread_k // k - 1, 0)


def _row(modifiers: str, need: str, shape: str, inputs: str, accumulators: str, **more: str) -> Syntax:
    types = {"dtype": accumulators, "atype": inputs, "btype": inputs, "ctype": accumulators}
    never = [*MIXED_ACCUMULATORS, *WRONG_SCALE]
    return Syntax(modifiers, _operands, need, needs=SCALE_NEEDS, never=never, shape=shape, **types, **more)


DENSE = LAYOUT + TYPES
DENSE_INTEGER = LAYOUT + "{.satfinite}" + TYPES
SPARSE = ".$sparse" + DENSE
SPARSE_INTEGER = ".$sparse" + DENSE_INTEGER
ORDERED = "sp::ordered_metadata"

FAMILIES = (
    Family(
        "mma",
        "9.7.16.5.14",
        Effects(Memory.PURE, convergent=True),
        Syntax(
            DENSE,
            _operands,
            "6.4 sm_70",
            never=["dtype=f16 ctype=f32"],
            shape="m8n8k4",
            alayout="row col",
            blayout="row col",
            dtype="f16 f32",
            atype="f16",
            btype="f16",
            ctype="f16 f32",
        ),
        _row(DENSE, "6.5 sm_75", "m16n8k8", "f16", "f16 f32"),
        _row(DENSE, "7.0 sm_80", "m16n8k16", "f16", "f16 f32"),
        _row(DENSE, "7.0 sm_80", "m16n8k8 m16n8k16", "bf16", "f32"),
        _row(DENSE, "7.0 sm_80", "m16n8k4 m16n8k8", "tf32", "f32"),
        _row(DENSE, "8.4 sm_89", "m16n8k32", FP8, "f32"),
        _row(DENSE, "8.7 sm_89", "m16n8k32", FP8, "f16"),
        _row(DENSE, "8.7 sm_89", "m16n8k16", FP8, "f16 f32"),
        _row(LAYOUT + ".$kind" + TYPES, BLACKWELL, "m16n8k32", FP8_FP6_FP4, "f16 f32", kind="kind::f8f6f4"),
        _row(LAYOUT + SCALED, GEFORCE, "m16n8k32", FP8_FP6_FP4, "f32", kind="kind::mxf8f6f4"),
        _row(LAYOUT + SCALED, GEFORCE, "m16n8k64", "e2m1", "f32", kind="kind::mxf4 kind::mxf4nvf4"),
        _row(DENSE + "{.$rnd}", "7.0 sm_80", "m8n8k4", "f64", "f64"),
        _row(DENSE + "{.$rnd}", "7.8 sm_90", "m16n8k4 m16n8k8 m16n8k16", "f64", "f64"),
        _row(DENSE_INTEGER, "6.5 sm_75", "m8n8k16", "u8 s8", "s32"),
        _row(DENSE_INTEGER, "7.0 sm_80", "m16n8k16 m16n8k32", "u8 s8", "s32"),
        _row(DENSE_INTEGER, "6.5 sm_75", "m8n8k32", "u4 s4", "s32"),
        _row(DENSE_INTEGER, "7.0 sm_80", "m16n8k32 m16n8k64", "u4 s4", "s32"),
        _row(DENSE + ".$op.popc", "7.0 sm_75", "m8n8k128", "b1", "s32"),
        _row(DENSE + ".$op.popc", "7.0 sm_80", "m16n8k128 m16n8k256", "b1", "s32"),
        _row(SPARSE, "7.1 sm_80", "m16n8k16 m16n8k32", "f16", "f16 f32"),
        _row(SPARSE, "7.1 sm_80", "m16n8k16 m16n8k32", "bf16", "f32"),
        _row(SPARSE, "7.1 sm_80", "m16n8k8 m16n8k16", "tf32", "f32"),
        _row(SPARSE, "8.4 sm_89", "m16n8k64", FP8, "f32"),
        _row(SPARSE_INTEGER, "7.1 sm_80", "m16n8k32 m16n8k64", "u8 s8", "s32"),
        _row(SPARSE_INTEGER, "7.1 sm_80", "m16n8k64 m16n8k128", "u4 s4", "s32"),
        _row(
            ".$sparse" + LAYOUT + ".$kind" + TYPES,
            BLACKWELL,
            "m16n8k64",
            FP8_FP6_FP4,
            "f16 f32",
            sparse=ORDERED,
            kind="kind::f8f6f4",
        ),
        _row(
            ".$sparse" + LAYOUT + SCALED, GEFORCE, "m16n8k64", FP8_FP6_FP4, "f32", sparse=ORDERED, kind="kind::mxf8f6f4"
        ),
        _row(
            ".$sparse" + LAYOUT + SCALED,
            "8.7 sm_120a sm_121a",
            "m16n8k128",
            "e2m1",
            "f32",
            sparse=ORDERED,
            kind="kind::mxf4 kind::mxf4nvf4",
        ),
        needs={
            "op=and": "7.1 sm_80",
            f"sparse={ORDERED}": "8.5",
            "atype=e3m2|e2m3|e2m1": GEFORCE,
            "btype=e3m2|e2m3|e2m1": GEFORCE,
            "kind dtype=f16": "8.7",
            "sparse kind dtype=f16": GEFORCE,
        },
        # LLVM 22 has no intrinsic with a rounding mode, and selects the other two groups on too few targets.
        tier={"kind": Tier.ASM, "rnd": Tier.ASM, "shape=m8n8k128": Tier.ASM, "": Tier.INTRINSIC},
        sparse=f"sp {ORDERED}",
        alayout="row",
        blayout="col",
        scale_vec="scale_vec::1X scale_vec::2X scale_vec::4X",
        stype="ue8m0 ue4m3",
        rnd="rn rz rm rp",
        op="xor and",
    ),
    Family(
        "ldmatrix",
        "9.7.16.5.15",
        COLLECTIVE_CLOBBERS,
        Syntax(
            ".sync.aligned.$shape.$num{.trans}{.$space}.$type",
            "out d:b32*$num, [a:$space]",
            "6.5 sm_75",
            shape="m8n8",
            type="b16",
        ),
        Syntax(
            ".sync.aligned.$shape.$num{.$space}.$type.$stored", "out d:b32*$num, [a:$space]", BLACKWELL, shape="m8n16"
        ),
        Syntax(
            ".sync.aligned.$shape.$num{.$space}.$type.$stored",
            "out d:b32*$num, [a:$space]",
            "9.4 sm_90a sm_100f sm_110f sm_120f",
            shape="m8n16",
            type="s8",
            stored="s4",
        ),
        Syntax(
            ".sync.aligned.$shape.$num.trans{.$space}.$type{.$stored}",
            "out d:b32*2 if num=x1, out d:b32*4 if num=x2, [a:$space]",
            BLACKWELL,
            never=["type=b8 stored", "type=b8x16 !stored"],
            shape="m16n16",
            num="x1 x2",
            type="b8 b8x16",
        ),
        needs={"space=shared::cta": "7.8"},
        num="x1 x2 x4",
        space="shared shared::cta",
        type="b8x16",
        stored="b6x16_p32 b4x16_p64",
    ),
    Family(
        "stmatrix",
        "9.7.16.5.16",
        COLLECTIVE_CLOBBERS,
        Syntax(".sync.aligned.$shape.$num{.trans}{.$space}.$type", "[a:$space], b:b32*$num", shape="m8n8", type="b16"),
        Syntax(
            ".sync.aligned.$shape.$num.trans{.$space}.$type",
            "[a:$space], b:b32*$num",
            BLACKWELL,
            shape="m16n8",
            type="b8",
        ),
        need="7.8 sm_90",
        num="x1 x2 x4",
        space="shared shared::cta",
    ),
    Family(
        "movmatrix",
        "9.7.16.5.17",
        COLLECTIVE,
        Syntax(".sync.aligned.$shape.trans.$type", "out d:b32, a:b32 register", "7.8 sm_75", shape="m8n8", type="b16"),
    ),
)
