"""Real models through `lw.Model` and `lanewise detect`, against what third parties found with them."""

import numpy as np
import pytest
import skimage.data
from PIL import Image

import lanewise as lw
from tests.cli.conftest import lanewise  # noqa: F401
from tests.systems import as_linux_litert
from tests.vision.stand_in_models import session_of

# A model's file, the results of a third party, and the preset, profile and task that must be found with no hint.
REAL = [
    ("yolox_nano.onnx", "yolox.json", "yolox", "yolox", "detect"),
    ("fastestdet_352.onnx", "fastestdet.json", "fastestdet", "fastestdet", "detect"),
    ("yunet_n_dynamic.onnx", "yunet.json", "yunet", "yunet", "detect"),
    ("ultraface_rfb320_raw.onnx", "ultraface.json", "ultraface", "ssd", "detect"),
    ("blazeface_short_range.tflite", "blazeface.json", "blazeface", "blazeface", "detect"),
    ("yolo11n_person_640_qdq.onnx", "ultralytics.json", "yolo11", "yolov8", "detect"),
    ("yolo26n_person_320_qdq.onnx", "ultralytics.json", "yolo26", "yolov8", "detect"),
    ("yolov8n_seg_320_int8.tflite", "ultralytics.json", "yolov8", "yolov8", "segment"),
    ("yolov8n_pose_256_uint8.tflite", "ultralytics.json", "yolov8", "yolov8", "pose"),
]
# Those with a test of their own, below.
OTHERS = [
    ("facebook/detr-resnet-50", "detr.json", "detr", "detr", "detect"),
    ("xfeat_256x320.onnx", "xfeat_camera.npz", "xfeat", "xfeat", "points"),
]
every_model = pytest.mark.parametrize(
    "case", [pytest.param(case, id=case[0], marks=[as_linux_litert] * case[0].endswith("8.tflite")) for case in REAL]
)


def photo_named(file):
    photo = getattr(skimage.data, file.removesuffix(".png"))()
    return Image.fromarray(photo)


def slack(file):
    """In pixels and in score. It follows the digits of the expected figures, but for the quantised ONNX models.

    Without VNNI, ONNX Runtime's 8-bit sums saturate, so its own outputs differ between processors. The test of the
    best row, below, holds those models to the digit.
    """
    if "qdq" in file:
        return 6, 0.035
    # FastestDet's corners are cut to integers, and our `area` filter is within one level of its own.
    return {"fastestdet": (1.25, 2e-3), "yolov8n": (0.06, 1e-4)}.get(file.split("_")[0], (0.01, 1e-4))


def assert_found(found, wanted, size, file):
    pixels, score = slack(file)
    assert len(found) == len(wanted)
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(ours["xyxy"], np.clip(theirs["xyxy"], 0, size * 2), atol=pixels)
        assert ours["class_id"] == theirs.get("class_id", 0)
        assert ours["score"] == pytest.approx(theirs.get("score", ours["score"]), abs=score)
        if "keypoints" in theirs:
            np.testing.assert_allclose(ours["keypoints"], theirs["keypoints"], atol=pixels)
        if "mask_area" in theirs:
            assert ours["mask_area"] == pytest.approx(theirs["mask_area"], rel=0.005)


def as_rows(found):
    columns = {"xyxy": found.xyxy, "score": found.score, "class_id": found.class_id, "keypoints": found.keypoints}
    columns["mask_area"] = found.masks and [mask.sum() for mask in found.masks]
    return [{name: column[k] for name, column in columns.items() if column is not None} for k in range(len(found))]


def known_results(expected, file, results):
    known = expected(results)
    return known["score"], known.get("models", {}).get(file, known)["photos"]


@every_model
def test_a_model_needs_no_hint(models, expected, case):
    file, results, *kind = case
    score, photos = known_results(expected, file, results)
    model = lw.Model(models / file, score=score, threads=1)
    assert [model.preset.name, *map(model.preset.post.settings.get, ("profile", "task"))] == kind
    pictures = list(map(photo_named, photos))
    for picture, found, wanted in zip(pictures, model.batch(pictures), photos.values(), strict=True):
        assert_found(as_rows(found), wanted, picture.size, file)


@pytest.mark.sampled(3)
@every_model
def test_detect_with_the_family_and_the_task(lanewise, models, expected, case):  # noqa: F811
    file, results, preset, _, task = case
    score, photos = known_results(expected, file, results)
    name, wanted = next(iter(photos.items()))
    photo_named(name).save(name, compress_level=0)
    (line,) = lanewise(f"detect --json --score {score} -p {preset} --set task={task}", models / file, name).lines
    for each in line["detections"]:
        each["mask_area"] = sum(each.get("masks", {}).get("runs", [])[1::2])
    assert_found(line["detections"], wanted, (line["width"], line["height"]), file)


@pytest.mark.parametrize("file", [case[0] for case in REAL if "qdq" in case[0]])
def test_a_quantised_model_gives_the_best_row_of_its_own_output(models, file):
    import cv2

    session, photo = session_of(models / file), skimage.data.astronaut()
    side = session.get_inputs()[0].shape[2]
    head = session.run(None, {"images": cv2.dnn.blobFromImage(photo, 1 / 255, (side, side))})[0][0]
    x, y, width, height, score = head[:, head[4].argmax()]
    found = lw.Model(session)(photo, source="rgb")
    corners = np.float32([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    np.testing.assert_allclose(found.xyxy, [corners.clip(0, 1) * 512], atol=1e-3)
    assert found.score.tolist() == [score]


@pytest.mark.parametrize("file", ["mobilefacenet.onnx", "ppocr_v4_det.onnx"])
def test_a_model_that_is_no_detector_is_not_taken_for_one(models, file):
    for preset in (None, "yolov8"):
        with pytest.raises(lw.InvalidRequest):
            lw.Model(models / file, preset=preset, threads=1)


@pytest.mark.litert
def test_a_segmenter_is_not_taken_for_a_detector(models):
    with pytest.raises(lw.InvalidRequest, match="one for the preset 'selfie'"):
        lw.Model(models / "selfie_segmentation.tflite", preset="yolov8", threads=1)


@pytest.mark.full
def test_detr(expected):
    from examples import detr_graph

    try:
        model = lw.Model(detr_graph.load().path, clip=False)
    except detr_graph.HubUnreachable as error:
        pytest.skip(str(error))
    assert (model.preset.name, model.labels[17]) == ("detr", "cat")
    photos = expected("detr.json")["photos"]
    for found, wanted in zip(model.batch(map(photo_named, photos)), photos.values(), strict=True):
        assert found.class_id.tolist() == [each["class_id"] for each in wanted]
        np.testing.assert_allclose(found.xyxy, [each["xyxy"] for each in wanted], atol=0.01)
        np.testing.assert_allclose(found.score, [each["score"] for each in wanted], atol=1e-4)


def test_xfeat(models, expected):
    theirs = np.load(expected("xfeat_camera.npz"))
    points = lw.Model(models / "xfeat_256x320.onnx", threads=1)(theirs["image"], source="gray")
    np.testing.assert_allclose(points.score, theirs["score"], atol=1e-5)
    ours, order = np.lexsort(points.xy.T), np.lexsort(theirs["xy"].T)
    np.testing.assert_array_equal(points.xy[ours], theirs["xy"][order])
    np.testing.assert_allclose(points.descriptors[ours], theirs["descriptors"][order], atol=1e-4)
