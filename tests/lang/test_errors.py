"""Mistakes in a kernel are errors with a remedy, raised from the author's line."""

import inspect
import math
import traceback

import pytest

from lanewise import lang
from lanewise.codegen.tiers import host_tiers
from lanewise.lang import Ptr, f32, i32, u8
from lanewise.lang.native import load_functions, trace_functions


def kernel_of(mistake):
    def kernel(p: Ptr[f32], n: i32):
        mistake(p, n)

    return kernel


def refusal_of(mistake, message):
    with pytest.raises(lang.KernelError, match=message) as refusal:
        trace_functions(kernel_of(mistake), tier=host_tiers()[-1])
    return refusal.value


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    return first + next((number for number, line in enumerate(lines) if "# here" in line), 0)


def used_after_its_block(p, n):
    with lang.when(n > 0):
        x = p[0]
    p[1] = x  # here


def index_used_after_its_loop(p, n):
    with lang.loop(n) as i:
        pass
    p[i] = 0  # here


def variable_used_after_its_block(p, n):
    with lang.loop(n):
        total = lang.var(f32)
    p[0] = total.value  # here


def late_otherwise(p, n):
    with lang.when(n > 0):
        pass
    p[0] = 1
    with lang.otherwise():  # here
        pass


def condition_computed_once(p, n):
    with lang.loop_while(n > 0):  # here
        pass


def vector_condition(p, n):
    with lang.when(p.load(4) > 0):  # here
        pass


@lang.function
def endless(n):
    return endless(n)  # here


MISTAKES = [
    (lambda p, n: 1 if n > 0 else 2, "lang.when"),
    (lambda p, n: 0 < n < 5, "no truth"),
    (lambda p, n: max(n, 0), "lang.maximum"),
    (lambda p, n: range(n), "lang.loop"),
    (lambda p, n: math.exp(p[0]), "lang's mathematics"),
    (lambda p, n: list(p), "no length"),
    (lambda p, n: p[0] + n, r"expected f32, got i32.*\.to"),
    (lambda p, n: p.load(4) + p.load(8), r"expected f32.x\(8\), got f32.x\(4\)"),
    (lambda p, n: n * 0.5, "0.5 is not a literal of i32"),
    (lambda p, n: n.to(u8) + 256, "256 does not fit u8"),
    (lambda p, n: n / 2, "`/` takes traced float"),
    (lambda p, n: n // 0, "division by zero"),
    (lambda p, n: n << 32, "0 to 31 bits"),
    (lambda p, n: p[0].to(lang.f16) + p[1].to(lang.f16), r"\.to\(lang.f32\)"),
    (lambda p, n: n.to(lang.f16), "round twice"),
    (lambda p, n: n.view(lang.u64), "32 bits"),
    (lambda p, n: p[p[0]], "an index is one integer"),
    (lambda p, n: p.load(n), "fixed number of lanes"),
    (lambda p, n: p.load(4)[4], "no lane 4"),
    (lambda p, n: p.load(4)[2:2], "1 to 1024"),
    (lambda p, n: p.load(4)[p[0]], "integer|signed"),
    (lambda p, n: p.load(4, align=3), "power of two"),
    (lambda p, n: p.store(n), "expected f32, got i32"),
    (lambda p, n: p == p, r"\.address"),
    (lambda p, n: lang.table(f32, [1]).store(p[0]), "constant"),
    (lambda p, n: lang.local(f32, n), "fixed size"),
    (lambda p, n: lang.local(f32, 4, align=3), "power of two"),
    (lambda p, n: lang.var(n) + 1, r"\.value"),
    (lambda p, n: n + lang.var(n), r"\.value"),
    (lambda p, n: 1 + lang.var(n), r"\.value"),
    (lambda p, n: lang.var(n) // 2, r"\.value"),
    (lambda p, n: lang.var(0), "needs a type"),
    (lambda p, n: lang.select(n > 0, 1, 2), "to give the type"),
    (lambda p, n: lang.select(n, n, n), "bool"),
    (lambda p, n: lang.exit_loop(), "inside a traced loop"),
    (lambda p, n: lang.split(p.load(4), 3), "3 equal parts"),
    (lambda p, n: lang.lookup(p.load(3), i32.x(4)(n)), r"2\*\*k lanes"),
    (lambda p, n: lang.multiply_add_pairs(p.load(4), p.load(4)), "i16 by i16"),
    (lambda p, n: lang.atomic_load(p, order="release"), "order must be"),
    (lambda p, n: lang.external("a b", None), "C identifier"),
    (lambda p, n: lang.external("abs", i32, i32)(), "takes 1 arguments"),
    (used_after_its_block, "lang.var"),
    (index_used_after_its_loop, "block that has ended"),
    (variable_used_after_its_block, "block that has ended"),
    (late_otherwise, "right after"),
    (condition_computed_once, "lambda"),
    (vector_condition, "lang.any_true"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_a_mistake_is_raised_from_its_own_line(mistake, message):
    frames = traceback.extract_tb(refusal_of(mistake, message).__traceback__)
    assert [frame.lineno for frame in frames if frame.filename == __file__][-1] == marked_line(mistake)


def breaks(p, n):
    for _ in range(2):
        with lang.loop(n):
            break  # here


def continues(p, n):
    for _ in range(2):
        with (
            lang.loop(n) as i,
            lang.when(i > 0),
        ):
            continue  # here


def returns(p, n):
    with lang.when(n > 0):
        for _ in range(2):
            return  # here


def returns_after_a_line_at_the_margin(p, n):
    with lang.when(n > 0):
        text = """
margin"""
        return text  # here


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (breaks, "exit_loop"),
        (continues, "next_iteration"),
        (returns, "leave"),
        (returns_after_a_line_at_the_margin, "leave"),
    ],
)
def test_python_cannot_jump_out_of_a_traced_block(mistake, remedy):
    refusal_of(mistake, f"test_errors.py:{marked_line(mistake)}: .*lang.{remedy}")


def test_python_can_jump_within_a_traced_block():
    def kernel(p: Ptr[f32], n: i32):
        with lang.loop(n):

            def first():
                return p[0]

            for k in range(9):
                if k == 2:
                    break
                p[k] = first()

    assert trace_functions(kernel, tier=host_tiers()[-1]).text().count("store float") == 2


def test_a_function_cannot_recurse_or_return_two_types():
    @lang.function
    def undecided(n):
        with lang.when(n > 0):
            lang.leave(n)

    refusal_of(lambda p, n: endless(n), "calls itself")
    refusal_of(lambda p, n: undecided(n), "returns i32 and nothing")


def test_a_value_does_not_outlive_its_kernel():
    kept = []
    trace_functions(kernel_of(lambda p, n: kept.append(n)), tier=host_tiers()[-1])
    refusal_of(lambda p, n: n + kept[0], "block that has ended")
    with pytest.raises(lang.KernelError, match="only inside a kernel"):
        i32(1) + 1


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p, n: lang.Label().jump(), "label"),
        (lambda p, n: lang.external("lanewise_has_no_such_function", None)(), "not in this process"),
    ],
)
def test_what_only_loading_finds_is_an_error_too(mistake, message):
    with pytest.raises(lang.KernelError, match=message):
        load_functions(kernel_of(mistake))
