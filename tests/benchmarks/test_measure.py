import itertools

import numpy as np
import pytest

from benchmarks.harness import Figure, Race, Skip, case, cases, floor, optional, prepared, timing
from benchmarks.harness.inputs import aligned
from benchmarks.harness.measure import measure
from benchmarks.harness.results import Timing


class Clock:
    """Time that passes only when a test's call spends it."""

    now = 0.0

    def spend(self, seconds, result=None):
        self.now += seconds
        return result


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in ("timing", "measure"):
        monkeypatch.setattr(f"benchmarks.harness.{module}.perf_counter", lambda: clock.now)
    return clock


def measured(build, disturb=None):
    (result,) = measure(cases.Case("a/b", build), tier="any", modes={"warm": disturb}, rounds=3)
    return result


def test_preparation_first_call_and_verification_stay_out_of_the_median(clock):
    costs = itertools.chain([2.0], itertools.repeat(0.001))
    race = Race(
        ours=prepared(lambda: clock.spend(5.0, lambda: clock.spend(next(costs)))),
        peers={"slow": lambda: clock.spend(0.009), "quick": lambda: clock.spend(0.003)},
        verify=lambda _: clock.spend(100.0),
    )
    result = measured(lambda: race)
    assert (result.ours.preparation, result.ours.first_call, result.ours.median) == pytest.approx((5, 2, 0.001))
    assert (result.fastest_peer, result.ratio) == ("quick", pytest.approx(3))


def test_contestants_take_turns_and_the_disturbance_is_not_timed(clock):
    order = []
    calls = {name: lambda name=name: clock.spend(0.001, order.append(name)) for name in "ab"}
    timings = timing.take_turns(calls, rounds=3, disturb=lambda: clock.spend(7.0, order.append("-")))
    assert "".join(order) == "-a-b-a-b-a-b"
    assert timings["a"].median == pytest.approx(0.001)


def test_very_slow_calls_get_fewer_rounds(clock):
    assert timing.take_turns({"slow": lambda: clock.spend(60.0)}, rounds=20)["slow"].samples == 3


def test_a_tail_is_stated_only_with_enough_samples():
    assert timing.summarise(range(101)) == Timing(median=50, p90=90, p99=99, samples=101)
    assert timing.summarise(range(11)) == Timing(median=5, p90=9, samples=11)
    assert timing.summarise(range(3)) == Timing(median=1, samples=3)


@pytest.mark.parametrize(
    "verify",
    [
        pytest.param(lambda count: np.testing.assert_equal(count, -1), id="raises"),
        pytest.param(lambda count: np.False_, id="returns false"),
        pytest.param(lambda count: count == 0, id="right only at first"),
    ],
)
def test_a_wrong_result_fails_and_has_no_time(verify):
    result = measured(lambda: Race(ours=itertools.count().__next__, verify=verify), disturb=int)
    assert (result.status, result.ours) == ("failed", None)


def test_a_peer_without_its_package_is_absent_and_the_rest_race():
    missing = optional("no_such_package.sub")
    peers = {"calls": lambda: missing.run(), "sets up": prepared(lambda: missing.run), "here": int}
    result = measured(lambda: Race(ours=int, peers=peers, verify=lambda zero: zero == 0), disturb=int)
    assert result.absent == dict.fromkeys(["calls", "sets up"], "no_such_package is not installed")
    assert list(result.peers) == ["here"]


def test_a_broken_peer_or_a_missing_module_of_ours_is_a_failure():
    race = Race(ours=int, peers={"broken": lambda: 1 / 0}, verify=lambda _: True)
    assert measured(lambda: race).reason.startswith("ZeroDivisionError")
    assert measured(lambda: optional("lanewise.no_such_module").run).status == "failed"


def test_a_case_can_skip_or_report_figures():
    def skips():
        raise Skip("no camera")

    assert (measured(skips).status, measured(skips).reason) == ("skipped", "no camera")
    assert measured(lambda: [Figure("growth", np.int64(3), "MB")]).figures == [Figure("growth", 3.0, "MB")]


@pytest.mark.parametrize(("copy_seconds", "expected"), [(10, 3 + 2), (1, 0.5 + 2)])
def test_the_floor_is_the_quicker_schedule(copy_seconds, expected):
    seconds = {"floor/read": 4, "floor/write": 8, "floor/copy": copy_seconds}
    timings = {name: Timing(median=median, samples=1) for name, median in seconds.items()}
    assert floor.floor(read=300, written=100, timings=timings).seconds == pytest.approx(expected)


@pytest.mark.parametrize("working_set", [1, 2, 127, 4097])
def test_the_read_probe_never_stops_early(working_set):
    probes = floor.probes(working_set)
    probes["floor/write"]()
    probes["floor/copy"]()
    assert probes["floor/read"]() == -1


@pytest.mark.parametrize("offset", [0, 4])
def test_aligned_buffers_start_where_asked(offset):
    buffer = aligned((3, 5), "float32", offset=offset)
    assert (buffer.ctypes.data % 64, buffer.shape, buffer.any()) == (offset, (3, 5), False)


def test_ids_are_well_formed_and_unique(monkeypatch):
    monkeypatch.setattr(cases, "DECLARED", {})
    case("a/b")(list)
    with pytest.raises(ValueError, match="twice"):
        case("a/b")(list)
    with pytest.raises(ValueError, match="looks like"):
        case("a b")
