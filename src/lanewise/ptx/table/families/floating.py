"""Single- and double-precision arithmetic (ISA 9.7.3)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import PURE

ROUNDING = "rn rz rm rp"
PAIRS = "8.6 sm_100"

# Before these versions, and on sm_1x, an instruction could leave out its rounding or `.approx`.
IMPLICIT_APPROX = "until 1.4 sm_10"
IMPLICIT_ROUNDING = "until 2.0 sm_20"


def _basic(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax("{.$rnd}{.ftz}{.sat}.$type", "out d, a, b", type="f32", needs={"rnd=rm|rp": "sm_20"}),
        Syntax("{.$rnd}{.ftz}.$type", "out d, a, b", PAIRS, type="f32x2"),
        Syntax("{.$rnd}.$type", "out d, a, b", "sm_13", type="f64"),
        rnd=ROUNDING,
    )


def _sign(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax("{.ftz}.$type", "out d, a", type="f32"),
        Syntax(".$type", "out d, a", "sm_13", type="f64"),
    )


def _extreme(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax("{.ftz}{.NaN}.$type", "out d, a, b", type="f32"),
        Syntax("{.ftz}{.NaN}.xorsign.abs.$type", "out d, a, b", "7.2 sm_86", type="f32"),
        Syntax("{.ftz}{.NaN}{.abs}.$type", "out d, a, b, c", "8.8 sm_100", type="f32"),
        Syntax(".$type", "out d, a, b", "sm_13", type="f64"),
        needs={"NaN": "7.0 sm_80"},
    )


def _rounded_or_approximate(name: str, section: str, *more: Syntax) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax(".approx{.ftz}.$type", "out d, a", "1.4", type="f32"),
        Syntax(".$rnd{.ftz}.$type", "out d, a", "2.0 sm_20", type="f32"),
        Syntax(".$rnd.$type", "out d, a", "1.4 sm_13", type="f64", needs={"rnd!=rn": "2.0 sm_20"}),
        Syntax(".$type", "out d, a", IMPLICIT_APPROX, type="f32"),
        *more,
        rnd=ROUNDING,
    )


def _approximate(name: str, section: str, *more: Syntax) -> Family:
    return Family(
        name,
        section,
        PURE,
        Syntax(".approx{.ftz}.$type", "out d, a", "1.4"),
        Syntax(".$type", "out d, a", IMPLICIT_APPROX),
        *more,
        type="f32",
    )


FAMILIES = (
    Family(
        "testp",
        "9.7.3.1",
        PURE,
        Syntax(".$op.$type", "out p:pred, a", "2.0 sm_20"),
        op="finite infinite number notanumber normal subnormal",
        type="f32 f64",
    ),
    Family("copysign", "9.7.3.2", PURE, Syntax(".$type", "out d, a, b", "2.0 sm_20", type="f32 f64")),
    _basic("add", "9.7.3.3"),
    _basic("sub", "9.7.3.4"),
    _basic("mul", "9.7.3.5"),
    Family(
        "fma",
        "9.7.3.6",
        PURE,
        Syntax(".$rnd{.ftz}{.sat}.$type", "out d, a, b, c", "2.0 sm_20", type="f32"),
        Syntax(".$rnd{.ftz}.$type", "out d, a, b, c", PAIRS, type="f32x2"),
        Syntax(".$rnd.$type", "out d, a, b, c", "1.4 sm_13", type="f64"),
        rnd=ROUNDING,
    ),
    Family(
        "mad",
        "9.7.3.7",
        PURE,
        Syntax(".$rnd{.ftz}{.sat}.$type", "out d, a, b, c", "2.0 sm_20", type="f32"),
        Syntax(".$rnd.$type", "out d, a, b, c", "sm_13", type="f64"),
        Syntax("{.ftz}{.sat}.$type", "out d, a, b, c", IMPLICIT_ROUNDING, type="f32"),
        Syntax(".$type", "out d, a, b, c", IMPLICIT_APPROX, type="f64"),
        rnd=ROUNDING,
    ),
    Family(
        "div",
        "9.7.3.8",
        PURE,
        Syntax(".approx{.ftz}.$type", "out d, a, b", "1.4", type="f32"),
        Syntax(".full {.ftz}.$type", "out d, a, b", "1.4", type="f32"),
        Syntax(".$rnd{.ftz}.$type", "out d, a, b", "1.4 sm_20", type="f32"),
        Syntax(".$rnd.$type", "out d, a, b", "1.4 sm_13", type="f64", needs={"rnd!=rn": "sm_20"}),
        Syntax(".$type", "out d, a, b", IMPLICIT_APPROX, type="f32 f64"),
        rnd=ROUNDING,
    ),
    _sign("abs", "9.7.3.9"),
    _sign("neg", "9.7.3.10"),
    _extreme("min", "9.7.3.11"),
    _extreme("max", "9.7.3.12"),
    _rounded_or_approximate("rcp", "9.7.3.13", Syntax(".approx.ftz.$type", "out d, a", "2.1 sm_20", type="f64")),
    _rounded_or_approximate("sqrt", "9.7.3.15", Syntax(".$type", "out d, a", IMPLICIT_APPROX, type="f64")),
    Family(
        "rsqrt",
        "9.7.3.16",
        PURE,
        Syntax(".approx{.ftz}.$type", "out d, a", "1.4", needs={"ftz type=f64": "4.0 sm_20"}),
        Syntax(".$type", "out d, a", IMPLICIT_APPROX),
        needs={"type=f64": "sm_13"},
        type="f32 f64",
    ),
    _approximate("sin", "9.7.3.18", Syntax(".approx.2pi.ftz.$type", "out d, a", "9.5")),
    _approximate("cos", "9.7.3.19", Syntax(".approx.2pi.ftz.$type", "out d, a", "9.5")),
    _approximate("lg2", "9.7.3.20"),
    _approximate("ex2", "9.7.3.21"),
    Family("tanh", "9.7.3.22", PURE, Syntax(".approx.$type", "out d, a", "7.0 sm_75", type="f32")),
)
