import cv2
import numpy as np
import pytest

import lanewise as lw

pytestmark = pytest.mark.full
BLACK, GEOMETRY = np.zeros((640, 640, 3), np.uint8), lw.Geometry.identity(width=640, height=640)


@pytest.fixture
def example():
    pytest.importorskip("supervision")
    from examples.integrations import supervision_drawing

    return supervision_drawing


def head_with(extras, score=0.9):
    head = np.zeros((1, 5 + len(extras), 8400), np.float32)
    head[0, :, 0] = [300, 300, 200, 100, score, *extras]
    return head


def test_masks_reach_supervision_at_the_frames_size(example):
    prototypes = np.ones((1, 32, 160, 160), np.float32)
    found = lw.BoxDecoder("yolov8", task="segment")([head_with([1] * 32), prototypes], GEOMETRY)
    detections = example.as_detections(found)
    assert np.shares_memory(detections.xyxy, found.xyxy) and detections.area.tolist() == [200 * 100]
    picture = example.draw(BLACK, found)
    assert picture[300, 300].any() and not picture[400:].any() and not BLACK.any()


@pytest.mark.parametrize("score", [0.9, 0])
def test_keypoints_are_drawn_and_an_empty_result_draws_nothing(example, score):
    found = lw.BoxDecoder("yolov8", task="pose")([head_with([320, 310, 1] * 17, score)], GEOMETRY)
    picture = example.draw(BLACK, found)
    assert picture[310, 320].any() == picture.any() == bool(score)


def test_the_script_draws_the_box(example, model, tmp_path):
    cv2.imwrite(image := str(tmp_path / "white.png"), BLACK + 255)
    example.main(["yolox", model, image, drawn := str(tmp_path / "drawn.png")])
    is_drawn = (cv2.imread(drawn) != 255).any(-1)
    assert is_drawn[160, 80:160].all() and not is_drawn[120, 120] and not is_drawn[170:].any()
