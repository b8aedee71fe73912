import pickle

import numpy as np
import pytest

import lanewise as lw
from tests.ops.superpoint.scenes import noise

LOGITS, GRID = noise("superpoint", 4, 17)


def test_xfeat_reproduces_its_own_decoder(models, expected):
    import onnxruntime

    theirs = np.load(expected("xfeat_camera.npz"))
    session = onnxruntime.InferenceSession(models / "xfeat_256x320.onnx")
    image = theirs["image"][None, None] / np.float32(255)
    heads = session.run(["keypoint_logits", "feats", "reliability"], {"image": image})
    points = lw.KeypointDecoder("xfeat")(heads, lw.Geometry.identity(width=320, height=256))
    np.testing.assert_allclose(points.score, theirs["score"], atol=1e-5)
    ours, order = np.lexsort(points.xy.T), np.lexsort(theirs["xy"].T)
    np.testing.assert_array_equal(points.xy[ours], theirs["xy"][order])
    np.testing.assert_allclose(points.descriptors[ours], theirs["descriptors"][order], atol=1e-4)
    assert (points.truncated, points.dropped) == (False, 0)


def test_a_batch_equals_its_images_and_results_outlive_the_next_call():
    heads, post = noise("superpoint", 4, 17, batch=3), lw.KeypointDecoder("superpoint", max_points=20)
    for image, points in enumerate(post.batch(heads, [None] * 3)):
        alone = post({"logits": heads[0][image : image + 1], "descriptors": heads[1][image : image + 1]})
        assert (len(points), points.truncated) == (20, True)
        assert all(np.array_equal(getattr(points, name), getattr(alone, name)) for name in ("xy", "descriptors"))


def test_a_runtime_with_threads_gives_the_same_bits():
    heads, post = noise("superpoint", 70, 90, depth=128), lw.KeypointDecoder("superpoint", max_points=4000)
    with lw.Runtime(threads=3) as runtime:
        points, alone = post.replace(runtime=runtime)(heads), post(heads)
    assert len(points) == 4000
    assert all(np.array_equal(getattr(points, name), getattr(alone, name)) for name in ("xy", "score", "descriptors"))


def test_a_decoder_prints_and_pickles_its_full_settings():
    post = pickle.loads(pickle.dumps(lw.KeypointDecoder("xfeat", radius=3)))
    assert repr(post).startswith("KeypointDecoder(profile='xfeat', score=0.05, max_points=4096, radius=3, border=0")


@pytest.mark.parametrize(
    ("options", "heads", "message"),
    [
        ({"profile": "sift"}, None, "profile must be one of"),
        ({"score": np.nan}, None, "score must be from 0 to 1"),
        ({"max_points": 0}, None, "max_points must be from 1 to"),
        ({"radius": 33}, None, "radius must be from 0 to 32"),
        ({"head_quant": [(0, 0), None]}, None, "head_quant must have scales that are finite"),
        ({"head_quant": [None]}, None, "head_quant must have an entry for each"),
        ({"head_quant": [(1, 0), None]}, [LOGITS, GRID], "logits is float32, so its head_quant must be None"),
        ({"head_quant": [(1, 200), None]}, [LOGITS.astype("i1"), GRID], "head_quant's zero point for logits"),
        ({}, [LOGITS.astype("i1"), GRID], r"logits is int8, so its head_quant must be \(scale"),
        ({}, [GRID, LOGITS], r"logits must have shape \(1, 65, 4, 17\).* in the order logits, descriptors"),
        ({}, [LOGITS, GRID[..., 1:]], "descriptors must have shape"),
        ({}, [LOGITS, GRID[:, :0]], "descriptors must have 1 to 4096 channels"),
        ({}, [LOGITS[0], GRID[0]], "logits must have the four axes"),
        ({}, [np.broadcast_to(LOGITS[..., :1], (1, 65, 4, 4097))] * 2, "logits can have at most 4096 cells"),
        ({}, {"semi": LOGITS, "desc": GRID}, "outputs must be the list .* got the names"),
        ({}, noise("superpoint", 4, 17, batch=2), "the heads hold 2 images"),
        ({}, noise("superpoint", 4, 18), "geometry has a canvas of 136 by 32, but the heads cover 144 by 32"),
        ({"profile": "xfeat"}, [LOGITS, GRID], r"outputs must be the list \[logits, descriptors, reliability\]"),
    ],
)
def test_bad_calls_name_the_cause(options, heads, message):
    with pytest.raises(lw.InvalidRequest, match=f"superpoint: {message}"):
        lw.KeypointDecoder(**{"profile": "superpoint"} | options)(heads, lw.Geometry.identity(width=136, height=32))
