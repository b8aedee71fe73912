import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import skimage.data
from PIL import Image

import lanewise as lw
from tests.cli.stand_ins import save_detector, save_photo
from tests.vision.stand_in_models import constant_model


@pytest.fixture
def detect(lanewise):
    save_detector()
    save_photo("a.png")
    return lambda line, *more: lanewise(f"detect model.onnx --preset yolov8 {line}", *more)


def is_painted(picture, x, y):
    return Image.open(picture).getpixel((x, y)) != (40, 40, 40)


def files():
    return {path.as_posix(): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_json_is_one_line_an_image_in_frame_pixels(detect):
    result = detect("a.png --json")
    detections = [
        {"xyxy": [16, 48, 48, 80], "score": 0.875, "class_id": 1, "index": 7},
        {"xyxy": [80, 80, 112, 112], "score": 0.5, "class_id": 0, "index": 9},
    ]
    wanted = {"version": 1, "source": "a.png", "width": 128, "height": 128, "detections": detections}
    assert (result.code, result.lines) == (0, [wanted | {"truncated": False, "dropped": 0}])


def test_text_has_labels_a_reached_cap_and_the_stages(detect):
    save_detector(names="{0: 'ant', 1: '[b]ee', 2: 'cat'}")
    heading, row, times = detect("a.png --set max_detections=1").out.splitlines()
    assert heading == "a.png (128x128): 1 detection, a cap left more out"
    assert row.split() == ["[b]ee", "0.88", "16.0", "48.0", "48.0", "80.0"]
    assert all(stage in times for stage in ("preprocess", "model", "decode"))


@pytest.mark.parametrize("options", ["--score 0.6", "--set keep_classes=1", "--set keep_classes=1,2 --set clip=false"])
def test_options_reach_the_decoder(detect, options):
    assert [one["class_id"] for one in detect(f"a.png --json {options}").lines[0]["detections"]] == [1]


def test_activation_none_overrides_a_profiles_own(lanewise):
    outputs = {"logits": np.float32([[[0.75, 0]]]), "pred_boxes": np.full((1, 1, 4), 0.5, np.float32)}
    Path("model.onnx").write_bytes(constant_model([1, 3, 64, 64], outputs))
    save_photo("a.png")
    (line,) = lanewise("detect model.onnx a.png -p rtdetr --set activation=none --json").lines
    assert line["detections"][0]["score"] == 0.75


def test_a_saved_preset_a_fixed_batch_and_a_pixel_mask_work(detect, lanewise):
    save_detector(batch=2, extra_inputs=[("pixel_mask", [2, 64, 64])])
    lw.preset("yolov8", source="nv12", score=0.6).save("mine.json")
    assert len(lanewise("detect model.onnx a.png -p mine.json --json").lines[0]["detections"]) == 1


def test_the_preset_is_optional_and_classes_are_kept_by_name(detect, lanewise):
    save_detector(names="{0: 'ant', 1: 'honey bee', 2: 'cat'}")
    for options in (["--classes", "cat,honey bee"], ["--set", "keep_classes=honey bee,2"]):
        (line,) = lanewise("detect model.onnx a.png --json", *options).lines
        assert [one["label"] for one in line["detections"]] == ["honey bee"]


def test_cocos_names_are_assumed_only_aloud(detect):
    save_detector(classes=80)
    assumed, asked = detect("a.png"), detect("a.png --labels coco")
    assert "bicycle" in assumed.out and "COCO's are assumed" in assumed.err
    assert "bicycle" in asked.out and asked.err == ""
    save_detector(classes=80, names="['weed']")
    stale = detect("a.png")
    assert "class 1" in stale.out and "names in the model's metadata are not used" in stale.err


def test_coco_results_have_cocos_ids_or_those_of_the_annotations(detect):
    save_detector(classes=80)
    save_photo("000139.png")
    assert detect("000139.png a.png --labels coco --coco out/results.json").code == 0
    rows = json.loads(Path("out/results.json").read_text())
    assert rows[0] == {"image_id": 139, "category_id": 2, "bbox": [16, 48, 32, 32], "score": 0.875}
    assert [row["image_id"] for row in rows] == [139, 139, "a", "a"]
    known = {"images": [{"id": 7, "file_name": "set/a.png"}], "categories": [{"id": 40, "name": "Person\xa0"}]}
    Path("truth.json").write_text(json.dumps(known))
    result = detect("a.png 000139.png --labels coco --coco out/results.json --annotations truth.json")
    assert result.code == 1 and "000139.png: the annotations have no image" in result.err
    assert "lacks 79 of the model's classes" in result.err
    assert [(row["image_id"], row["category_id"]) for row in json.loads(Path("out/results.json").read_text())] == [
        (7, 40)
    ]


def test_tiles_are_searched_beside_the_whole_picture(detect):
    save_photo("wide.png", 256, 64)
    (line,) = detect("wide.png --tile 64 --tile-overlap 0 --score 0.6 --json").lines
    assert [[x, 24, x + 16, 40] for x in (136, 200)] == [each["xyxy"] for each in line["detections"]][-2:]


def test_classify_prints_the_best_classes(detect, lanewise):
    outputs = {"output0": np.float32([[0.25, 0.625, 0.125]])}
    Path("model.onnx").write_bytes(constant_model([1, 3, 8, 8], outputs, task="classify", names="['a', 'b', 'c']"))
    (line,) = lanewise("classify model.onnx a.png --top 1 --json --draw out").lines
    assert line["classes"] == [{"class_id": 1, "score": 0.625, "label": "b"}] and is_painted("out/a.classify.png", 2, 2)
    assert lanewise("classify model.onnx a.png").out.splitlines()[1].split() == ["b", "0.625"]


def test_folders_are_walked_and_a_bad_file_stops_nothing(detect):
    for name in ("in/b.JPG", "in/deep/写真 é.png", "in/.hidden.png"):
        save_photo(name)
    Path("in/a.jpg").write_bytes(Path("in/b.JPG").read_bytes()[:400])
    Path("in/notes.txt").write_text("not an image")
    Path("empty").mkdir()
    for _ in range(2):
        result = detect("in gone.png empty --json --draw in/out")
        assert (result.code, [line["source"] for line in result.lines]) == (1, ["in/b.JPG", "in/deep/写真 é.png"])
    assert all(words in result.err for words in ("in/a.jpg: ", "gone.png: No such file", "empty: has no file"))
    assert {name for name in files() if "out" in name} == {"in/out/b.detect.jpg", "in/out/deep/写真 é.detect.png"}


def test_outputs_overwrite_no_input_and_not_each_other(detect):
    for name in ("other/a.png", "other/A.bmp", "a.detect.png"):
        save_photo(name)
    Path("a-2.detect.png").hardlink_to("a.png")
    before = files()
    assert detect("a.png other a.detect.png --draw .").code == 0
    assert before.items() < files().items() and len(files()) == len(before) + 4


def test_boxes_are_drawn_where_they_are(detect):
    detect("a.png --draw out")
    assert is_painted("out/a.detect.png", 16, 70) and not is_painted("out/a.detect.png", 30, 70)


def test_masks_are_drawn_and_printed_as_runs(detect):
    prototypes = np.ones((1, 1, 16, 16), np.float32)
    prototypes[..., :4] = -1
    save_detector(extra=[1], outputs={"output1": prototypes}, task="segment")
    mask = detect("a.png --json --draw out").lines[0]["detections"][0]["masks"]
    assert mask == {"window": [16, 48, 48, 80], "runs": [16, 16] * 32}
    assert is_painted("out/a.detect.png", 40, 70) and not is_painted("out/a.detect.png", 24, 70)


def test_rotated_boxes_are_drawn_turned(detect):
    save_detector(extra=[np.pi / 4], task="obb")
    rotated = detect("a.png --json --draw out").lines[0]["detections"][0]["rotated"]
    np.testing.assert_allclose(rotated, [32, 64, 32, 32, np.pi / 4], rtol=1e-6)
    assert is_painted("out/a.detect.png", 32, 86) and not is_painted("out/a.detect.png", 16, 80)


def test_poses_show_only_points_that_are_seen(detect):
    points = np.zeros((17, 3))
    points[[5, 6, 7]] = (40, 5, 1), (60, 5, 1), (60, 20, 0.1)
    save_detector(extra=points.ravel(), task="pose", kpt_shape="[17, 3]")
    assert detect("a.png --json --draw out").lines[0]["detections"][0]["keypoints"][5] == [80, 10]
    assert is_painted("out/a.detect.png", 100, 10) and not is_painted("out/a.detect.png", 120, 40)


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("detect gone.onnx a.png -p yolov8", 1, "gone.onnx: no such file"),
        ("detect a.png a.png -p yolov8", 1, "is it an ONNX or TFLite model?"),
        ("detect model.onnx a.png -p yolo8", 1, "did you mean 'yolov8'?"),
        ("detect model.onnx a.png -p gone.json", 1, "gone.json: No such file"),
        ("detect model.onnx a.png -p yunet", 1, "the model's outputs do not fit"),
        ("detect model.onnx a.png -p clip", 1, "is one for `lanewise preprocess`"),
        ("keypoints model.onnx a.png -p yolov8", 1, "is one for `lanewise detect`"),
        ("detect model.onnx a.png -p yolov8 --set source=bgr", 1, "source follows from each file"),
        ("detect model.onnx a.png -p yolov8 --score 7", 1, "score must be from 0 to 1"),
        ("detect model.onnx a.png -p yolov8 --draw a.png", 1, "the outputs need a folder"),
        ("detect model.onnx a.png -p yolov8 --draw b.JPG", 1, "named like a file"),
        ("detect model.onnx a.png -p .", 1, "name must be one of"),
        ("detect model.onnx a.png -p yolov8 --set width", 2, "KEY=VALUE"),
        ("bench -p yolov8 --target abacus", 2, "abacus"),
        ("detect model.onnx a.png --classes bee", 1, "the classes have no names"),
        ("detect model.onnx a.png --coco model.onnx", 1, "is not a file of results"),
        ("detect model.onnx a.png --annotations a.json", 2, "--coco"),
        ("classify model.onnx a.png", 1, "is one for `lanewise detect`"),
    ],
)
def test_a_refusal_names_its_cause(detect, lanewise, line, code, words):
    result = lanewise(line)
    assert (result.code, result.out) == (code, "") and words in result.err


@pytest.mark.parametrize(("module", "file", "extra"), [("onnxruntime", "a.png", "onnx"), ("av", "clip.mp4", "video")])
def test_a_missing_extra_gives_the_install_command(detect, monkeypatch, module, file, extra):
    monkeypatch.setitem(sys.modules, module, None)
    result = detect(file)
    assert result.code == 1 and f'pip install "lanewise[{extra}]"' in result.err


def test_a_missing_pillow_gives_the_install_command():
    code = "import sys; sys.modules['PIL'] = None; from lanewise.cli import main; sys.exit(main(sys.argv[1:]))"
    done = subprocess.run([sys.executable, "-c", code, "diff", "a.png", "a.npy", "-p", "clip"], capture_output=True)
    assert (done.returncode, done.stderr) == (
        1,
        b'lanewise: this needs pillow; install it with: pip install "lanewise[images]"' + os.linesep.encode(),
    )


@pytest.fixture
def hub(detect, monkeypatch):
    """Stands in for the hub, with the repositories in a folder."""

    def download(repository, name):
        if not (path := Path("hub", repository, name)).exists():
            raise huggingface_hub.errors.LocalEntryNotFoundError(name)
        return str(path)

    def listing(repository):
        return sorted(path.name for path in Path("hub", repository).iterdir())

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", listing)
    Path("hub/acme/bugs").mkdir(parents=True)
    return Path("hub/acme/bugs")


def test_a_hub_name_gives_the_model_and_its_labels(hub, lanewise):
    assert "has no .onnx or .tflite file" in lanewise("detect acme/bugs a.png -p yolov8").err
    shutil.copy("model.onnx", hub / "small.onnx")
    (hub / "config.json").write_text('{"id2label": {"0": "ant", "1": "bee", "2": "fly"}}')
    assert "bee" in lanewise("detect acme/bugs a.png -p yolov8").out
    shutil.copy("model.onnx", hub / "large.onnx")
    assert "acme/bugs/large.onnx or small.onnx" in lanewise("detect acme/bugs a.png -p yolov8").err
    assert lanewise("detect acme/bugs/large.onnx a.png -p yolov8").code == 0
    assert "the Hugging Face hub did not give it" in lanewise("detect acme/none a.png -p yolov8").err
    assert "no such file; give" in lanewise("detect models/typo.onnx a.png -p yolov8").err


@pytest.mark.parametrize("target", ["cpu", "emulator"])
def test_a_real_model_finds_a_photo_that_is_stored_on_its_side(lanewise, models, expected, target):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(skimage.data.chelsea())).save("cat.png", exif=exif, compress_level=0)
    (line,) = lanewise(
        "detect --json --preset yolox --score 0.3 --target", target, models / "yolox_nano.onnx", "cat.png"
    ).lines
    ((found,), (wanted,)) = line["detections"], expected("yolox.json")["photos"]["chelsea.png"]
    assert (line["width"], line["height"], found["label"]) == (451, 300, "cat")
    np.testing.assert_allclose([*found["xyxy"], found["score"]], [*wanted["xyxy"], wanted["score"]], atol=0.01)


def test_sensor_counts_are_read_and_drawn_through_a_window(detect):
    levels = np.tile(np.arange(0, 256, 2, dtype=np.uint8), (128, 1))
    Image.fromarray(7800 + 2 * levels.astype(np.uint16)).save("thermal.png")
    refused = detect("thermal.png")
    assert refused.code == 1 and "--window 7800,8308" in refused.err
    for option in ("--window 7800,8310", "--percentiles 0,100", "--set window=7800,8310"):
        result = detect(f"thermal.png {option} --json --draw out")
        assert result.code == 0 and len(result.lines[0]["detections"]) == 2
        assert np.abs(np.asarray(Image.open("out/thermal.detect.png"), int)[-1, :, 0] - levels[-1]).max() <= 1
    assert "LOW,HIGH" in detect("thermal.png --window 7800").err
