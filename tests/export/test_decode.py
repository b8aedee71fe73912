"""One exported `decode` gives Python's results for every geometry and threshold."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.contract.dtypes import numpy_dtype
from tests.export import test_entry
from tests.export.library import OUTPUT_TOO_SMALL, Library, assert_same_rows, mask_pixels, pool_of
from tests.export.test_entry import EXECUTION_FAILED, INVALID_BINDING
from tests.export.toolchain import TIER, load_library

full = pytest.mark.full
RANDOM = np.random.default_rng(0)
CANVAS = {"source": "bgr", "width": 96, "height": 64}
ROWS = 8 * 12 + 4 * 6 + 2 * 3
THRESHOLDS = [(0.0, 0.0), (1e-35, 1.0), (0.001, 0.7), (0.25, 0.45), (0.3, 0.1), (0.77, 0.5), (1.0, 0.45)]


def yolo_head(*extras):
    boxes = RANDOM.uniform(4, 60, (1, 4, ROWS))
    return np.concatenate([boxes, RANDOM.random((1, 3, ROWS)), *extras], 1).astype(np.float32)


def logits(*shape, dtype="float32"):
    return RANDOM.standard_normal(shape).astype(numpy_dtype(dtype))


def geometry_of(preset, width, height):
    return preset.pre(np.zeros((height, width, 3), np.uint8))[1]


def exported(folder, name, heads, **keywords):
    preset = lw.preset(name, **keywords)
    return preset, Library(preset, folder, heads=[lw.TensorSpec.of(head) for head in heads], max_frame=(2000, 1500))


SSD = {"source": "bgr", "activation": "softmax", "max_detections": 5000}
CODES = [RANDOM.integers(-128, 128, (1, 7, ROWS), np.int8)]
DETECTORS = {
    "plain": ("yolov8", [yolo_head()], CANVAS),
    "float16": ("yolov8", [yolo_head().astype(np.float16)], CANVAS),
    "int8": ("yolov8", CODES, {**CANVAS, "head_quant": [(1 / 255, -128)], "normalized": True}),
    "rotated": ("yolov8", [yolo_head(RANDOM.random((1, 1, ROWS)))], {**CANVAS, "task": "obb"}),
    "bfloat16 logits": ("yolox", [logits(1, ROWS, 8, dtype="bfloat16")], {**CANVAS, "activation": "sigmoid"}),
    "softmax": ("ultraface", [logits(1, 4420, 3), logits(1, 4420, 4)], SSD),
    "several runs": (
        "yolox",
        [logits(1, 33600, 6) - 1],
        {**CANVAS, "width": 1280, "height": 1280, "activation": "sigmoid"},
    ),
}


@pytest.mark.parametrize("kind", [each if each == "plain" else pytest.param(each, marks=full) for each in DETECTORS])
def test_boxes_for_any_thresholds_and_frame(tmp_path, kind):
    name, heads, keywords = DETECTORS[kind]
    preset, library = exported(tmp_path, name, heads, **keywords)
    counts = set()
    for score, iou in THRESHOLDS:
        geometry = geometry_of(preset, *RANDOM.integers(1, 1500, 2).tolist())
        found = preset.post.replace(score=score, iou=iou)(heads, geometry)
        call = library.decode(heads, geometry, score=score, iou=iou)
        call.succeed()
        assert_same_rows(library.results(call), found)
        counts.add(len(found))
    assert len(counts) > 2


def test_a_wrong_argument_is_named_and_nothing_is_written(tmp_path):
    name, heads, keywords = DETECTORS["plain"]
    preset, library = exported(tmp_path, name, heads, **keywords)
    call = library.decode(heads, geometry_of(preset, 640, 480), score=0.25, iou=0.45)
    given = call.arguments
    array, fields = type(given["heads"]), type(given["geometry"])
    data, size = given["heads"][0].data, given["heads"][0].bytes
    mistakes = [
        *[("score must be from 0 to 1", {"score": value}) for value in (np.nan, -0.01, 25, np.inf)],
        *[("iou must be from 0 to 1", {"iou": value}) for value in (np.nan, -1e-300, 1.01)],
        ("heads must be an array of 1", {"head_count": 2}),
        ("heads must be an array of 1", {"heads": None}),
        ("heads[0].data is a null pointer", {"heads": array((None, size))}),
        ("heads[0].data must start on a multiple of 4", {"heads": array((data + 2, size))}),
        *[(f"heads[0].bytes must be {size}, for", {"heads": array((data, size + more))}) for more in (-4, 4)],
        ("geometry is a null pointer", {"geometry": None}),
        ("geometry must be one that lanewise_it_preprocess wrote", {"geometry": fields()}),
        ("geometry must be one", {"geometry": fields(64, *given["geometry"][1:])}),
        ("results is a null pointer", {"results": None}),
        ("results overlaps heads[0]", {"results": data}),
        ("scratch overlaps results", {"scratch": given["results"]}),
        ("scratch must hold", {"scratch_bytes": given["scratch_bytes"] - 1}),
    ]
    for message, changes in mistakes:
        code, text = call.run(**changes)
        assert code == INVALID_BINDING and message in text and call.wrote_nothing(), (message, text)


@pytest.mark.parametrize(("boxes", "scores"), [(1 / 64, 1), (1, 20), (1, -20)])
def test_a_misread_head_is_refused_in_pythons_words(tmp_path, boxes, scores):
    name, heads, keywords = DETECTORS["plain"]
    preset, library = exported(tmp_path, name, heads, **keywords)
    heads, geometry = [heads[0] * np.float32([boxes] * 4 + [scores] * 3)[:, None]], geometry_of(preset, 640, 480)
    with pytest.raises(lw.InvalidRequest) as refusal:
        preset.post(heads, geometry)
    answer = library.decode(heads, geometry, score=0.25, iou=0.45).run()
    assert answer == (EXECUTION_FAILED, f"decode: {refusal.value.message}")


SEGMENT = [yolo_head(logits(1, 32, ROWS)), logits(1, 32, 16, 24)]


@full
def test_masks_that_do_not_fit_are_an_error_which_says_what_they_need(tmp_path):
    preset, library = exported(tmp_path, "yolov8", SEGMENT, task="segment", **CANVAS)
    geometry = geometry_of(preset, 1920, 1080)
    found = preset.post(SEGMENT, geometry)
    needed = mask_pixels(found).size
    for room in (0, needed - 1):
        call = library.decode(SEGMENT, geometry, ((room,),), score=0.25, iou=0.45)
        assert call.run() == (
            OUTPUT_TOO_SMALL,
            "decode: the masks do not fit; call again with room for results->mask_bytes",
        )
        assert library.results(call)["mask_bytes"] == needed > 1 << 22
        assert_same_rows(library.results(call), found)
    call = library.decode(SEGMENT, geometry, ((needed,),), score=0.25, iou=0.45)
    assert call.succeed()["pixels"].tobytes() == mask_pixels(found).tobytes()


@full
@pytest.mark.parametrize(("room", "code"), [(100, OUTPUT_TOO_SMALL), (1 << 20, 0)])
def test_masks_that_do_not_fit_a_requests_output_are_an_error_too(tmp_path, room, code):
    params = {"profile": "yolov8", "task": "segment", "width": 96, "height": 64, "mask_pixels": room}
    request = lw.make_request("boxdecode", [lw.TensorSpec.of(head) for head in SEGMENT], params=params)
    entry = test_entry.entry_of(load_library(lw.export(request, tmp_path, name="it", tier=TIER)[2:]), "it")
    got, message = test_entry.Call(request, SEGMENT).run(entry)
    assert got == code and ("do not fit in 100 pixels" in message) == bool(code)


@full
@pytest.mark.parametrize(
    ("name", "head", "thresholds"),
    [
        ("yolo_semantic", logits(1, 5, 16, 24), [{}]),
        ("yolo_semantic", logits(1, 300, 16, 24), [{}]),
        ("yolo_semantic", logits(1, 1, 16, 24), [{"score": 0.3}, {"score": 0.9}]),
        ("yolo_depth", logits(1, 64, 96), [{}]),
    ],
)
def test_maps_for_any_frame_on_the_callers_threads(tmp_path, name, head, thresholds):
    preset, library = exported(tmp_path, name, [head], **CANVAS)
    tasks = []
    for size in [(1, 1), (2000, 1), (1, 1500), (333, 77), (2000, 1500)]:
        for threshold in thresholds:
            geometry = geometry_of(preset, *size)
            found = preset.post.replace(**threshold)([head], geometry)
            wanted = found.values if name == "yolo_depth" else found.class_id
            call = library.decode([head], geometry, (wanted.shape, wanted.dtype), pool_of(2, tasks), **threshold)
            assert "for each pixel of the frame" in call.run(pixel_bytes=wanted.nbytes - 1)[1] and call.wrote_nothing()
            assert call.succeed()["pixels"].tobytes() == wanted.tobytes()
    assert tasks
