"""Real models on real photos, against what their own decoders found. OpenCV makes the inputs."""

import cv2
import numpy as np
import onnxruntime
import pytest
import skimage.data

import lanewise as lw
from tests.ops.preproc.reference import resized


def infer(path, tensor):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(path, options)
    feed = {session.get_inputs()[0].name: np.ascontiguousarray(tensor.transpose(2, 0, 1)[None], np.float32)}
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def placed(name, canvas, scaled, pad):
    """The RGB canvas with the photo at its top left, and its geometry. `scaled` maps the photo's size."""
    photo = getattr(skimage.data, name.removesuffix(".png"))()
    photo = cv2.cvtColor(photo, cv2.COLOR_GRAY2RGB) if photo.ndim == 2 else photo
    height, width = scaled(*photo.shape[:2])
    pixels = np.full((*canvas, 3), pad, np.float32)
    pixels[:height, :width] = resized(photo, width, height, "linear")
    sizes = {"source_width": photo.shape[1], "source_height": photo.shape[0]}
    return pixels, lw.Geometry(width=canvas[1], height=canvas[0], scaled_width=width, scaled_height=height, **sizes)


def assert_found(found, wanted, pixels):
    assert found.class_id.tolist() == [one["class_id"] for one in wanted]
    np.testing.assert_allclose(found.score, [one["score"] for one in wanted], atol=1e-4)
    np.testing.assert_allclose(found.xyxy, np.reshape([one["xyxy"] for one in wanted], (-1, 4)), atol=pixels)


@pytest.mark.parametrize("name", ["astronaut.png", "chelsea.png", "coffee.png"])
def test_yolox(models, expected, name):
    known = expected("yolox.json")
    pixels, geometry = placed(name, (416, 416), lambda h, w: (h * 416 // max(h, w), w * 416 // max(h, w)), 114)
    post = lw.BoxDecoder("yolox", score=known["score"], iou=known["iou"], class_agnostic=True)
    found = post(infer(models / known["model"], pixels[..., ::-1]), geometry)
    # The expected boxes divide both axes by one ratio, which can be off by a model pixel.
    assert_found(found, known["photos"][name], geometry.source_width / 416 if name != "astronaut.png" else 0.01)


@pytest.mark.parametrize("name", ["astronaut.png", "camera.png", "chelsea.png"])
def test_yunet(models, expected, name):
    known = expected("yunet.json")
    pixels, geometry = placed(name, known["input_hw"][name], lambda h, w: (h, w), 0)
    post = lw.BoxDecoder("yunet", score=known["score"], iou=known["iou"])
    found, wanted = post(infer(models / known["model"], pixels[..., ::-1]), geometry), known["photos"][name]
    assert_found(found, wanted, 0.01)
    np.testing.assert_allclose(found.keypoints, np.reshape([one["keypoints"] for one in wanted], (-1, 5, 2)), atol=0.01)


@pytest.mark.parametrize("name", ["astronaut.png", "camera.png"])
def test_ultraface(models, expected, name):
    known = expected("ultraface.json")
    pixels, geometry = placed(name, (240, 320), lambda h, w: (240, 320), 0)
    post = lw.BoxDecoder("ssd", activation="none", priors="ultraface", score=known["score"], iou=known["iou"])
    assert_found(post(infer(models / known["model"], (pixels - 127) / 128), geometry), known["photos"][name], 0.01)
