"""The everyday objects and one-line functions on a device give what they give on the CPU."""

import pickle

import numpy as np
import pytest

import lanewise as lw
from lanewise.runtime.devices.buffers import DeviceBuffer
from tests.devices.foreign import Interface, Packed
from tests.harness import assert_same_bits
from tests.harness.device import CARD

RANDOM = np.random.default_rng(0)
FRAME = RANDOM.integers(0, 256, (30, 44, 3), np.uint8)
PRE = lw.Preprocess(source="bgr", width=32, height=32, fit="letterbox", pad=114)


def assert_same(buffer, expected):
    assert isinstance(buffer, DeviceBuffer)
    assert_same_bits(buffer.numpy(), expected)


def assert_same_fields(found, expected):
    assert len(expected)
    for name in expected.__slots__:
        ours, theirs = getattr(found, name), getattr(expected, name)
        assert type(ours) is type(theirs)
        assert np.array_equal(*((ours.dense(), theirs.dense()) if name == "masks" and theirs else (ours, theirs))), name


def test_preprocess_takes_frames_from_either_side_and_returns_a_device_buffer(gpu):
    pre, there = PRE.replace(target="cuda"), gpu.upload(FRAME)
    expected, geometry = PRE(FRAME)
    for frame in (
        FRAME,
        there,
        Interface(there.address, FRAME.shape, "|u1"),
        Packed(there.address, FRAME.shape, (1, 8, 1)),
    ):
        tensor, placed = pre.replace(runtime=gpu)(frame)
        assert_same(tensor, expected)
        assert placed == geometry
    for view in (np.s_[3:20, 5:], np.s_[::-1]):
        for frame in (FRAME, there):
            assert_same(pre.replace(runtime=gpu)(frame[view])[0], PRE(FRAME[view])[0])
    assert pickle.loads(pickle.dumps(pre))(FRAME)[0].device == "cuda:0"


def test_preprocess_writes_out_on_either_side_and_takes_batches_and_crops(gpu):
    pre, frames = PRE.replace(target="cuda", runtime=gpu), [FRAME, FRAME[:21, 7:]]
    expected, geometries = PRE.batch(frames)
    rows = np.full((1, 3, 32, 40), 7, np.float32)
    assert pre(FRAME, out=rows[..., :32])[0].base is rows
    assert (rows[..., :32] == expected[:1]).all() and (rows[..., 32:] == 7).all()
    out = gpu.empty(lw.TensorSpec.of(expected))
    assert pre.batch([gpu.upload(frames[0]), frames[1]], out=out) == (out, geometries)
    assert_same(out, expected)
    assert_same(pre.batch(gpu.upload(FRAME[None]))[0], expected[:1])
    boxes = np.float32([[1.5, 2, 20, 25], [-4, 10, 30, 40]])
    (tensor, placed), (expected, wanted) = pre.crops(gpu.upload(FRAME), gpu.upload(boxes)), PRE.crops(FRAME, boxes)
    assert_same(tensor, expected)
    assert list(placed) == list(wanted)


def test_a_box_decoder_takes_heads_from_either_side_and_returns_numpy(gpu):
    post, geometry = lw.BoxDecoder("yolov8", score=0.6), PRE(FRAME)[1]
    head = RANDOM.random((1, 7, 21), np.float32) * np.float32([30] * 4 + [1] * 3)[:, None]
    for outputs in (head, gpu.upload(head), {"output0": gpu.upload(head)}):
        assert_same_fields(post.replace(target="cuda", runtime=gpu)(outputs, geometry), post([head], geometry))


def test_a_keypoint_decoder_takes_heads_from_either_side_and_returns_numpy(gpu):
    post = lw.KeypointDecoder("superpoint", max_points=9)
    heads = [RANDOM.normal(size=(1, depth, 4, 5)).astype(np.float32) * 3 for depth in (65, 32)]
    assert_same_fields(post.replace(target="cuda", runtime=gpu)([gpu.upload(heads[0]), heads[1]]), post(heads))


def test_a_one_line_function_works_where_its_array_is(gpu):
    x = RANDOM.normal(size=(5, 8)).astype(np.float32)
    there, codes = gpu.upload(x), lw.quantize(x, 0.02, 3)
    assert_same(lw.cast(there[:, 1:], "bfloat16"), x[:, 1:].astype("bfloat16"))
    assert_same(lw.quantize(there, 0.02, 3), codes)
    assert_same(lw.histogram(gpu.upload(FRAME)[..., 0]), lw.histogram(FRAME[..., 0]))
    assert lw.dequantize(codes, 0.02, 3, out=there) is there
    assert_same(there, lw.dequantize(codes, 0.02, 3))
    assert_same_bits(lw.cast(gpu.upload(x), "float16", out=np.empty(x.shape, np.float16)), x.astype(np.float16))
    with pytest.raises(lw.InvalidRequest, match="cast: y must have shape"):
        lw.cast(there, "float32", out=there[1:])


def test_nms_takes_device_arrays_of_the_dtypes_that_users_have(gpu):
    corners = RANDOM.random((40, 2), np.float32) * 20
    boxes, scores, classes = np.hstack([corners, corners + 15]), RANDOM.random(40), RANDOM.integers(0, 2, 40) << 40
    kept = lw.nms(gpu.upload(boxes), gpu.upload(scores), class_id=gpu.upload(classes))
    assert_same_bits(kept, lw.nms(boxes, scores, class_id=classes))
    assert lw.nms(gpu.upload(boxes[:0]), [], class_id=[]).size == 0


def test_a_cpu_object_refuses_a_device_array_and_an_unknown_target(gpu):
    with pytest.raises(lw.InvalidBinding, match="preproc: frame is not in host memory"):
        PRE(gpu.upload(FRAME))
    with pytest.raises(lw.UnsupportedTarget, match="'gpu'; it runs on 'cpu', 'cuda'"):
        PRE.replace(target="gpu")


@pytest.mark.skipif(not CARD, reason="needs a GPU; `make test-gpu` runs it")
def test_pytorch_and_we_use_each_others_memory_on_its_stream(gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    with torch.cuda.device(gpu.device), torch.cuda.stream(stream := torch.cuda.Stream()):
        x = torch.arange(1 << 22, device="cuda", dtype=torch.float32).sin()
        assert torch.equal(torch.from_dlpack(lw.cast(x, "bfloat16")), x.bfloat16())
        y = torch.empty_like(x, dtype=torch.float16)
        op = gpu.prepare(lw.make_request("cast", [lw.TensorSpec.of(x)], [lw.TensorSpec.of(y)]), "cuda")
        op.enqueue([x * 2], [y], stream=stream)
        assert torch.equal(y, (x * 2).half())
