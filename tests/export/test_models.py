"""Real models, exported with no shape typed, find what `lw.Model` finds."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import lanewise as lw
from lanewise.cli import main
from tests.export.library import Library, assert_same_rows, fields_of, mask_pixels
from tests.export.test_files import contents
from tests.export.toolchain import STRICT, TIER, compiler, succeed
from tests.models.exports import CORNERS, SHAPE, export, finished

full = pytest.mark.full


@pytest.fixture(scope="module")
def photos():
    photo = pytest.importorskip("skimage.data").astronaut()
    return [photo, photo[:301, 40:], photo.repeat(3, 0).repeat(3, 1)[:1080], photo[20:200:2, 150:300:2], photo[:9, :5]]


@full
@pytest.mark.parametrize(
    ("file", "preset"),
    [
        ("yolo11n_person_640_qdq.onnx", None),
        ("yolo26n_person_320_qdq.onnx", None),
        ("yolox_nano.onnx", "yolox"),
        ("fastestdet_352.onnx", "fastestdet"),
        ("ultraface_rfb320_raw.onnx", "ultraface"),
        ("yunet_n_dynamic.onnx", "yunet"),
        ("blazeface_short_range.tflite", "blazeface"),
        ("yolov8n_pose_256_uint8.tflite", None),
        ("yolov8n_seg_320_int8.tflite", None),
        ("selfie_segmentation.tflite", "selfie"),
        ("xfeat_256x320.onnx", "xfeat"),
    ],
)
def test_one_export_serves_every_photo_and_threshold(tmp_path, models, photos, file, preset):
    model = lw.Model(models / file, preset=preset, source="rgb")
    library, (pre, post) = Library(model, tmp_path), model.preset
    ports = re.findall(r'(?m)^    \{"(.*?)", (\d+), LANEWISE', library.header)
    assert [name for name, _ in ports] == model.preset.output_names
    assert all(model._network.engine.outputs[int(index)].name == name for name, index in ports)
    taken = re.findall(r"double (\w+)", library.header)
    for language, standard in (("c", "c99"), ("c++", "c++11")):
        (source := tmp_path / "source").write_text('#include "lanewise_it.h"\n')
        succeed(*compiler(), "-x", language, f"-std={standard}", *STRICT, "-fsyntax-only", source)
    total = 0
    for photo in map(np.ascontiguousarray, photos):
        tensor, geometry = pre(photo)
        written = library.preprocess([photo], photo.shape[1], photo.shape[0], tensor).succeed()
        assert (written["tensor"].tobytes(), written["geometry"].tolist()) == (tensor.tobytes(), fields_of(geometry))
        heads = [np.ascontiguousarray(head) for head in model._infer(tensor)]
        for values in ({"score": 0.02, "iou": 0.8}, {"score": 0.4, "iou": 0.3}):
            thresholds = {name: values[name] for name in taken}
            found = post.replace(**thresholds)(heads, geometry)
            pixels = found.class_id if preset == "selfie" else mask_pixels(found) if "_seg_" in file else None
            call = library.decode(heads, geometry, None if pixels is None else (pixels.shape,), **thresholds)
            written = call.succeed()
            if pixels is not None:
                assert written["pixels"].tobytes() == pixels.tobytes()
            if preset != "selfie":
                assert_same_rows(library.results(call), found)
            total += pixels.sum() if preset == "selfie" else len(found)
    assert total > 3


@pytest.mark.parametrize("options", ["--max-frame 800x600", pytest.param("--frame 800x600", marks=full)])
def test_the_command_gives_the_functions_files(tmp_path, monkeypatch, models, options):
    monkeypatch.chdir(tmp_path)
    file, labels = models / "ultraface_rfb320_raw.onnx", ['Gesicht "groß" ??/ */\\']
    Path("labels.txt").write_text(labels[0], encoding="utf-8")
    line = f"-p ultraface --labels labels.txt --source nv12 --set score=0.5 {options} --name it --tier {TIER} -o out"
    assert main(["export", "--model", str(file), *shlex.split(line)]) == 0
    size = {"max_frame": (800, 600)} if "max" in options else {"frame": lw.TensorSpec((900, 800), "uint8")}
    model = lw.Model(file, preset="ultraface", labels=labels, source="nv12", score=0.5)
    header, *_ = lw.export(model, "direct", name="it", tier=TIER, **size)
    assert contents(Path("out")) == contents(Path("direct"))
    assert all(f'"{name}"' in header.read_text() for name in model.preset.output_names)
    assert (r'"Gesicht \042gro\303\237\042 \077\077/ */\134",' in header.read_text()) == ("max" in options)


@pytest.mark.parametrize(
    ("keywords", "options", "message"),
    [
        ({}, {}, "needs the frames' pixel format"),
        ({"source": "bgr", "tile": 320}, {}, "leave tile out"),
        ({"source": "bgr"}, {"heads": lw.TensorSpec((1, 4), "float32")}, "a model states its own outputs"),
        ({"source": "gray16", "percentiles": (1, 99)}, {}, "percentiles need a histogram"),
    ],
)
def test_what_an_export_cannot_do_as_the_model_does_is_refused(tmp_path, models, keywords, options, message):
    model = lw.Model(models / "ultraface_rfb320_raw.onnx", preset="ultraface", **keywords)
    with pytest.raises(lw.InvalidRequest, match=message):
        lw.export(model, tmp_path / "out", name="it", tier=TIER, **options)
    assert contents(tmp_path) == {}


def test_a_classifier_needs_only_preprocessing(tmp_path):
    model = lw.Model(export({"scores": (1, 10)}), preset="classifier", source="nv12", resize="linear")
    header, *others = lw.export(model, tmp_path, name="it", tier=TIER, system="linux")
    assert [file.name for file in others] == ["lanewise_it.cmake", "lanewise_it_pre.o"]
    assert '"scores" has a number for each class' in header.read_text()


@pytest.mark.parametrize(
    ("outputs", "shape", "message"),
    [
        (finished(*CORNERS, 0.9, 1).repeat(2, 0), [2, *SHAPE[1:]], "the model is run on a batch of 2"),
        (np.zeros((1, 0, 6), np.float32), SHAPE, "has as many rows as it finds objects"),
    ],
)
def test_a_model_whose_outputs_no_call_could_fit_is_refused(tmp_path, outputs, shape, message):
    model = lw.Model(export(outputs, shape), preset="end_to_end", source="bgr")
    with pytest.raises(lw.InvalidRequest, match=message):
        lw.export(model, tmp_path, name="it", tier=TIER)
