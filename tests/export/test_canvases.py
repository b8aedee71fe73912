"""Models whose canvas follows the frame, so that their outputs' shapes do too."""

import numpy as np
import pytest

import lanewise as lw
from tests.export.cases import floats, pixels
from tests.export.library import Library, assert_same_rows
from tests.export.test_entry import INVALID_BINDING
from tests.export.toolchain import TIER
from tests.models.exports import export, onnx_model

pytestmark = pytest.mark.full

OPEN = [1, 3, "height", "width"]
SIZES = [(1, 1), (1500, 9), (40, 900), (333, 250), (640, 480), (1500, 900)]


def pooled(stride):
    return {"kernel_shape": [stride] * 2, "strides": [stride] * 2}


def dense_detector():
    """A row for each cell of three levels, whose box and two scores follow the cell's colour."""
    nodes = []
    for stride in (8, 16, 32):
        nodes += [
            ("MaxPool", "images", f"cells{stride}", pooled(stride)),
            ("Reshape", f"cells{stride} flat", f"rows{stride}"),
        ]
    nodes += [("Concat", "rows8 rows16 rows32", "rows", {"axis": 2}), ("MatMul", "weights rows", "output0")]
    weights = np.float32([[300, 0, 0], [0, 200, 0], [0, 0, 9], [9, 0, 0], [0.5, 0, 0], [0, 0.2, 0.3]])
    ports = [("images", "f4", OPEN)], [("output0", "f4", [1, 6, "rows"])]
    return onnx_model(nodes, *ports, {"flat": [1, 3, -1], "weights": weights})


def depth_model(stride):
    nodes = [
        ("MaxPool", "images", "cells", pooled(stride)),
        ("ReduceMax", "cells", "depth", {"axes": [1], "keepdims": 0}),
    ]
    return onnx_model(nodes, [("images", "f4", OPEN)], [("depth", "f4", [1, "lines", "columns"])])


def detr():
    boxes = np.random.default_rng(0).uniform(0.1, 0.9, (1, 100, 4)).astype(np.float32)
    outputs = {"logits": 5 * floats(1, 100, 5), "pred_boxes": boxes}
    return export(outputs, OPEN, extra_inputs=[("pixel_mask", [1, "height", "width"])])


def each_frame(model):
    for width, height in SIZES:
        frame = pixels(height, width, 3)
        tensor, geometry = model.preset.pre(frame)
        yield model._infer(tensor), geometry, model(frame)


@pytest.mark.parametrize(
    ("make", "keywords", "thresholds"),
    [
        (dense_detector, {"preset": "yolov8", "multiple": 32}, {"score": 0.25, "iou": 0.45}),
        (detr, {"preset": "detr"}, {"score": 0.7}),
    ],
)
def test_boxes(tmp_path, make, keywords, thresholds):
    model = lw.Model(make(), source="rgb", **keywords)
    library, canvases, total = Library(model, tmp_path, max_frame=(1500, 900)), set(), 0
    for heads, geometry, found in each_frame(model):
        call = library.decode(heads, geometry, **thresholds)
        call.succeed()
        assert_same_rows(library.results(call), found)
        canvases.add((geometry.width, geometry.height))
        total += len(found)
    assert len(canvases) > 3 and total > 20
    assert ('Also feed "pixel_mask" with ones' in library.header) == (make is detr)


def test_a_depth_map_and_the_head_of_another_canvas(tmp_path):
    model = lw.Model(depth_model(2), preset="depth_anything", source="rgb")
    library = Library(model, tmp_path, max_frame=(1500, 900))
    for heads, geometry, found in each_frame(model):
        output = found.values.shape, "float32"
        assert library.decode(heads, geometry, output).succeed()["pixels"].tobytes() == found.values.tobytes()
        code, message = library.decode(heads, geometry.replace(width=geometry.width + 14), output).run()
        assert code == INVALID_BINDING and "what the model gives for this geometry" in message


def test_outputs_that_round_the_canvas_are_refused(tmp_path):
    model = lw.Model(depth_model(8), preset="depth_anything", source="rgb")
    with pytest.raises(lw.InvalidRequest, match="canvas follows the frame, but an output's shape cannot be worked out"):
        lw.export(model, tmp_path, name="it", tier=TIER)
    fixed = {"width": 224, "height": 224, "fit": "letterbox", "multiple": None}
    lw.export(lw.Model(depth_model(8), preset="depth_anything", source="rgb", **fixed), tmp_path, name="it", tier=TIER)
