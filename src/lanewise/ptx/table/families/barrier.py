"""Barriers, fences and launch control (ISA 9.7.15)."""

from lanewise.ptx.table.family import Family, Syntax
from lanewise.ptx.table.schema import CLOBBERS, COLLECTIVE_CLOBBERS, PURE, Tier

SCOPES = "cta cluster gpu sys"
ID = "barrier:u32~0..15"
THREADS = "threads:u32~0..1024/32"


def _block_barrier(name: str, aligned: str, need: str) -> Family:
    return Family(
        name,
        "9.7.15.1",
        COLLECTIVE_CLOBBERS,
        Syntax("{.cta}.$action " + aligned, f"{ID}, {THREADS}?", action="sync"),
        Syntax("{.cta}.$action " + aligned, f"{ID}, {THREADS}", "2.0 sm_20", action="arrive"),
        Syntax(
            "{.cta}.$action .$op" + aligned + ".$type",
            f"out d, {ID}, {THREADS}?, !c:pred",
            "2.0 sm_20",
            never=["op=popc type=pred", "op=and|or type=u32"],
            action="red",
            op="popc and or",
            type="u32 pred",
        ),
        need=need,
        needs={"cta": "7.8 sm_20"},
    )


# A fence that orders one direction of one window of shared memory.
RESTRICTED = {
    "acquire": "sync_restrict::shared::cluster",
    "release": "sync_restrict::shared::cta",
}

FAMILIES = (
    _block_barrier("bar", "", ""),
    _block_barrier("barrier", "{.aligned}", "6.0 sm_30"),
    Family("bar.warp.sync", "9.7.15.2", COLLECTIVE_CLOBBERS, Syntax("", "membermask:u32", "6.0 sm_30")),
    Family(
        "barrier.cluster",
        "9.7.15.3",
        COLLECTIVE_CLOBBERS,
        Syntax(".$action {.$sem}{.aligned}", action="arrive", sem="release relaxed"),
        Syntax(".$action {.$sem}{.aligned}", action="wait", sem="acquire"),
        need="7.8 sm_90",
        needs={"sem": "8.0"},
    ),
    Family(
        "membar",
        "9.7.15.4",
        CLOBBERS,
        Syntax(".$level", "", "1.4", level="cta gl sys", needs={"level=sys": "2.0 sm_20"}),
        Syntax(".proxy .$kind", "", "7.5 sm_60", kind="alias async", needs={"kind=async": "8.0 sm_90"}),
    ),
    Family(
        "fence",
        "9.7.15.4",
        CLOBBERS,
        Syntax("{.$sem}.$scope", sem="sc acq_rel acquire release", needs={"sem=acquire|release": "8.6 sm_90"}),
        *(
            Syntax(".$sem.$restrict.$scope", "", "8.6 sm_90", sem=sem, restrict=restrict, scope="cluster")
            for sem, restrict in RESTRICTED.items()
        ),
        Syntax(".$restrict.$sem.$scope", "", "8.0 sm_90", restrict="mbarrier_init", sem="release", scope="cluster"),
        Syntax(
            ".alias.$restrict.$sem.$scope", "", "9.5 sm_90", restrict="sync_restrict::read", sem="release", scope="sys"
        ),
        need="6.0 sm_70",
        needs={"scope=cluster": "7.8 sm_90"},
        tier={"sem=sc|acq_rel scope=cta|gpu|sys": Tier.CORE, "": Tier.ASM},
        scope=SCOPES,
    ),
    Family(
        "fence.proxy",
        "9.7.15.4",
        CLOBBERS,
        Syntax(".$kind", "", "7.5 sm_70", kind="alias"),
        Syntax(".$kind.$sem.$scope", "", "9.4 sm_90", kind="alias", sem="acquire release", scope="sys"),
        Syntax(".$kind{.$space}", "", "8.0 sm_90", kind="async", space="global shared::cta shared::cluster"),
        Syntax(
            ".$kind.$sem.$scope",
            "[a:generic] if sem=acquire, size:u32=128 if sem=acquire",
            "8.3 sm_90",
            kind="tensormap::generic",
            sem="release acquire",
            scope=SCOPES,
        ),
        *(
            Syntax(".$kind.$sem.$restrict.$scope", "", "8.6 sm_90", sem=sem, restrict=restrict, scope="cluster")
            for sem, restrict in RESTRICTED.items()
        ),
        Syntax(
            ".$kind.$sem.$restrict.$scope",
            "",
            "9.4 sm_90",
            sem="release",
            restrict="sync_restrict::shared::cluster::read",
            scope="cta cluster",
        ),
        Syntax(
            ".$kind.alias.$sem.$scope",
            "",
            "9.3 sm_100",
            kind="generic::fabric fabric::generic fabric::fabric",
            sem="acquire release",
            scope="sys",
        ),
        kind="async::generic",
    ),
    Family(
        "griddepcontrol", "9.7.15.14", CLOBBERS, Syntax(".$action", "", "7.8 sm_90", action="launch_dependents wait")
    ),
    Family(
        "clusterlaunchcontrol.try_cancel",
        "9.7.15.18",
        CLOBBERS,
        Syntax(".async {.$space}.$completion{.$multicast}.$type", "[response:$space], [mbarrier:$space]", "8.6 sm_100"),
        needs={"multicast": "sm_100f sm_110f sm_120f"},
        space="shared::cta",
        completion="mbarrier::complete_tx::bytes",
        multicast="multicast::cluster::all",
        type="b128",
    ),
    Family(
        "clusterlaunchcontrol.query_cancel",
        "9.7.15.19",
        PURE,
        Syntax(".$query.$dtype.$type", "out d:pred, response", query="is_canceled", dtype="pred"),
        Syntax(".$query.$vec.$dtype.$type", "out d:b32*4 sink, response", query="get_first_ctaid", vec="v4"),
        Syntax(
            ".$query.$dtype.$type",
            "out d:b32, response",
            query="get_first_ctaid::x get_first_ctaid::y get_first_ctaid::z",
        ),
        need="8.6 sm_100",
        dtype="b32",
        type="b128",
    ),
)
