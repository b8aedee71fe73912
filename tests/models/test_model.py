"""`lw.Model` as a caller uses it."""

import multiprocessing
import pickle
import subprocess
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import huggingface_hub
import numpy as np
import onnx
import pytest
from PIL import Image

import lanewise as lw
from lanewise.models.keywords import POST_KEYWORDS, PRE_KEYWORDS, PresetKeywords
from lanewise.models.overlapping import AHEAD
from tests.models.exports import CORNERS, UNIT, Scene, brightness_detector, export, onnx_model, planes
from tests.systems import posix_only
from tests.vision.stand_in_models import session_of

REDS = (255, 204, 230, 240, 250)
SCENE = Scene()


def red(level, width=256, height=192):
    return np.full((height, width, 3), (level, 0, 0), np.uint8)


def detector(batch=1, unit=1, metadata=(), **keywords):
    return lw.Model(brightness_detector(batch, unit=unit, **dict(metadata)), preset="yolo26", score=0.05, **keywords)


def level_of(found):
    """The red that the model saw."""
    return round((found.score.item() + 0.7) * 255)


@pytest.fixture(scope="module")
def model():
    return detector()


def test_every_kind_of_picture_gives_one_answer(model, tmp_path):
    rgb, file = red(240), tmp_path / "a.png"
    Image.fromarray(rgb).save(file)
    with file.open("rb") as stream:
        kinds = str(file), file, file.read_bytes(), stream, Image.open(file), av.VideoFrame.from_ndarray(rgb, "rgb24")
        results = [*map(model, kinds), model(rgb, source="rgb"), model(rgb[..., ::-1], source="bgr")]
    assert {(level_of(found), *found.xyxy[0]) for found in results} == {(240, *2 * CORNERS)}


def test_a_result_outlives_the_next_call_and_its_buffers(model):
    results = [model(red(level), source="rgb") for level in REDS]
    assert tuple(map(level_of, results)) == REDS


def test_an_array_needs_its_format(model):
    with pytest.raises(lw.InvalidRequest, match="source='bgr'"):
        model(red(240))
    assert len(detector(source="bgr")(red(240))) == 0


@pytest.mark.parametrize("batch", [1, 2, "n"])
def test_a_batch_gives_what_each_picture_gives_alone(batch):
    def refilled(buffer=red(0)):  # noqa: B008
        for level in REDS:
            buffer[..., 0] = level
            yield buffer

    model = detector(batch, source="rgb")
    assert tuple(map(level_of, model.batch(refilled()))) == REDS
    wide, large = model.batch([red(240, 512, 192), red(250, 512, 384)])
    assert (wide.xyxy.tolist(), large.xyxy.tolist()) == ([[160, 0, 352, 128]], [[160, 96, 352, 224]])
    assert model.batch([]) == [] and level_of(model(red(230))) == 230


def test_a_batch_that_is_open_only_in_name_runs_one_by_one():
    head = planes(SCENE.boxes, SCENE.scores)
    ports = [("images", "f4", ["n", 3, 96, 128])], [("output0", "f4", ["n", 7, 252])]
    nodes = [
        ("Reshape", "images one", "flat"),
        ("Neg", "flat", "dark"),
        ("ReduceMin", "dark", "least"),
        ("Max", "least head", "output0"),
    ]
    model = lw.Model(onnx_model(nodes, *ports, {"one": [1, 3 * 96 * 128], "head": head}))
    assert [len(found) for found in model.batch([red(9)] * 3, source="rgb")] == [1, 1, 1]


def test_a_refused_picture_is_named(model):
    with pytest.raises(lw.InvalidRequest, match=r"images\[1\]: .*uint8"):
        model.batch([red(9), red(9).astype(float)], source="rgb")
    with pytest.raises(lw.InvalidRequest, match="must be a list"):
        model.batch("photo.jpg")


def test_rows_that_the_trial_left_empty_are_learnt_from_the_first_real_ones():
    model = detector(unit=np.tile(UNIT, 2))
    assert model.preset.post.settings["normalized"] is None
    np.testing.assert_allclose(model(red(240), source="rgb").xyxy, [2 * CORNERS], atol=1e-4)
    assert model.preset.post.settings["normalized"] is True
    empty, full = detector("n", unit=np.tile(UNIT, 2)).batch([red(0), red(240)], source="rgb")
    assert len(empty) == 0 and full.xyxy.round().tolist() == [(2 * CORNERS).tolist()]


def test_a_video_is_streamed_in_order(model, tmp_path):
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=10, width=256, height=192, pix_fmt="bgr0")
        for level in REDS * 3:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(red(level), "rgb24")))
        container.mux(stream.encode())
    seen = [(frame.number, level_of(found)) for frame, found in model.stream(tmp_path / "clip.mkv")]
    assert seen == list(enumerate(REDS * 3))


def test_a_stream_keeps_frames_whose_buffer_is_refilled_and_then_raises_the_sources_error(model):
    def camera(buffer=red(0)):  # noqa: B008
        for level in REDS:
            buffer[..., 0] = level
            yield buffer
        raise ConnectionError("unplugged")

    seen = []
    with pytest.raises(ConnectionError, match="unplugged"):
        for frame, found in model.stream(camera(), source="rgb"):
            seen.append((frame, level_of(found)))
    assert [(frame[0, 0, 0], level) for frame, level in seen] == list(zip(REDS, REDS, strict=True))


def test_a_stream_reads_ahead_on_another_thread_but_not_far_and_stops_when_left(model):
    readers, is_ahead = [], threading.Event()

    def endless():
        while True:
            readers.append(threading.current_thread())
            if len(readers) > 1:
                is_ahead.set()
            yield red(240)

    stream = model.stream(endless(), source="rgb")
    next(stream)
    assert is_ahead.wait(30)
    stream.close()
    assert len(readers) <= AHEAD and not any(reader.is_alive() for reader in readers)


def test_tiles_find_what_the_whole_picture_shrinks_away():
    photo = np.zeros((960, 1280, 3), np.uint8)
    photo[1, 1] = 255
    assert len(detector()(photo, source="rgb")) == 0
    found = detector(tile=96)(photo, source="rgb")
    # The square tile lies 16 pixels into the canvas.
    assert found.xyxy.tolist() == [(CORNERS - [16, 0, 16, 0]).tolist()]
    ((_, streamed),) = detector(tile=96).stream([photo], source="rgb")
    assert streamed.xyxy.tolist() == found.xyxy.tolist()


def test_labels_are_the_callers_or_the_models_and_never_guessed(tmp_path):
    (file := tmp_path / "names.txt").write_text("x\ny\nz\n")
    named = export(planes(SCENE.boxes, SCENE.scores), names="{0: 'ant', 1: 'bee', 2: 'cat'}")
    assert lw.Model(named).labels == {0: "ant", 1: "bee", 2: "cat"}
    for given in (file, str(file), ("x", "y", "z"), {2: "z", 0: "x", 1: "y"}):
        assert lw.Model(named, labels=given).labels == {0: "x", 1: "y", 2: "z"}
    eighty = export({"output0": (1, 84, 252)})
    assert lw.Model(eighty).labels == {} and lw.Model(eighty, labels="coco").labels[15] == "cat"
    with pytest.raises(lw.InvalidRequest, match="3 classes"):
        lw.Model(named, labels="coco")
    with pytest.raises(lw.InvalidRequest, match="found class 1, but the labels end at 0"):
        detector(labels=["only"])(red(240), source="rgb")


def test_classes_are_kept_by_name():
    named = export(planes(SCENE.boxes, SCENE.scores), names="['ant', 'bee', 'cat']")
    assert lw.Model(named, keep_classes=["Cat", 0]).preset.post.settings["keep_classes"] == (2, 0)
    preset = lw.preset("yolov8", source="rgb", session=session_of(named), keep_classes=["bee"])
    assert preset.post.settings["keep_classes"] == (1,)
    for wanted, words in ((["bees"], "did you mean 'bee'"), ([3], "below the model's class count")):
        with pytest.raises(lw.InvalidRequest, match=words):
            lw.Model(named, keep_classes=wanted)
    with pytest.raises(lw.InvalidRequest, match="have no names"):
        detector(keep_classes=["bee"])


def test_a_classifier_gives_its_best_classes():
    logits = np.float32([[0, 3, 1, -2]])
    found = lw.Model(export(logits), preset="imagenet", top_k=2)(red(9), source="rgb")
    assert found.class_id.tolist() == [1, 2]
    np.testing.assert_allclose(found.score, (np.exp(logits) / np.exp(logits).sum())[0, [1, 2]], rtol=1e-6)
    codes = lw.ClassDecoder(activation="none", head_quant=[(1 / 256, -128)])(np.int8([[-128, 64, -64]]))
    assert (codes.class_id.tolist(), codes.score.tolist()) == ([1, 2, 0], [0.75, 0.25, 0])
    np.testing.assert_allclose(
        lw.ClassDecoder(activation="sigmoid")([logits]).score[0], 1 / (1 + np.exp(-3)), rtol=1e-6
    )
    for output, words in ((logits, "they are logits"), (logits * np.nan, "not finite"), (np.zeros((1, 4, 4)), "shape")):
        with pytest.raises(lw.InvalidRequest, match=words):
            lw.ClassDecoder(activation="none")(output)


def test_a_copy_needs_neither_the_file_nor_the_runtime(tmp_path):
    (file := tmp_path / "model.onnx").write_bytes(brightness_detector())
    with lw.Runtime(threads=1) as runtime:
        from_file = lw.Model(file, preset="yolo26", score=0.05, labels=["a", "b"], runtime=runtime)
        copies = [pickle.dumps(from_file), pickle.dumps(lw.Model(session_of(file), preset="yolo26", score=0.05))]
    file.unlink()
    assert [level_of(pickle.loads(each)(red(240), source="rgb")) for each in copies] == [240, 240]
    assert pickle.loads(copies[0]).labels == {0: "a", 1: "b"} and "score=0.05" in repr(from_file)


def save_with_separate_weights(path):
    head = planes(SCENE.boxes, SCENE.scores)
    ports = [("images", "f4", [1, 3, 96, 128])], [("output0", "f4", head.shape)]
    graph = onnx.load_from_string(onnx_model([("Abs", "head", "output0")], *ports, {"head": head}))
    onnx.save(graph, path, save_as_external_data=True, location="weights.bin")


def test_weights_in_a_file_of_their_own_are_found(tmp_path):
    save_with_separate_weights(tmp_path / "model.onnx")
    model = pickle.loads(pickle.dumps(lw.Model(tmp_path / "model.onnx")))
    assert len(model(red(9), source="rgb")) == 1
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(lw.InvalidRequest, match=r"its weights are in 'weights\.bin', which is not beside it"):
        lw.Model(tmp_path / "model.onnx")


@posix_only("symbolic links")
def test_the_hub_gives_weights_in_a_file_of_their_own(tmp_path, monkeypatch):
    def download(repository, name):
        """As in the hub's cache, a file is a link to a blob of another name."""
        if not (stored := tmp_path / "hub" / name).exists():
            raise huggingface_hub.errors.LocalEntryNotFoundError(name)
        link, blob = tmp_path / "snapshot" / name, tmp_path / "blobs" / stored.name[::-1]
        blob.write_bytes(stored.read_bytes())
        link.symlink_to(blob)
        return str(link)

    for folder in ("hub/onnx", "snapshot/onnx", "blobs"):
        (tmp_path / folder).mkdir(parents=True)
    save_with_separate_weights(tmp_path / "hub/onnx/model.onnx")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert len(lw.Model("hf://acme/bugs")(red(9), source="rgb")) == 1


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"), (b"PK\3\4" + bytes(40), "export the")],
)
def test_a_file_that_stands_for_a_model_is_named(tmp_path, content, words):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(lw.InvalidRequest, match=words):
        lw.Model(tmp_path / "model.onnx")


@pytest.mark.parametrize(("image", "words"), [(None, "cv2.imread gives None"), (["a.jpg"], "use batch")])
def test_what_is_no_picture_is_not_asked_for_its_source(image, words):
    with pytest.raises(lw.InvalidRequest, match=words):
        lw.Model(brightness_detector(), preset="yolo26")(image)


def test_a_video_may_be_read_by_a_matrix_that_arrays_lack(tmp_path):
    with lw.write_video(path := tmp_path / "clip.mp4") as clip:
        clip.write(red(200))
    model = lw.Model(brightness_detector(), preset="yolo26", score=0.05, matrix="bt2020")
    ((frame, _),) = model.stream(path)
    (wanted,), (tagged,) = lw.read_video(path, matrix="bt2020"), lw.read_video(path)
    assert np.array_equal(frame.rgb(), wanted.rgb()) and not np.array_equal(frame.rgb(), tagged.rgb())
    with pytest.raises(lw.InvalidRequest, match="matrix must be one of"):
        model(np.zeros((6, 4), np.uint8), source="nv12")


def run_in_child(model, picture, answers):
    answers.put(model(picture, source="rgb").xyxy.tolist())


@pytest.mark.sampled(1)
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("file", ["fastestdet_352.onnx", "blazeface_short_range.tflite"])
@posix_only("fork")
def test_threads_and_a_forked_child_share_a_model_that_has_threads_of_its_own(models, file):
    import skimage.data

    model, photos = lw.Model(models / file, threads=2), [skimage.data.astronaut(), skimage.data.astronaut()[:, ::-1]]
    alone = [model(photo, source="rgb").xyxy.tolist() for photo in photos]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda photo: model(photo, source="rgb").xyxy.tolist(), photos * 4)) == alone * 4
    forks = multiprocessing.get_context("fork")
    child = forks.Process(target=run_in_child, args=(model, photos[0], answers := forks.Queue()), daemon=True)
    child.start()
    assert (
        answers.get(timeout=60) == alone[0] == pickle.loads(pickle.dumps(model))(photos[0], source="rgb").xyxy.tolist()
    )
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.litert
def test_an_open_interpreter_is_fitted_but_cannot_be_pickled(models):
    from ai_edge_litert.interpreter import Interpreter

    file = models / "yolov8n_seg_320_int8.tflite"
    model = lw.Model(Interpreter(str(file)))
    assert model.preset == lw.Model(file).preset == lw.preset("yolov8", source="rgb", session=Interpreter(str(file)))
    with pytest.raises(TypeError, match="from the model's file"):
        pickle.dumps(model)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"providers": ["CUDAExecutionProvider"]}, lw.UnsupportedTarget, "cannot start CUDAExecutionProvider"),
        ({"providers": ["cuda"]}, lw.InvalidRequest, "no provider 'cuda'"),
        ({"threads": 0}, lw.InvalidRequest, "threads must be"),
        ({"scor": 0.5}, lw.InvalidRequest, "did you mean 'score'"),
        ({"score": 7}, lw.InvalidRequest, "score must be from 0 to 1"),
        ({"tile": 0}, lw.InvalidRequest, "tile"),
        ({"width": 64}, lw.InvalidRequest, "leave width out"),
        ({"output_names": ["y"]}, lw.InvalidRequest, "output_names has 'y'"),
        ({"preset": "clip"}, lw.InvalidRequest, "has no decoder"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, error, words):
    with pytest.raises(error, match=words):
        lw.Model(export(planes(SCENE.boxes, SCENE.scores)), **keywords)


def test_a_provider_that_is_missing_yields_to_the_callers_next():
    assert len(detector(providers=["CUDAExecutionProvider", ("CPUExecutionProvider", {})])(red(240), source="rgb")) == 1


@pytest.mark.parametrize(
    "name",
    [
        *("yolo.onnx", "nets/yolo.TFLITE", "nets/best.pt", "nets/best.onxx", "modles/yolo", "weights/v2/best.onnx"),
        *("cameras/door/best.onnx", "camreas/door/best.onnx", "a/b/c/d/best.onnx", "./acme/bugs", Path("acme/bugs")),
    ],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(name, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *arguments: asked.append(arguments) or 1 / 0)
    monkeypatch.chdir(tmp_path)
    Path("cameras").mkdir()
    with pytest.raises(lw.InvalidRequest, match="no such file; give"):
        lw.Model(name)
    assert not asked
    for on_hub in ("timm/resnet18.a1_in1k", "hf://cameras/door/best.onnx"):
        with pytest.raises(lw.InvalidRequest, match="did not give it"):
            lw.Model(on_hub)
    assert asked == [("timm/resnet18.a1_in1k", "onnx/model.onnx"), ("cameras/door", "best.onnx")]


def test_telemetry_is_off_before_onnx_runtime_loads(tmp_path):
    (tmp_path / "model.onnx").write_bytes(brightness_detector())
    code = """
import os, sys
del os.environ["ORT_DISABLE_TELEMETRY"]
def hook(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime.capi"):
        print(os.getenv("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(hook)
import lanewise
lanewise.Model("model.onnx", preset="yolo26")
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) == {"1"}


def test_editors_are_shown_every_keyword():
    taken = {*PRE_KEYWORDS, "output_names"}.union(*POST_KEYWORDS.values())
    assert set(typing.get_type_hints(PresetKeywords)) == taken
