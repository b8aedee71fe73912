"""Matrix products of one warp with opaque fragments (ISA 9.7.16.4)."""

from lanewise.ptx.table.families.fragments import dimensions, fragment
from lanewise.ptx.table.family import Family, Fields, Syntax
from lanewise.ptx.table.schema import COLLECTIVE, COLLECTIVE_CLOBBERS

K16 = "m16n16k16 m8n32k16 m32n8k16"
LAYOUTS = "row col"

NEEDS = {
    "": "6.0 sm_70",
    "aligned": "6.3",
    "!aligned": "until 6.3 sm_10",
    "shape=m8n32k16|m32n8k16": "6.1",
    "shape=m8n8k32|m8n8k128": "6.3 sm_75",
    "shape=m16n16k8|m8n8k4": "7.0 sm_80",
    "space=shared::cta": "7.8",
    **{f"{field}=s8|u8|s32": "6.3 sm_72" for field in ("type", "atype")},
    **{f"{field}=bf16": "7.0 sm_80" for field in ("type", "atype")},
}

# The shapes in which each type can be an input, and an accumulator.
INPUTS = {"f16 s8 u8 bf16": K16, "tf32": "m16n16k8", "f64": "m8n8k4"}
SUB_BYTE_INPUTS = {"s4 u4": "m8n8k32", "b1": "m8n8k128"}
ACCUMULATORS = {"f16 f32 s32": K16, "f32": "m16n16k8", "f64": "m8n8k4", "s32": "m8n8k32 m8n8k128"}


def _fragment(name: str, element: str, fields: Fields) -> str:
    m, n, k = dimensions(fields)
    if name in ("a", "b") and element == "f16":
        return f"{name}:f16x2*8"  # in every shape; some elements are held twice
    return fragment(name, element, {"a": m * k, "b": k * n}.get(name, m * n))


def _load(fields: Fields) -> str:
    return f"out {_fragment(fields['matrix'], fields['type'], fields)}, [p:$space], stride:u32?"


def _store(fields: Fields) -> str:
    return f"[p:$space], {_fragment('d', fields['type'], fields)}, stride:u32?"


def _product(fields: Fields) -> str:
    return "out " + ", ".join(_fragment(name, fields.get(f"{name}type", "f16"), fields) for name in "dabc")


def _row(shape: str, inputs: str, accumulators: str, suffix: str = "", **more: str) -> Syntax:
    types = {"dtype": accumulators, "atype": inputs, "btype": inputs, "ctype": accumulators}
    modifiers = ".sync{.aligned}.$alayout.$blayout.$shape.$dtype.$atype.$btype.$ctype" + suffix
    return Syntax(modifiers, _product, "", needs=None, never=(), shape=shape, **types, **more)


MOVE = ".$matrix .sync{.aligned}.$layout.$shape{.$space}.$type"
SPACES = "global shared shared::cta"

FAMILIES = (
    Family(
        "wmma.load",
        "9.7.16.4.3",
        COLLECTIVE_CLOBBERS,
        *(Syntax(MOVE, _load, matrix="a b", type=types, shape=shapes) for types, shapes in INPUTS.items()),
        *(
            Syntax(MOVE, _load, matrix=matrix, layout=layout, type=types, shape=shapes)
            for types, shapes in SUB_BYTE_INPUTS.items()
            for matrix, layout in (("a", "row"), ("b", "col"))
        ),
        *(Syntax(MOVE, _load, matrix="c", type=types, shape=shapes) for types, shapes in ACCUMULATORS.items()),
        needs=NEEDS,
        layout=LAYOUTS,
        space=SPACES,
    ),
    Family(
        "wmma.store",
        "9.7.16.4.4",
        COLLECTIVE_CLOBBERS,
        *(Syntax(MOVE, _store, matrix="d", type=types, shape=shapes) for types, shapes in ACCUMULATORS.items()),
        needs=NEEDS,
        layout=LAYOUTS,
        space=SPACES,
    ),
    Family(
        "wmma.mma",
        "9.7.16.4.5",
        COLLECTIVE,
        Syntax(
            ".sync{.aligned}.$alayout.$blayout.$shape.$dtype.$ctype",
            _product,
            shape=K16,
            dtype="f16 f32",
            ctype="f16 f32",
        ),
        *(_row(K16, name, "s32", "{.satfinite}") for name in ("s8", "u8")),
        _row(K16, "bf16", "f32"),
        _row("m16n16k8", "tf32", "f32"),
        _row("m8n8k4", "f64", "f64", "{.$rnd}", rnd="rn rz rm rp"),
        *(_row("m8n8k32", name, "s32", "{.satfinite}", alayout="row", blayout="col") for name in ("s4", "u4")),
        _row("m8n8k128", "b1", "s32", ".$op.popc", alayout="row", blayout="col", op="xor and"),
        needs={**NEEDS, "op=and": "7.1 sm_80"},
        alayout=LAYOUTS,
        blayout=LAYOUTS,
    ),
)
