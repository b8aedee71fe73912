"""The command line of `python -m benchmarks`."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, NoReturn

import msgspec
import typer
from typer import Argument, Option

from benchmarks.harness import cases, chart, machine, report, worker
from benchmarks.harness.measure import describe
from benchmarks.harness.modes import MODES
from benchmarks.harness.results import Result, Run


def main(
    prefixes: Annotated[list[str] | None, Argument(help="Take only the cases whose ids start with these.")] = None,
    list_ids: Annotated[bool, Option("--list", help="Print the ids and run nothing.")] = False,
    tiers: Annotated[str, Option(help="CPU tiers to run on in turn, such as avx512,avx2.")] = "",
    modes: Annotated[str, Option(help=f"Any of {','.join(MODES)}.")] = "warm",
    model: Annotated[Path | None, Option(help="ONNX model for the inference mode.", exists=True)] = None,
    rounds: Annotated[int, Option(help="Turns that each contestant gets.", min=1)] = 20,
    load: Annotated[Path | None, Option(help="Report a saved run and time nothing.", exists=True)] = None,
    json: Annotated[Path | None, Option(help="Save the run as JSON.", dir_okay=False)] = None,
    markdown: Annotated[Path | None, Option(help="Write the tables.", dir_okay=False)] = None,
    svg: Annotated[Path | None, Option("--chart", help="Draw the headline chart (SVG).", dir_okay=False)] = None,
    package: Annotated[str, Option(help="The package whose modules declare the cases.")] = "benchmarks",
) -> None:
    """Time Lanewise beside its peers. Exits with 1 if a case fails."""
    for path in filter(None, (json, markdown, svg)):
        if not path.parent.is_dir():
            refuse(f"cannot write {path}: its folder does not exist")
    if load is not None:
        run, failed = saved_run(load, prefixes or []), False
        for result in run.results:
            print(result.id if list_ids else report.terminal(result))
    else:
        chosen, failed = chosen_cases(package, prefixes or [])
        if list_ids:
            print(*(case.id for case in chosen), sep="\n")
            raise typer.Exit(failed)
        model_path = str(model) if model else None
        mode_names = checked_modes(modes, model)
        job = worker.Job(
            package=package, ids=[], tier=None, threads=1, modes=mode_names, model=model_path, rounds=rounds
        )
        run = new_run()
        try:
            for result in results(chosen, listed(tiers), job):
                print(report.terminal(result), flush=True)
                run.results.append(result)
        except worker.CannotStart as error:
            typer.echo(f"error: {error}", err=True)
            failed = True
    write(run, json, markdown, svg)
    raise typer.Exit(failed or any(result.status == "failed" for result in run.results))


def refuse(message: str) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(2)


def listed(text: str) -> list[str]:
    return list(dict.fromkeys(text.replace(",", " ").split()))


def checked_modes(text: str, model: Path | None) -> list[str]:
    modes = listed(text)
    if not modes or not set(modes) <= set(MODES):
        refuse(f"--modes takes any of {','.join(MODES)}, got {text!r}")
    if ("inference" in modes) != (model is not None):
        refuse("--modes inference and --model PATH go together")
    return modes


def selected(ids: Sequence[str], prefixes: Sequence[str]) -> set[str]:
    try:
        return set(cases.select(ids, prefixes))
    except LookupError as error:
        refuse(str(error))


def chosen_cases(package: str, prefixes: Sequence[str]) -> tuple[list[cases.Case], bool]:
    """The selected cases, and whether a module failed to import."""
    declared, broken = cases.discover(package)
    for module, error in broken.items():
        typer.echo(f"error: cannot import {module}: {describe(error)}", err=True)
    ids = selected([case.id for case in declared], prefixes)
    return [case for case in declared if case.id in ids], bool(broken)


def saved_run(path: Path, prefixes: Sequence[str]) -> Run:
    try:
        run = msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Run)
    except (OSError, UnicodeError, msgspec.DecodeError) as error:
        refuse(f"{path} is not a run saved by --json: {error}")
    ids = selected([result.id for result in run.results], prefixes)
    return msgspec.structs.replace(run, results=[result for result in run.results if result.id in ids])


def new_run() -> Run:
    return Run(
        command=shlex.join(["python", "-m", "benchmarks", *sys.argv[1:]]),
        date=date.today().isoformat(),
        hardware=machine.hardware(),
        software=machine.software(),
        results=[],
    )


def results(chosen: Sequence[cases.Case], tiers: Sequence[str | None], job: worker.Job) -> Iterator[Result]:
    for tier in tiers or [None]:
        for threads in sorted({case.threads for case in chosen}):
            ids = [case.id for case in chosen if case.threads == threads]
            yield from worker.run(msgspec.structs.replace(job, ids=ids, tier=tier, threads=threads))


def write(run: Run, json: Path | None, markdown: Path | None, svg: Path | None) -> None:
    if not run.results:
        return  # A run that never started must not replace an earlier one's files.
    if json is not None:
        json.write_bytes(msgspec.json.format(msgspec.json.encode(run), indent=1) + b"\n")
    if markdown is not None:
        markdown.write_text(report.markdown(run), encoding="utf-8")
    if svg is not None:
        try:
            chart.draw(run.results, run.hardware, svg)
        except LookupError as error:
            refuse(str(error))
        except ModuleNotFoundError:
            refuse("--chart needs matplotlib: pip install matplotlib")
