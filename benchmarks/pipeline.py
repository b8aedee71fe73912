"""Whole pipelines beside hand-written ones in OpenCV and NumPy, and the time to start."""

import os
import statistics
import subprocess
import sys
import tempfile

import cv2
import numpy as np
import skimage.data

import lanewise as lw
from benchmarks.harness import Figure, Race, case
from benchmarks.harness.inputs import aligned, model_path, onnx_session

STRIDES = (8, 16, 32)
SCORE, IOU = 0.3, 0.45


def scene(width, height):
    """A BGR frame of three photos side by side: two people and a cup."""
    photos = skimage.data.astronaut(), skimage.data.coffee(), np.dstack([skimage.data.camera()] * 3)
    strip = np.hstack([cv2.resize(photo, (512, 864)) for photo in photos])
    return cv2.cvtColor(cv2.resize(strip, (width, height), interpolation=cv2.INTER_CUBIC), cv2.COLOR_RGB2BGR)


class ByHand:
    """The usual recipe made fast: buffers and grids are kept, and only rows that pass the threshold are decoded."""

    def __init__(self, frame, width, height, pad):
        ratio = min(width / frame.shape[1], height / frame.shape[0])
        self.size = int(frame.shape[1] * ratio), int(frame.shape[0] * ratio)
        self.limits = np.float32(frame.shape[1::-1])
        self.to_frame = self.limits / np.float32(self.size)
        self.canvas, self.planes = np.full((height, width, 3), pad, np.uint8), np.empty((3, height, width), np.uint8)
        self.tensor = aligned((1, 3, height, width), np.float32)
        grids = [np.mgrid[: height // s, : width // s, s : s + 1].reshape(3, -1)[[1, 0, 2]].T for s in STRIDES]
        self.cells = np.vstack(grids).astype(np.float32)

    def preprocess(self, frame):
        cv2.resize(frame, self.size, dst=self.canvas[: self.size[1], : self.size[0]])
        cv2.split(self.canvas, list(self.planes))
        np.copyto(self.tensor[0], self.planes)
        return self.tensor

    def yolox(self, outputs):
        head = outputs[0][0]
        rows = np.flatnonzero(head[:, 4] > SCORE)
        classes = head[rows, 5:].argmax(1)
        return self._select(head[rows, :4], self.cells[rows], head[rows, 4] * head[rows, 5 + classes], classes)[:2]

    def yunet(self, outputs):
        odds = [outputs[level][0, :, 0] * outputs[3 + level][0, :, 0] for level in range(3)]
        passed = [np.flatnonzero(each > SCORE**2) for each in odds]
        boxes, points = (np.vstack([outputs[first + k][0, rows] for k, rows in enumerate(passed)]) for first in (6, 9))
        odds = np.concatenate(odds)
        rows = np.flatnonzero(odds > SCORE**2)
        xyxy, scores, kept = self._select(boxes, self.cells[rows], np.sqrt(odds[rows]), np.zeros(len(rows), np.int32))
        cells = self.cells[rows[kept], None]
        return xyxy, scores, (points[kept].reshape(-1, 5, 2) + cells[..., :2]) * cells[..., 2:] * self.to_frame

    def _select(self, boxes, cells, scores, classes):
        size = np.exp(boxes[:, 2:]) * cells[:, 2:]
        corner = (boxes[:, :2] + cells[:, :2]) * cells[:, 2:] - size / 2
        kept = np.asarray(cv2.dnn.NMSBoxesBatched(np.hstack([corner, size]), scores, classes, SCORE, IOU), np.intp)
        corners = np.stack([corner[kept], corner[kept] + size[kept]], 1) * self.to_frame
        return corners.clip(0, self.limits).reshape(-1, 4), scores[kept], kept


@case("pipeline/yolox", "yolox", "yolox_nano.onnx", 416, 416, with_model=True)
@case("pipeline/yolox-without-model", "yolox", "yolox_nano.onnx", 416, 416, with_model=False)
@case("pipeline/yunet", "yunet", "yunet_n_dynamic.onnx", 640, 384, with_model=True)
@case("pipeline/yunet-without-model", "yunet", "yunet_n_dynamic.onnx", 640, 384, with_model=False)
def pipeline(name, file, width, height, with_model):
    """From a 1080p frame to boxes. Without the model, both sides get its recorded outputs."""
    session, frame = onnx_session(model_path(file)), scene(1920, 1080)
    pre, post = preset = lw.preset(
        name, source="bgr", session=session, width=width, height=height, score=SCORE, iou=IOU
    )
    by_hand, out = ByHand(frame, width, height, pre.settings["pad"]), aligned((1, 3, height, width), np.float32)
    decode, recorded = getattr(by_hand, name), session.run(None, {preset.input_name: pre(frame)[0]})

    def infer(tensor):
        return session.run(None, {preset.input_name: tensor}) if with_model else recorded

    def ours():
        tensor, geometry = pre(frame, out=out)
        return post(infer(tensor), geometry)

    def theirs():
        return decode(infer(by_hand.preprocess(frame)))

    def verify(found):
        xyxy, scores, *points = theirs()
        assert len(found) > 0
        np.testing.assert_array_equal(out, by_hand.tensor)
        np.testing.assert_allclose(found.score, scores, rtol=1e-5)
        np.testing.assert_allclose(found.xyxy, xyxy, atol=1e-2)
        if points:
            np.testing.assert_allclose(found.keypoints, points[0], atol=1e-2)

    return Race(ours=ours, peers={"opencv+numpy": theirs}, verify=verify)


def seconds_in_new_process(setup, timed, cache):
    """With the bytecode that an installed package has, even where a checkout is kept free of it."""
    code = f"import time\n{setup}\nstart = time.perf_counter()\n{timed}\nprint(time.perf_counter() - start)"
    environment = os.environ | {"LANEWISE_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    return float(subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True).stdout)


IMPORTS = "import lanewise as lw, numpy as np"
LETTERBOX = "width=640, height=640, fit='letterbox', pad=114, scale=1 / 255"
CANVAS = "lw.Geometry.identity(width=640, height=640)"
# What makes the first call of each kind of kernel: the function, and its arguments.
FIRST_CALLS = {
    "preproc": (f"lw.Preprocess(source='bgr', {LETTERBOX})", "np.zeros((1080, 1920, 3), 'u1')"),
    "preproc-nv12": (f"lw.Preprocess(source='nv12', {LETTERBOX})", "np.zeros((1620, 1920), 'u1')"),
    "preproc-pil_bicubic": ("lw.preset('clip', source='rgb').pre", "np.zeros((480, 640, 3), 'u1')"),
    "preproc-crops": (f"lw.Preprocess(source='bgr', {LETTERBOX}).crops", "np.zeros((99, 99, 3), 'u1'), [[0, 0, 9, 9]]"),
    "boxdecode": ("lw.BoxDecoder('yolov8')", f"[np.zeros((1, 84, 8400), 'f4')], {CANVAS}"),
    "boxdecode-segment": (
        "lw.BoxDecoder('yolov8', task='segment')",
        f"[np.zeros((1, 116, 8400), 'f4'), np.zeros((1, 32, 160, 160), 'f4')], {CANVAS}",
    ),
    "superpoint": ("lw.KeypointDecoder('superpoint')", "[np.zeros((1, c, 8, 8), 'f4') for c in (65, 256)]"),
    "nms": ("lw.nms", "np.ones((9, 4), 'f4'), np.ones(9, 'f4')"),
    "cast": ("lw.cast", "np.zeros(99, 'f4'), __import__('ml_dtypes').bfloat16"),
    "quant": ("lw.quantize", "np.zeros(99, 'f4'), 0.5, 0"),
    "dequant": ("lw.dequantize", "np.zeros(99, 'i1'), 0.5, 0"),
    "histogram": ("lw.histogram", "np.zeros((99, 99), 'u1')"),
}


@case("startup/first-tensor")
def first_tensor(runs=15):
    """NumPy's import is timed apart, and the two take turns. The first timed run fills the cache."""
    program = IMPORTS + "\n{}({})".format(*FIRST_CALLS["preproc"])
    with tempfile.TemporaryDirectory() as cache:
        seconds_in_new_process("", program, f"{cache}/for-the-bytecode")
        cold = seconds_in_new_process("import numpy", program, cache)
        turns = [("import numpy", program), ("", "import numpy")]
        pairs = [[seconds_in_new_process(*turn, cache) for turn in turns] for _ in range(runs)]
    warm, numpy = map(statistics.median, zip(*pairs, strict=True))
    return [
        Figure("NumPy's import", numpy, "s"),
        Figure("from there to the first tensor, empty cache", cold, "s"),
        Figure("from there to the first tensor, warm cache", warm, "s"),
        Figure("the latter over NumPy's import", statistics.median(ours / theirs for ours, theirs in pairs), "x"),
    ]


def first_compile(kind, runs=3):
    """Tracing, compiling and the first call, with any kernels that the call shares with others."""
    function, arguments = FIRST_CALLS[kind]
    setup, times = f"{IMPORTS}\ncall, arguments = {function}, [{arguments}]", []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as cache:
            times.append(seconds_in_new_process(setup, "call(*arguments)", cache))
    return [Figure("first call with an empty cache", statistics.median(times), "s")]


for kind in FIRST_CALLS:
    case(f"startup/compile/{kind}", kind)(first_compile)
