"""The operations that stay within 16-byte blocks, against NumPy."""

import numpy as np
import pytest

from lanewise import lang
from tests.lang.evaluation import ROWS, check, operands

SIZES = (16, 32, 48, 64)


def halves(array):
    blocks = array.reshape(ROWS, -1, 2, 8 // array.itemsize)
    return blocks[:, :, 0], blocks[:, :, 1]


def test_interleave_blocks_zips_the_lower_and_the_upper_halves():
    def reference(a, b):
        return [np.stack(pair, -1).reshape(ROWS, -1) for pair in zip(halves(a), halves(b), strict=True)]

    dtypes = ("uint8", "int16", "uint32", "uint64")
    cases = [operands(size // np.dtype(dtype).itemsize, dtype, dtype) for dtype in dtypes for size in SIZES]
    check(lang.interleave_blocks, reference, cases)


def test_widen_blocks_extends_with_zeros():
    def reference(a):
        return [half.reshape(ROWS, -1).astype(f"i{2 * a.itemsize}") for half in halves(a)]

    check(lang.widen_blocks, reference, [operands(size // n, f"uint{8 * n}") for n in (1, 2) for size in SIZES])


@pytest.mark.parametrize(
    ("wide", "narrow", "element"),
    [("int16", "uint8", lang.u8), ("int32", "int16", lang.i16), ("int32", "uint16", lang.u16)],
)
def test_narrow_blocks_saturates_and_undoes_widen_blocks(wide, narrow, element):
    def reference(lower, upper):
        limits = np.iinfo(narrow)
        blocks = [half.reshape(ROWS, -1, 16 // half.itemsize) for half in (lower, upper)]
        return np.concatenate(blocks, -1).reshape(ROWS, -1).clip(limits.min, limits.max).astype(narrow)

    cases = [operands(size // np.dtype(wide).itemsize, wide, wide) for size in SIZES]
    check(lambda a, b: lang.narrow_blocks(a, b, element), reference, cases)
