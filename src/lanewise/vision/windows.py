"""Windows: the counts of a thermal or industrial camera that become black and white."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import InvalidRequest, brief
from lanewise.system.float_mode import in_default_float_mode

Pair = tuple[float, float]


class Window(NamedTuple):
    """The keyword `window` or `percentiles`, for pictures whose samples may have any dtype."""

    keyword: str
    bounds: Pair

    @classmethod
    def of(cls, window: Any, percentiles: Any) -> Window | None:
        """None if neither is given."""
        if window is None and percentiles is None:
            return None
        if window is not None and percentiles is not None:
            message = "percentiles and window both say what is black and white; give one"
            raise InvalidRequest(message, field="percentiles")
        keyword, given = ("percentiles", percentiles) if window is None else ("window", window)
        least, most = (0, 100) if window is None else (-1e30, 1e30)
        try:
            low, high = msgspec.convert(np.asarray(given).tolist(), Pair)
        except ValueError:
            low = high = math.nan
        if not (least <= low < high <= most and np.float32(low) < np.float32(high)):
            limits = " from 0 to 100" if window is None else ""
            message = f"{keyword} must be (low, high){limits}, with high above low, got {brief(given)}"
            raise InvalidRequest(message, field=keyword)
        return cls(keyword, (low, high))

    def levels(self, samples: NDArray[Any]) -> NDArray[np.uint8]:
        """By Preproc's equation for gray16. NaN is black."""
        with np.errstate(over="ignore"):
            low, high = np.array(self._counts(samples), np.float32)
            levels = (samples.astype(np.float32) - low) * np.float32(255) / (high - low)
        return np.asarray(np.rint(np.fmin(np.fmax(levels, 0), 255)), np.uint8)

    def _counts(self, samples: NDArray[Any]) -> Pair:
        if self.keyword == "window":
            return self.bounds
        if samples.dtype.kind == "u" and samples.itemsize == 2:
            return percentile_window(np.asarray(samples, np.uint16), self.bounds)
        finite = samples[np.isfinite(samples)].astype(np.float64)
        low, high = np.percentile(finite, self.bounds) if finite.size else (0, 1)
        least_span = 0 if samples.dtype.kind == "f" else 1
        return low, max(high, low + least_span, float(np.nextafter(np.float32(low), np.float32(np.inf))))


def window_keywords(window: Window | None) -> dict[str, Any]:
    """The inverse of `Window.of`."""
    return {"window": None, "percentiles": None} | ({window.keyword: window.bounds} if window else {})


def percentile_window(frame: Any, percentiles: Pair) -> Pair:
    """NumPy's `percentile` of a uint16 array on either side. The window is at least one count wide."""
    from lanewise.vision.histogram import histogram  # Reading a photo need not load the compiler.

    counts = histogram(frame)
    counts = counts if isinstance(counts, np.ndarray) else counts.numpy()
    # By high byte and low byte, since a running sum over all 65,536 would take longer than the histogram.
    by_channel = counts.reshape(-1, 256, 256)
    table = by_channel[0] if len(by_channel) == 1 else by_channel.sum(0)
    ends = table.sum(1, dtype=table.dtype).cumsum()
    last = int(ends[-1]) - 1

    def at_rank(rank: int) -> int:
        row = int(ends.searchsorted(rank, "right"))
        rank_in_row = rank - (ends[row - 1] if row else 0)
        return 256 * row + int(table[row].cumsum().searchsorted(rank_in_row, "right"))

    def at_percentile(percentile: float) -> float:
        fraction, rank = math.modf(last * (percentile / 100))
        below = at_rank(int(rank))
        above = at_rank(min(int(rank) + 1, last))
        return below + (above - below) * fraction

    def window() -> Pair:
        low, high = map(at_percentile, percentiles)
        return low, max(high, low + 1)

    return in_default_float_mode(window)
