import numpy as np
import pytest

import lanewise as lw
from lanewise.authoring import PLACEMENT_FIELDS

LETTERBOX = lw.Geometry(
    width=640, height=640, source_width=1920, source_height=1080, top=140, scaled_width=640, scaled_height=360
)


def test_a_letterbox_maps_as_worked_by_hand():
    assert LETTERBOX.boxes_to_frame([[10, 150, 640, 640]]).tolist() == [[30, 30, 1920, 1500]]
    assert LETTERBOX.points_to_canvas([960, 0]).tolist() == [320, 140]
    assert LETTERBOX.placement == (0, 0, 1920, 1080, 0, 140, 640, 360)


def test_corners_meet_and_round_trips_close_for_thousands_of_sizes():
    random = np.random.default_rng(0)
    for _ in range(2000):
        (source, corner), (size, scaled) = random.integers(-500, 500, (2, 2)), random.integers(1, 8000, (2, 2))
        placement = dict(zip(PLACEMENT_FIELDS, [*source, *size, *corner, *scaled], strict=True))
        geometry = lw.Geometry(width=640, height=480, **placement)
        in_frame, on_canvas = np.r_[source, source + size], np.r_[corner, corner + scaled]
        assert abs(geometry.boxes_to_frame(on_canvas) - in_frame).max() < 1e-9
        assert abs(geometry.boxes_to_canvas(in_frame) - on_canvas).max() < 1e-9
        points = random.uniform(-100, 9000, (2, 3, 2))
        assert abs(geometry.points_to_frame(geometry.points_to_canvas(points)) - points).max() < 1e-8


def test_float32_is_computed_in_float32():
    x = np.random.default_rng(0).uniform(0, 640, (100, 2)).astype(np.float32)
    found = LETTERBOX.replace(source_width=1000).points_to_frame(x)
    assert found.tobytes() == ((x - np.float32([0, 140])) * np.float32([1000 / 640, 3])).tobytes()


def test_identity_and_empty_lists_change_nothing():
    assert lw.Geometry.identity(width=7, height=3).boxes_to_frame([0.1, 2, 30, -4]).tolist() == [0.1, 2, 30, -4]
    assert LETTERBOX.boxes_to_frame([]).shape == (0, 4)


@pytest.mark.parametrize("boxes", [None, [1, 2], [[1, 2, 3, 4], [1]], "boxes", np.zeros((4, 5))])
def test_what_is_not_boxes_is_refused(boxes):
    with pytest.raises(lw.InvalidRequest, match="geometry: xyxy must"):
        LETTERBOX.boxes_to_frame(boxes)


@pytest.mark.parametrize(("field", "value"), [("width", 0), ("scaled_height", -1), ("left", 2**31), ("top", 0.5)])
def test_a_field_must_fit_a_placement_tensor(field, value):
    with pytest.raises(lw.InvalidRequest, match=f"geometry: {field} "):
        LETTERBOX.replace(**{field: value})


def test_a_coordinate_that_no_float_holds_is_refused():
    with pytest.raises(lw.InvalidRequest, match="xy must be numbers"):
        lw.Geometry.identity(width=1, height=1).points_to_frame([10**400, 0])
