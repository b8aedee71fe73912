import cv2
import numpy as np
import pytest
import skimage.data

import lanewise as lw
from lanewise.ops import histogram
from tests import harness
from tests.ops.histogram import reference


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def check(image, builds=harness.BOUNDS_CHECKED):
    (counts,) = harness.run(histogram, [image], histogram.Params(), builds=builds)
    harness.assert_same_bits(counts, reference.histogram(image))


def test_face():
    harness.check_module_api(histogram, [noise(2, 3, 5, 1)], histogram.Params())


def test_every_tier_counts_alike():
    check(noise(2, 9, 50, 3), harness.EVERY_BUILD)


@pytest.mark.parametrize("channels", [1, 2, 4, 5, 11, 16, 37])
def test_any_number_of_channels_with_and_without_row_padding(channels):
    check(noise(2, 7, 45, channels))
    check(noise(2, 7, 45, channels)[:, :, 3:40])


def test_every_width():
    for width in range(40):
        check(noise(1, 3, 41, 1)[:, :, :width])


@pytest.mark.parametrize("channels", [1, 3])
def test_one_level_or_all_of_them_at_lengths_around_every_boundary(channels):
    for width in (63, 64, 65, 127, 128, 129, 8191, 8192, 8193, 16385):
        for levels in ([0], [64], [191], [255], range(256)):
            check(np.resize(np.uint8(levels), (1, 1, width, channels)))


@pytest.mark.parametrize(
    "view",
    [
        lambda image: image[..., :3],
        lambda image: image[..., 2::-1],
        lambda image: image[:, ::-1, ::-2, 1:2],
        lambda image: image.transpose(0, 2, 1, 3),
        lambda image: image.transpose(0, 2, 3, 1),
        lambda image: np.broadcast_to(image[:, :1, :1, :1], image.shape),
    ],
)
def test_views_are_read_in_place(view):
    check(view(noise(2, 19, 37, 4)))


@pytest.mark.parametrize("shape", [(3, 301, 700, 1), (1, 301, 700, 3), (2, 90, 99, 37)])
def test_bands_that_cut_rows_and_images_add_up(shape):
    check(noise(*shape)[:, :, 1:])
    check(np.full(shape, 255, np.uint8))


@pytest.mark.parametrize("shape", [(0, 4, 4, 3), (2, 0, 4, 3), (2, 4, 4, 0)])
def test_an_empty_image_has_zero_counts(shape):
    check(noise(*shape))


def test_sixteen_bit_levels():
    image = np.random.default_rng(0).integers(0, 65536, (2, 9, 23, 3), np.uint16)
    image[0, :2] = [[[0]], [[65535]]]
    check(image, harness.EVERY_BUILD)
    for view in (image[:, ::-1, 2:, ::-2], image[:, :0], image.transpose(0, 2, 1, 3)):
        check(view)
    harness.assert_same_bits(lw.histogram(image[0, ..., 1]), reference.histogram(image)[0, 1])


def test_a_photo_equals_opencv():
    photo = skimage.data.coffee()
    theirs = np.int32([cv2.calcHist([photo], [channel], None, [256], [0, 256]).ravel() for channel in range(3)])
    harness.assert_same_bits(lw.histogram(photo), theirs)
    harness.assert_same_bits(lw.histogram(photo[None]), theirs[None])
    out = np.full(256, 7, np.int32)
    assert lw.histogram(photo[..., 1], out=out) is out
    harness.assert_same_bits(out, theirs[1])


@pytest.mark.parametrize(
    ("image", "out", "message"),
    [
        (noise(5), None, r"image must have shape \[h, w\]"),
        (np.zeros((2, 2), np.int16), None, "image must have dtype uint8 or uint16"),
        (np.broadcast_to(np.uint8(0), (1 << 16, 1 << 15)), None, r"image must have fewer than 2\*\*31 pixels"),
        (noise(2, 2), np.zeros((1, 256), np.int32), r"out must have shape \(256,\)"),
        (noise(2, 2), np.zeros(256, np.int64), "counts must have dtype int32"),
        (None, None, "image is None"),
    ],
)
def test_bad_calls_name_the_cause(image, out, message):
    with pytest.raises(lw.Error, match=f"histogram: {message}"):
        lw.histogram(image, out=out)
