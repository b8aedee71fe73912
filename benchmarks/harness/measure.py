"""Running one case: build, prepare, call once, verify, time, verify again."""

import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from benchmarks.harness import floor, peers
from benchmarks.harness.cases import Call, Case, Figure, Prepared, Race, Skip
from benchmarks.harness.results import Result, Timing
from benchmarks.harness.timing import take_turns


@dataclass(frozen=True)
class Contestant:
    call: Call
    preparation: float | None
    first_call: float
    first_result: Any

    def with_start(self, timing: Timing) -> Timing:
        return replace(timing, preparation=self.preparation, first_call=self.first_call)


def start(entry: Call | Prepared) -> Contestant:
    begun = perf_counter()
    call = entry.setup() if isinstance(entry, Prepared) else entry
    ready = perf_counter()
    result = call()
    first_call = perf_counter() - ready
    return Contestant(call, ready - begun if isinstance(entry, Prepared) else None, first_call, result)


def start_peers(race: Race) -> tuple[dict[str, Contestant], dict[str, str]]:
    """The peers that run, and for each of the others the reason."""
    present, absent = {}, {}
    for name, entry in race.peers.items():
        try:
            present[name] = start(entry)
        except (Skip, ModuleNotFoundError) as error:
            if (reason := reason_to_skip(error)) is None:
                raise
            absent[name] = reason
    return present, absent


def reason_to_skip(error: Exception) -> str | None:
    if package := peers.missing_package(error):
        return f"{package} is not installed"
    return str(error) if isinstance(error, Skip) else None


def verify(race: Race, result: object) -> None:
    verdict = race.verify(result)
    if verdict is not None and not verdict:
        raise AssertionError("the result is wrong")


def run_race(
    race: Race, threads: int, modes: Mapping[str, Call | None], rounds: int, result: Callable[..., Result]
) -> list[Result]:
    ours = start(race.ours)
    verify(race, ours.first_result)
    present, absent = start_peers(race)
    peers.set_threads(threads)
    calls = {"ours": ours.call} | {f"peer/{name}": peer.call for name, peer in present.items()}
    if working_set := race.read + race.written:
        calls |= floor.probes(working_set)
    timed = {mode: take_turns(calls, rounds=rounds, disturb=disturb) for mode, disturb in modes.items()}
    verify(race, ours.call())
    return [
        result(
            mode=mode,
            status="ok",
            ours=ours.with_start(timings["ours"]),
            peers={name: peer.with_start(timings[f"peer/{name}"]) for name, peer in present.items()},
            absent=absent,
            floor=floor.floor(race.read, race.written, timings) if working_set else None,
            work=race.work,
        )
        for mode, timings in timed.items()
    ]


def measure(case: Case, *, tier: str, modes: Mapping[str, Call | None], rounds: int) -> list[Result]:
    """A result for each mode of a race; one result for figures, a skip or a failure."""
    result = partial(Result, id=case.id, tier=tier, threads=case.threads, mode=next(iter(modes)))
    try:
        peers.set_threads(case.threads)
        built = case.build()
        if isinstance(built, Race):
            return run_race(built, case.threads, modes, rounds, result)
        return [result(status="ok", figures=[Figure(item.name, float(item.value), item.unit) for item in built])]
    except Exception as error:  # One wrong case must not hide the others.
        if (reason := reason_to_skip(error)) is not None:
            return [result(status="skipped", reason=reason)]
        traceback.print_exc(file=sys.stderr)
        return [result(status="failed", reason=describe(error))]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
