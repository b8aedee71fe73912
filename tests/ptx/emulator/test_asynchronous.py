"""Asynchronous copies, mbarriers and tensor maps."""

import numpy as np
import pytest

import lanewise as lw
from lanewise import ptx
from tests.ptx.emulator.kernels import fault, run

TOP = ".shared .align 1024 .b32 tile[512]; .shared .align 8 .b64 full;"
TX = "mbarrier::complete_tx::bytes"
CLUSTER_SYNC = "barrier.cluster.arrive; barrier.cluster.wait;"
WAIT = "{ WAIT: mbarrier.try_wait.parity.shared.b64 p1, [full], 0; @!p1 bra WAIT; }"
SHOW = "ld.shared.u32 r3, [r1]; st.u32 [out_t], r3;"
PAIR = {"cluster": 2}


def start(arrivals=1, expecting=0, sync="bar.sync 0;"):
    """`p0` holds in the first thread, and `r1` is the thread's own word of the tile."""
    expect = f"@p0 mbarrier.arrive.expect_tx.shared.b64 _, [full], {expecting};" * bool(expecting)
    return f"""setp.eq.u32 p0, tid, 0; mov.u32 r0, tile; mad.lo.u32 r1, tid, 4, r0;
        @p0 mbarrier.init.shared.b64 [full], {arrivals}; {sync} {expect}\n"""


def test_a_short_source_is_filled_with_zeros_and_is_not_read_past_its_end():
    body = f"""{start()} mad.lo.u32 r2, tid, 16, r0; min.u32 r4, tid, 13;
        cp.async.cg.shared.global [r2], [source], 16, r4; cp.async.wait_all;
        ld.shared.v4.u32 {{r4, r5, r6, r7}}, [r2]; mad.wide.u32 x0, tid, 16, out; st.v4.u32 [x0], {{r4, r5, r6, r7}};"""
    out = run(body, top=TOP, source=np.arange(1, 14, dtype=np.uint8), out=np.ones((32, 16), np.uint8))
    assert out.tolist() == [[*range(1, kept + 1), *[0] * (16 - kept)] for kept in np.minimum(range(32), 13)]


def test_an_ignored_source_may_be_null():
    body = f"{start()} cp.async.ca.shared.global [r1], [source], 4, !p7; cp.async.wait_all; {SHOW}"
    assert not run("setp.ne.u32 p7, 0, 0;" + body, top=TOP, source=None, out=np.ones(32, np.uint32)).any()


@pytest.mark.parametrize(
    "arrive",
    [
        "cp.async.mbarrier.arrive.noinc.shared.b64 [full];",
        "cp.async.mbarrier.arrive.shared.b64 [full]; mbarrier.arrive.shared.b64 _, [full];",
    ],
)
def test_small_copies_can_signal_an_mbarrier(arrive):
    body = f"{start(64)} cp.async.ca.shared.global [r1], [source_t], 4; {arrive} {WAIT} xor.b32 r1, r1, 252; {SHOW}"
    assert run(body, top=TOP, block=64, source=np.arange(64, dtype=np.uint32)).tolist() == [*range(63, -1, -1)]


def test_an_mbarrier_counts_arrivals_drops_and_bytes():
    steps = [
        ("mbarrier.arrive.noComplete.shared.b64 x0, [full], 2; mbarrier.pending_count.b64 r2, x0;", 0),
        ("mbarrier.expect_tx.shared.b64 [full], 8; mbarrier.arrive_drop.shared.b64 _, [full], 3;", 0),
        ("mbarrier.complete_tx.shared.b64 [full], 8;", 1),
        ("mbarrier.arrive.shared.b64 x0, [full];", 0),
        ("mbarrier.arrive.shared.b64 _, [full];", 1),
    ]
    tested = "{} mbarrier.test_wait.shared.b64 p1, [full], x0; selp.u32 r3, 1, 0, p1; st.u32 [out+{}], r3;\n"
    body = start(5) + "".join(tested.format(text, 4 * index) for index, (text, _) in enumerate(steps))
    out = run(body + "st.u32 [out+20], r2;", top=TOP, block=1, out=np.zeros(6, np.uint32))
    assert out.tolist() == [*(complete for _, complete in steps), 5]


def test_an_mbarrier_must_be_made_before_a_barrier_and_not_be_used_after_its_end():
    arrive = "mbarrier.arrive.shared.b64 _, [full]; // here"
    assert fault(start(32, sync="") + arrive, top=TOP).kind == "race"
    assert fault(f"{start(32)} @p0 mbarrier.inval.shared.b64 [full]; bar.sync 0; {arrive}", top=TOP).kind == "mbarrier"


BULK_IN = f"@p0 cp.async.bulk.shared::cluster.global.{TX} [tile], [source], 128, [full];"


def test_a_bulk_copy_must_be_waited_for_with_its_true_size():
    source = np.arange(32, dtype=np.uint32)
    assert (run(f"{start(1, 128)} {BULK_IN} {WAIT} {SHOW}", top=TOP, source=source) == source).all()
    assert (
        fault(f"{start(1, 128)} {BULK_IN} bar.sync 0;\n{SHOW} // here", top=TOP, source=source).kind == "missing-wait"
    )
    assert fault(f"{start(1, 256)} {BULK_IN}\n{WAIT} // here", top=TOP, source=source).kind == "deadlock"
    assert fault(f"{start(1, 128)} {BULK_IN} // here", top=TOP, source=source[:-1]).kind == "out-of-bounds"


def test_a_multicast_reaches_each_block_of_its_mask():
    body = f"""{start(1, 128, CLUSTER_SYNC)} setp.eq.u32 p2, gid, 32;
        @p2 cp.async.bulk.shared::cluster.global.{TX}.multicast::cluster [tile], [source], 128, [full], 3;
        {WAIT} {SHOW} {CLUSTER_SYNC}"""
    assert run(body, top=TOP, grid=2, options=PAIR, source=np.arange(32, dtype=np.uint32)).tolist() == [*range(32)] * 2


@pytest.mark.parametrize(
    ("send", "adds"),
    [
        (f"st.async.shared::cluster.{TX}.u32 [r5], gid, [r4];", 0),
        (f"red.async.relaxed.cluster.shared::cluster.{TX}.add.u32 [r5], gid, [r4];", 1000),
        (f"@p0 cp.async.bulk.shared::cluster.shared::cta.{TX} [r5], [tile+128], 128, [r4];", 0),
        (f"@p0 cp.reduce.async.bulk.shared::cluster.shared::cta.{TX}.add.u32 [r5], [tile+128], 128, [r4];", 1000),
    ],
)
def test_a_block_can_send_to_its_neighbour(send, adds):
    body = f"""{start(1, 128)} st.shared.u32 [r1], 1000; st.shared.u32 [r1+128], gid; fence.proxy.async; {CLUSTER_SYNC}
        xor.b32 r2, cta, 1; mapa.shared::cluster.u32 r4, full, r2; mapa.shared::cluster.u32 r5, r1, r2;
        {send} {WAIT} {SHOW} {CLUSTER_SYNC}"""
    assert run(body, top=TOP, grid=2, options=PAIR).tolist() == [adds + (thread ^ 32) for thread in range(64)]


BULK_OUT = """{0} st.shared.u32 [r1], gid; fence.proxy.async; bar.sync 0;
    @p0 cp{1}.async.bulk.global.shared::cta.bulk_group{2} [out], [tile], 128; cp.async.bulk.commit_group; {3}
    bar.sync 0; st.shared.u32 [r1], 999; // here"""


def test_a_bulk_store_keeps_its_source_until_it_is_waited_for():
    wait = "cp.async.bulk.wait_group.read 0;"
    assert run(BULK_OUT.format(start(), "", "", wait), top=TOP).tolist() == [*range(32)]
    assert run(BULK_OUT.format(start(), ".reduce", ".add.u32", wait), top=TOP, grid=2)[:32].tolist() == [
        *range(32, 96, 2)
    ]
    assert fault(BULK_OUT.format(start(), "", "", ""), top=TOP).kind == "missing-wait"


def load_box(description, corner):
    """The tile as 32-bit words. `corner` is outermost first."""
    coordinates, size = ", ".join(map(str, corner[::-1])), description.box_bytes
    body = f"""{start(1, size)}
        @p0 cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.{TX} [tile], [map, {{{coordinates}}}], [full];
        {WAIT} {SHOW}"""
    return run(body, top=TOP, block=size // 4, map=description)


@pytest.mark.parametrize(
    ("shape", "box", "corner", "steps"),
    [
        ((40,), (16,), (32,), None),
        ((9, 12), (4, 8), (-1, 8), None),
        ((9, 12), (7, 4), (4, -4), (3, 1)),
        ((3, 5, 8), (2, 3, 4), (2, 1, 4), None),
        ((2, 3, 2, 3, 8), (2, 2, 2, 2, 4), (0, 2, -1, 1, 4), None),
    ],
)
def test_a_box_is_a_slice_of_the_tensor_padded_with_zeros(shape, box, corner, steps):
    tensor = np.arange(1, np.prod(shape) + 1, dtype=np.uint32).reshape(shape)
    slices = (
        slice(8 + at, 8 + at + side, step) for at, side, step in zip(corner, box, steps or [1] * len(box), strict=True)
    )
    found = load_box(ptx.TensorMap(tensor, box=box, element_strides=steps), corner)
    np.testing.assert_array_equal(found, np.pad(tensor, 8)[tuple(slices)].ravel())


def test_a_box_can_be_padded_with_nan():
    found = load_box(ptx.TensorMap(np.ones((1, 4), np.float32), box=(2, 4), fill="nan"), (0, 0))
    np.testing.assert_array_equal(found.view(np.float32), [1] * 4 + [np.nan] * 4)


@pytest.mark.parametrize("span", [32, 64, 128])
def test_a_swizzle_permutes_the_chunks_of_each_row(span):
    chunks = span // 16
    tensor = np.arange(16 * span // 4, dtype=np.uint32).reshape(16, chunks, 4)
    found = load_box(ptx.TensorMap(tensor.reshape(16, -1), box=(16, span // 4), swizzle=span), (0, 0))
    for row, chunk in np.ndindex(16, chunks):
        assert (found.reshape(tensor.shape)[row, chunk ^ row * span // 128 % chunks] == tensor[row, chunk]).all()


@pytest.mark.parametrize(("prefix", "operation", "kept"), [("", "", 0), (".reduce", ".add", 0.5)])
def test_a_stored_box_is_clipped_to_the_tensor(prefix, operation, kept):
    whole = np.full((6, 16), 0.5, np.float32)
    body = f"""{start()} cvt.rn.f32.u32 r2, tid; st.shared.u32 [r1], r2; fence.proxy.async; bar.sync 0;
        @p0 cp{prefix}.async.bulk.tensor.2d.global.shared::cta{operation}.bulk_group [map, {{4, 2}}], [tile];
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    wanted = whole.copy()
    wanted[2:5, 4:10] = np.arange(32).reshape(4, 8)[:3, :6] + kept
    run(body, top=TOP, map=ptx.TensorMap(whole[:5, :10], box=(4, 8)))
    np.testing.assert_array_equal(whole, wanted)


def test_bytes_that_are_no_tensor_map_and_the_wrong_rank_are_reported():
    body = (
        f"{start(1, 16)} @p0 cp.async.bulk.tensor.1d.shared::cluster.global.{TX} [tile], [map, {{0}}], [full]; // here"
    )
    assert "ptx.TensorMap" in str(fault(body, top=TOP, map=np.zeros(128, np.uint8)))
    assert "2 axes" in str(fault(body, top=TOP, map=ptx.TensorMap(np.zeros((4, 4), np.int32), box=(1, 4))))


@pytest.mark.parametrize(
    ("field", "array", "options"),
    [
        ("array", np.zeros((4, 5), np.int32), {"box": (1, 4)}),
        ("array", np.zeros((8, 8), np.int32).T, {"box": (1, 4)}),
        ("array", [1, 2, 3, 4], {"box": (4,)}),
        ("box", np.zeros((4, 8), np.int32), {"box": (4,)}),
        ("box", np.zeros((4, 8), np.int32), {"box": (4, 3)}),
        ("box", np.zeros((4, 8), np.int32), {"box": (257, 4)}),
        ("box", np.zeros((4, 16), np.int32), {"box": (4, 16), "swizzle": 32}),
        ("swizzle", np.zeros((4, 8), np.int32), {"box": (4, 4), "swizzle": 16}),
        ("fill", np.zeros((4, 8), np.int32), {"box": (4, 4), "fill": "nan"}),
        ("element_strides", np.zeros((4, 8), np.int32), {"box": (4, 4), "element_strides": (9, 1)}),
    ],
)
def test_a_tensor_map_refuses_what_the_driver_would(field, array, options):
    with pytest.raises(lw.Error) as caught:
        ptx.TensorMap(array, **options)
    assert caught.value.field == field
