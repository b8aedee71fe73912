"""Real models on real photos, against what their own decoders found. OpenCV makes the inputs."""

import cv2
import numpy as np
import onnxruntime
import pytest
import skimage.data

import lanewise as lw
from tests.ops.preproc.reference import resized
from tests.systems import as_linux_litert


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
    post = lw.BoxDecoder("yolox", score=known["score"], iou=known["iou"], class_agnostic=True, box_mapping="ratio")
    found = post(infer(models / known["model"], pixels[..., ::-1]), geometry)
    assert_found(found, known["photos"][name], 0.01)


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


@pytest.mark.parametrize("name", ["astronaut.png", "chelsea.png", "coffee.png"])
def test_fastestdet(models, expected, name):
    known, photo = expected("fastestdet.json"), getattr(skimage.data, name.removesuffix(".png"))()
    pixels = cv2.resize(photo[..., ::-1], (352, 352), interpolation=cv2.INTER_AREA) / 255
    geometry = placed(name, (352, 352), lambda h, w: (352, 352), 0)[1]
    options = {"class_agnostic": True, "overlap": "inclusive", "clip": False}
    post = lw.BoxDecoder("fastestdet", score=known["score"], iou=known["iou"], **options)
    found = post(infer(models / known["model"], pixels), geometry)
    np.trunc(found.xyxy, out=found.xyxy)
    assert_found(found, known["photos"][name], 0)


def infer_tflite(path, tensor):
    """The outputs and their `head_quant`."""
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    (port,), outputs = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.set_tensor(port["index"], tensor[None].astype(port["dtype"]))
    interpreter.invoke()
    quant = [output["quantization"] if output["quantization"][0] else None for output in outputs]
    return [interpreter.get_tensor(output["index"]) for output in outputs], quant


def test_blazeface(models, expected):
    known = expected("blazeface.json")
    pixels, geometry = placed("astronaut.png", (128, 128), lambda h, w: (128, 128), 0)
    outputs, _ = infer_tflite(models / known["model"], pixels / 127.5 - 1)
    found = lw.BoxDecoder("blazeface", score=known["score"], iou=known["iou"])(outputs, geometry)
    for name in ("xyxy", "keypoints"):
        wanted = [one[name] for one in known["photos"]["astronaut.png"]]
        np.testing.assert_allclose(getattr(found, name), wanted, atol=0.01)


@as_linux_litert
def test_a_tflite_export_with_channels_last_prototypes(models, expected):
    name = "yolov8n_seg_320_int8.tflite"
    wanted = expected("ultralytics.json")["models"][name]["photos"]["astronaut.png"]
    pixels, geometry = placed("astronaut.png", (320, 320), lambda h, w: (320, 320), 114)
    outputs, quant = infer_tflite(models / name, pixels - 128)
    post = lw.BoxDecoder("yolov8", task="segment", head_quant=quant)
    with pytest.raises(lw.InvalidRequest, match="normalized=True"):
        post(outputs, geometry)
    found = post.replace(normalized=True)(outputs, geometry)
    assert_found(found, wanted, 0.06)
    np.testing.assert_allclose([mask.sum() for mask in found.masks], [one["mask_area"] for one in wanted], rtol=0.01)


@as_linux_litert
def test_a_pose_export_in_fractions_is_not_taken_for_52_classes(models, expected):
    name = "yolov8n_pose_256_uint8.tflite"
    (wanted,) = expected("ultralytics.json")["models"][name]["photos"]["astronaut.png"]
    pixels, geometry = placed("astronaut.png", (256, 256), lambda h, w: (256, 256), 114)
    outputs, post = infer_tflite(models / name, pixels)[0], lw.BoxDecoder("yolov8", normalized=True)
    with pytest.raises(lw.InvalidRequest, match="task='pose'"):
        post(outputs, geometry)
    found = post.replace(task="pose")(outputs, geometry)
    assert_found(found, [wanted], 0.06)
    np.testing.assert_allclose(found.keypoints[0], wanted["keypoints"], atol=0.06)
