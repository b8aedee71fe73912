import numpy as np
import onnx
import pytest


@pytest.fixture
def model(tmp_path):
    """Answers like YOLOX on a canvas of 64: a box of class 1 from 8 to 16, whose score is the brightest input / 255."""
    head, objectness = np.zeros((2, 1, 84, 7), np.float32)
    head[0, 0], objectness[0, 0, 4] = [1.5, 1.5, 0, 0, 0, 0, 1], 1 / 255
    built = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        brightest (float[1, 3, 64, 64] images) => (float[1, 84, 7] output) {
            level = ReduceMax <keepdims = 0> (images)
            scores = Mul (objectness, level)
            output = Add (head, scores)
        }""")
    built.graph.initializer.extend(map(onnx.numpy_helper.from_array, (head, objectness), ("head", "objectness")))
    onnx.save(built, tmp_path / "model.onnx")
    return str(tmp_path / "model.onnx")
