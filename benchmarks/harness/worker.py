"""Cases run in a child process for each tier and thread count, since both are fixed as the libraries load."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from benchmarks.harness import cases, modes, peers
from benchmarks.harness.measure import measure
from benchmarks.harness.results import Result

REPOSITORY = Path(__file__).parents[2]


class Job(msgspec.Struct, kw_only=True):
    package: str
    ids: list[str]
    tier: str | None
    threads: int
    modes: list[str]
    model: str | None
    rounds: int


class Ready(msgspec.Struct):
    """A child's first line. Each later line holds the results of one case."""

    tier: str


class CannotStart(Exception):
    """The child ended before its first case, or did not get the tier that was asked for."""


def run(job: Job) -> Iterator[Result]:
    """Results as they come. A case that kills its process has failed, and a new child takes the rest."""
    environment = {"ORT_DISABLE_TELEMETRY": "1", **os.environ} | peers.thread_environment(job.threads)
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
    if job.tier is not None:
        environment["LANEWISE_CPU_TIER"] = job.tier
    waiting = list(job.ids)
    while waiting:
        order = msgspec.json.encode(msgspec.structs.replace(job, ids=waiting)).decode()
        command = [sys.executable, "-m", "benchmarks.harness.worker", order]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
            assert child.stdout is not None
            if not (greeting := child.stdout.readline()):
                raise CannotStart("the benchmark process could not start; its error is above")
            tier = msgspec.json.decode(greeting, type=Ready).tier
            if job.tier not in (None, tier):
                child.kill()
                raise CannotStart(f"this machine cannot run tier {job.tier!r}; asking for it gave {tier!r}")
            for line in child.stdout:
                waiting.pop(0)
                yield from msgspec.json.decode(line, type=list[Result])
        if waiting:
            reason = f"its process ended with status {child.returncode}"
            case_id = waiting.pop(0)
            yield Result(id=case_id, tier=tier, threads=job.threads, mode=job.modes[0], status="failed", reason=reason)


def serve(job: Job) -> None:
    from lanewise.codegen.tiers import active_tier

    # Whatever a case or a peer prints goes to stderr, so that it cannot corrupt the results.
    with os.fdopen(os.dup(1), "wb") as parent:
        os.dup2(2, 1)

        def send(message: object) -> None:
            parent.write(msgspec.json.encode(message) + b"\n")
            parent.flush()

        tier = active_tier().name
        model = Path(job.model) if job.model else None
        disturbances = {mode: modes.disturbance(mode, model=model, threads=job.threads) for mode in job.modes}
        cases.discover(job.package)
        send(Ready(tier))
        for case_id in job.ids:
            send(measure(cases.DECLARED[case_id], tier=tier, modes=disturbances, rounds=job.rounds))


if __name__ == "__main__":
    serve(msgspec.json.decode(sys.argv[1], type=Job))
