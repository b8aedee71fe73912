"""Whatever one argument of a high-level call is, the call gives a result or raises an `lw.Error`."""

import datetime
import decimal
import fractions
import functools

import numpy as np
import pytest

import lanewise as lw
from tests.ops.boxdecode.scenes import IDENTITY, heads
from tests.ops.superpoint.scenes import noise
from tests.stress.chance import HOSTILE_NUMBERS

FRAME = np.zeros((6, 8, 3), np.uint8)
X, Q = np.ones((2, 4), np.float32), np.ones((2, 4), np.int8)
BOX_HEADS, POINT_HEADS = [heads("yolov8")[0][None]], noise("superpoint", 8, 12)
PRE = {"source": "bgr", "width": 8, "height": 8}
GEOMETRY = {name: getattr(IDENTITY, name) for name in IDENTITY.__struct_fields__}


def _oddities():
    yield from HOSTILE_NUMBERS
    yield from (None, True, 2.5, 1j, -(10**5000), "", "text", "\0\udc80", b"", b"abcd", object(), object, len, ...)
    yield from (decimal.Decimal("NaN"), fractions.Fraction(1, 3), datetime.date.min, slice(3), iter([1]), range(3))
    yield from ([], (), {}, set(), [None], [[]], [[1], [1, 2]], ["a", "b"], {1: 2}, {None: X, "a": X}, [10**400] * 4)
    yield from ([[10**400] * 4] * 2, [[1e300] * 4] * 2, [1e300] * 2, [X, None], (FRAME, FRAME), [[None] * 4] * 2)
    yield from (np.float32("nan"), np.uint64(2**64 - 1), np.str_("x"), np.datetime64(0, "s"), np.dtype(object))
    yield from (np.ma.masked_all((2, 4)), memoryview(b"abcd")[::2], np.zeros((1,) * 7, np.float32))
    for dtype in ("uint8", "float32", "int64", "bool", ">f4", "complex64", "O", "U2", "V4", "m8[s]", "u1,u1"):
        yield from (np.zeros(shape, dtype) for shape in ((), (0,), (2,), (2, 4), (0, 4), (0, 0, 3), (1, 0, 0, 0)))


def _preprocess(**keywords):
    return lw.Preprocess(**keywords)(FRAME)


def _boxes(**keywords):
    return lw.BoxDecoder(**keywords)(BOX_HEADS, IDENTITY)


def _keypoints(**keywords):
    return lw.KeypointDecoder(**keywords)(POINT_HEADS)


def _with_settings(kind, **keywords):
    return kind(**keywords).settings | {"target": "cpu", "runtime": None}


def _method(kind, keywords, name):
    return getattr(kind(**keywords), name)


_pre = functools.partial(_method, lw.Preprocess, PRE)
_decoder = functools.partial(_method, lw.BoxDecoder, {"profile": "yolov8"})
_points = functools.partial(_method, lw.KeypointDecoder, {"profile": "superpoint"})
_pose = functools.partial(_method, lw.PoseDecoder, {"profile": "heatmap"})
_text = functools.partial(_method, lw.TextBoxDecoder, {})
MAP, QUADS = np.ones((1, 1, 8, 8), np.float32), np.float32([[[0, 0], [4, 0], [4, 4], [0, 4]]])
SIZES = {"width": 8, "height": 8}
AFFINE = {"scale": 0.5, "zero_point": 0, "axis": None, "out": None}
# Each call, and good values for its arguments.
MAP_KEYWORDS = {
    "geometry": lw.Geometry.identity(width=9, height=7),
    "head_layout": None,
    "head_quant": None,
    "out": None,
}
CALLS = {
    "cast": (lw.cast, {"x": X, "dtype": "float16", "out": None, "saturate": False}),
    "quantize": (lw.quantize, {"x": X, "dtype": "int8", "rounding": "nearest", **AFFINE}),
    "dequantize": (lw.dequantize, {"q": Q, "dtype": "float32", **AFFINE}),
    "histogram": (lw.histogram, {"image": FRAME, "out": None}),
    "label_map": (lw.label_map, {"logits": X, "threshold": 0.5, **MAP_KEYWORDS}),
    "resize_map": (lw.resize_map, {"values": X, **MAP_KEYWORDS}),
    "nms": (
        lw.nms,
        {"boxes_xyxy": X, "scores": X[:, 0], "iou": 0.5, "class_id": Q[:, 0], "max_output": None, "rotated": False},
    ),
    "Preprocess": (_preprocess, _with_settings(lw.Preprocess, **PRE)),
    "Preprocess.__call__": (_pre("__call__"), {"frame": FRAME, "out": None}),
    "Preprocess.batch": (_pre("batch"), {"frames": [FRAME], "out": None}),
    "Preprocess.crops": (_pre("crops"), {"frame": FRAME, "boxes_xyxy": X, "out": None}),
    "BoxDecoder": (_boxes, _with_settings(lw.BoxDecoder, profile="yolov8")),
    "BoxDecoder.__call__": (_decoder("__call__"), {"outputs": BOX_HEADS, "geometry": IDENTITY}),
    "BoxDecoder.batch": (_decoder("batch"), {"outputs": BOX_HEADS, "geometries": [IDENTITY]}),
    "KeypointDecoder": (_keypoints, _with_settings(lw.KeypointDecoder, profile="superpoint")),
    "KeypointDecoder.__call__": (_points("__call__"), {"outputs": POINT_HEADS, "geometry": IDENTITY}),
    "KeypointDecoder.batch": (_points("batch"), {"outputs": POINT_HEADS, "geometries": [IDENTITY]}),
    "PoseDecoder": (lw.PoseDecoder, _with_settings(lw.PoseDecoder, profile="dark")),
    "PoseDecoder.__call__": (_pose("__call__"), {"outputs": [MAP], "transforms": [IDENTITY]}),
    "TextBoxDecoder": (lw.TextBoxDecoder, _with_settings(lw.TextBoxDecoder)),
    "TextBoxDecoder.__call__": (_text("__call__"), {"outputs": [MAP], "geometry": IDENTITY}),
    "TextBoxDecoder.batch": (_text("batch"), {"outputs": [MAP], "geometries": [IDENTITY]}),
    "CTCDecoder": (lw.CTCDecoder, _with_settings(lw.CTCDecoder, alphabet="abc")),
    "CTCDecoder.__call__": (lw.CTCDecoder("abc"), {"outputs": [X[None]]}),
    "similarity_matrices": (lw.similarity_matrices, {"points": QUADS, "template": QUADS[0]}),
    "quad_matrices": (lw.quad_matrices, {"quads": QUADS, **SIZES}),
    "box_matrices": (lw.box_matrices, {"boxes": X, "margin": 1.25, **SIZES}),
    "Transform": (lw.Transform, {"matrix": np.eye(3), **SIZES}),
    "Transforms": (lw.Transforms, {"matrices": [np.eye(3)], "widths": [4], **SIZES}),
    "Transforms.points_to_frame": (lw.Transforms([np.eye(3)], **SIZES).points_to_frame, {"xy": QUADS}),
    "Geometry": (lw.Geometry, GEOMETRY),
    "Geometry.boxes_to_frame": (IDENTITY.boxes_to_frame, {"xyxy": X}),
    "Geometry.points_to_canvas": (IDENTITY.points_to_canvas, {"xy": X[:, :2]}),
    "preset with a crop": (lw.preset, {"name": "imagenet", "source": "bgr", "width": 64, "height": 64, "fit": "crop"}),
    "TensorSpec": (lw.TensorSpec, {"shape": (2, 4), "dtype": "uint8", "strides": None}),
    "TensorSpec.of": (lw.TensorSpec.of, {"array": X}),
    "preset": (lw.preset, {"name": "yolov8", "source": "bgr", "width": 64, "height": 64, "score": 0.5}),
    "make_request": (
        lw.make_request,
        {"name": "cast", "inputs": [lw.TensorSpec.of(X)], "outputs": None, "params": {"dtype": "float16"}},
    ),
}


def _variations(good):
    """Each oddity in the argument's place, and in the place of its first item if it is a list."""
    for odd in _oddities():
        yield odd
        if isinstance(good, list):
            yield [odd, *good[1:]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.sampled(8)
def test_any_argument_gives_a_result_or_our_error(name):
    (call, arguments), faults = CALLS[name], set()
    call(**arguments)
    for field, good in arguments.items():
        for odd in _variations(good):
            try:
                call(**arguments | {field: odd})
            except lw.Error:
                pass
            except Exception as error:
                faults.add(f"{field}={type(odd).__name__}: {type(error).__name__}: {error}"[:150])
    assert not faults, "\n".join(sorted(faults))
