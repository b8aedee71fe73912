"""Patches, tiles, and the normalisations that divide."""

import numpy as np
import pytest
from PIL import Image

import lanewise as lw
from lanewise.ops import preproc
from lanewise.vision.painter import Division, Painter, Stroke
from tests import harness
from tests.harness.module_api import compiles_for, request_for
from tests.ops.preproc import reference
from tests.ops.preproc.cases import check
from tests.ops.preproc.scenes import IMAGENET, noise

full = pytest.mark.full


def cut(tensor, width, height, group=1, copies=1):
    """`[n, c, h, w]` as `[n, patches, c * copies, height, width]`."""
    n, c, h, w = tensor.shape
    grid = tensor.repeat(copies, 1).reshape(
        n, -1, h // height // group, group, height, w // width // group, group, width
    )
    return grid.transpose(0, 2, 5, 3, 6, 1, 4, 7).reshape(n, -1, c * copies, height, width)


@pytest.mark.parametrize(
    ("target", "dtype", "layout"),
    [
        ("cpu", "float32", "nchw"),
        ("emulator", "uint8", "nhwc"),
        pytest.param("cpu", "uint8", "nhwc", marks=full),
        pytest.param("cpu", "uint8", "nchw", marks=full),
        pytest.param("emulator", "float32", "nchw", marks=full),
    ],
)
def test_patches_hold_the_canvas(target, dtype, layout):
    frames = [noise(40, 71, 3), noise(50, 20, 3)]
    for width, height, group, copies in ((14, 14, 2, 2), (1, 1, 1, 1), (3, 19, 1, 3), (7, 2, 3, 1), (140, 5, 1, 1)):
        copies = copies if layout == "nchw" else 1
        canvas = {"width": 2 * width * group, "height": 2 * height * group}
        fields = {"source": "rgb", "fit": "letterbox", "pad": (1, 2, 3), "dtype": dtype, **canvas}
        expected = np.concatenate([reference.preproc([frame], preproc.Params(**fields))[0] for frame in frames])
        expected = cut(expected, width, height, group, copies)
        patches = {"patch": (width, height), "patch_group": group, "patch_copies": copies}
        tensor, _ = lw.Preprocess(**fields, **patches, layout=layout, target=target).batch(frames)
        found = tensor if target == "cpu" else tensor.numpy()
        np.testing.assert_array_equal(found, expected if layout == "nchw" else np.moveaxis(expected, 2, 4))


def test_a_tensor_too_large_for_the_cache_has_the_same_patches():
    pre = lw.Preprocess(source="rgb", width=28 * 29, height=28 * 17)
    frame = noise(90, 70, 3)
    tensor, _ = pre.replace(patch=14, patch_group=2, patch_copies=2)(frame)
    np.testing.assert_array_equal(tensor, cut(pre(frame)[0], 14, 14, 2, 2))
    tiles, _ = pre.replace(patch=(203, 68), patch_copies=2)(frame)
    np.testing.assert_array_equal(tiles, cut(pre(frame)[0], 203, 68, 1, 2))


@pytest.mark.parametrize("layout", ["nchw", pytest.param("nhwc", marks=full)])
def test_a_batch_too_large_for_the_cache_has_the_same_images(layout):
    pre = lw.Preprocess(source="rgb", width=256, height=256, fit="letterbox", pad=7, layout=layout)
    frames = [noise(40, width, 3) for width in range(10, 100, 10)]
    tensor, _ = pre.batch(frames, out=lw.TensorSpec((9, *pre(frames[0])[0].shape[1:]), "float32").empty())
    np.testing.assert_array_equal(tensor, np.concatenate([pre(frame)[0] for frame in frames]))


@full
@pytest.mark.parametrize(
    "fields",
    [
        {"source": "rgb", "resize": "torch_lanczos", "patch": 7, "normalization": "stepwise", "scale": 1 / 255},
        {"source": "nv12", "resize": "pil_bicubic", "dtype": "uint8", "layout": "nhwc"},
        {"source": "nv12", "dtype": "float16", "layout": "nhwc"},
    ],
)
def test_the_kernels_compile_for_arm(fields):
    frame = noise(30, 20) if fields["source"] == "nv12" else noise(30, 20, 3)
    compiles_for(preproc, request_for(preproc, [frame], preproc.Params(width=14, height=14, **fields)), "neon")


@full
def test_every_build_and_band_stores_the_same_patches():
    frame = noise(90, 70, 3)
    fields = {"source": "rgb", "width": 56, "height": 84, "fit": "letterbox"}
    params = preproc.Params(**fields, patch=14, patch_group=2, patch_copies=2)
    (tensor,) = harness.run(preproc, [frame], params, builds=harness.EVERY_BUILD)
    np.testing.assert_array_equal(tensor, cut(reference.preproc([frame], preproc.Params(**fields))[0], 14, 14, 2, 2))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"patch": 5}, "32 by 32 cannot be cut into pieces of 5 by 5"),
        ({"patch": 0}, "patch must be from 1"),
        ({"patch_group": 2}, "goes with patch"),
        ({"patch": 4, "patch_copies": 2, "layout": "nhwc"}, "needs layout='nchw'"),
        ({"normalization": "folded", "scale": 0}, "no divisor of 0"),
    ],
)
def test_refusals(fields, message):
    with pytest.raises(lw.InvalidRequest, match=message):
        lw.Preprocess(source="rgb", width=32, height=32, **fields)(noise(8, 8, 3))


@pytest.mark.parametrize("normalization", ["stepwise", "folded"])
def test_every_level_is_normalised_with_the_same_roundings(normalization):
    frame = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
    check(frame, source="rgb", width=256, height=3, fit="pad", pad=114, normalization=normalization, **IMAGENET)


@pytest.mark.parametrize("exponents", [(-8, 8), (100, 118)])
def test_any_divisor_rounds_as_numpy_does(exponents):
    random = np.random.default_rng(0)
    frame = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
    for _ in range(40):
        # Divisors just below a power of two have the least exact reciprocals.
        fractions = [random.uniform(1, 2), 2 - random.integers(1, 9) * 2.0**-23, random.uniform(1, 2)]
        std = np.float32(fractions * 2.0 ** random.integers(*exponents, 3))
        mean = np.float32([random.uniform(0, 255), random.integers(256), 0])
        pre = lw.Preprocess(source="rgb", fit="pad", mean=mean, std=std, normalization="stepwise")
        harness.assert_same_bits(pre(frame)[0][0], np.moveaxis((frame - mean) / std, 2, 0))


@pytest.mark.parametrize("height", [9, 150, 1300])
def test_a_tall_picture_equals_pillow_however_many_rows_are_summed(height):
    frame = noise(height, 70, 3)
    pre = lw.Preprocess(source="rgb", width=69, height=4, resize="pil_bicubic", dtype="uint8", layout="nhwc")
    np.testing.assert_array_equal(pre(frame)[0][0], Image.fromarray(frame).resize((69, 4), Image.BICUBIC))


def test_stepwise_is_a_division_by_255():
    frame = np.arange(256, dtype=np.uint8).reshape(1, 256)
    tensor, _ = lw.Preprocess(source="gray", fit="pad", scale=1 / 255, normalization="stepwise")(frame)
    np.testing.assert_array_equal(tensor[0, 0], frame / np.float32(255))


def test_a_centre_crop_may_start_at_the_floor():
    frame = noise(4, 7, 3)
    for align, left in (("center", 2), ("center_floor", 1)):
        pre = lw.Preprocess(source="rgb", width=4, height=4, fit="crop", align=align, layout="nhwc")
        np.testing.assert_array_equal(pre(frame)[0][0], frame[:, left : left + 4])
        np.testing.assert_array_equal(pre.crops(frame, [[0, 0, 7, 4]])[0][0], frame[:, left : left + 4])


@pytest.mark.parametrize("threads", [0, pytest.param(2, marks=full)])
def test_a_painter_draws_a_region_into_patches(threads):
    frame = noise(300, 400, 3)
    canvas = np.full((3, 280, 560), -9, np.float32)
    resized = reference.resized(frame[5:295, 3:393], 570, 250, "torch_bicubic").transpose(2, 0, 1)
    canvas[:, 9:259] = (resized[..., 4:564] - np.float32(100)) / np.float32(57)
    runtime = lw.Runtime(threads=threads) if threads else None
    division = Division(1.0, [100] * 3, [57] * 3)
    paint = Painter(resize="torch_bicubic", vertical_first=False, division=division, pad=[-9] * 3, runtime=runtime)
    groups = np.empty((10, 20, 2, 2, 3, 2, 14, 14), np.float32)
    planes = np.empty((1, 3, 1, 1, 280, 1, 1, 560), np.float32)
    views = groups.transpose(5, 4, 0, 2, 6, 1, 3, 7), planes
    paint([Stroke(Image.fromarray(frame), (3, 5, 390, 290), (570, 250), (-4, 9), view) for view in views])
    np.testing.assert_array_equal(groups.ravel(), cut(canvas[None], 14, 14, 2, 2).ravel())
    np.testing.assert_array_equal(planes.ravel(), canvas.ravel())
