"""Barrier objects in shared memory (ISA 9.7.15.16)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS, PURE

LOCAL = "shared shared::cta"
ANY_SHARED = f"{LOCAL} shared::cluster"
MULTICAST = "multicast::cluster::32b"
LAYOUTS = "layout::v0 layout::v1"

NEEDS = {
    "": "7.0 sm_80",
    "space=shared::cta": "7.8",
    "space=shared::cluster": "8.0 sm_90",
    "sem": "8.0",
    "scope=cluster": "sm_90",
    "layout": "9.3 sm_90",
    "phase": "9.3 sm_90",
    "multicast": "9.4 sm_107f",
}
RELAXED = {"sem=relaxed": "8.6 sm_90"}
TOGETHER = ["sem !scope", "scope !sem"]
ORDERING = "{.$sem}{.$scope}{.$space}"


def _transaction(name: str, section: str) -> Family:
    return Family(
        name,
        section,
        CLOBBERS,
        Syntax(ORDERING + "{.$multicast}.$type", "[a:$space], bytes:u32, cta_mask:b32 if multicast", "8.0 sm_90"),
        needs=NEEDS,
        never=[*TOGETHER, "multicast space space!=shared::cluster"],
        sem="relaxed",
        scope="cta cluster",
        space=ANY_SHARED,
        multicast=MULTICAST,
        type="b64",
    )


def _arrive(name: str, section: str) -> Family:
    # A barrier in another block's memory returns no state, so its result can only be the sink.
    state = "out state:b64 sink if space!=shared::cluster !multicast, _ if space=shared::cluster, _ if multicast !space"
    modifiers = ORDERING + "{.$multicast}.$type"
    mask = "cta_mask:b32 if multicast"
    return Family(
        name,
        section,
        CLOBBERS,
        Syntax(modifiers, f"{state}, [a:$space], {mask}"),
        Syntax(modifiers, f"{state}, [a:$space], count:u32, {mask}", "7.8 sm_90"),
        Syntax(".expect_tx " + modifiers, f"{state}, [a:$space], bytes:u32, {mask}", "8.0 sm_90"),
        Syntax(
            ".noComplete" + ORDERING + ".$type",
            f"{state}, [a:$space], count:u32",
            sem="release",
            scope="cta",
            space=LOCAL,
        ),
        needs={**NEEDS, **RELAXED},
        never=[*TOGETHER, "multicast space space!=shared::cluster"],
        sem="release relaxed",
        scope="cta cluster",
        space=ANY_SHARED,
        multicast=MULTICAST,
        type="b64",
    )


def _wait(name: str, need: str, time_limit: str) -> Family:
    modifiers = ORDERING + ".$type"
    inputs = f"[a:$space], state:b64 if !parity, parity:u32~0..1 if parity{time_limit}"
    report = "out complete:pred | reported:pred"
    return Family(
        name,
        "9.7.15.16.19",
        CLOBBERS,
        Syntax(
            "{.parity} {.$phase}" + modifiers,
            f"out complete:pred, {inputs}",
            never=["phase=phase_type::conditional !parity"],
            phase="phase_type::primary phase_type::conditional",
        ),
        Syntax("{.parity} .$phase" + modifiers, f"{report}, {inputs}"),
        Syntax("{.parity} .$phase" + modifiers, f"{report}, out report:b8, {inputs}"),
        need=need,
        needs={**NEEDS, **RELAXED, "parity": "7.1"},
        never=TOGETHER,
        phase="phase_type::primary",
        sem="acquire relaxed",
        scope="cta cluster",
        space=LOCAL,
        type="b64",
    )


FAMILIES = (
    Family(
        "mbarrier.init",
        "9.7.15.16.12",
        CLOBBERS,
        Syntax(
            "{.$layout}{.$space}.$type", "[a:$space], count:u32~1..1048575", layout=LAYOUTS, space=LOCAL, type="b64"
        ),
        needs=NEEDS,
    ),
    Family(
        "mbarrier.inval",
        "9.7.15.16.13",
        CLOBBERS,
        Syntax("{.$space}.$type", "[a:$space]", space=LOCAL, type="b64"),
        needs=NEEDS,
    ),
    _transaction("mbarrier.expect_tx", "9.7.15.16.14"),
    _transaction("mbarrier.complete_tx", "9.7.15.16.15"),
    _arrive("mbarrier.arrive", "9.7.15.16.16"),
    _arrive("mbarrier.arrive_drop", "9.7.15.16.17"),
    Family(
        "cp.async.mbarrier.arrive",
        "9.7.15.16.18",
        CLOBBERS,
        Syntax("{.noinc}{.$space}.$type", "[a:$space]", space=LOCAL, type="b64"),
        needs=NEEDS,
    ),
    _wait("mbarrier.test_wait", "", ""),
    _wait("mbarrier.try_wait", "7.8 sm_90", ", nanoseconds:u32?"),
    Family(
        "mbarrier.pending_count",
        "9.7.15.16.20",
        PURE,
        Syntax("{.$layout}.$type", "out count:u32, state", layout="layout::v0", type="b64"),
        needs=NEEDS,
    ),
    Family(
        "mbarrier.check_layout",
        "9.7.15.16.21",
        CLOBBERS,
        Syntax(".$layout{.$space}.$type", "out p:pred, [a:$space]", layout=LAYOUTS, space=LOCAL, type="b64"),
        needs=NEEDS,
    ),
)
