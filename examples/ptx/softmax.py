"""Softmax over the rows of a matrix, one warp to a row. Run it on the emulator: python examples/ptx/softmax.py"""

import numpy as np

from lanewise import lang, ptx
from lanewise.lang import Ptr, f32, u32

ARCH = "sm_75"
WARPS = 4


def across_warp(combine, value):
    """After five exchanges every lane holds the result. `ptx.warp.reduce` does the same."""
    for distance in (16, 8, 4, 2, 1):
        value = combine(value, ptx.op("shfl.sync.bfly.b32")(value, distance, 31, -1))
    return value


@lang.kernel(block=32 * WARPS)
def softmax(logits: Ptr[f32], result: Ptr[f32], rows: u32, columns: u32) -> None:
    lane = ptx.sreg("%laneid")
    row = ptx.sreg("%ctaid.x") * WARPS + ptx.sreg("%tid.x") // 32
    with lang.when(row < rows):
        start = row.to(lang.i64) * columns.to(lang.i64)
        source, destination = logits + start, result + start

        largest = lang.var(f32, -np.inf)
        with lang.loop(lane, columns, 32) as column:
            largest.value = lang.maximum(largest.value, source[column])
        shift = across_warp(lang.maximum, largest.value)

        total = lang.var(f32, 0)
        with lang.loop(lane, columns, 32) as column:
            total.value += lang.exp(source[column] - shift)
        scale = 1.0 / across_warp(lambda a, b: a + b, total.value)

        with lang.loop(lane, columns, 32) as column:
            destination[column] = lang.exp(source[column] - shift) * scale


def emulate(logits):
    result = np.empty_like(logits)
    ptx.emulate(softmax, arch=ARCH, grid=-(-len(logits) // WARPS), args=[logits, result, *logits.shape])
    return result


if __name__ == "__main__":
    print(emulate(np.log(np.float32([[1, 2, 5], [1, 1, 2]]))))
