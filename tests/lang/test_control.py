"""Branches, loops, functions and atomics do what the same Python would."""

import ctypes
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lanewise import lang
from lanewise.codegen.tiers import host_tiers
from lanewise.lang import Ptr, f32, i32, i64, u8, u32, u64
from tests.lang.evaluation import compile_for_foreign_tiers, compiled, every_tier


def recorded(blocks):
    """Compiles `blocks(note, a, b, c)` into a function that returns the list of the numbers that it notes."""

    def kernel(log: Ptr[i64], a: i64, b: i64, c: i64) -> i64:
        count = lang.var(i64)

        def note(value):
            log[count.value] = i64(value)
            count.value += 1

        blocks(note, a, b, c)
        return count.value

    native, log = compiled(kernel), np.zeros(200, np.int64)
    return lambda a=0, b=0, c=0: log[: native(log, a, b, c)].tolist()


def test_a_loop_counts_as_range_does():
    @recorded
    def run(note, start, stop, step):
        for bounds in ([stop], [start, stop, step], [start, stop, -2], [start.to(i32), 3], [2]):
            with lang.loop(*bounds) as index:
                note(index)

    for a, b, step in itertools.product((-3, 0, 4), (-4, 0, 4, 9), (1, 3)):
        assert run(a, b, step) == [*range(b), *range(a, b, step), *range(a, b, -2), *range(a, 3), 0, 1]


def test_otherwise_belongs_to_the_when_at_its_own_depth():
    @recorded
    def run(note, a, b, _):
        with lang.when(a > 0, likely=True):
            with lang.when(b > 0):
                note(1)
        with lang.otherwise():
            with lang.when(b > 0, likely=False):
                note(2)
            with lang.otherwise():
                note(3)

    assert [run(1, 1), run(1, 0), run(0, 1), run(0, 0)] == [[1], [], [2], [3]]


def test_exit_loop_and_next_iteration_act_on_the_innermost_loop():
    @recorded
    def run(note, skipped, last, _):
        with lang.loop(2) as outer:
            with lang.loop(10) as inner:
                lang.next_iteration(inner == skipped)
                with lang.when(inner > last):
                    lang.exit_loop()
                note(inner)
            note(100 + outer)

    assert run(1, 3) == [0, 2, 3, 100, 0, 2, 3, 101]


def test_loop_while_tests_its_condition_before_each_pass():
    @recorded
    def run(note, start, *_):
        n = lang.var(start)
        with lang.loop_while(lambda: n.value != 1):
            n.value = lang.select(n.value % 2 == 0, n.value // 2, 3 * n.value + 1)
            note(n.value)

    assert (run(1), run(3)) == ([], [10, 5, 16, 8, 4, 2, 1])


def test_each_set_bit_goes_from_the_lowest():
    @recorded
    def run(note, bits, skipped, _):
        with lang.each_set_bit(bits.view(u64)) as position:
            lang.next_iteration(position == skipped)
            note(position)

    assert (run(0), run(-(2**63) + 0b10101, 2)) == ([], [0, 4, 63])


def test_loop_covering_ends_exactly_at_the_count():
    @recorded
    def run(note, count, *_):
        with lang.loop_covering(count, 4) as start:
            note(start)

    assert [run(4), run(5), run(8), run(11)] == [[0], [0, 1], [0, 4], [0, 4, 7]]


def test_labels_jump_both_ways():
    @recorded
    def run(note, count, *_):
        n, again, end = lang.var(count), lang.Label(), lang.Label()
        again.place()
        end.jump(n.value == 0)
        note(n.value)
        n.value -= 1
        again.jump()
        end.place()

    assert (run(0), run(3)) == ([], [3, 2, 1])


def test_a_function_is_traced_once_and_sees_the_values_around_it():
    traces = []

    @recorded
    def run(note, a, b, _):
        @lang.function
        def scaled(x, factor):
            traces.append(factor)
            with lang.when(x < 0):
                lang.leave(i64(0))
            note(x)
            return x * factor + b

        for x, factor in ((a, 2), (a + 1, 2), (-a, 2), (a, 3)):
            note(scaled(x, factor))

    assert (run(5, 100), traces) == ([5, 110, 6, 112, 0, 5, 115], [2, 3])


def test_a_function_tells_apart_arguments_that_python_calls_equal():
    @lang.function
    def times(x, factor):
        return x * factor

    @recorded
    def run(note, a, *_):
        for zero in (0.0, -0.0):
            note(times(a.to(f32), zero).view(u32))

    assert run(1) == [0, 2**31]


def test_a_kernel_calls_c_functions_by_name_and_by_address():
    def kernel(callback: Ptr[u8]) -> i32:
        return lang.call_pointer(callback, i32, lang.external("toupper", i32, i32)(ord("a")))

    callback = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(lambda number: -number)
    assert compiled(kernel)(callback) == -ord("A")


CALLEE_WIDENS = sys.platform == "win32" or (host_tiers()[0].family == "arm" and sys.platform != "darwin")


@pytest.mark.skipif(CALLEE_WIDENS, reason="in this system's calling convention, the callee widens them")
@pytest.mark.parametrize(("narrow", "widened"), [(lang.i8, -2), (lang.u8, 0xFE), (lang.u16, 0x56FE)])
def test_narrow_arguments_reach_c_widened_to_32_bits(narrow, widened):
    def kernel(callback: Ptr[u8], number: i32) -> i32:
        return lang.call_pointer(callback, i32, number.to(narrow))

    callback = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(lambda number: number)
    assert compiled(kernel)(callback, 0x123456FE) == widened


@pytest.mark.parametrize("dtype", ["int32", "uint8"])
def test_an_atomic_update_returns_what_was_there(dtype):
    element = lang.element_type(dtype)
    updates = {"add": np.add, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    updates |= {"min": np.minimum, "max": np.maximum, "exchange": lambda _, new: new}

    def kernel(cells: Ptr[element], before: Ptr[element]):
        for k, name in enumerate(updates):
            before[k] = lang.atomic_update(cells + k, name, 6, order="relaxed")

    cells = np.full(len(updates), -3).astype(dtype)
    start, before = cells.copy(), np.zeros_like(cells)
    compiled(kernel)(cells, before)
    assert before.tolist() == start.tolist()
    assert cells.tolist() == [int(update(start[:1], np.array([6], dtype))[0]) for update in updates.values()]


def count_under_a_lock(cells: Ptr[i64], total: Ptr[f32], rounds: i64):
    with lang.loop(rounds):
        with lang.loop_while(lambda: lang.compare_exchange(cells, 0, 1, order="acquire") != 0):
            lang.pause()
        cells[1] += lang.atomic_load(cells, order="relaxed")
        lang.atomic_store(cells, 0, order="release")
        lang.atomic_update(total, "add", 1.0)
    lang.fence()


@every_tier
def test_atomics_lose_no_count_between_threads(tier):
    count, cells, total = compiled(count_under_a_lock, tier), np.zeros(2, np.int64), np.zeros(1, np.float32)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: count(cells, total, 100_000), range(2)))
    assert (cells.tolist(), total[0]) == ([0, 200_000], 200_000)


def test_atomics_compile_for_every_tier():
    compile_for_foreign_tiers(count_under_a_lock)
