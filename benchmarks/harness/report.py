"""Results as text: lines for the terminal, and Markdown tables."""

from collections.abc import Callable, Iterable, Sequence

from benchmarks.harness.cases import Figure, Work
from benchmarks.harness.modes import MODES
from benchmarks.harness.results import Result, Run, Timing


def digits(value: float) -> str:
    """Three significant digits, with no exponent for large values."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    for scale, unit in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= scale:
            return f"{digits(seconds / scale)} {unit}"
    return f"{digits(seconds * 1e9)} ns"


def rate(work: Work, seconds: float) -> str:
    value = work.amount / seconds
    for scale, word in ((1e9, "billion"), (1e6, "million")):
        if value >= scale:
            return f"{digits(value / scale)} {word} {work.unit}/s"
    return f"{digits(value)} {work.unit}/s"


def quantity(figure: Figure) -> str:
    return duration(figure.value) if figure.unit == "s" else f"{digits(figure.value)} {figure.unit}"


def setting(result: Result) -> str:
    return f"{result.tier}, {result.threads} thread{'s' * (result.threads != 1)}, {MODES[result.mode]}"


def grouped(results: Iterable[Result], key: Callable[[Result], str]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


def timing_line(name: str, timing: Timing, work: Work | None) -> str:
    extras = {"p90": timing.p90, "p99": timing.p99, "preparation": timing.preparation, "first call": timing.first_call}
    notes = [f"{label} {duration(seconds)}" for label, seconds in extras.items() if seconds is not None]
    if work is not None:
        notes.insert(0, rate(work, timing.median))
    return f"  {name:16}{duration(timing.median):>10}   {', '.join(notes)}"


def terminal(result: Result) -> str:
    heading = f"{result.id} ({setting(result)})"
    if result.status != "ok":
        return f"{heading}: {result.status.upper()}: {result.reason}"
    if result.ratio is not None:
        heading += f": {result.ratio:.2f}x the speed of {result.fastest_peer}"
    lines = [heading, *(f"  {figure.name}: {quantity(figure)}" for figure in result.figures)]
    if result.ours is not None:
        lines.append(timing_line("lanewise", result.ours, result.work))
        lines += [timing_line(name, timing, result.work) for name, timing in result.peers.items()]
        lines += [f"  {name:16}{'absent':>10}   {reason}" for name, reason in result.absent.items()]
        if floor := result.floor:
            rates = {"read": floor.read_rate, "write": floor.write_rate, "copy": floor.copy_rate}
            stated = ", ".join(f"{name} {digits(value / 1e9)} GB/s" for name, value in rates.items())
            above = result.ours.median / floor.seconds
            lines.append(f"  {'floor':16}{duration(floor.seconds):>10}   we take {above:.2f}x this; {stated}")
    return "\n".join(lines)


def table(rows: Sequence[dict[str, str]], *, text_columns: Sequence[str]) -> str:
    """A Markdown table, without the columns that are empty in every row."""
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    rule = ["---" if name in text_columns else "---:" for name in columns]
    body = [[row[name].replace("|", "\\|") for name in columns] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [columns, rule, *body])


def race_row(result: Result, ours: Timing) -> dict[str, str]:
    peer, floor = result.fastest_peer, result.floor
    return {
        "Case": f"`{result.id}`",
        "Lanewise": duration(ours.median),
        "p99": duration(ours.p99) if ours.p99 else "",
        "Rate": rate(result.work, ours.median) if result.work else "",
        "Fastest peer": peer or "",
        "Its time": duration(result.peers[peer].median) if peer else "",
        "Ratio": f"{result.ratio:.2f}x" if peer else "",
        "Floor": duration(floor.seconds) if floor else "",
        "Ours / floor": f"{ours.median / floor.seconds:.1f}" if floor else "",
    }


def markdown_section(results: Sequence[Result]) -> list[str]:
    races = [race_row(result, result.ours) for result in results if result.ours]
    figures = [
        {"Case": f"`{result.id}`", "Figure": figure.name, "Value": quantity(figure)}
        for result in results
        for figure in result.figures
    ]
    notes = [f"- `{result.id}` {result.status}: {result.reason}" for result in results if result.status != "ok"]
    notes += sorted({f"- Peer {name} is absent: {why}" for result in results for name, why in result.absent.items()})
    blocks = [table(rows, text_columns=("Case", "Fastest peer", "Figure")) for rows in (races, figures) if rows]
    return [*blocks, "\n".join(notes)] if notes else blocks


def markdown(run: Run) -> str:
    software = ", ".join(f"{name} {version}" for name, version in run.software.items())
    blocks = [f"- Command: `{run.command}`, on {run.date}\n- Hardware: {run.hardware}\n- Software: {software}"]
    for heading, results in grouped(run.results, setting).items():
        blocks += [f"### {heading}", *markdown_section(results)]
    return "\n\n".join(blocks) + "\n"
