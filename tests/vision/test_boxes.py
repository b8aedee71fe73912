import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest

import lanewise as lw
from lanewise.ops.boxdecode import Output, Profile
from tests.ops.boxdecode import reference
from tests.ops.boxdecode.scenes import GEOMETRY, IDENTITY, assert_matches, heads
from tests.ops.boxdecode.test_profiles import RETINAFACE


def batched(name, task="detect", seed=0):
    return [output[None] for output in heads(name, task, seed)]


def fields(found):
    return {name: getattr(found, name) for name in found.__slots__}


def zeros(*shapes, dtype=np.float32):
    return [np.zeros(shape, dtype) for shape in shapes]


@pytest.mark.parametrize(("name", "task"), [("yolov8", "detect"), ("yolov8", "pose"), ("yunet", "detect")])
def test_results_match_the_reference_and_outlive_the_next_call(name, task):
    post = lw.BoxDecoder(name, task=task, max_detections=7)
    found = post(batched(name, task), GEOMETRY)
    post(batched(name, task, seed=1), IDENTITY)
    assert_matches(fields(found), name, heads(name, task), task=task, max_detections=7)
    assert (len(found), found.truncated, found.dropped, found.masks, found.rotated) == (7, True, 0, None, None)
    assert (found.xyxy.dtype, found.score.dtype, found.class_id.dtype) == (np.float32, np.float32, np.int32)


def test_a_stream_follows_changes_of_values_layout_and_geometry():
    post = lw.BoxDecoder("yolov8")
    for seed, order, geometry in [(0, "C", GEOMETRY), (1, "C", GEOMETRY), (2, "F", GEOMETRY), (3, "F", IDENTITY)]:
        (head,) = heads("yolov8", "detect", seed)
        assert_matches(fields(post([np.array(head, order=order)[None]], geometry)), "yolov8", [head], geometry)
    for wrong in ([], [None], [np.array(head, np.int32, order="F")[None]]):
        with pytest.raises(lw.Error, match="output0"):
            post(wrong, IDENTITY)


def test_a_stream_with_a_runtime_keeps_to_it():
    with lw.Runtime(threads=1) as runtime:
        post = lw.BoxDecoder("yolov8", runtime=runtime)
        for _ in range(3):
            post(batched("yolov8"), GEOMETRY)
        assert runtime.counters().succeeded == 3


def test_outputs_come_as_a_list_a_tuple_a_mapping_or_alone():
    (head,), post = batched("yolov8"), lw.BoxDecoder("yolov8")
    for outputs in ((head,), {"anything": head}, head, iter([head]), {0: head}.values(), [memoryview(head)], [head[0]]):
        assert_matches(fields(post(outputs, GEOMETRY)), "yolov8", [head[0]])
    logits, boxes = batched("detr")
    found = lw.BoxDecoder("detr")({"pred_boxes": boxes, "last_hidden_state": None, "logits": logits}, GEOMETRY)
    assert_matches(fields(found), "detr", heads("detr"))


def test_a_batch_gives_a_list():
    geometries, post = [GEOMETRY, IDENTITY], lw.BoxDecoder("yolov8")
    head = np.concatenate([batched("yolov8", seed=seed)[0] for seed in range(2)])
    for image, found in enumerate(post.batch([head], iter(geometries))):
        assert_matches(fields(found), "yolov8", [head[image]], geometries[image])
    assert post.batch([head[:0]], []) == []
    for wrong in ([], geometries[:1], [GEOMETRY, IDENTITY.replace(width=97)], [GEOMETRY, None], GEOMETRY):
        with pytest.raises(lw.InvalidRequest, match="geometries"):
            post.batch([head], wrong)


def test_a_refused_batch_names_the_geometry_at_fault():
    head, post = np.concatenate(batched("yolov8") * 3), lw.BoxDecoder("yolov8")
    for wrong in (None, IDENTITY.replace(width=97)):
        with pytest.raises(lw.InvalidRequest, match=r"geometries\[2\]"):
            post.batch([head], [GEOMETRY, GEOMETRY, wrong])


@pytest.mark.parametrize("task", ["pose", "segment"])
def test_a_result_holds_no_more_memory_than_it_needs(task):
    outputs = [np.stack([output] * 4) for output in heads("yolov8", task, rows=5000)]
    post = lw.BoxDecoder("yolov8", task=task, score=0.9, max_detections=100_000)
    tracemalloc.start()
    try:
        post.batch(outputs, [IDENTITY] * 4)
        before = tracemalloc.get_traced_memory()[0]
        found = post.batch(outputs, [IDENTITY] * 4)[1]
        held = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    assert 0 < held < 4096 + len(found) * 256 + sum(mask.size for mask in found.masks or ())


@pytest.mark.parametrize("target", ["cpu", pytest.param("emulator", marks=pytest.mark.full)])
def test_one_large_frame_in_a_batch_gets_room_of_its_own(target):
    outputs, post = batched("yolov8", "segment"), lw.BoxDecoder("yolov8", task="segment", max_detections=3)
    geometries = [IDENTITY] * 20
    geometries[7] = IDENTITY.replace(source_width=1500, source_height=1000)
    batch = post.replace(target=target).batch([output.repeat(20, 0) for output in outputs], geometries)
    for found, geometry in zip(batch, geometries, strict=True):
        np.testing.assert_array_equal(found.masks.dense(), post(outputs, geometry).masks.dense())


def test_finished_rows_may_change_in_number_with_every_frame():
    post, outputs = lw.BoxDecoder("finished"), heads("finished")
    for rows in (5, 126, 0, 5, 70):
        boxes, scores, labels = (output[:rows] for output in outputs)
        found = post({"labels": np.int64(labels), "boxes": boxes, "scores": scores}, GEOMETRY)
        assert sorted(found.index) == np.flatnonzero(scores > 0.25).tolist()
        assert found.class_id.tolist() == labels[found.index].tolist()


@pytest.mark.parametrize("region", [[10, 20, 200, 150], [200, 100, 500, 320], [-40, -30, 100, 90]])
def test_the_masks_of_a_region_lie_in_the_whole_frame(region):
    outputs, post = batched("yolov8", "segment"), lw.BoxDecoder("yolov8", task="segment")
    pre, frame = lw.Preprocess(source="rgb", width=96, height=64), np.zeros((240, 320, 3), np.uint8)
    for geometries in (pre.crops(frame, [region])[1][:1], pre.batch([frame], regions=[region])[1]):
        geometry = pickle.loads(pickle.dumps(geometries[0]))
        unbounded = geometry.replace(frame_width=1000, frame_height=1000)
        assert geometry == unbounded and hash(geometry) == hash(unbounded) and geometry != geometry.replace(left=1)
        masks = post(outputs, geometry).masks
        assert masks.dense().any() and masks.rle()[0]["size"] == [240, 320]
        np.testing.assert_array_equal(masks.dense(), post(outputs, unbounded).masks.dense()[:, :240, :320])


def test_masks_get_all_the_room_that_they_need():
    outputs, post = batched("yolov8", "segment"), lw.BoxDecoder("yolov8", task="segment")
    for geometry in (GEOMETRY.replace(source_width=900, source_height=500), GEOMETRY, IDENTITY):
        found = pickle.loads(pickle.dumps(post(outputs, geometry)))
        dense = found.masks.dense()
        assert dense.shape == (
            len(found),
            geometry.source_y + geometry.source_height,
            geometry.source_x + geometry.source_width,
        )
        assert [mask.sum() for mask in found.masks[:]] == dense.sum((1, 2)).tolist()
        x1, y1, x2, y2 = found.masks.window[-1]
        logits = reference.mask_logits(outputs[0][0, -32:, found.index[-1]], outputs[1][0], geometry)[y1:y2, x1:x2]
        assert ((logits > 0) == dense[-1, y1:y2, x1:x2])[abs(logits) > 1e-3].all() and dense[-1].any()
    assert post.replace(score=1)(outputs, IDENTITY).masks.dense().shape == (0, 64, 96)


@pytest.mark.parametrize(
    "post", [lw.BoxDecoder("ssd", priors="ultraface", keep_classes=range(2)), lw.BoxDecoder(RETINAFACE)]
)
def test_settings_print_pickle_and_survive_json(post):
    assert "max_candidates=30000" in repr(post)
    saved = json.loads(msgspec.json.encode(post.settings))
    assert pickle.loads(pickle.dumps(post)).settings == lw.BoxDecoder(**saved).settings == post.settings


def test_threads_share_one_decoder():
    post, scenes = lw.BoxDecoder("yolov8"), [[heads("yolov8", rows=3000 + k, seed=k)[0][None]] for k in range(4)]
    wanted = [post(scene, GEOMETRY).index.tolist() for scene in scenes]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda scene: post(scene, GEOMETRY).index.tolist(), scenes * 20)) == wanted * 20


def test_a_runtime_gives_the_same_results():
    head = np.concatenate([batched("yolov8", seed=seed)[0] for seed in range(6)])
    with lw.Runtime(threads=2) as runtime:
        for image, found in enumerate(lw.BoxDecoder("yolov8", runtime=runtime).batch([head], [GEOMETRY] * 6)):
            assert_matches(fields(found), "yolov8", [head[image]])


@pytest.mark.parametrize(
    ("profile", "keywords", "field"),
    [
        ("yolo8", {}, "profile"),
        (None, {}, "profile"),
        ({"box": "xyxy", "outputs": []}, {}, "outputs"),
        ("yolov8", {"conf": 0.5}, "conf"),
        ("yolov8", {"width": 640}, "width"),
        ("yolov8", {"score": 25}, "score"),
        ("yolov8", {"score": float("nan")}, "score"),
        ("yolov8", {"iou": "0.5"}, "iou"),
        ("yolov8", {"max_detections": 0}, "max_detections"),
        ("yolov8", {"max_candidates": 1 << 40}, "max_candidates"),
        ("yolov8", {"keep_classes": [-1]}, "keep_classes"),
        ("yolov8", {"keep_classes": ["person"]}, "keep_classes"),
        ("yolov8", {"head_layout": "chw"}, "head_layout"),
        ("yolov8", {"head_quant": [(0, 0)]}, "head_quant"),
        ("yolov8", {"head_quant": (0.1, 0)}, "head_quant"),
        ("detr", {"strides": [8]}, "strides"),
        ("yolov8", {"strides": [0]}, "strides"),
        ("yolov8", {"task": "obb", "selection": "weighted"}, "selection"),
        ("blazeface", {"strides": [4]}, "rows_per_cell"),
        ("end_to_end", {"box": "prior"}, "outputs"),
        ("yolov8", {"overlap": "iou"}, "overlap"),
        ("yolov8", {"priors": "ssd300"}, "priors"),
        ("yolox", {"task": "pose"}, "task"),
        ("yolox", {"strides": []}, "strides"),
        ("yolox", {"activation": "softmax"}, "activation"),
        ("yolox", {"anchors": [[1, 1]] * 3}, "anchors"),
        ("yolov5_raw", {"strides": [8, 16, 32, 64]}, "anchors"),
        ("yolov5_raw", {"anchors": [[1, 2, 3]] * 3}, "anchors"),
        ("ssd", {}, "priors"),
        ("ssd", {"priors": [[0.5, 0.5, np.inf, 1]]}, "priors"),
        ("ssd", {"priors": np.zeros((9, 3))}, "priors"),
    ],
)
def test_bad_settings_are_refused_at_once(profile, keywords, field):
    with pytest.raises(lw.InvalidRequest) as refusal:
        lw.BoxDecoder(profile, **keywords)
    assert (refusal.value.operation, refusal.value.field) == ("boxdecode", field)


@pytest.mark.parametrize(
    ("parts", "fields", "words"),
    [
        (["classes"], {}, "must have a 'box'"),
        (["box", "box", "classes"], {}, "each part once"),
        (["box", "classes", "label"], {}, "'score' to go with"),
        (["box", "classes", "angle"], {"box": "prior"}, "only if the box is decoded"),
        (["box", "classes", "coefficients"], {}, "'prototypes'"),
        (["box", "classes"], {"bins": 16}, "bins is for"),
        (["box", "classes"], {"selection": "peaks"}, "strides are needed"),
    ],
)
def test_a_contradictory_profile_is_refused(parts, fields, words):
    with pytest.raises(lw.InvalidRequest, match=words):
        Profile(outputs=[Output(name="y", parts=parts)], **{"box": "xyxy"} | fields)


@pytest.mark.parametrize(
    ("profile", "keywords", "outputs", "words"),
    [
        ("yolov8", {}, None, "outputs is None"),
        ("yolov8", {}, [None], "output0 is None"),
        ("yolov8", {}, [], r"takes the outputs \[output0\], got 0"),
        ("yolov8", {}, zeros((1, 116, 9), (1, 32, 4, 4)), "is it task='segment'"),
        ("yolov8", {}, zeros((1, 4, 9)), r"has 4 channels as nchw, where 4 \(box\) \+ 1 \(classes\)"),
        ("yolov8", {}, zeros((1, 8400, 84)), "8396 classes and 84 rows; check head_layout"),
        ("yolov5", {"head_layout": "nchw"}, zeros((1, 25200, 85)), "85 rows; check head_layout"),
        ("yolov8", {}, zeros((84,)), "must have a batch, rows"),
        ("yolov8", {}, zeros((1, 84, 3, 3)), "one axis"),
        ("yolov8", {}, zeros((2, 84, 9)), "2 images.*BoxDecoder.batch"),
        ("yolov8", {}, zeros((1, 84, 9), dtype=np.int32), "dtype float32 or .* got int32"),
        ("yolov8", {}, zeros((1, 84, 9), dtype=">f4"), "byte order"),
        ("yolov8", {}, zeros((1, 84, 9), dtype=np.int8), r"must give \(scale, zero_point\) for output0"),
        ("yolov8", {}, [np.broadcast_to(np.float32(0), (1, 84, 1 << 30))], "the limits are"),
        ("yolov8", {"head_quant": [(1, 0)]}, zeros((1, 84, 9)), "must be None for output0"),
        ("yolov8", {"head_quant": [(1, 128)]}, zeros((1, 84, 9), dtype=np.int8), "zero point that fits int8"),
        ("yolov8", {"head_quant": [None, None]}, zeros((1, 84, 9)), "one entry for each of the 1"),
        ("yolov8", {"keep_classes": [80]}, zeros((1, 84, 9)), "class count, 80"),
        ("yolov8", {"task": "pose"}, zeros((1, 20, 9)), r"51 \(keypoints\)"),
        ("end_to_end", {}, zeros((1, 300, 7)), "has 7 channels"),
        ("yolox", {}, zeros((1, 3549, 85)), "must have 126 rows for a canvas of 96 by 64"),
        ("yolov5_raw", {}, zeros((1, 256, 8, 12), (1, 256, 4, 6), (1, 256, 2, 3)), "padding, state classes="),
        ("yolov5_raw", {}, zeros((1, 255, 2, 3), (1, 255, 4, 6), (1, 255, 8, 12)), "output_8 .* 8 high and 12 wide"),
        ("detr", {}, zeros((1, 100, 4), (1, 100, 92)), "pred_boxes .* has 92 channels"),
        ("detr", {}, zeros((1, 100, 92), (1, 99, 4)), "pred_boxes .* 100 rows"),
        ("detr", {}, zeros((1, 100, 92), (2, 100, 4)), "batch size of logits"),
        ("detr", {}, {"logits": None, "boxes": None}, r"takes the outputs \['logits', 'pred_boxes'\]"),
        ("ssd", {"priors": "ssd300"}, zeros((1, 3000, 21), (1, 3000, 4)), "8732 boxes, but the head has 3000"),
        (
            "ssd",
            {"priors": "ultraface"},
            zeros((1, 4420, 2), (1, 4420, 4)),
            "canvas of 96 by 64, but the head has 4420",
        ),
    ],
)
def test_heads_that_do_not_fit_are_refused_with_the_cause(profile, keywords, outputs, words):
    with pytest.raises(lw.Error, match=words) as refusal:
        lw.BoxDecoder(profile, **keywords)(outputs, IDENTITY)
    assert refusal.value.operation == "boxdecode"


def test_a_missing_geometry_is_refused():
    with pytest.raises(lw.InvalidRequest, match=r"Geometry\.identity"):
        lw.BoxDecoder("yolov8")(batched("yolov8"), (640, 640))
