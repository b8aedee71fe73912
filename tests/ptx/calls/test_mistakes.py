"""A mistake raises at the author's line and says what to do. None ends the process."""

import traceback

import pytest

import lanewise as lw
from lanewise import lang, ptx
from lanewise.lang import Ptr, f16, f32, u32, u64
from lanewise.lang.native import trace_functions
from tests.harness import WIDEST
from tests.ptx.calls.callers import in_child, text_of

MMA = ptx.mma.Mma("m16n8k16", f16, f16, f32)
WGMMA = ptx.wgmma.Mma("m64n8k8", "tf32", "tf32", f32)
SPARSE_WGMMA = ptx.wgmma.Mma("m64n8k32", f16, f16, f32, sparse=True)
FIRST, SECOND = (lang.ModuleVariable("twice", u32) for _ in range(2))


def tile():
    return lang.shared(u64, 64, align=128)


IN_A_KERNEL = [
    (lambda p: ptx.op("shfl.sync.bfy.b32"), "Nearest: shfl.sync.bfly.b32"),
    (lambda p: ptx.op(3), "a spelling is a string"),
    (lambda p: ptx.op("bra"), "use lang.when"),
    (lambda p: ptx.op("vadd.u32.u32.u32"), "call it with ptx.raw"),
    (lambda p: ptx.op("cvta.to.global.u32"), "use cvta.to.global.u64"),
    (lambda p: ptx.sreg("%tidx"), "Nearest: %tid.x"),
    (lambda p: ptx.sreg("%cluster_ctarank"), "needs sm_90 or above, but the target is sm_80"),
    (lambda p: ptx.op("elect.sync")(-1), "needs sm_90 or above, but the target is sm_80"),
    (lambda p: ptx.op("shfl.up.b32")(1, 1, 0), "withdrawn in PTX ISA 6.4"),
    (lambda p: ptx.op("add.f32")(p[0], 1.0), r"input 0 \(`a`\) is .f32, so it must be lang.f32, got u32; convert it"),
    (lambda p: ptx.op("add.u32")(1, 1.5), r"input 1 \(`b`\) .* 32-bit integer, got a float"),
    (lambda p: ptx.op("add.u32")(1, 2**32), "cannot hold 4294967296"),
    (lambda p: ptx.op("add.u32")(1, lang.var(u32)), "read a variable with `.value`"),
    (lambda p: ptx.op("neg.f16x2")(0x3C003C00), "for the bits"),
    (lambda p: ptx.op("add.u32")(p, 1), r"got Ptr\[u32\]"),
    (lambda p: ptx.op("add.u32")(1), r"cannot take 1 input. It takes \(a: u32, b: u32\) -> \(d: u32\)"),
    (lambda p: ptx.op("add.u32")(1, 2, results=2), "cannot give results=2"),
    (lambda p: ptx.op("add.u32")(1, 2, results=f32), "cannot give results=f32"),
    (lambda p: ptx.op("add.u32")(1, 2, results="u32"), "cannot give results='u32'"),
    (lambda p: ptx.op("add.u32")(1, 2, tie=[p[0]]), "is for waits"),
    (lambda p: ptx.op("cp.async.wait_all")(tie=[p.load(3)]), r"no PTX register holds a u32.x\(3\)"),
    (lambda p: ptx.op("addc.u32")(1, 2), "carry: pred"),
    (lambda p: ptx.op("selp.u32")(1, 2, p[0]), "must be lang.boolean, got u32"),
    (lambda p: ptx.op("lop3.b32")(1, 2, 3, 256), "must be from 0 to 255, got 256"),
    (lambda p: ptx.op("bar.sync")(u32(16)), "must be from 0 to 15, got 16"),
    (lambda p: ptx.op("st.global.v4.u32")(p, (1, 2)), "tuple or vector of 4 .u32 registers, got 2"),
    (lambda p: ptx.op("ld.global.u32")(p.address), r"mark an integer with ptx.address\(...\)"),
    (lambda p: ptx.op("ld.global.u32")(ptx.address(p[0])), "has 64 bits, got u32"),
    (lambda p: ptx.op("ld.global.u32")(tile()), "must point to global memory"),
    (lambda p: ptx.op("ld.shared.u32")(p), r"use lang.in_space\(pointer, 'shared'\)"),
    (lambda p: ptx.address(16), "a traced integer"),
    (lambda p: ptx.address(p.address, p[0]), "add a traced one to the base"),
    (lambda p: ptx.raw("add.u32 %r1, %r2, $9"), "without operands"),
    (lambda p: ptx.raw("añadir"), "without operands"),
    (lambda p: ptx.raw("mov.b32", '$0, "x'), "operand list of one instruction"),
    (lambda p: ptx.raw("mov.b32", "$0, 1; trap"), "operand list of one instruction"),
    (lambda p: ptx.raw("mov.b32", "${0:x}"), "operand list of one instruction"),
    (lambda p: ptx.raw("mov.b32", "$0, $7")(1, results=u32), r"uses \[0, 7\]"),
    (lambda p: ptx.raw("mov.b32", version=(8, 9)), "PTX ISA version"),
    (lambda p: ptx.raw("mov.b32")(1, results=f32.x(3)), "no PTX register holds"),
    (lambda p: ptx.raw("mov.b32")(1, results=Ptr[u32]), "a type such as lang.u32"),
    (lambda p: ptx.raw("mov.b32")(p.load(4) > 0), "no PTX register holds"),
    (lambda p: ptx.raw("mov.f32")(1.5, results=f32), r"lang.f32\(1.5\)"),
    (lambda p: ptx.raw("elect.sync")(-1), "needs sm_90"),
    (lambda p: lang.shared(u32, 12289), "use lang.dynamic_shared"),
    (lambda p: lang.shared(u32, p[0]), "known while tracing"),
    (lambda p: lang.shared(u32, 4, align=24), "power of two"),
    (lambda p: lang.in_space(tile(), "global"), "cannot point into global memory"),
    (lambda p: lang.in_space(p, "shared::cluster"), "needs sm_90"),
    (lambda p: lang.in_space(p, "param"), "cvta.to.param.u64"),
    (lambda p: lang.atomic_update(lang.table(u32, [1]), "add", 1), "constant"),
    (lambda p: p.cast(f32)[0].to(lang.u128), "go through lang.u64"),
    (lambda p: (FIRST.pointer, SECOND.pointer), "named 'twice'"),
    (lambda p: ptx.warp.reduce(max, p[0], width=24), "`width` must be 1 or 2"),
    (lambda p: ptx.warp.shuffle(3, 0), "traced number"),
    (lambda p: ptx.block.reduce(lang.maximum, p[0]), r"block=\.\.\."),
    (lambda p: ptx.mma.Mma("m16n8k32", f16, f16, f32), "Nearest"),
    (lambda p: MMA(MMA.b_type(1), MMA.b_type(1), MMA.zeros()), r"`a` must be a lang.f16.x\(8\), got f16.x\(4\)"),
    (lambda p: MMA(lang.bf16.x(8)(1), MMA.b_type(1), MMA.zeros()), "got bf16"),
    (lambda p: MMA(MMA.a_type(1), MMA.b_type(1), MMA.zeros(), metadata=p[0]), "takes no `metadata`"),
    (lambda p: WGMMA(u64(0), u64(0), WGMMA.zeros(), transpose_b=True), "takes no `transpose_b`"),
    (lambda p: WGMMA(u64(0), u64(0), WGMMA.zeros()), "needs sm_90a, but the target is sm_80"),
    (lambda p: ptx.wgmma.descriptor(p, swizzle=128), "must point to shared memory"),
    (lambda p: ptx.wgmma.descriptor(tile(), swizzle=16), "`swizzle` must be 0 or 32 or 64 or 128"),
    (lambda p: ptx.wgmma.descriptor(tile(), swizzle=0), "give both `leading` and `stride`"),
    (lambda p: ptx.wgmma.descriptor(tile(), swizzle=64, stride=1 << 18), "to 262128 in steps of 16, got 262144"),
    (lambda p: ptx.tcgen05.descriptor(tile(), swizzle=64, leading=24), "`leading` must be"),
    (lambda p: ptx.tcgen05.descriptor(tile(), swizzle=64, base_offset=8), "`base_offset` must be from 0 to 7"),
    (lambda p: ptx.tcgen05.Mma(256, 64, f16, f16, f32), "`m` must be 64 or 128, got 256"),
    (lambda p: ptx.tcgen05.Mma(128, 264, f16, f16, f32), "`n` must be from 8 to 256"),
    (lambda p: ptx.tcgen05.Mma(128, 40, "s8", "s8", "s32"), "`n` must be 8 or 16 or 24 or 32 or 48"),
    (lambda p: ptx.tcgen05.Mma(128, 64, "bf16", "bf16", f16), "`accumulator` must be 'f32'"),
    (lambda p: ptx.tcgen05.allocate(tile(), 96), "`columns` must be 32 or 64"),
    (lambda p: ptx.tcgen05.at(p[0], lane=128), "`lane` must be from 0 to 127"),
    (lambda p: ptx.mbarrier.Barrier(p), "lang.u64 of shared memory"),
    (lambda p: ptx.mbarrier.Barrier(tile()).init(0), "`count` must be from 1 to 1048575"),
    (lambda p: ptx.bulk.load(tile(), p, 24, ptx.mbarrier.Barrier(tile())), "in steps of 16, got 24"),
    (lambda p: ptx.tma.load(tile(), p, (0, 0), tile()), "must be a ptx.mbarrier.Barrier"),
    (lambda p: ptx.tma.prefetch(p, (0,) * 6), "1 to 5 integers"),
    (lambda p: ptx.async_copy.copy(tile(), p, size=12), "`size` must be 4 or 8 or 16"),
    (lambda p: ptx.matrix.load(tile(), count=3), "`count` must be 1 or 2 or 4"),
    (lambda p: ptx.carry.add([p[0]], [1, 2]), "as many words"),
    (lambda p: ptx.carry.subtract([p[0]], [1, 2]), "^ptx.carry.subtract: "),
    (lambda p: ptx.op("%tid.x"), "read it with ptx.sreg"),
    (lambda p: ptx.Pipeline(2, consumers=0), "`consumers` must be from 1"),
    (lambda p: ptx.wgmma.wait(pending=-1), "`pending` must be from 0"),
    (lambda p: MMA(MMA.a_type(0), MMA.b_type(0), MMA.zeros(), selector=1), "`selector` must be 0, got 1"),
    (lambda p: MMA(MMA.a_type(0), MMA.b_type(0), MMA.zeros(), b_select=(0, 1)), "`b_select` must be 0, got 1"),
    (lambda p: WGMMA(u64(0), u64(0), WGMMA.zeros(), selector=1), "takes no `selector`"),
    (lambda p: SPARSE_WGMMA(u64(0), u64(0), SPARSE_WGMMA.zeros()), "this product needs `metadata`"),
]


@pytest.mark.parametrize(("body", "message"), IN_A_KERNEL, ids=[message for _, message in IN_A_KERNEL])
def test_a_mistake_in_a_kernel_raises_at_its_line(body, message):
    with pytest.raises(lw.Error, match=message) as caught:
        text_of(body)
    lines = [frame.lineno for frame in traceback.extract_tb(caught.tb) if frame.filename == __file__]
    assert body.__code__.co_firstlineno in lines


def untyped(values): ...
def returning(x: u32) -> u32: ...
def takes_shared(values: Ptr[u32, "shared"]): ...  # noqa: F821
def größe(x: u32): ...
def fine(x: u32): ...


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: lang.kernel(untyped), "with a type such as"),
        (lambda: lang.kernel(returning), "store results through a pointer"),
        (lambda: lang.kernel(takes_shared), "passes only global memory"),
        (lambda: lang.kernel(größe), "pass `name=`"),
        (lambda: lang.kernel(128), "options by keyword"),
        (lambda: lang.kernel(block=(32, 64)), "at most 1024"),
        (lambda: lang.kernel(block=32, max_threads=64), "either"),
        (lambda: lang.kernel(min_blocks=2), "no effect"),
        (lambda: lang.kernel(fine)(1), "ptx.emulate"),
        (lambda: lang.kernel(fine).ptx(arch="sm80"), "did you mean sm_80"),
        (lambda: lang.kernel(fine).ptx(arch="sm_70"), "arch must be one of sm_75"),
        (lambda: lang.kernel(cluster=2)(fine).ptx(arch="sm_89"), "needs sm_90"),
        (lambda: lang.ptx_module(lang.kernel(fine), lang.kernel(fine), arch="sm_80"), "named 'fine'"),
        (lambda: lang.ptx_module(fine, arch="sm_80"), "marked @lang.kernel"),
        (lambda: text_of(lambda p: lang.device_function(returning)(1)), "expected u32"),
        (lambda: text_of(lambda p: lang.device_function(fine)()), r"takes \(x\), got 0"),
        (lambda: lang.ModuleVariable("v", u32, 2, values=[1, 2, 3]), "takes 8 bytes of values, got 12"),
        (lambda: lang.ModuleVariable("v", u32, 20000, space="const"), "at most 65536"),
        (lambda: ptx.op("add.u32")(1, 2), "only inside a kernel"),
        (lambda: trace_functions(lambda: ptx.sreg("%tid.x"), tier=WIDEST[0]), "works only in a @lang.kernel"),
        (lambda: ptx.emulate(lang.kernel(fine), grid=1, args=[1]), "block must be given"),
        (lambda: ptx.emulate("", grid=1, block=1, arch="sm_80"), "arch is for a @lang.kernel"),
    ],
)
def test_a_mistake_around_a_kernel_says_what_to_do(attempt, message):
    with pytest.raises(lw.Error, match=message):
        attempt()


def test_a_template_cannot_make_llvm_read_an_operand_that_is_not_there():
    assert "mov.b32 %r199" in text_of(lambda p: ptx.raw("mov.b32", "$0$1")(99, results=u32))


def test_an_error_in_a_child_is_the_one_that_it_would_have_been_here():
    with pytest.raises(lang.KernelError, match=r"^LLVM cannot read the kernel"):
        text_of(lambda p: (lang.ModuleVariable("c", u32, space="const").pointer, lang.Label().jump()))


def test_code_that_ends_llvm_is_compiled_in_a_child():
    source = """
        @lang.kernel
        def counts_in_a_parameter(counts: lang.Array(lang.u32, 4)):
            lang.atomic_update(counts, "add", 1)
        counts_in_a_parameter.ptx(arch="sm_80")
    """
    guarded = in_child(source)
    assert guarded.returncode == 1 and "KernelError: LLVM cannot compile the kernel for sm_80" in guarded.stderr
    unguard = "\n        from lanewise.codegen import nvptx; nvptx._may_abort = lambda ir: False"
    assert in_child(unguard + source).returncode < 0
