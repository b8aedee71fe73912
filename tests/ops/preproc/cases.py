"""Frames in every format, and the comparison with the reference."""

import numpy as np

from lanewise.ops import preproc
from tests import harness
from tests.ops.preproc import reference

SOURCES = ["rgb", "bgr", "rgba", "bgra", "gray", "nv12", "nv21", "nv16", "i420", "yuyv", "uyvy"]
FILTERS = ["linear", "nearest", "area", "cubic", "pil_bilinear", "pil_bicubic"]
IMAGENET = {"scale": 1 / 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def noise(*shape, seed=0):
    """A third of the levels are 0 or 255, where a filter overshoots and a sum is largest."""
    return np.random.default_rng([seed, *shape]).integers(-64, 320, shape).clip(0, 255).astype(np.uint8)


def frame_of(source, width, height, seed=0):
    """One array, as OpenCV holds it."""
    if source in ("nv12", "nv21", "i420", "nv16", "gray"):
        return noise({"gray": height, "nv16": 2 * height}.get(source, height * 3 // 2), width, seed=seed)
    return noise(height, width, 2 if source in ("yuyv", "uyvy") else len(source), seed=seed)


def planes_of(source, width, height, seed=0):
    """Separate planes, each with a pitch of its own."""
    rows, samples = height if source == "nv16" else (height + 1) // 2, (width + 1) // 2
    y = noise(height, width + 5, seed=seed)[:, :width]
    if source == "i420":
        return [y, noise(rows, samples + 3, seed=seed)[:, :samples], noise(rows, samples + 8, seed=seed)[:, 8:]]
    return [y, noise(rows, samples + 7, 2, seed=seed)[:, :samples]]


def check(arrays, *, regions=None, builds=harness.WIDEST, outputs=None, **fields):
    """Runs the harness and compares with the reference. `area` and `cubic` must give 8-bit levels."""
    arrays = arrays if isinstance(arrays, list) else [arrays]
    params = preproc.Params(placement=True, **fields)
    inputs = arrays if regions is None else [*arrays, regions]
    tensor, placement = harness.run(preproc, inputs, params, outputs, builds=builds)
    expected, expected_placement = reference.preproc(arrays, params, regions)
    note = f"{[(array.shape, array.strides) for array in arrays]}, {fields}"
    np.testing.assert_array_equal(placement, expected_placement, note)
    if params.resize in ("area", "cubic"):
        assert np.abs(tensor.astype(np.float64) - expected).max(initial=0) <= 1, note
    else:
        harness.assert_same_bits(tensor, expected, note)
    return tensor
