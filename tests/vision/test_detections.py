"""Selecting, joining and exporting detections. pycocotools and OpenCV are the references."""

import json
import pickle

import cv2
import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import lanewise as lw
from tests.vision.made_detections import detections, masks_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

WIDTH, HEIGHT = 37, 23


def random_frames(seed, count=40):
    """Noise of every density in windows of every size, with pieces in holes, and the frames that are special."""
    random = np.random.default_rng(seed)
    frames = np.zeros((count, HEIGHT, WIDTH), bool)
    for frame in frames[4:]:
        x1, x2 = np.sort(np.clip(random.integers(-9, WIDTH + 9, 2), 0, WIDTH))
        y1, y2 = np.sort(np.clip(random.integers(-9, HEIGHT + 9, 2), 0, HEIGHT))
        frame[y1:y2, x1:x2] = random.random((y2 - y1, x2 - x1)) < random.uniform(0.1, 1.1)
    frames[1] = frames[2, :, 5:9] = True
    for inset in range(0, 11, 2):
        frames[3, inset : HEIGHT - inset, inset : WIDTH - inset] = inset % 4 == 0
    return frames


@pytest.fixture
def found():
    random = np.random.default_rng(0)
    masks = masks_of(random_frames(0)[1:6])
    result = detections(masks.window, [0.9, 0.8, 0.7, 0.6, 0.5], [0, 2, 1, 0, 2], masks=masks)
    result.keypoints = random.uniform(0, 20, (5, 17, 2)).astype(np.float32)
    result.keypoint_score = random.random((5, 17), np.float32)
    result.rotated = random.random((5, 5), np.float32)
    return result


def assert_rows(selected, found, rows):
    for name in ("xyxy", "score", "class_id", "index", "keypoints", "keypoint_score", "rotated"):
        np.testing.assert_array_equal(getattr(selected, name), getattr(found, name)[rows], strict=True)
    np.testing.assert_array_equal(selected.masks.dense(), found.masks.dense()[rows], strict=True)


@pytest.mark.parametrize(
    ("which", "rows"),
    [
        (slice(2), [0, 1]),
        (slice(None, None, -2), [4, 2, 0]),
        ([2, 0, 2], [2, 0, 2]),
        (np.array([False, True, False, False, True]), [1, 4]),
        (np.nonzero([0, 1, 0, 1, 0]), [1, 3]),
        (3, [3]),
        (np.int64(-1), [4]),
        ([], []),
    ],
)
def test_a_selection_keeps_every_field_and_no_memory_of_its_parent(found, which, rows):
    selected = found[which]
    assert_rows(selected, found, rows)
    assert not np.shares_memory(selected.xyxy, found.xyxy)
    assert not any(np.shares_memory(mask, whole) for mask in selected.masks for whole in found.masks)


@pytest.mark.parametrize("which", [5, -6, [0, 5], np.ones(4, bool), 0.5, "score", True, (0, 1), [[0]]])
def test_a_wrong_index_is_refused(found, which):
    with pytest.raises(IndexError):
        found[which]


def test_iterating_and_concatenating_undo_each_other(found):
    assert [len(one) for one in found] == [1] * 5
    assert_rows(lw.Detections.concatenate(iter(found)), found, list(range(5)))
    nothing = lw.Detections.concatenate([])
    assert nothing.xyxy.shape == (0, 4) and nothing.to_coco(1) == []
    assert_rows(lw.Detections.concatenate([nothing, found[3:], found[:0], found[0]]), found, [3, 4, 0])


def test_numpy_takes_detections_for_one_object(found):
    held = np.array([found, found[:2]], object)
    assert held.shape == (2,) and held[0] is found


def test_concatenated_masks_lie_in_one_frame():
    near = detections([[0, 0, 4, 3]], masks=masks_of(np.ones((1, 3, 4), bool)))
    far = detections([], masks=masks_of(np.ones((0, 5, 9), bool)))
    near.dropped, far.dropped, far.truncated = 1, 2, True
    both = lw.Detections.concatenate([near, far])
    assert (both.masks.dense().shape, both.masks.dense().sum(), both.dropped, both.truncated) == (
        (1, 5, 9),
        12,
        3,
        True,
    )
    cut = lw.Detections.concatenate([near], width=2, height=7).masks.dense()
    assert (cut.shape, cut.sum()) == ((1, 7, 2), 6)


def test_parts_of_different_kinds_are_refused(found):
    with pytest.raises(lw.InvalidRequest, match="same fields, got boxes and boxes, 17 keypoints"):
        lw.Detections.concatenate([found, detections([[0, 0, 1, 1]])])
    with pytest.raises(lw.InvalidRequest, match="list of Detections, got a ndarray"):
        lw.Detections.concatenate([found.xyxy])


def test_a_pickle_holds_only_the_masks_bits(found):
    assert_rows(pickle.loads(pickle.dumps(found)), found, list(range(5)))
    roomy = type(found.masks)(np.array([[0, 0, 80, 100]], np.int32), np.ones(1 << 20, bool), width=99, height=100)
    assert len(pickle.dumps(roomy)) < 1500


def test_printing_shows_the_first_rows():
    lines = repr(detections([[1, 2, 30.25, 40]] * 12, [0.5] * 12, [7] * 12)).splitlines()
    assert (lines[0], lines[-1].strip()) == ("Detections(12: boxes)", "and 2 more")
    assert lines[1].split() == ["class", "7", "score", "0.500", "xyxy", "1.0", "2.0", "30.2", "40.0"]


@pytest.mark.parametrize("seed", range(3))
def test_run_lengths_are_those_of_pycocotools(seed):
    frames = random_frames(seed)
    expected = coco_mask.encode(np.asfortranarray(frames.transpose(1, 2, 0), np.uint8))
    assert masks_of(frames).rle() == [{"size": [HEIGHT, WIDTH], "counts": rle["counts"].decode()} for rle in expected]


def test_run_lengths_need_no_dense_frame(found):
    window = np.array([[40_000, 30_000, 40_010, 30_020]], np.int32)
    (rle,) = type(found.masks)(window, np.ones(200, bool), width=45_000, height=45_000).rle()
    assert coco_mask.toBbox(rle).tolist() == [40_000, 30_000, 10, 20] and coco_mask.area(rle) == 200


def filled(polygon):
    return coco_mask.decode(coco_mask.frPyObjects([polygon.ravel().tolist()], HEIGHT, WIDTH))[..., 0].astype(int)


@pytest.mark.parametrize("seed", range(3))
def test_each_polygon_fills_exactly_one_piece(seed):
    frames = random_frames(seed)
    for frame, polygons in zip(frames, masks_of(frames).polygons(), strict=True):
        count, piece = cv2.connectedComponents(frame.astype(np.uint8), connectivity=8)
        fills = [filled(polygon).astype(bool) for polygon in polygons]
        assert sorted(fill.tobytes() for fill in fills) == sorted((piece == k).tobytes() for k in range(1, count))
        areas = [cv2.contourArea(polygon, oriented=True) for polygon in polygons]
        assert areas == [fill.sum() for fill in fills] == sorted(areas, reverse=True)


@pytest.mark.parametrize("seed", range(3))
def test_separate_holes_are_those_that_opencv_finds(seed):
    frames = random_frames(seed)
    for frame, polygons in zip(frames, masks_of(frames).polygons(holes="separate"), strict=True):
        contours, tree = cv2.findContours(frame.astype(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        holes = int((tree[0, :, 3] >= 0).sum()) if contours else 0
        signs = [np.sign(cv2.contourArea(polygon, oriented=True)) for polygon in polygons]
        assert signs == [1] * (len(contours) - holes) + [-1] * holes
        assert np.all(sum(sign * filled(polygon) for sign, polygon in zip(signs, polygons, strict=True)) == frame)


def test_a_mask_with_a_corner_at_every_point_is_outlined():
    board = np.indices((HEIGHT, WIDTH)).sum(0) % 2 == 0
    (polygon,) = masks_of(board[None]).polygons()[0]
    np.testing.assert_array_equal(filled(polygon), board)


def test_windows_that_were_changed_to_other_sizes_are_refused():
    masks = masks_of(random_frames(0))
    masks.window[:, 2] += 1000
    with pytest.raises(lw.InvalidRequest, match="sizes of the masks"):
        masks.polygons()


def test_a_rectangle_has_four_corners():
    assert masks_of(random_frames(0)[2:3]).polygons()[0][0].tolist() == [[5, 0], [9, 0], [9, HEIGHT], [5, HEIGHT]]


@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("category_ids", [[1, 5, 90], np.array([1, 5, 90]), {2: 90, 1: 5, 0: 1}])
def test_cocoeval_scores_the_truth_as_perfect(found, kind, category_ids):
    found = found[:3]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": 7, "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": k} for k in (1, 5, 90)],
        "annotations": [
            {"id": k + 1, "image_id": 7, "category_id": category, "iscrowd": 0, "area": 50, "num_keypoints": 17}
            | {"bbox": box, "segmentation": coco_mask.encode(np.asfortranarray(found.masks.dense()[k], np.uint8))}
            | {"keypoints": [number for x, y in found.keypoints[k] for number in (x, y, 2)]}
            for k, (category, box) in enumerate([(1, [0, 0, 37, 23]), (90, [5, 0, 4, 23]), (5, [0, 0, 37, 23])])
        ],
    }
    truth.createIndex()
    rows = json.loads(json.dumps(found.to_coco(np.int64(7), category_ids)))
    evaluation = COCOeval(truth, truth.loadRes(rows), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_coco_rows_are_strict_json_and_name_a_missing_category(found):
    found.keypoints[0, 0, 1] = np.nan
    rows = json.loads(json.dumps(found.to_coco("a.jpg"), allow_nan=False))
    assert rows[0]["keypoints"][:3] == [0, 0, 0] and [row["category_id"] for row in rows] == [0, 2, 1, 0, 2]
    for category_ids in ([1, 2], {0: 1, 1: 2}):
        with pytest.raises(lw.InvalidRequest, match="no entry for class 2"):
            found.to_coco(1, category_ids)
