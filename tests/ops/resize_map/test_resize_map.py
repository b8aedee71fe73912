import cv2
import numpy as np
import pytest

import lanewise as lw
from lanewise.ops import resize_map
from tests import harness
from tests.ops.resize_map import reference
from tests.ops.resize_map.scenes import FORMS, LETTERBOX, SCENES, awkward, encoded, noise, placed


def check(values, geometry, builds=harness.BOUNDS_CHECKED):
    params = resize_map.Params(geometry=geometry, head_layout="nchw")
    (resized,) = harness.run(resize_map, [values], params, builds=builds)
    harness.assert_same_bits(resized, reference.resize_map(values, geometry))


def test_module_api():
    harness.check_module_api(resize_map, [noise(1, 2, 3, 4)], resize_map.Params(geometry=LETTERBOX))


def test_every_tier_gives_the_equations_bits():
    for cells, geometry in SCENES:
        check(noise(2, 2, *cells), geometry, harness.EVERY_BUILD)
    check(awkward(1, 2, 12, 16), LETTERBOX)


@pytest.mark.parametrize("flipped", [False, True])
def test_a_shrunk_map_repeats_its_last_cell_beyond_the_canvas(flipped):
    check(awkward(1, 2, 3, 200), placed(60, 4, (108, 48), left=-22, flipped=flipped), harness.EVERY_BUILD)


def test_bands_may_cut_a_channel():
    check(noise(2, 2, 12, 16)[:, ::-1, ::-1], placed(700, 301))


@pytest.mark.parametrize(("dtype", "layout"), FORMS)
def test_every_dtype_and_layout(dtype, layout):
    codes, given, keywords = encoded(noise(2, 3, 12, 19), dtype, layout)
    params = resize_map.Params(geometry=LETTERBOX, **keywords)
    (resized,) = harness.run(resize_map, [given], params, builds=harness.BOUNDS_CHECKED)
    harness.assert_same_bits(resized, reference.resize_map(codes, LETTERBOX, keywords["head_quant"]))


def test_a_map_of_the_frames_size_comes_back_as_it_is():
    values = awkward(1, 2, 48, 64)
    harness.assert_same_bits(lw.resize_map(values, placed(64, 48)), values[0])


def test_it_agrees_with_opencv():
    depth = noise(12, 16)
    np.testing.assert_allclose(lw.resize_map(depth, placed(203, 99))[0], cv2.resize(depth, (203, 99)), atol=2e-5)


@pytest.mark.parametrize("flipped", [False, True])
def test_a_map_of_canvas_positions_gives_the_geometrys_points(flipped):
    geometry = placed(100, 50, (40, 20), left=9, top=14, flipped=flipped)
    centres = (np.stack(np.meshgrid(np.arange(16), np.arange(12))) + 0.5).astype(np.float32) * 4
    pixels = np.dstack(np.meshgrid(np.arange(100), np.arange(50))) + 0.5
    found = lw.resize_map(centres, geometry).transpose(1, 2, 0)
    np.testing.assert_allclose(found, geometry.points_to_canvas(pixels), atol=1e-4)


def test_out_may_be_a_window_of_a_larger_array():
    values, whole = noise(1, 1, 12, 16), np.zeros((1, 80, 120), np.float32)
    window = whole[:, 5:62, 3:104]
    assert lw.resize_map(values, LETTERBOX, out=window) is window
    harness.assert_same_bits(window, reference.resize_map(values, LETTERBOX)[0])
    assert np.count_nonzero(whole) == window.size
