import cv2
import numpy as np
import pytest
import skimage.data

import lanewise as lw
from examples.integrations import onnx_binding


def test_each_frame_goes_through_the_same_buffers(model):
    detect, buffers = onnx_binding.Detector("yolox", model, source="bgr"), set()
    results = []
    for level in (153, 255, 204):
        results.append(detect(np.full((128, 128, 3), level, np.uint8)))
        buffers.add((detect.tensor.ctypes.data, detect.heads[0].ctypes.data))
    assert len(buffers) == 1
    assert [found.score.item() for found in results] == pytest.approx([0.6, 1, 0.8])
    assert results[0].xyxy.tolist() == [[16, 16, 32, 32]]


def test_a_session_beside_a_runtime_stops_spinning(model):
    with lw.Runtime(threads=2) as runtime:
        detect = onnx_binding.Detector("yolox", model, runtime=runtime, source="bgr")
        assert len(detect(np.full((64, 64, 3), 255, np.uint8))) == 1 and runtime.counters().succeeded
    assert detect.session.get_session_options().get_session_config_entry("session.force_spinning_stop") == "1"


def test_the_script_prints_each_detection(model, tmp_path, capsys):
    cv2.imwrite(path := str(tmp_path / "white.png"), np.full((64, 64, 3), 255, np.uint8))
    onnx_binding.main(["yolox", model, path])
    assert capsys.readouterr().out == f"{path}: class 1, score 1.00, box [ 8.  8. 16. 16.]\n"


def test_a_real_model_whose_canvas_follows_the_frame_is_bound_again(models, expected):
    known = expected("yunet.json")
    detect = onnx_binding.Detector("yunet", models / known["model"], source="rgb", score=known["score"])
    for name in ("chelsea", "astronaut"):
        found, wanted = detect(getattr(skimage.data, name)()), known["photos"][f"{name}.png"]
        np.testing.assert_allclose(found.xyxy, np.reshape([one["xyxy"] for one in wanted], (-1, 4)), atol=0.01)
    assert len(found)
