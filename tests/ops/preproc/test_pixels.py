"""The pixels equal OpenCV's and Pillow's, for every filter, source and view."""

import itertools

import cv2
import numpy as np
import pytest

import lanewise as lw
from tests import harness
from tests.ops.preproc import reference
from tests.ops.preproc.cases import check
from tests.ops.preproc.scenes import (
    FILTERS,
    IMAGENET,
    REGIONS,
    SIZES,
    SOURCES,
    VIEWS,
    frame_of,
    noise,
    planes_of,
    random_sizes,
)


@pytest.mark.parametrize("source", ["rgb", "gray"])
@pytest.mark.parametrize("resize", [*FILTERS, "pil_lanczos", "torch_bilinear", "torch_lanczos"])
@pytest.mark.sampled(5)
def test_hundreds_of_random_sizes_equal_the_librarys_resize(resize, source):
    for w, h, width, height in random_sizes(1, 300):
        frame = frame_of(source, w, h)
        fields = {"source": source, "color": source, "dtype": "uint8", "layout": "nhwc", "resize": resize}
        tensor, _ = lw.Preprocess(width=width, height=height, **fields)(frame)
        difference = np.abs(tensor[0].astype(int) - reference.resized(frame.reshape(h, w, -1), width, height, resize))
        assert difference.max() <= (resize in ("area", "cubic")), (w, h, width, height)


@pytest.mark.full
@pytest.mark.parametrize("resize", reference.TORCH)
def test_the_equations_that_stand_in_for_pytorch_are_pytorchs(resize):
    torch = pytest.importorskip("torch", minversion="2.13")
    for w, h, width, height in random_sizes(3, 100):
        frame = noise(h, w, 3)
        planes = torch.from_numpy(frame.copy()).permute(2, 0, 1)[None]
        expected = torch.nn.functional.interpolate(planes, (height, width), mode=resize[6:], antialias=True)
        np.testing.assert_array_equal(reference.resized(frame, width, height, resize), expected[0].permute(1, 2, 0))


def test_the_horizontal_pass_may_always_go_first():
    fields = {"source": "rgb", "width": 20, "height": 9, "resize": "pil_lanczos"}
    across_first = check(noise(90, 27, 3), pass_order="horizontal_first", **fields)
    assert (across_first != check(noise(90, 27, 3), **fields)).any()


def test_a_row_may_have_more_taps_than_are_kept():
    check(noise(700, 9, 3), source="rgb", width=5, height=2, resize="torch_bicubic")


@pytest.mark.skipif(not reference.IS_X86, reason="the equations are those of OpenCV on x86")
def test_the_equations_that_stand_in_for_opencv_on_arm_are_opencvs():
    for w, h, width, height in random_sizes(2, 60):
        frame = noise(h, w, 3)
        expected = cv2.resize(frame, (width, height))
        np.testing.assert_array_equal(reference.linear_by_equations(frame, width, height), expected)


@pytest.mark.parametrize(
    ("source", "resize"),
    [("bgr", "linear"), ("nv12", "linear"), ("rgb", "pil_bilinear"), ("gray", "cubic")]
    + [pytest.param(source, resize, marks=pytest.mark.full) for source in SOURCES for resize in FILTERS],
)
def test_every_build_gives_the_same_bits(source, resize):
    for w, h, width, height in SIZES:
        frame = frame_of(source, w + w % 2, h + h % 2) if source in SOURCES[5:] else frame_of(source, w, h)
        check(frame, source=source, width=width, height=height, resize=resize, builds=harness.EVERY_BUILD)


@pytest.mark.parametrize(("source", "resize"), [("bgr", "linear"), ("nv12", "linear"), ("rgb", "nearest")])
@pytest.mark.sampled(1)
def test_whole_ratios(source, resize):
    for across, down in ((1, 1), (2, 2), (3, 3), (2, 3), (3, 4), (4, 1), (6, 6), (7, 2), (49, 49)):
        frame = frame_of(source, 38 * across, 4 * down)
        check(frame, source=source, width=38, height=4, resize=resize, builds=harness.EVERY_BUILD)


@pytest.mark.parametrize("source", ["nv12", *(pytest.param(name, marks=pytest.mark.full) for name in SOURCES[6:])])
def test_a_shrink_that_skips_most_yuv_columns(source):
    boxes = np.int32([[1, 1, 700, 5], [3, 0, 214, 6], [101, 2, 1400, 4], [-5, 0, 600, 6], [900, -2, 1401, 9]])
    frame = frame_of(source, 1400, 6)
    for width in (1, 9, 70, 133, 200, 280, 311):
        check(frame, source=source, width=width, height=4, builds=harness.EVERY_BUILD)
    check(frame, regions=boxes, source=source, width=70, height=3, pad=(9, 80, 200))


def test_every_tail_length():
    for width in range(1, 70):
        check(noise(3, 2 * width + 1, 3), source="bgr", width=width, height=2)
        check(noise(3, 2 * width), source="nv12", width=width, height=2)


@pytest.mark.parametrize("source", SOURCES)
def test_every_source(source):
    for w, h in ((2, 2), (70, 6), (134, 10)):
        check(frame_of(source, w, h), source=source, width=50, height=7)
        check(frame_of(source, w, h), source=source, width=33, height=9, fit="crop")


@pytest.mark.parametrize(
    ("source", "color"),
    [("rgb", "gray"), ("nv12", "bgr"), ("uyvy", "gray")]
    + [pytest.param(source, color, marks=pytest.mark.full) for source in SOURCES for color in ("bgr", "gray")],
)
@pytest.mark.sampled(1)
def test_other_model_colours(source, color):
    check(frame_of(source, 134, 10), source=source, color=color, width=50, height=7, builds=harness.EVERY_BUILD)


@pytest.mark.parametrize(
    ("source", "builds"),
    [("nv12", harness.WIDEST), ("rgb", harness.WIDEST)]
    + [pytest.param(source, harness.EVERY_BUILD, marks=pytest.mark.full) for source in SOURCES],
)
@pytest.mark.sampled(1)
def test_grey_for_all_weights_matrices_and_ranges(source, builds):
    for weights, matrix, span in itertools.product(("bt601", "mean"), ("bt601", "bt709"), ("limited", "full")):
        fields = {"source": source, "color": "gray", "gray_weights": weights, "matrix": matrix, "range": span}
        check(frame_of(source, 326, 40), fit="pad", builds=builds, **fields)


@pytest.mark.parametrize(("matrix", "shares"), [("bt601", (0.299, 0.587, 0.114)), ("bt709", (0.2126, 0.7152, 0.0722))])
@pytest.mark.parametrize(("span", "black", "steps"), [("limited", 16, (219, 224)), ("full", 0, (255, 255))])
@pytest.mark.parametrize("weights", ["bt601", "mean"])
def test_a_picture_has_the_same_grey_as_video_and_as_a_photo(matrix, shares, span, black, steps, weights):
    photo = noise(20, 50, 3)
    y = photo / 255 @ shares
    chroma = np.dstack([(photo[..., k] / 255 - y) / (2 - 2 * shares[k]) for k in (2, 0)])
    luma = np.uint8(np.rint(black + steps[0] * y)).repeat(2, 0).repeat(2, 1)
    planes = luma, np.uint8(np.rint(128 + steps[1] * chroma).clip(0, 255))
    pre = lw.Preprocess(source="nv12", matrix=matrix, range=span, color="gray", gray_weights=weights, fit="pad")
    np.testing.assert_allclose(pre(planes)[0][0, 0, ::2, ::2], reference.gray_of(photo, weights), atol=1)


@pytest.mark.parametrize(
    ("source", "code"), [("nv12", "NV12"), ("nv21", "NV21"), ("i420", "I420"), ("yuyv", "YUYV"), ("uyvy", "UYVY")]
)
def test_yuv_equals_opencv(source, code):
    frame = frame_of(source, 322, 122)
    tensor, _ = lw.Preprocess(source=source, fit="pad")(frame)
    np.testing.assert_array_equal(
        tensor[0].transpose(1, 2, 0), cv2.cvtColor(frame, getattr(cv2, f"COLOR_YUV2RGB_{code}"))
    )


@pytest.mark.full
@pytest.mark.parametrize("span", ["limited", "full"])
@pytest.mark.parametrize("matrix", ["bt601", "bt709"])
def test_every_yuv_triple(matrix, span):
    pre = lw.Preprocess(source="yuyv", matrix=matrix, range=span, fit="pad", dtype="uint8", layout="nhwc")
    v, y = np.indices((256, 256), np.uint8)
    for u in range(256):
        frame = np.stack([y, np.where(y % 2, v, u)], 2)
        expected = reference.yuv_to_rgb(y, np.full_like(v, u), v, matrix, span)
        np.testing.assert_array_equal(pre(frame)[0][0], expected)


@pytest.mark.parametrize(
    ("matrix", "span", "red"),
    [
        ("bt601", "limited", (81, 90, 240)),
        ("bt601", "full", (76, 85, 255)),
        ("bt709", "limited", (63, 102, 240)),
        ("bt709", "full", (54, 99, 255)),
    ],
)
def test_each_matrix_decodes_its_standards_red(matrix, span, red):
    fields = {"source": "nv12", "matrix": matrix, "range": span, "fit": "pad"}
    check(frame_of("nv12", 256, 64), **fields)
    y, u, v = red
    tensor, _ = lw.Preprocess(**fields)(np.uint8([[y, y], [y, y], [u, v]]))
    np.testing.assert_allclose(tensor[0, :, 0, 0], [255, 0, 0], atol=1)


@pytest.mark.parametrize("source", ["nv12", "nv21", "nv16", "i420"])
def test_planes_have_their_own_pitch_and_may_have_odd_sides(source):
    for w, h in ((1, 1), (67, 9), (70, 6)):
        planes = planes_of(source, w, h)
        check(planes, source=source, width=40, height=12)
        if source != "i420":
            check([planes[0], planes[1].copy().reshape(len(planes[1]), -1)], source=source, width=40, height=12)
    check(frame_of(source, 90, 10)[:, :70], source=source, width=40, height=12)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("resize", ["linear", pytest.param("pil_bicubic", marks=pytest.mark.full)])
def test_views_are_read_in_place(view, resize):
    frame = VIEWS[view](noise(20, 150, 4))
    for width, height in ((64, 9), (200, 3)):
        check(frame, source="rgb", width=width, height=height, resize=resize)


TURNS = {
    "left": np.rot90,
    "right": lambda plane: np.rot90(plane, -1),
    "transposed": lambda plane: plane.swapaxes(0, 1),
    "transverse": lambda plane: plane[::-1, ::-1].swapaxes(0, 1),
}


@pytest.mark.parametrize(
    ("source", "turn", "resize", "builds"),
    [("bgr", "left", "linear", harness.BOUNDS_CHECKED), ("nv12", "right", "linear", harness.WIDEST)]
    + [
        pytest.param(source, turn, resize, harness.EVERY_BUILD, marks=pytest.mark.full)
        for source in ("bgr", "rgba", "gray", "nv21", "i420")
        for turn, resize in zip(TURNS, ("pil_bicubic", "linear", "area", "nearest"), strict=True)
    ],
)
def test_turned_frames_are_read_in_strips(source, turn, resize, builds):
    for w, h in ((1, 7), (5, 9), (150, 201), (301, 70)):
        planes = planes_of(source, w, h) if source in SOURCES[5:] else [frame_of(source, w, h)]
        turned = [TURNS[turn](plane) for plane in planes]
        for fields in ({"fit": "pad"}, {"width": 90, "height": 20}, {"width": 21, "height": 190, "fit": "crop"}):
            check(turned, source=source, resize=resize, builds=builds, **fields)


@pytest.mark.full
@pytest.mark.parametrize("source", ["bgr", "nv12"])
def test_regions_of_a_turned_frame(source):
    planes = planes_of(source, 40, 90) if source == "nv12" else [frame_of(source, 40, 90)]
    fields = {"source": source, "width": 37, "height": 24, "pad": 114, "resize": "pil_bilinear"}
    check([np.rot90(plane) for plane in planes], regions=REGIONS, builds=harness.EVERY_BUILD, **fields)


def test_mirrored_planes_and_packed_yuv_as_rows_of_bytes():
    check([plane[::-1, ::-1] for plane in planes_of("nv12", 70, 8)], source="nv12", width=50, height=5)
    check(noise(6, 140), source="yuyv", width=50, height=5)


@pytest.mark.parametrize("resize", ["linear", "pil_bilinear", "area"])
def test_the_longest_sides(resize):
    for w, h, width, height in ((32768, 2, 3, 1), (2, 32768, 1, 3), (3, 1, 32768, 2), (32768, 1, 32767, 1)):
        fields = {"source": "rgb", "dtype": "uint8", "layout": "nhwc", "resize": resize}
        check(noise(h, w, 3), width=width, height=height, **fields)


@pytest.mark.parametrize(("source", "resize"), [("bgr", "linear"), ("nv12", "linear"), ("rgb", "pil_bilinear")])
def test_a_large_frame_is_the_same_in_bands(source, resize):
    check(frame_of(source, 1280, 720), source=source, width=640, height=640, fit="letterbox", resize=resize, **IMAGENET)
