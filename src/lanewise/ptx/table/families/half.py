"""Half-precision and bfloat16 arithmetic (ISA 9.7.4)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

HALF = "f16 f16x2"
BRAIN = "bf16 bf16x2"


def _basic(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax("{.$rnd}{.ftz}{.sat}.$type", "out d, a, b", "4.2 sm_53", type=HALF),
        Syntax("{.$rnd}.$type", "out d, a, b", "7.8 sm_90", type=BRAIN),
        rnd="rn",
    )


def _sign(name: str, section: str, need: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax("{.ftz}.$type", "out d, a", need, type=HALF),
        Syntax(".$type", "out d, a", "7.0 sm_80", type=BRAIN),
    )


def _extreme(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax("{.ftz}{.NaN}.$type", "out d, a, b", "7.0 sm_80"),
        Syntax("{.ftz}{.NaN}.xorsign.abs.$type", "out d, a, b", "7.2 sm_86"),
        never=["ftz type=bf16|bf16x2"],
        type=f"{HALF} {BRAIN}",
    )


FAMILIES = (
    _basic("add", "9.7.4.1"),
    _basic("sub", "9.7.4.2"),
    _basic("mul", "9.7.4.3"),
    Family(
        "fma",
        "9.7.4.4",
        PURE,
        Syntax(".$rnd{.ftz}{.sat}{.relu}.$type", "out d, a, b, c", "4.2 sm_53", type=HALF),
        Syntax(".$rnd{.relu}.$type", "out d, a, b, c", "7.0 sm_80", type=BRAIN),
        Syntax(".$rnd.oob{.sat}{.relu}.$type", "out d, a, b, c", "8.1 sm_90", type=f"{HALF} {BRAIN}"),
        needs={"relu": "7.0 sm_80"},
        never=["sat relu", "sat type=bf16|bf16x2"],
        rnd="rn",
    ),
    _sign("neg", "9.7.4.5", "6.0 sm_53"),
    _sign("abs", "9.7.4.6", "6.5 sm_53"),
    _extreme("min", "9.7.4.7"),
    _extreme("max", "9.7.4.8"),
    Family(
        "tanh",
        "9.7.4.9",
        PURE,
        Syntax(".approx.$type", "out d, a", "7.0 sm_75", type=HALF),
        Syntax(".approx.$type", "out d, a", "7.8 sm_90", type=BRAIN),
    ),
    Family(
        "ex2",
        "9.7.4.10",
        PURE,
        Syntax(".approx.$type", "out d, a", "7.0 sm_75", type=HALF),
        Syntax(".approx.ftz.$type", "out d, a", "7.8 sm_90", type=BRAIN),
    ),
)
