"""How fast PTX is emulated and parsed. Equal rates at the three sizes show that parsing is linear."""

import numpy as np

from benchmarks.harness import Race, Work, case
from benchmarks.harness.inputs import aligned, normal
from lanewise import ptx

HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"

# out[i] = max(2 * x[i] + y[i], 0), as a compiler would write it.
KERNEL = """
.visible .entry NAME(
    .param .u64 NAME_x,
    .param .u64 NAME_y,
    .param .u64 NAME_out,
    .param .u32 NAME_count
)
{
    .reg .pred %p<2>;
    .reg .f32 %f<5>;
    .reg .b32 %r<6>;
    .reg .b64 %rd<11>;

    ld.param.u64 %rd1, [NAME_x];
    ld.param.u64 %rd2, [NAME_y];
    ld.param.u64 %rd3, [NAME_out];
    ld.param.u32 %r2, [NAME_count];
    mov.u32 %r3, %ctaid.x;
    mov.u32 %r4, %ntid.x;
    mov.u32 %r5, %tid.x;
    mad.lo.s32 %r1, %r3, %r4, %r5;
    setp.ge.s32 %p1, %r1, %r2;
    @%p1 bra $L__BB0_2;

    cvta.to.global.u64 %rd4, %rd1;
    mul.wide.s32 %rd5, %r1, 4;
    add.s64 %rd6, %rd4, %rd5;
    cvta.to.global.u64 %rd7, %rd2;
    add.s64 %rd8, %rd7, %rd5;
    ld.global.f32 %f1, [%rd6];
    ld.global.f32 %f2, [%rd8];
    fma.rn.f32 %f3, %f1, 0f40000000, %f2;
    max.f32 %f4, %f3, 0f00000000;
    cvta.to.global.u64 %rd9, %rd3;
    add.s64 %rd10, %rd9, %rd5;
    st.global.f32 [%rd10], %f4;

$L__BB0_2:
    ret;
}
"""
INSTRUCTIONS = KERNEL.count(";") - KERNEL.count(".reg")


@case("ptx/emulate-64k", 65536)
@case("ptx/emulate-1m", 1 << 20)
def emulate(threads):
    """Each call parses, decodes and runs, with the sanitizer on."""
    text, x, y = HEADER + KERNEL.replace("NAME", "relu"), normal(threads), normal(threads, seed=1)
    out = aligned((threads,), "float32")

    def verify(done):
        return done.instructions == threads * INSTRUCTIONS and np.array_equal(out, np.maximum(2 * x + y, 0))

    return Race(
        ours=lambda: ptx.emulate(text, grid=threads // 256, block=256, args=[x, y, out, threads]),
        verify=verify,
        work=Work(threads * INSTRUCTIONS / 1e6, "M thread-instructions"),
    )


@case("ptx/parse-100kb", 100_000)
@case("ptx/parse-1mb", 1_000_000)
@case("ptx/parse-4mb", 4_000_000)
def parse(size):
    names = [f"k{index}" for index in range(size // len(KERNEL))]
    text = HEADER + "".join(KERNEL.replace("NAME", name) for name in names)
    return Race(
        ours=lambda: ptx.parse(text),
        verify=lambda module: list(module.entries) == names,
        work=Work(len(text) / 1e6, "MB"),
    )
