"""The headline chart: for each case, how many times as fast as the fastest peer we are."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness.peers import optional
from benchmarks.harness.report import duration, grouped, setting
from benchmarks.harness.results import Result

matplotlib = optional("matplotlib")
figures = optional("matplotlib.figure")

# On a transparent background these have a contrast of at least 3.5 with both white and near-black pages.
INK = "#737b86"
BARS = ("#2f7fe0", "#c96f12", "#1f9463", "#a066d3", "#d4546b", "#178f9e")
STYLE = {
    "font.size": 10,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    "axes.labelcolor": INK,
    "svg.hashsalt": "lanewise",  # The same run then gives the same file.
}


def draw(results: Sequence[Result], hardware: str, path: Path) -> None:
    races = [result for result in results if result.ratio is not None]
    if not races:
        raise LookupError("nothing to draw: no selected case was timed beside a peer")
    ids = list(dict.fromkeys(result.id for result in races))
    series = grouped(races, setting)
    with matplotlib.rc_context(STYLE):
        figure = figures.Figure(figsize=(8.5, len(ids) * (0.2 * len(series) + 0.14)))
        axes = figure.add_axes((0, 0, 1, 1))
        thickness = 0.78 / len(series)
        for number, (label, members) in enumerate(series.items()):
            shift = (number - (len(series) - 1) / 2) * thickness
            rows = [ids.index(result.id) + shift for result in members]
            ratios = [result.ratio for result in members]
            bars = axes.barh(rows, ratios, 0.88 * thickness, color=BARS[number % len(BARS)], label=label)
            label_bars(axes, bars, members)
        frame(axes, ids, max(result.ratio or 0 for result in races), hardware)
        figure.savefig(path, transparent=True, bbox_inches="tight", pad_inches=0.12, metadata={"Date": None})


def label_bars(axes: Any, bars: Any, results: Sequence[Result]) -> None:
    for bar, result in zip(bars, results, strict=True):
        assert result.ours is not None and result.fastest_peer is not None
        theirs = result.peers[result.fastest_peer]
        times = f"{duration(result.ours.median)}; {result.fastest_peer} {duration(theirs.median)}"
        multiple = f"{bar.get_width():.{2 if bar.get_width() < 2 else 1}f}x"  # 0.96 must not pass for a draw.
        # The label of a lost race starts past the line at 1, which would otherwise cross it.
        end = (max(bar.get_width(), 1), bar.get_y() + bar.get_height() / 2)
        place = {"textcoords": "offset points", "va": "center", "annotation_clip": False}
        ratio = axes.annotate(multiple, end, (5, 0), color=bar.get_facecolor(), weight="bold", **place)
        axes.annotate(times, (1, 0.5), (7, 0), xycoords=ratio, size=8.5, **place)


def frame(axes: Any, ids: Sequence[str], longest: float, hardware: str) -> None:
    axes.axvline(1, color=INK, linewidth=0.9, linestyle=(0, (3, 2)))
    axes.set_xlim(0, 1.45 * max(longest, 1))
    axes.set_ylim(len(ids) - 0.5, -0.5)
    axes.set_xticks([1], ["1x: the fastest peer"])
    axes.set_yticks(range(len(ids)), ids)
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)
    legend = axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderpad=0, fontsize=9)
    title = "Lanewise's speed, as a multiple of the fastest peer's"
    axes.annotate(title, (0, 1), (0, 9), xycoords=legend, textcoords="offset points", size=13, weight="bold")
    axes.annotate(hardware, (0, 0), (0, -34), xycoords="axes fraction", textcoords="offset points", size=8)
