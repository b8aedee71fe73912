"""From samples of any depth to 8-bit levels."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lanewise.vision.windows import Window

if TYPE_CHECKING:
    from PIL.Image import Image

_PREMULTIPLIED = {"La": "LA", "RGBa": "RGBA"}
_SAMPLED_PIXELS = 1 << 16
# Dead and hot pixels say nothing of the picture.
_OUTLIERS = 0.001
# A drawing or a mask has fewer distinct values than this, and a sensor's noise alone has more.
_FEWEST_COUNTS = 16


def eight_bits(samples: NDArray[Any], white: int, window: Window | None = None) -> NDArray[np.uint8]:
    """Scales `[height, width, ...]` samples from 0 to `white`. Raises ValueError if that would not show the picture.

    Samples of more than 8 bits go through `window` instead, but for a fourth channel, which is alpha.
    """
    if window and samples.itemsize > 1:
        if samples.shape[2:] != (4,):
            return window.levels(samples)
        return np.dstack([window.levels(samples[..., :3]), Window("window", (0, white)).levels(samples[..., 3])])
    if samples.dtype == np.uint8 and white == 255:
        return samples
    low = samples.min()
    high = samples.max()
    if not 0 <= low <= high <= white:
        raise ValueError(f"its values run from {low:g} to {high:g}, not within 0 to {white}; {_remedy(low, high)}")
    if white >= 2**14 - 1:
        _refuse_sensor_counts(samples, white)
    if white == 65535:
        # The high byte, as Pillow and OpenCV take it.
        return np.asarray(samples >> 8, np.uint8)
    if samples.dtype.kind == "f" or white > 65535:
        return np.asarray(np.rint(samples * np.float32(255 / white)), np.uint8)
    levels: NDArray[np.uint8] = np.rint(np.arange(white + 1) / white * 255).astype(np.uint8)
    return levels.take(samples)


def is_deep_image(image: Image) -> bool:
    return image.mode.startswith(("I", "F"))


def eight_bit_image(image: Image) -> Image:
    """The image in a mode that Pillow's `convert` handles well. It clips wider samples, and refuses premultiplied."""
    if image.mode in _PREMULTIPLIED:
        return image.convert(_PREMULTIPLIED[image.mode])
    if not is_deep_image(image):
        return image
    import PIL.Image

    samples = np.asarray(image)
    low = samples.min(initial=0)
    high = samples.max(initial=0)
    # `convert("I")` and `convert("F")` keep the levels 0 to 255. Files give 16-bit integers, and floats up to 1.
    white = 1 if image.mode == "F" else 65535
    if image.mode in ("I", "F") and low >= 0 and 1 < high <= 255:
        return image.convert("L")
    return PIL.Image.fromarray(eight_bits(samples, white))


def _refuse_sensor_counts(samples: NDArray[Any], white: int) -> None:
    """Thermal and industrial cameras save counts that fill a small part of the range, and do not say which part."""
    pixels = samples.shape[0] * samples.shape[1]
    # An odd step meets every colour of a Bayer mosaic.
    step = int(np.sqrt(pixels / _SAMPLED_PIXELS)) | 1
    counts = np.sort(samples[::step, ::step, :3] if samples.ndim == 3 else samples[::step, ::step], axis=None)
    outliers = int(len(counts) * _OUTLIERS)
    counts = counts[outliers : len(counts) - outliers].astype(np.float64)
    levels = np.floor(counts * 256 / (white + 1))
    is_flat = levels[-1] - levels[0] < 32
    # 14 bits or fewer, at the low end of a 16-bit sample.
    is_dark = levels[-1] < 64 and white >= 65535
    # A picture that was widened from 8 bits loses nothing, however dark it is.
    loses_detail = len(np.unique(counts)) >= max(2 * len(np.unique(levels)), _FEWEST_COUNTS)
    if (is_flat or is_dark) and loses_detail:
        raise ValueError(
            f"it looks like raw sensor counts, from {counts[0]:.0f} to {counts[-1]:.0f} of a possible {white}, "
            f"which would give a nearly flat picture; {_remedy(counts[0], counts[-1])}"
        )


def _remedy(low: float, high: float) -> str:
    low_text, high_text = (f"{bound:g}" for bound in (low, high)) if low < high else ("LOW", "HIGH")
    return (
        f"scale the range that matters to 8 bits with window=({low_text}, {high_text}) or percentiles=(1, 99), "
        f"which in `detect` are --window {low_text},{high_text} and --percentiles 1,99"
    )
