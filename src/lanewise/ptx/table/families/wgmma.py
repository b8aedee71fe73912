"""Asynchronous matrix products of four warps (ISA 9.7.17)."""

from functools import partial

from lanewise.ptx.table.families.fragments import dimensions, fragment
from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import COLLECTIVE_CLOBBERS

HOPPER = "8.0 sm_90a"
THREADS = 128

FLOAT_WIDTHS = tuple(range(8, 257, 8))
INTEGER_WIDTHS = (8, 16, 24, *range(32, 257, 16))


def _operands(fields: Fields, *, a_in_registers: bool) -> str:
    m, n, k = dimensions(fields)
    a = fragment("a", fields["atype"], m * k // (2 if "sp" in fields else 1), THREADS)
    operands = ["inout " + fragment("d", fields["dtype"], m * n, THREADS), a if a_in_registers else "a_desc:b64"]
    operands.append("b_desc:b64")
    if "sp" in fields:
        operands += [
            "metadata:b32",
            "selector:u32=0..1 if atype=f16|bf16|tf32",
            "selector:u32=0 if atype!=f16|bf16|tf32",
        ]
    operands.append("scale_d:pred")
    if fields["dtype"] != "s32":
        operands += ["scale_a:s32=-1|1", "scale_b:s32=-1|1"]
    if fields["atype"] in ("f16", "bf16"):
        operands += ["transpose_b:u32=0..1"] if a_in_registers else ["transpose_a:u32=0..1", "transpose_b:u32=0..1"]
    return ", ".join(operands)


def _rows(k: int, inputs: str, accumulators: str, *, sparse: bool = False) -> list[Syntax]:
    """Matrix A comes from shared memory or from registers."""
    integer = accumulators == "s32"
    modifiers = ".sp" * sparse + ".sync.aligned.$shape" + "{.satfinite}" * (inputs == "s8 u8") + ".$dtype.$atype.$btype"
    return [
        Syntax(
            modifiers + ".and.popc" * (inputs == "b1"),
            partial(_operands, a_in_registers=a_in_registers),
            shape=" ".join(f"m64n{n}k{k}" for n in (INTEGER_WIDTHS if integer else FLOAT_WIDTHS)),
            dtype=accumulators,
            atype=inputs,
            btype=inputs,
        )
        for a_in_registers in (False, True)
    ]


FAMILIES = (
    Family(
        "wgmma.mma_async",
        "9.7.17.5.2",
        COLLECTIVE_CLOBBERS,
        *_rows(16, "f16", "f16 f32"),
        *_rows(16, "bf16", "f32"),
        *_rows(8, "tf32", "f32"),
        *_rows(32, "e4m3 e5m2", "f16 f32"),
        *_rows(32, "s8 u8", "s32"),
        *_rows(256, "b1", "s32"),
        *_rows(32, "f16", "f16 f32", sparse=True),
        *_rows(32, "bf16", "f32", sparse=True),
        *_rows(16, "tf32", "f32", sparse=True),
        *_rows(64, "e4m3 e5m2", "f16 f32", sparse=True),
        *_rows(64, "s8 u8", "s32", sparse=True),
        need=HOPPER,
        needs={"sp": "8.2", "atype=s8 btype=u8": "8.4", "atype=u8 btype=s8": "8.4"},
    ),
    Family("wgmma.fence", "9.7.17.7.1", COLLECTIVE_CLOBBERS, Syntax(".sync.aligned", "", HOPPER)),
    Family("wgmma.commit_group", "9.7.17.7.2", COLLECTIVE_CLOBBERS, Syntax(".sync.aligned", "", HOPPER)),
    Family("wgmma.wait_group", "9.7.17.7.3", COLLECTIVE_CLOBBERS, Syntax(".sync.aligned", "pending:u32=any", HOPPER)),
)
