"""The operations that combine or move lanes, against NumPy."""

import operator

import numpy as np
import pytest

from lanewise import lang
from tests.lang.evaluation import INTEGERS, ROWS, cases_of, check, operands


def exact(array):
    return array.astype(object if array.itemsize == 8 else np.int64)


def saturated(values, dtype):
    return np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def test_multiply_add_pairs_wraps_words_and_saturates_bytes():
    def reference(a, b):
        products = exact(a) * exact(b)
        sums = products[:, ::2] + products[:, 1::2]
        return sums.astype(np.int32) if a.dtype == np.int16 else saturated(sums, np.int16)

    cases = [operands(lanes, "int16", "int16") for lanes in (2, 4, 6, 8, 16, 24, 32, 64)]
    cases += [operands(lanes, "uint8", "int8") for lanes in (2, 8, 16, 32, 48, 64, 128)]
    for a, b in cases:
        a[-1], a[-2] = np.iinfo(a.dtype).min, np.iinfo(a.dtype).max
        b[-2:] = np.iinfo(b.dtype).min
    check(lang.multiply_add_pairs, reference, cases)


def test_multiply_high_is_the_upper_half():
    def reference(a, b):
        return (a.astype(object) * b.astype(object) >> 8 * a.itemsize).astype(a.dtype)

    cases = cases_of(INTEGERS[:6], 2) + [operands(lanes, dtype, dtype) for dtype in INTEGERS[6:] for lanes in (0, 2)]
    check(lang.multiply_high, reference, cases + [operands(lanes, "int16", "int16") for lanes in (16, 32)])


def test_multiply_rounded_rounds_half_up():
    cases = [operands(lanes, "int16", "int16") for lanes in (0, 3, 8, 16, 32, 64)]
    cases = [(a, np.where((a == b) & (a == -32768), 1, b)) for a, b in cases]
    check(lang.multiply_rounded, lambda a, b: (exact(a) * b + 2**14 >> 15).astype(np.int16), cases)


def test_saturating_sums_stop_at_the_limits():
    check(
        lambda a, b: [lang.add_saturating(a, b), lang.subtract_saturating(a, b)],
        lambda a, b: [saturated(exact(a) + exact(b), a.dtype), saturated(exact(a) - exact(b), a.dtype)],
        cases_of(INTEGERS, 2),
    )


def test_narrow_saturating_holds_values_in_the_narrower_range():
    def narrower(size):
        return [name for name in INTEGERS if np.dtype(name).itemsize < size]

    cases = cases_of(INTEGERS[2:6], 1) + [operands(lanes, dtype) for dtype in INTEGERS[6:] for lanes in (0, 4)]
    for (x,) in cases:
        x[ROWS // 2 :] >>= 4 * x.itemsize - 1
    check(
        lambda x: [lang.narrow_saturating(x, lang.element_type(name)) for name in narrower(x.type.bits // 8)],
        lambda x: [saturated(exact(x), name) for name in narrower(x.itemsize)],
        cases,
    )


def test_lookup_blocks_stays_in_its_block_and_zeroes_high_indices():
    def reference(table, indices):
        found = np.take_along_axis(table, (indices & 15) + np.arange(table.shape[1]) // 16 * 16, 1)
        return np.where(indices < 128, found, 0)

    cases = [operands(lanes, "uint8", "uint8") for lanes in (16, 32, 48, 64, 128)]
    check(lang.lookup_blocks, reference, [(table, np.where(at < 128, at & 15, at)) for table, at in cases])


@pytest.mark.parametrize(
    ("dtype", "index_dtype", "shapes"),
    [
        ("uint8", "uint8", [(4, 5), (16, 16), (16, 64), (32, 24), (64, 64), (128, 16), (256, 80)]),
        ("int8", "int8", [(128, 32)]),
        ("int16", "uint16", [(4, 3), (8, 8), (16, 16), (32, 32), (64, 40), (128, 8), (256, 4)]),
        ("float32", "int32", [(1, 4), (4, 4), (4, 16), (8, 3), (8, 8), (16, 16), (32, 20), (64, 8), (128, 2)]),
        ("float64", "int64", [(2, 2), (4, 4), (8, 3), (16, 16)]),
    ],
)
@pytest.mark.sampled(3)
def test_lookup_finds_every_entry(dtype, index_dtype, shapes):
    random = np.random.default_rng(0)
    cases = [
        (*operands(entries, dtype), random.integers(entries, size=(ROWS, lanes)).astype(index_dtype))
        for entries, lanes in shapes
    ]
    check(lang.lookup, lambda table, indices: np.take_along_axis(table, indices.astype(int), 1), cases)


@pytest.mark.parametrize(
    ("dtype", "widths"),
    [
        ("uint8", (3, 16, 64, 128)),
        ("int16", (4, 8, 16, 32)),
        ("float32", (1, 3, 4, 8, 12, 16, 32)),
        ("int64", (2, 4, 8, 16)),
    ],
)
@pytest.mark.sampled(2)
def test_compress_keeps_the_order_and_ends_in_zeros(dtype, widths):
    def reference(vector, keep):
        return np.take_along_axis(np.where(keep, vector, 0), np.argsort(~keep, 1, kind="stable"), 1)

    check(lang.compress, reference, [operands(lanes, dtype, "bool") for lanes in widths])


def test_masks_reduce_to_numbers():
    def operation(x):
        mask = x > 0
        return [lang.any_true(mask), lang.all_true(mask), lang.count_true(mask), lang.bitmask(mask)]

    def reference(x):
        mask = x > 0
        bits = mask.astype(np.uint64) << np.arange(x.shape[1], dtype=np.uint64)
        return [mask.any(1), mask.all(1), mask.sum(1), bits.sum(1)]

    shapes = [("uint8", 1), ("uint8", 16), ("uint8", 48), ("uint8", 64), ("int16", 32), ("int64", 2)]
    shapes += [("float32", lanes) for lanes in (3, 4, 8, 16, 64)]
    check(operation, reference, [[operands(lanes, "bool")[0].astype(dtype)] for dtype, lanes in shapes])


def test_reduce_adds_the_halves_in_one_order_on_every_tier():
    def reference(x):
        while x.shape[1] > 1:
            x = operator.add(*np.split(x, 2, 1))
        return x[:, 0]

    check(lambda x: lang.reduce(operator.add, x), reference, [operands(n, "float32") for n in (1, 4, 16, 32)])
    check(lambda x: lang.reduce(lang.maximum, x), lambda x: x.max(1), [operands(n, "int8") for n in (2, 16, 128)])


SHAPES = [("uint8", 6), ("uint8", 48), ("int16", 24), ("float32", 12), ("float32", 24), ("float64", 6)]


def test_shuffles_and_slices_pick_lanes():
    def operation(x):
        return [lang.shuffle(x, [5, None, 0, 0]), x[::-1], x[1:4], x[-1], *lang.split(x, 3), *lang.deinterleave(x, 3)]

    def reference(x):
        picked = x[:, [5, 0, 0, 0]]
        picked[:, 1] = 0
        return [picked, x[:, ::-1], x[:, 1:4], x[:, -1], *np.split(x, 3, 1), *(x[:, k::3] for k in range(3))]

    check(operation, reference, [operands(lanes, dtype) for dtype, lanes in SHAPES])


def test_concat_and_interleave_join_vectors():
    def interleaved(*rows):
        return np.stack(rows, 2).reshape(ROWS, -1)

    shapes = [("uint8", 3), ("uint8", 32), ("int16", 16), ("float32", 16), ("uint64", 4)]
    check(
        lambda a, b, c: [lang.concat(a[:1], b, c[:2]), lang.interleave(a, b), lang.interleave(a, b, c)],
        lambda a, b, c: [np.hstack([a[:, :1], b, c[:, :2]]), interleaved(a, b), interleaved(a, b, c)],
        [operands(lanes, *[dtype] * 3) for dtype, lanes in shapes],
    )


def test_a_run_time_lane_number_wraps():
    def reference(x, lane):
        changed, at = x.copy(), (np.arange(ROWS), lane % x.shape[1])
        changed[at] = 7
        return [x[at], changed]

    cases = [operands(lanes, dtype) + operands(0, "int32") for dtype, lanes in [*SHAPES[:4], ("int32", 8)]]
    check(lambda x, lane: [x[lane], lang.with_lane(x, lane, 7)], reference, cases)


def test_transpose_swaps_rows_and_columns():
    shapes = [("uint8", 1), ("uint8", 16), ("int16", 8), ("float32", 4), ("float32", 8), ("float32", 16)]
    check(
        lambda *rows: lang.transpose(rows),
        lambda *rows: list(np.stack(rows).transpose(2, 1, 0)),
        [operands(side, *[dtype] * side) for dtype, side in shapes],
    )


def test_vectors_are_built_from_numbers_and_scalars():
    def operation(x):
        four = lang.i32.x(4)
        return [lang.iota(four) + x, four([x, 5, -x, x]), four(x), four([1, -2, 3, 4]) * x]

    def reference(x):
        column = x[:, None]
        mixed = np.stack([x, np.full_like(x, 5), -x, x], 1)
        return [np.int32(range(4)) + column, mixed, column.repeat(4, 1), np.int32([1, -2, 3, 4]) * column]

    check(operation, reference, [operands(0, "int32")])
