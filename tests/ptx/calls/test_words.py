"""The ordinary words of the language give the CPU's bits on the emulator, and assemble."""

import operator

import numpy as np
import pytest

from lanewise import lang, ptx
from lanewise.contract.dtypes import numpy_dtype
from lanewise.lang import Ptr, u8
from tests.harness import WIDEST, assert_same_bits
from tests.lang.evaluation import FLOATS, INTEGERS, ROWS, operands, vectorised
from tests.ptx.toolchain import assemble

NARROW = ("float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")
SOME_INTEGERS = ("int8", "uint16", "int32", "uint64")


def on_gpu(word, arrays, like, arch):
    """One thread for each row. `like` are the CPU's results, which give the shapes."""
    results = [np.zeros_like(each) for each in like]
    buffers = [*arrays, *results]
    starts = np.cumsum([0, *(-(-each.nbytes // 16) * 16 for each in buffers)])

    @lang.kernel
    def apply(memory: Ptr[u8]):
        def place(number):
            array = buffers[number]
            start = memory.offset(int(starts[number])).cast(lang.element_type(array.dtype.name))
            return start + ptx.sreg("%tid.x") * (array.size // len(array)) + ptx.sreg("%ctaid.x") * (array[:ROWS].size)

        found = word(*(place(n).load(array.shape[1] if array.ndim > 1 else 0) for n, array in enumerate(arrays)))
        for number, value in enumerate(found, len(arrays)):
            place(number).store(value.to(u8) if value.type.kind == "bool" else value)

    memory = np.zeros(starts[-1], np.uint8)
    views = [memory[start : start + each.nbytes].view(each.dtype) for start, each in zip(starts, buffers, strict=False)]
    for view, array in zip(views, arrays, strict=False):
        view[:] = array.ravel()
    assemble(apply.ptx(arch=arch), arch, "-O0")
    ptx.emulate(apply, arch=arch, grid=len(arrays[0]) // ROWS, block=ROWS, args=[memory])
    return [view.reshape(each.shape) for view, each in zip(views[len(arrays) :], results, strict=True)]


def check(word, arrays, arch="sm_75"):
    expected = vectorised(word, [arrays], WIDEST[0])[0](*arrays)
    for number, pair in enumerate(zip(on_gpu(word, arrays, expected, arch), expected, strict=True)):
        assert_same_bits(*pair, f"result {number}")


def float_words(a, b, c):
    found = [a + b, a - b, a * b + c, a / b, -a, abs(a), a < b, a != b, lang.fma(a, b, c), lang.select(a >= b, c, a)]
    found += [word(a) for word in (lang.sqrt, lang.floor, lang.ceil, lang.trunc, lang.rint, lang.is_finite)]
    found += [lang.minimum(a, b), lang.maximum(a, b), lang.clamp(a, b, c)]
    return found + ([lang.exp(a), lang.exp(c * 1e-3), lang.sigmoid(b)] if a.type.bits == 32 else [])


def integer_words(a, b):
    divisor = lang.select((b == 0) | (b == ~b.type(0)), 3, b)
    found = [word(a, b) for word in (operator.add, operator.mul, operator.xor, operator.lshift, operator.rshift)]
    found += [a < b, a // divisor, a % divisor, lang.minimum(a, b), lang.multiply_high(a, b)]
    found += [lang.add_saturating(a, b), lang.subtract_saturating(a, b)]
    return found + [word(a) for word in (lang.count_ones, lang.leading_zeros, lang.trailing_zeros)]


def conversions(a):
    is_wide = a.type.bits == 64 or (a.type.is_integer and a.type.bits == 32)
    return [a.to(lang.element_type(name)) for name in (*INTEGERS, *FLOATS, *(() if is_wide else NARROW))]


def vector_words(a, b):
    found = [lang.compress(a, a < b), lang.lookup(a, b & 15), lang.lookup_blocks(a, b & 0x8F), lang.bitmask(a > b)]
    pairs = lang.multiply_add_pairs(a, b.view(lang.i8))
    found += [pairs, lang.multiply_rounded(pairs, 12345), lang.narrow_saturating(pairs, u8), lang.any_true(a == b)]
    return [*found, lang.interleave(a, b), a[b[0]], lang.reduce(operator.add, a.to(lang.f32) / 7.0)]


@pytest.mark.parametrize(
    ("dtype", "lanes", "arch"), [("float32", 0, "sm_75"), ("float32", 4, "sm_100a"), ("float64", 0, "sm_80")]
)
def test_floating_point(dtype, lanes, arch):
    check(float_words, operands(lanes, dtype, dtype, dtype), arch)


@pytest.mark.parametrize("dtype", SOME_INTEGERS)
def test_integers(dtype):
    check(integer_words, operands(0, dtype, dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, "int16", "int64", "uint32"])
def test_conversions(dtype):
    check(conversions, operands(0, dtype))


@pytest.mark.parametrize("dtype", NARROW)
def test_every_narrow_float_widens_and_its_neighbourhood_rounds(dtype):
    size = numpy_dtype(dtype).itemsize
    codes = np.resize(np.arange(256**size, dtype=f"u{size}"), (-(-(256**size) // (2 * ROWS)) * ROWS, 2))
    # Half a unit in the last place of the narrow format, and the floats on either side of that tie.
    half_unit = 1 << 22 - {"float16": 10, "bfloat16": 7, "float8_e4m3fn": 3, "float8_e5m2": 2}[dtype]

    def word(a):
        wide = a.to(lang.f32)
        number = lang.select(wide == wide, wide, 0.0)
        near = [(number.view(lang.u32) + (half_unit + step)).view(lang.f32) for step in (-1, 0, 1)]
        return [wide, *(each.to(a.type.element) for each in (*near, wide * 0.75))]

    check(word, [codes.view(numpy_dtype(dtype))], "sm_90a")


def test_vectors():
    check(vector_words, operands(16, "uint8", "uint8"))


@pytest.mark.full
@pytest.mark.parametrize("arch", ["sm_75", "sm_90a", "sm_120"])
@pytest.mark.parametrize("lanes", [0, 2, 3])
def test_every_type_and_width(lanes, arch):
    for dtype in INTEGERS:
        check(integer_words, operands(lanes, dtype, dtype), arch)
    for dtype in FLOATS:
        check(float_words, operands(lanes, dtype, dtype, dtype), arch)
    for dtype in (*INTEGERS, *FLOATS):
        check(conversions, operands(lanes, dtype), arch)


@pytest.mark.parametrize("element", [lang.u32, lang.i32, lang.i64], ids=str)
def test_atomics_of_many_threads_in_global_and_shared_memory(element):
    @lang.kernel
    def count(totals: Ptr[element]):
        thread, private = ptx.sreg("%tid.x"), lang.shared(element, 4)
        with lang.when(thread == 0):
            private.store(element.x(4)(0))
        ptx.block.sync()
        lang.atomic_update(private, "add", 1, order="relaxed")
        lang.atomic_update(totals + 1, "max", thread.to(element))
        lang.compare_exchange(totals + 2, 0, 9)
        ptx.block.sync()
        with lang.when(thread == 0):
            lang.atomic_update(totals, "add", lang.atomic_load(private), order="release")
            lang.atomic_store(totals + 3, 5)

    totals = np.zeros(4, f"{element.name[0]}{element.size}")
    assemble(count.ptx(arch="sm_75"), None, "-O0")
    ptx.emulate(count, arch="sm_75", grid=2, block=40, args=[totals])
    assert totals.tolist() == [80, 39, 9, 5]
