"""ISA 9.7.16 to 9.7.18: wmma, mma, wgmma and tcgen05."""

from tests.ptx.table.isa.notation import OWN_SHARED, maybe, one

LAYOUT = "(.row|.col)"
FP8, FP8_FP6_FP4 = one("e4m3 e5m2"), one("e4m3 e5m2 e3m2 e2m3 e2m1")
BYTES, NIBBLES = "(.u8|.s8)", "(.u4|.s4)"
ANY_ROUNDING = maybe("rn rz rm rp")


def wmma():
    usual, space = one("m16n16k16 m8n32k16 m32n8k16"), maybe("global shared shared::cta")
    for shape, inputs, accumulators in (
        (usual, "f16 s8 u8 bf16", "f16 f32 s32"),
        (".m16n16k8", "tf32", "f32"),
        (".m8n8k4", "f64", "f64"),
        (".m8n8k32", "s4 u4", "s32"),
        (".m8n8k128", "b1", "s32"),
    ):
        a, b = (".row", ".col") if inputs in ("s4 u4", "b1") else (LAYOUT, LAYOUT)
        yield f"wmma.load.a.sync.aligned{a}{shape}{space}{one(inputs)}"
        yield f"wmma.load.b.sync.aligned{b}{shape}{space}{one(inputs)}"
        yield f"wmma(.load.c|.store.d).sync.aligned{LAYOUT}{shape}{space}{one(accumulators)}"
    start = f"wmma.mma.sync.aligned{LAYOUT}{LAYOUT}"
    yield f"{start}{usual}(.f16|.f32)(.f16|.f32)"
    yield f"{start}{usual}.s32(.s8.s8|.u8.u8).s32{{.satfinite}}"
    yield f"{start}{usual}.f32.bf16.bf16.f32"
    yield f"{start}.m16n16k8.f32.tf32.tf32.f32"
    yield f"{start}.m8n8k4{ANY_ROUNDING}.f64.f64.f64.f64"
    yield "wmma.mma.sync.aligned.row.col.m8n8k32.s32(.s4.s4|.u4.u4).s32{.satfinite}"
    yield "wmma.mma(.xor|.and).popc.sync.aligned.row.col.m8n8k128.s32.b1.b1.s32"


def _mma(start, newest, sparsity):
    """The forms that dense and sparse products share; a sparse one has twice the K. `newest` may have a `.kind`."""

    def shapes(*depths):
        return ".sync.aligned" + one(" ".join(f"m16n8k{depth * sparsity}" for depth in depths)) + ".row.col"

    yield f"{start}{shapes(8, 16)}(.f16.f16.f16.f16|.f32.f16.f16.f32|.f32.bf16.bf16.f32)"
    yield f"{start}{shapes(4, 8)}.f32.tf32.tf32.f32"
    yield f"{start}{shapes(32)}.f32{FP8}{FP8}.f32"
    yield f"{start}{shapes(16, 32)}{{.satfinite}}.s32{BYTES}{BYTES}.s32"
    yield f"{start}{shapes(32, 64)}{{.satfinite}}.s32{NIBBLES}{NIBBLES}.s32"
    for sums in (".f16", ".f32"):
        yield f"{newest}{shapes(32)}.kind::f8f6f4{sums}{FP8_FP6_FP4}{FP8_FP6_FP4}{sums}"
    fp4 = ".f32.e2m1.e2m1.f32"
    yield f"{newest}{shapes(64)}.kind::mxf4.block_scale{{.scale_vec::2X}}{fp4}.ue8m0"
    yield f"{newest}{shapes(64)}.kind::mxf4nvf4.block_scale.scale_vec::2X{fp4}.ue8m0"
    yield f"{newest}{shapes(64)}.kind::mxf4nvf4.block_scale.scale_vec::4X{fp4}(.ue8m0|.ue4m3)"
    yield f"{newest}{shapes(32)}.kind::mxf8f6f4.block_scale{{.scale_vec::1X}}.f32{FP8_FP6_FP4}{FP8_FP6_FP4}.f32.ue8m0"


def mma():
    yield from _mma("mma", "mma", 1)
    yield from _mma("mma(.sp|.sp::ordered_metadata)", "mma.sp::ordered_metadata", 2)
    start = "mma.sync.aligned"
    yield f"{start}.m8n8k4{LAYOUT}{LAYOUT}(.f16.f16.f16.f16|.f32.f16.f16.f16|.f32.f16.f16.f32)"
    for sums in (".f16", ".f32"):
        yield f"{start}(.m16n8k16|.m16n8k32).row.col{sums}{FP8}{FP8}{sums}"
    yield f"{start}{one('m8n8k4 m16n8k4 m16n8k8 m16n8k16')}.row.col{ANY_ROUNDING}.f64.f64.f64.f64"
    yield f"{start}.m8n8k16.row.col{{.satfinite}}.s32{BYTES}{BYTES}.s32"
    yield f"{start}.m8n8k32.row.col{{.satfinite}}.s32{NIBBLES}{NIBBLES}.s32"
    yield f"{start}{one('m8n8k128 m16n8k128 m16n8k256')}.row.col.s32.b1.b1.s32(.xor|.and).popc"


def matrix_moves():
    count, unpacking = "(.x1|.x2|.x4)", "b8x16.b6x16_p32 b8x16.b4x16_p64"
    yield f"(ldmatrix|stmatrix).sync.aligned.m8n8{count}{{.trans}}{OWN_SHARED}.b16"
    yield f"ldmatrix.sync.aligned.m16n16(.x1|.x2).trans{OWN_SHARED}{one(f'b8 {unpacking}')}"
    yield f"ldmatrix.sync.aligned.m8n16{count}{OWN_SHARED}{one(f's8.s4 {unpacking}')}"
    yield f"stmatrix.sync.aligned.m16n8{count}.trans{OWN_SHARED}.b8"
    yield "movmatrix.sync.aligned.m8n8.trans.b16"


def wgmma():
    def shapes(widths, depth):
        return ".sync.aligned" + one(" ".join(f"m64n{width}k{depth}" for width in widths))

    floating, integer = range(8, 257, 8), [8, 16, 24, *range(32, 257, 16)]
    for start, sparsity in (("wgmma.mma_async", 1), ("wgmma.mma_async.sp", 2)):
        yield f"{start}{shapes(floating, 16 * sparsity)}(.f16.f16.f16|.f32.f16.f16|.f32.bf16.bf16)"
        yield f"{start}{shapes(floating, 8 * sparsity)}.f32.tf32.tf32"
        yield f"{start}{shapes(floating, 32 * sparsity)}(.f16|.f32){FP8}{FP8}"
        yield f"{start}{shapes(integer, 32 * sparsity)}{{.satfinite}}.s32{BYTES}{BYTES}"
    yield f"wgmma.mma_async{shapes(integer, 256)}.s32.b1.b1.and.popc"
    yield "wgmma(.fence|.commit_group|.wait_group).sync.aligned"


GROUP = "(.cta_group::1|.cta_group::2)"


def _repeats(least, most):
    return one(" ".join(f"x{2**power}" for power in range(8) if least <= 2**power <= most))


def tensor_memory():
    yield f"tcgen05.alloc{{.exclusive}}{GROUP}.sync.aligned{{.shared::cta}}.b32"
    yield f"tcgen05.dealloc{{.exclusive}}{GROUP}.sync.aligned.b32"
    yield f"tcgen05.relinquish_alloc_permit{GROUP}.sync.aligned"
    for shape, most in {"16x32bx2": 128, "16x64b": 128, "32x32b": 128, "16x128b": 64, "16x256b": 32}.items():
        yield f"tcgen05.ld.sync.aligned.{shape}{_repeats(1, most)}{{.pack::16b}}.b32"
        yield f"tcgen05.st.sync.aligned.{shape}{_repeats(1, most)}{{.unpack::16b}}.b32"
    reduction = f"tcgen05.ld.red.sync.aligned(.32x32b|.16x32bx2){_repeats(2, 128)}(.min|.max)"
    yield from (reduction + "{.abs}{.NaN}.f32", reduction + "(.u32|.s32)")
    compression = f".spcompress.sync.aligned.32x32b{_repeats(4, 128)}(.min|.max).sp::2:4{{.abs}}"
    yield from (f"tcgen05.ld{compression}.f32.b2", f"tcgen05.ld.red{compression}{{.NaN}}.f32.b2")
    yield "tcgen05.wait(::ld|::st).sync.aligned"
    shape = one("128x256b 4x256b 128x128b 64x128b.warpx2::02_13 64x128b.warpx2::01_23 32x128b.warpx4")
    yield f"tcgen05.cp{GROUP}{shape}{{.b8x16.b6x16_p32|.b8x16.b4x16_p64}}"
    yield f"tcgen05.shift{GROUP}.down"
    yield "tcgen05.fence(::before_thread_sync|::after_thread_sync)"
    multicast = maybe("multicast::cluster multicast::cluster::16b multicast::cluster::32b")
    restriction = "{.sync_restrict::shared::read::mma::a}"
    yield f"tcgen05.commit{GROUP}.mbarrier::arrive::one{restriction}{{.shared::cluster}}{multicast}.b64"


def collector(*buffers, uses="fill use lastuse discard"):
    return maybe(" ".join(f"collector::{buffer}::{use}" for buffer in buffers for use in uses.split()))


def tcgen05_mma():
    start, a, b = f"tcgen05.mma{{.sp}}{GROUP}", collector("a"), collector("b")
    for kind, collects_b in ((one("kind::f16 kind::tf32 kind::f8f6f4 kind::ti16"), b), (".kind::i8", "")):
        yield f"{start}{kind}{a}{collects_b}"
        yield f"{start}{kind}.ashift{collector('a', uses='lastuse discard')}{collects_b}"
    yield f"{start}.kind::mxf8f6f4.block_scale{{.scale_vec::1X|.block32}}{a}{b}"
    yield f"{start}.kind::mxf4.block_scale{{.scale_vec::2X|.block32}}{a}{b}"
    yield f"{start}.kind::mxf4nvf4.block_scale{one('scale_vec::2X scale_vec::4X block16 block32')}{a}{b}"
    yield f"tcgen05.mma{GROUP}.kind::f8f6f4.decompress::lut::b{a}{b}"
    yield f"tcgen05.mma{GROUP}.kind::mxf8f6f4.block_scale.decompress::lut::b{{.block32}}{a}{b}"
    kinds = one("kind::f16 kind::tf32 kind::f8f6f4 kind::i8 kind::ti16")
    yield f"tcgen05.mma.ws{{.sp}}.cta_group::1{kinds}{collector('b0', 'b1', 'b2', 'b3')}"


GENERATORS = (wmma, mma, matrix_moves, wgmma, tensor_memory, tcgen05_mma)
