import random

import pytest

from lanewise import ptx
from tests.ptx.transpiler.round_trip import assert_round_trip, kernel, output_of, recompile


def blocks_in(text):
    """The lines of the translation that steer control, without their conditions."""
    words = ("with lang.", "exit_loop", "next_iteration", "leave(", ".jump(", ".place(")
    lines = ptx.transpile(text).splitlines()
    return [line[4:].partition("(")[0].replace("lang.", "") for line in lines if any(word in line for word in words)]


def test_a_diamond_becomes_when_and_otherwise():
    text = kernel("setp.lt.u32 p, i, 5; @p bra low; add.u32 x, i, 100; bra end; low: mov.u32 x, 7; end:")
    assert blocks_in(text) == ["with when", "with otherwise"]
    assert_round_trip(text, lambda i: 7 if i < 5 else i + 100)


def test_nested_loops_with_break_and_continue_need_no_label():
    text = kernel("""
        .reg .u32 a, b; mov.u32 a, 0;
    outer: setp.ge.u32 p, a, i; @p bra end;
        add.u32 a, a, 1; setp.eq.u32 p, a, 3; @p bra outer;
        mov.u32 b, 0;
    inner: add.u32 b, b, 1; add.u32 x, x, b; setp.eq.u32 p, b, 4; @p bra next;
        setp.lt.u32 p, b, a; @p bra inner;
    next: add.u32 x, x, 1000; bra outer;
    end:""")
    assert [line.strip() for line in blocks_in(text)].count("with loop_while") == 2
    assert "Label" not in ptx.transpile(text)
    assert_round_trip(text, lambda i: sum(1000 + sum(range(min(a, 4) + 1)) for a in range(1, i + 1) if a != 3))


def test_jumps_out_of_two_loops_need_no_label():
    text = kernel("""
        .reg .u32 a, b; mov.u32 a, 0;
    outer: add.u32 a, a, 1; mov.u32 b, 0;
    inner: add.u32 b, b, 1; mul.lo.u32 x, a, b; setp.eq.u32 p, x, i; @p bra found;
        setp.eq.u32 p, b, 5; setp.lt.and.u32 p, a, 3, p; @p bra outer;
        setp.lt.u32 p, b, 6; @p bra inner;
        setp.lt.u32 p, a, 4; @p bra outer;
        mov.u32 a, 99;
    found: mov.u32 x, a;""")
    assert "Label" not in ptx.transpile(text)
    assert_round_trip(text, lambda i: next((a for a in range(1, 5) for b in range(1, 6 + (a > 2)) if a * b == i), 99))


def test_an_early_return_does_not_indent_the_rest():
    text = kernel("setp.gt.u32 p, i, 9; @p ret; mov.u32 x, 5;")
    assert blocks_in(text) == ["with when", "    leave"]
    assert_round_trip(text, lambda i: 5 * (i <= 9))


def test_a_loop_with_two_entries_gets_labels():
    text = kernel("""
        setp.lt.u32 p, i, 8; @p bra second;
    first: add.u32 x, x, 10;
    second: add.u32 x, x, 1; setp.lt.u32 p, x, 30; @p bra first;""")
    assert "first.place" in blocks_in(text)
    assert_round_trip(text, lambda i: 34 if i < 8 else 33)


@pytest.mark.parametrize("cases", [3, 32])
def test_an_indexed_branch_reaches_every_case(cases):
    bodies = "".join(f"L{case}: mov.u32 x, {case * case}; bra end;" for case in range(cases))
    text = kernel(f"table: .branchtargets L<{cases}>; rem.u32 x, i, {cases}; brx.idx x, table; {bodies} end:")
    assert_round_trip(text, lambda i: (i % cases) ** 2)


def test_nesting_deeper_than_python_allows_falls_back_on_labels():
    opening = "".join(f"setp.le.u32 p, i, {n}; @p bra E{n}; L{n}: add.u32 x, x, 1;" for n in range(25))
    closing = "".join(f"setp.eq.u32 p, x, 0; @p bra L{n}; E{n}: @!p add.u32 x, x, 0;" for n in reversed(range(25)))
    assert_round_trip(kernel(opening + closing), lambda i: min(i, 25))


def test_neighbours_share_a_guard_until_it_changes():
    text = kernel("setp.lt.u32 p, i, 9; @p add.u32 x, x, 1; @p setp.lt.u32 p, i, 4; @p add.u32 x, x, 10;")
    assert blocks_in(text) == ["with when", "with when"]
    assert_round_trip(text, lambda i: (i < 9) + 10 * (i < 4))


def test_a_register_assigned_once_is_a_variable_only_if_it_outlives_its_block():
    text = kernel("""
        .reg .u32 once, kept, lagging;
    top: add.u32 once, x, 3; setp.eq.u32 q, x, 0; @!q add.u32 once, once, lagging;
        .reg .u32 inner; add.u32 inner, x, 1; add.u32 kept, inner, 100; mov.u32 lagging, inner;
        mov.u32 x, inner; setp.le.u32 p, x, i; @p bra top;
        add.u32 x, kept, once;""")
    source = ptx.transpile(text)
    assert "inner = " in source
    assert "inner.value" not in source
    assert "kept.value" in source
    assert "lagging.value" in source
    assert_round_trip(text, lambda i: i + 101 + i + 3 + i)


def test_code_that_nothing_reaches_is_pointed_out():
    assert "# Nothing reaches the PTX on line 9." in ptx.transpile(kernel("bra end;\nadd.u32 x, x, 1;\nend:"))


def random_graph(chance, size):
    """Blocks that jump anywhere. `x` hashes each thread's path, and `fuel` ends it."""
    lines = [f".reg .u32 fuel, bit, own<{size}>; mov.u32 fuel, 0; mov.u32 x, i;"]
    lines += [f"mov.u32 own{block}, 0;" for block in range(size) if block % 2]
    for block in range(size):
        lines.append(f"B{block}: mad.lo.u32 own{block}, x, 1664525, {block + 1}; mov.u32 x, own{block};")
        lines.append(f"add.u32 x, x, own{chance.randrange(1, size, 2)};")
        for guard in chance.choice([["@p"], ["@p"], ["@!p", ""], [""], []]):
            target = chance.randrange(size + 1) if guard and chance.random() < 0.4 else chance.randint(block + 1, size)
            lines.append(f"and.b32 bit, x, {1 << chance.randrange(8, 24)}; setp.ne.u32 p, bit, 0;")
            if target <= block:
                guard = "@p"
                lines.append("add.u32 fuel, fuel, 1; setp.lt.and.u32 p, fuel, 12, p;")
            lines.append(f"{guard} bra B{target};")
    return kernel("\n".join([*lines, f"B{size}:"]))


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 600), marks=pytest.mark.full)])
def test_any_flow_graph_takes_the_same_paths(seeds):
    styles = set()
    for seed in seeds:
        text = random_graph(random.Random(seed), 3 + seed % 12)
        assert output_of(recompile(text)) == output_of(text), seed
        source = ptx.transpile(text)
        styles.add("labels" if "Label" in source else "flags" if "skip_to" in source else "blocks alone")
    assert styles == {"labels", "flags", "blocks alone"}
