"""The typed helpers, beyond what the probes and the examples run."""

import operator
import re

import ml_dtypes
import numpy as np
import pytest

from lanewise import lang, ptx
from lanewise.lang import Ptr, bf16, f16, f32, f64, i8, i32, u8, u32, u64
from lanewise.ptx import table, tcgen05
from tests.ptx.calls.callers import forms_in, run
from tests.ptx.calls.probes.tensor_cores import gathered, scatter
from tests.ptx.toolchain import assemble

LANES = np.arange(32)


def per_lane(word, values, arch="sm_80"):
    """`word` of each lane's value, a number or a row."""
    element = lang.element_type(values.dtype.name)

    @lang.kernel(block=32)
    def apply(memory: Ptr[element]):
        place = memory + ptx.warp.lane() * (values.size // 32)
        place.store(word(place.load(values.shape[1] if values.ndim > 1 else 0)))

    found = values.copy()
    ptx.emulate(apply, arch=arch, grid=1, args=[found])
    return found


@pytest.mark.parametrize(
    ("dtype", "shape"), [("int8", (32,)), ("float16", (32,)), ("float64", (32,)), ("uint8", (32, 12))]
)
def test_a_shuffle_moves_any_type(dtype, shape):
    values = np.random.default_rng(0).integers(-100, 100, shape).astype(dtype)
    np.testing.assert_array_equal(per_lane(lambda x: ptx.warp.shuffle_xor(x, 3), values), values[LANES ^ 3])


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (lambda x: ptx.warp.shuffle(x, 2, width=8), LANES // 8 * 8 + 2),
        (lambda x: ptx.warp.shuffle_up(x, 3, width=16), np.where(LANES % 16 >= 3, LANES - 3, LANES)),
        (lambda x: ptx.warp.shuffle_down(x, 3, width=16), np.where(LANES % 16 < 13, LANES + 3, LANES)),
        (lambda x: ptx.warp.shuffle_xor(x > 4, 1).to(i32), (LANES ^ 1) > 4),
        (lambda x: ptx.warp.scan(operator.add, x, width=8), LANES.reshape(4, 8).cumsum(1).ravel()),
        (lambda x: ptx.warp.scan(lambda first, _: first, x + 7), 7),
        (lambda x: ptx.warp.total(x, width=4), LANES // 4 * 16 + 6),
        (lambda x: ptx.warp.minimum(5 - x) * 100 + ptx.warp.maximum(x), -2600 + 31),
        (lambda x: ptx.warp.rank(ptx.warp.ballot(x % 2 == 1)).to(i32), LANES // 2),
        (lambda x: ptx.warp.any_true(x == 9).to(i32) + 2 * ptx.warp.all_true(x < 31).to(i32), 1),
    ],
)
@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_warp_words(word, expected, arch):
    np.testing.assert_array_equal(per_lane(word, LANES.astype(np.int32), arch), expected)


def test_a_float_sum_has_the_order_of_lang_reduce_and_a_maximum_ignores_nan():
    values = halves = np.random.default_rng(1).normal(size=32).astype(np.float32)
    while len(halves) > 1:
        halves = np.add(*np.split(halves, 2))
    np.testing.assert_array_equal(per_lane(ptx.warp.total, values), halves[0])
    pairs = np.where(LANES % 5 == 0, np.nan, [values, -values]).T.astype(np.float32, order="C")
    np.testing.assert_array_equal(per_lane(ptx.warp.maximum, pairs), np.tile(np.nanmax(pairs, 0), (32, 1)))


def test_the_thread_counts_along_x_first_in_a_block_of_any_shape():
    def body(memory):
        memory[ptx.block.thread()] = ptx.sreg("%tid.z") * 100 + ptx.sreg("%tid.y") * 10 + ptx.sreg("%tid.x")

    assert run(body, [0] * 12, block=(3, 2, 2)) == [z * 100 + y * 10 + x for z, y, x in np.ndindex(2, 2, 3)]


@pytest.mark.parametrize("type", [u32, u64], ids=str)
def test_carry_chains_equal_pythons_integers(type):
    dtype, random = np.dtype(f"u{type.size}"), np.random.default_rng(2)
    words = random.choice(np.array([0, 1, 2**type.bits - 1, 2**type.bits // 3], dtype), (32, 16))

    def word(row):
        (total, carry), (difference, borrow) = ptx.carry.add(row[:3], row[3:6]), ptx.carry.subtract(row[:3], row[3:6])
        return row.type([*total, carry.to(type), *difference, borrow.to(type), *ptx.carry.multiply(row[:3], row[3:8])])

    def number(part):
        return int.from_bytes(part.tobytes(), "little")

    for row, found in zip(words, per_lane(word, words), strict=True):
        a, b = number(row[:3]), number(row[3:6])
        assert number(found[:4]) == a + b
        assert (number(found[4:7]), found[7]) == ((a - b) % 2 ** (3 * type.bits), a < b)
        assert number(found[8:]) == a * number(row[3:8])


@pytest.mark.parametrize(
    ("shape", "name", "dtype", "total"),
    [
        ("m16n8k8", f16, np.float16, f16),
        ("m16n8k16", bf16, ml_dtypes.bfloat16, f32),
        ("m16n8k8", "tf32", np.float32, f32),
        ("m8n8k16", i8, np.int8, i32),
        ("m16n8k32", i8, np.int8, i32),
        ("m16n8k32", lang.f8e4m3, ml_dtypes.float8_e4m3fn, f32),
        ("m16n8k16", f64, np.float64, f64),
    ],
)
def test_fragments_gathered_by_their_positions_multiply_like_numpy(shape, name, dtype, total):
    product, element = ptx.mma.Mma(shape, name, name, total), lang.element_type(np.dtype(dtype).name)

    @lang.kernel(block=32)
    def multiply(a: Ptr[element], b: Ptr[element], c: Ptr[f64]):
        left = gathered(product.a_type, product.positions("a"), lambda row, k: a[row * product.k + k])
        right = gathered(product.b_type, product.positions("b"), lambda k, column: b[k * product.n + column])
        scatter(c, product.n, product.positions("c"), product(left, right, product.accumulator_type(1)).to(f64))

    random = np.random.default_rng(3)
    a, b = random.integers(-4, 5, (product.m, product.k)), random.integers(-4, 5, (product.k, product.n))
    c = np.zeros((product.m, product.n))
    ptx.emulate(multiply, grid=1, args=[a.astype(dtype), b.astype(dtype), c])
    np.testing.assert_array_equal(c, a @ b + 1)


def call_mma(memory, *arguments, **options):
    product = ptx.mma.Mma(*arguments, **options)
    extras = {"metadata": memory[0]} if options.get("sparse") else {}
    extras |= {"a_scale": memory[1], "b_scale": memory[2]} if options.get("scale") else {}
    total = product(memory.cast(product.a_type)[0], memory.cast(product.b_type)[0], product.zeros(), **extras)
    memory.cast(total.type)[0] = total


def call_wgmma(memory, *arguments, **options):
    product, tile = ptx.wgmma.Mma(*arguments, **options), memory.cast(u64)[0]
    extras = {"metadata": memory[0]} if options.get("sparse") else {}
    total = product(
        tile, tile, product(memory.cast(product.a_type)[0], tile, ptx.wgmma.fence(product.zeros()), **extras), **extras
    )
    ptx.wgmma.commit()
    memory.cast(total.type)[0] = ptx.wgmma.wait(total)


def call_tcgen05(memory, *arguments, **options):
    place, tile = tcgen05.at(memory[0], column=8), memory.cast(u64)[1]
    extras = {"metadata": place} if options.get("sparse") else {}
    extras |= {"a_scale": place, "b_scale": place, "a_select": 2} if options.get("scale") else {}
    for a in (tile, place):
        tcgen05.Mma(*arguments, **options)(a, tile, place, **extras)


def tile(element=u32):
    return lang.shared(element, 256, align=128)


def barrier():
    return ptx.mbarrier.Barrier(lang.shared(u64))


FAR = {"endpoint": 1, "offset": 256}
# Each use, and a part of the instruction that it must write.
USES = {
    "sm_80": [
        (lambda p: call_mma(p, "m16n8k32", f16, f16, f32, sparse=True), "mma.sp::ordered_metadata.sync"),
        (lambda p: call_mma(p, "m16n8k64", "s4", "u4", i32, saturate=True), "satfinite.s32.s4.u4.s32"),
        (lambda p: call_mma(p, "m16n8k256", "b1", "b1", i32, bitwise="and"), "b1.s32.and.popc"),
        (lambda p: ptx.block.arrive(barrier=2, threads=64), "bar.arrive"),
    ],
    "sm_120a": [
        (lambda p: call_mma(p, "m16n8k32", "e2m3", "e4m3", f32), "kind::f8f6f4"),
        (lambda p: call_mma(p, "m16n8k32", "e4m3", "e3m2", f32, scale="ue8m0"), "kind::mxf8f6f4.block_scale"),
        (lambda p: call_mma(p, "m16n8k64", "e2m1", "e2m1", f32, scale="ue8m0"), "kind::mxf4.block_scale"),
        (lambda p: call_mma(p, "m16n8k128", *["e2m1"] * 2, f32, scale="ue4m3", scale_block=16, sparse=True), "4X"),
        (
            lambda p: p.store(ptx.matrix.load(tile(), count=2, shape="m16n16", transposed=True)),
            "m16n16.x2.trans.shared.b8",
        ),
        (lambda p: p.store(ptx.matrix.load(tile(), shape="m8n16", stored="b6x16_p32")), "b8x16.b6x16_p32"),
        (lambda p: ptx.matrix.store(tile(), p.cast(u8).load(8), shape="m16n8", transposed=True), "m16n8.x2.trans"),
    ],
    "sm_90a": [
        (lambda p: call_wgmma(p, "m64n8k16", f16, f16, f16), "m64n8k16.f16.f16.f16"),
        (lambda p: call_wgmma(p, "m64n24k64", u8, i8, i32, sparse=True, saturate=True), "sp.sync.aligned.m64n24k64"),
        (lambda p: call_wgmma(p, "m64n8k256", "b1", "b1", i32), "and.popc"),
        (lambda p: ptx.bulk.load(ptx.cluster.in_block(tile(), 1), tile(), 16, barrier()), "cluster.shared::cta"),
        (lambda p: ptx.bulk.reduce(p, "add", tile(bf16), 32), "add.noftz.bf16"),
        (lambda p: ptx.bulk.wait(pending=1, only_reads=True), "wait_group.read"),
        (lambda p: ptx.tma.load(tile(), p, (1, 2, p[0]), barrier(), multicast=3), "3d.shared::cluster.global.mbar"),
        (lambda p: p.store(ptx.multimem.load_reduce(p, "xor")), "ld_reduce.relaxed.sys.global.xor.b32"),
        (lambda p: ptx.multimem.load_reduce(p.cast(bf16.x(8)), "add", wide_sum=True), "add.acc::f32.v4.bf16x2"),
        (lambda p: ptx.multimem.store(p.cast(f32.x(4)), 1.0, order="release"), "st.release.sys.global.v4.f32"),
        (lambda p: ptx.multimem.reduce(p.cast(f16.x(2)), "add", p.cast(f16).load(2)), "global.add.f16x2"),
    ],
    "sm_100a": [
        (lambda p: call_tcgen05(p, 64, 8, "tf32", "tf32", f32), "mma.cta_group::1.kind::tf32"),
        (lambda p: call_tcgen05(p, 128, 32, u8, i8, i32, sparse=True), "mma.sp.cta_group::1.kind::i8"),
        (lambda p: call_tcgen05(p, 128, 32, "e4m3", "e2m1", f32, scale="ue8m0"), "kind::mxf8f6f4.block_scale"),
        (lambda p: call_tcgen05(p, 128, 32, "e2m1", "e2m1", f32, scale="ue4m3", scale_block=16), "mxf4nvf4"),
        (lambda p: call_tcgen05(p, 256, 32, "e2m1", "e2m1", f32, scale="ue8m0", blocks=2), "cta_group::2.kind::mxf4"),
        (lambda p: tcgen05.copy(tcgen05.at(p[0]), u64(0), shape="32x128b", multicast="warpx4"), "32x128b.warpx4"),
        (lambda p: tcgen05.load(tcgen05.at(p[0]), f16.x(16), shape="16x256b"), "16x256b.x2"),
        (lambda p: tcgen05.commit(barrier(), multicast=3), "multicast::cluster"),
        (lambda p: barrier().init(1, for_fabric=True), "layout::v1"),
        (lambda p: ptx.fabric.get(tile(), 64, barrier(), **FAR), "try_get"),
        (lambda p: ptx.fabric.get_reduced(tile(f32), "add", 64, barrier(), **FAR), "try_pullred"),
        (lambda p: ptx.fabric.put(tile(), 64, barrier(), multicast=True, **FAR), "try_put.async.multimem"),
        (lambda p: ptx.fabric.reduce(tile(i32), "or", 64, barrier(), **FAR), "or.b32"),
        (lambda p: (ptx.fabric.submit(), ptx.fabric.wait_for_reads()), "fabric.wait"),
    ],
}


@pytest.mark.parametrize("arch", USES)
def test_what_the_emulator_is_not_asked_to_run_writes_its_instruction_and_assembles(arch):
    def kernel_for(number, use):
        @lang.kernel(name=f"use{number}")
        def calls(memory: Ptr[u32]):
            use(memory)

        return calls

    text = lang.ptx_module(*(kernel_for(number, use) for number, (use, _) in enumerate(USES[arch])), arch=arch)
    for (_, part), body in zip(USES[arch], text.split(".visible .entry")[1:], strict=True):
        assert any(part in form.spelling for form in forms_in(body)), part
    assemble(text, arch, "-O0")


def test_every_warp_product_of_the_table_has_its_fragment_types():
    for form in table.forms_of(table.family("mma/mma")):
        fields = form.fields
        is_plain = fields.keys().isdisjoint({"kind", "rnd", "op", "satfinite", "sparse"})
        if is_plain and (fields["alayout"], fields["blayout"], fields["ctype"]) == ("row", "col", fields["dtype"]):
            product = ptx.mma.Mma(fields["shape"], fields["atype"], fields["btype"], fields["dtype"])
            assert product.spelling == form.spelling
            if fields["shape"] != "m8n8k4":
                assert product.accumulator_type.lanes == product.m * product.n // 32


def test_a_matrix_descriptor_has_the_isas_fields():
    def body(memory):
        start = lang.pointer_at(memory[0], Ptr[f16, "shared"])
        memory.cast(u64)[0] = ptx.wgmma.descriptor(start, swizzle=64, leading=0x40, stride=0x200, base_offset=3)
        memory.cast(u64)[1] = tcgen05.descriptor(start, swizzle=128)

    found = np.uint32(run(body, [0x1001230, 0, 0, 0])).view(np.uint64).tolist()
    assert found == [0x8006_0020_0004_0123, 0x4000_4040_0001_0123]


@pytest.mark.parametrize(
    ("arguments", "options", "descriptor"),
    [
        ((128, 256, bf16, bf16, f32), {"transpose_a": True, "negate_b": True}, 0x0840_C490),
        ((256, 64, u8, i8, i32), {"blocks": 2, "saturate": True, "sparse": True}, 0x1010_042C),
        ((128, 8, "e3m2", "e5m2", f32), {"scale": "ue8m0"}, 0x0882_0600),
        ((128, 8, "e2m1", "e2m1", f32), {"scale": "ue4m3", "scale_block": 16}, 0x0802_0480),
    ],
)
def test_an_instruction_descriptor_has_the_isas_fields(arguments, options, descriptor):
    assert tcgen05.Mma(*arguments, **options).descriptor == descriptor


@pytest.mark.full
def test_tcgen05_descriptors_equal_tritons(tmp_path):
    """Nothing here can run tcgen05, so our reading of its descriptors is held against a compiler that runs on it."""
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from tests.ptx.corpus.triton_kernels import matmul

    constants = {"TILE": 128, "STEP": 64, "A_BY_ROWS": True, "B_BY_ROWS": False}
    for name, element, b_by_rows in (("fp16", f16, False), ("bf16", bf16, True), ("fp8e5", lang.f8e5m2, False)):
        types = [f"*{name}", f"*{name}", "*fp32", "i32", "i32", *["constexpr"] * 4]
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(5)}
        signature = dict(zip(matmul.arg_names, types, strict=True))
        source = triton.compiler.ASTSource(matmul, signature, {**constants, "B_BY_ROWS": b_by_rows}, aligned)
        with triton.knobs.cache.scope():
            triton.knobs.cache.dir = str(tmp_path)
            text = triton.compile(source, target=GPUTarget("cuda", 100, 32)).asm["ptx"]
        numbers = {int(number) for number in re.findall(r", (-?\d{6,});", text)}
        assert tcgen05.Mma(128, 128, element, element, f32, transpose_b=b_by_rows).descriptor in numbers
        swizzle = 64 * element.size
        ours = np.uint32(
            run(lambda p, span=swizzle: p.cast(u64).store(tcgen05.descriptor(tile(), swizzle=span)), [0, 0])
        )
        assert ours[1] in {number % 2**32 for number in numbers}


@pytest.mark.parametrize("decorator", [lang.device_function, lang.function])
def test_a_function_that_kernels_share_reduces_over_the_block_of_each(decorator):
    @decorator
    def total(x: u32) -> u32:
        return ptx.block.reduce(operator.add, x)

    def body(sums: Ptr[u32]):
        sums[ptx.block.thread()] = total(ptx.block.thread())

    blocks = {"first": (128,), "smaller": (32,), "larger": (16, 8, 8)}
    text = lang.ptx_module(*(lang.kernel(name=name, block=block)(body) for name, block in blocks.items()), arch="sm_80")
    assemble(text)
    for name, block in blocks.items():
        sums = np.zeros(np.prod(block), np.uint32)
        ptx.emulate(text, name, grid=1, block=block, args=[sums])
        assert np.all(sums == sum(range(len(sums))))
