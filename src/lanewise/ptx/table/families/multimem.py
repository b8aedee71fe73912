"""Accesses to one address on several GPUs (ISA 9.7.10.13, 9.7.10.15 and 9.7.15.8)."""

from lanewise.ptx.table.families.atomic import HALVES, SCALARS
from lanewise.ptx.table.families.memory import SCOPES
from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS

ORDERING = "{.$sem}{.$scope}{.$space}"
FP8 = "e5m2 e5m2x2 e5m2x4 e4m3 e4m3x2 e4m3x4"
FP8_NEED = "8.6 sm_100f sm_110f sm_120a sm_121a"
INTEGER_OPERATIONS = {"and or xor": "b32 b64", "add": "u32 s32 u64", "min max": "u32 s32 u64 s64"}

# One access is 32, 64 or 128 bits.
WRONG_SIZE = [
    "!vec type=f16|bf16|e5m2|e4m3|e5m2x2|e4m3x2",
    "vec=v2 type=e5m2|e4m3",
    "vec=v8 type=f16x2|bf16x2|f32|e5m2x4|e4m3x4",
    "vec type=f64",
]
# A scope goes with any ordering except `.weak`.
WRONG_SCOPE = ["sem=weak scope", "sem sem!=weak !scope", "!sem scope"]

LOAD = "out d*$vec, [a:$space]"
STORE = "[a:$space], b*$vec"

FAMILIES = (
    Family(
        "multimem.ld_reduce",
        "9.7.10.15",
        CLOBBERS,
        *(Syntax(ORDERING + ".$op.$type", LOAD, op=op, type=types) for op, types in INTEGER_OPERATIONS.items()),
        Syntax(ORDERING + ".$op{.$vec}.$type", LOAD, op="add", type="f32 f64"),
        Syntax(ORDERING + ".$op{.$acc}{.$vec}.$type", LOAD, acc="acc::f32", type=HALVES, needs={"acc": "8.2"}),
        Syntax(ORDERING + ".$op{.$acc}{.$vec}.$type", LOAD, FP8_NEED, acc="acc::f16", type=FP8),
        need="8.1 sm_90",
        never=[*WRONG_SIZE, *WRONG_SCOPE, "acc op!=add"],
        sem="weak relaxed acquire",
        scope=SCOPES,
        space="global",
        op="add min max",
        vec="v2 v4 v8",
    ),
    Family(
        "multimem.st",
        "9.7.10.15",
        CLOBBERS,
        Syntax(ORDERING + ".$type", STORE, type="b32 b64 u32 u64 s32 s64"),
        Syntax(ORDERING + "{.$vec}.$type", STORE, type=f"{HALVES} f32 f64"),
        Syntax(ORDERING + "{.$vec}.$type", STORE, FP8_NEED, type=FP8),
        need="8.1 sm_90",
        never=[*WRONG_SIZE, *WRONG_SCOPE],
        sem="weak relaxed release",
        scope=SCOPES,
        space="global",
        vec="v2 v4 v8",
    ),
    Family(
        "multimem.red",
        "9.7.10.15",
        CLOBBERS,
        *(Syntax(ORDERING + ".$op.$type", STORE, op=op, type=types) for op, types in INTEGER_OPERATIONS.items()),
        Syntax(ORDERING + ".$op{.$vec}.$type", STORE, op="add", vec="v2 v4 v8", type=f"{HALVES} f32 f64"),
        need="8.1 sm_90",
        never=[*WRONG_SIZE, *WRONG_SCOPE],
        sem="relaxed release",
        scope=SCOPES,
        space="global",
    ),
    Family(
        "multimem.st.async",
        "9.7.10.13",
        CLOBBERS,
        Syntax(".$sem.$scope{.$space}.$type", "[a:$space], b wider", "9.3 sm_100", type=SCALARS),
        sem="release",
        scope="gpu sys",
        space="global",
    ),
    Family(
        "multimem.red.async",
        "9.7.15.8",
        CLOBBERS,
        Syntax(".$sem.$scope{.$space}.$op.$type", STORE, "9.3 sm_100", op="add", type="u32 s32 u64"),
        sem="release",
        scope="gpu sys",
        space="global",
    ),
)
