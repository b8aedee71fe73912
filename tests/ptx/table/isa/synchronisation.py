"""ISA 9.7.14, 9.7.15, 9.7.19 and 9.7.21: control flow, barriers, fences, warp collectives and the rest."""

from tests.ptx.table.isa.notation import OWN_SHARED, SCOPE, maybe, one


def control():
    yield "(bra|brx.idx|call|ret){.uni}"
    yield "(exit|brkpt|trap|pmevent|pmevent.mask|nanosleep.u32)"
    yield "(stacksave|stackrestore|alloca)(.u32|.u64)"
    yield "setmaxnreg(.inc|.dec).sync.aligned.u32"
    yield "griddepcontrol(.launch_dependents|.wait)"
    cancel = "clusterlaunchcontrol.try_cancel.async{.shared::cta}.mbarrier::complete_tx::bytes"
    yield cancel + "{.multicast::cluster::all}.b128"
    yield "clusterlaunchcontrol.query_cancel(.is_canceled.pred|.get_first_ctaid.v4.b32).b128"
    yield "clusterlaunchcontrol.query_cancel.get_first_ctaid(::x|::y|::z).b32.b128"


def barriers():
    for opcode, aligned in (("bar", ""), ("barrier", "{.aligned}")):
        yield f"{opcode}{{.cta}}(.sync|.arrive){aligned}"
        yield f"{opcode}{{.cta}}.red.popc{aligned}.u32"
        yield f"{opcode}{{.cta}}.red(.and|.or){aligned}.pred"
    yield "bar.warp.sync"
    yield "barrier.cluster.arrive{.release|.relaxed}{.aligned}"
    yield "barrier.cluster.wait{.acquire}{.aligned}"


def fences():
    yield "membar(.cta|.gl|.sys)"
    yield f"fence{maybe('sc acq_rel acquire release')}{SCOPE}"
    restricted = one("acquire.sync_restrict::shared::cluster release.sync_restrict::shared::cta")
    yield f"fence{{.proxy.async::generic}}{restricted}.cluster"
    yield "fence.mbarrier_init.release.cluster"
    yield "(fence|membar).proxy" + one("alias async async.global async.shared::cta async.shared::cluster")
    yield f"fence.proxy.tensormap::generic(.release|.acquire){SCOPE}"
    yield f"fence.proxy{one('generic::fabric fabric::generic fabric::fabric')}.alias(.acquire|.release).sys"


def mbarriers():
    def ordered(*semantics):
        return maybe(" ".join(f"{each}.{scope}" for each in semantics for scope in ("cta", "cluster")))

    place = maybe("shared shared::cta shared::cluster shared::cluster.multicast::cluster::32b")
    yield f"mbarrier.init{{.layout::v0|.layout::v1}}{OWN_SHARED}.b64"
    yield f"mbarrier.inval{OWN_SHARED}.b64"
    yield f"mbarrier(.expect_tx|.complete_tx){ordered('relaxed')}{place}.b64"
    yield f"mbarrier(.arrive|.arrive_drop){{.expect_tx}}{ordered('release', 'relaxed')}{place}.b64"
    yield f"mbarrier(.arrive|.arrive_drop).noComplete{{.release.cta}}{OWN_SHARED}.b64"
    yield f"cp.async.mbarrier.arrive{{.noinc}}{OWN_SHARED}.b64"
    phase = maybe("phase_type::primary parity parity.phase_type::primary parity.phase_type::conditional")
    yield f"mbarrier(.test_wait|.try_wait){phase}{ordered('acquire', 'relaxed')}{OWN_SHARED}.b64"
    yield "mbarrier.pending_count{.layout::v0}.b64"
    yield f"mbarrier.check_layout(.layout::v0|.layout::v1){OWN_SHARED}.b64"


def warp_collectives():
    yield "shfl{.sync}(.up|.down|.bfly|.idx).b32"
    yield "vote{.sync}(.all.pred|.any.pred|.uni.pred|.ballot.b32)"
    yield "match(.any|.all).sync(.b32|.b64)"
    yield "(activemask.b32|elect.sync)"
    yield "redux.sync(.add|.min|.max)(.u32|.s32)"
    yield "redux.sync(.and|.or|.xor).b32"
    yield "redux.sync(.min|.max){.abs}{.NaN}.f32"


GENERATORS = (control, barriers, fences, mbarriers, warp_collectives)
