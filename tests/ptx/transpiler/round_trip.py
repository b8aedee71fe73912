"""Transpiles PTX, runs the Python, and compiles its kernels to PTX again."""

import numpy as np

from lanewise import lang, ptx

HEADER = ".version 8.3\n.target sm_80\n.address_size 64\n"
THREADS = 32


def load(source):
    """The names that transpiled Python defines."""
    names = {"__name__": "transpiled"}
    exec(compile(source, "<transpiled>", "exec", dont_inherit=True), names)
    return names


def recompile(text):
    names = load(ptx.transpile(text))
    return lang.ptx_module(*names["KERNELS"].values(), arch=names["ARCH"])


def kernel(body, before="", header=HEADER):
    """A module in which each thread has its index in `i`, runs `body`, and stores `x` as its word of the output."""
    return f"""{header}{before}
.visible .entry probe(.param .u64 out) {{
    .reg .u32 i, x; .reg .u64 place, step; .reg .pred p, q;
    mov.u32 i, %tid.x; mov.u32 x, 0;
{body}
    ld.param.u64 place, [out]; mul.wide.u32 step, i, 4; add.u64 place, place, step;
    st.global.u32 [place], x;
    ret;
}}
"""


def output_of(module, **options):
    out = np.zeros(THREADS, np.uint32)
    ptx.emulate(module, grid=1, block=THREADS, args=[out], **options)
    return out.tolist()
