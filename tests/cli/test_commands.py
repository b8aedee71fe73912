"""`keypoints`, `preprocess`, `inspect`, `bench` and `info`."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

import lanewise as lw
from tests.cli.stand_ins import save_detector, save_photo
from tests.systems import posix_only
from tests.vision.stand_in_models import constant_model


def test_keypoints_are_printed_in_frame_pixels_and_drawn(lanewise):
    logits = np.zeros((1, 65, 8, 8), np.float32)
    logits[0, 64], logits[0, 10, 3, 5] = 20, 40
    Path("model.onnx").write_bytes(
        constant_model([1, 1, 64, 64], {"d": np.ones((1, 4, 8, 8), np.float32), "s": logits})
    )
    save_photo("a.png")
    (line,) = lanewise("keypoints model.onnx a.png -p superpoint --json --descriptors --draw out").lines
    assert (line["xy"], line["score"], line["descriptors"]) == ([[84.5, 50.5]], [1], [[0.5] * 4])
    assert Image.open("out/a.keypoints.png").getpixel((84, 50)) != (40, 40, 40)


@pytest.mark.parametrize("options", ["", "--set color=bgr --set layout=nhwc --set mean=0.4,0.5,0.6"])
def test_preprocess_saves_the_tensor_and_a_preview_in_true_colours(lanewise, options):
    Image.fromarray(photo := skimage.data.chelsea()).save("cat.png", compress_level=0)
    (line,) = lanewise(f"preprocess cat.png -p ultraface -o out --json {options}").lines
    resized = cv2.resize(photo, (320, 240))
    np.testing.assert_array_equal(Image.open(line["preview"]), resized)
    assert list(np.load("out/cat.npy").shape) == line["shape"] and line["geometry"]["source_width"] == 451
    if not options:
        np.testing.assert_array_equal(np.load("out/cat.npy")[0].transpose(1, 2, 0), (resized - 127.0) / 128)


def test_inspect_lists_ports_presets_and_what_shapes_cannot_tell(lanewise):
    save_detector(extra=[1] * 32, outputs={"protos": (1, 32, 16, 16)})
    (report,) = lanewise("inspect model.onnx --json").lines
    assert report["inputs"] == [{"name": "images", "dtype": "float32", "shape": [1, 3, 64, 64]}]
    assert report["presets"][0] == {"name": "yolov8", "changes": {"task": "segment"}, "classes": 3, "named": False}
    assert "takes the outputs" in report["refused"]["yunet"]
    text = lanewise("inspect model.onnx").out
    assert "--preset yolov8 --set task=segment" in text and "The model does not say" in text


def test_inspect_explains_a_model_that_takes_no_image(lanewise):
    Path("text.onnx").write_bytes(constant_model([1, "tokens"], {"y": (1, 8)}, dtype="int64"))
    result = lanewise("inspect text.onnx")
    assert result.code == 0 and "No preset fits" in result.out and "four axes" in result.out


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    ("file", "first"),
    [
        ("yolox_nano", "yolox"),
        ("yunet_n_dynamic", "yunet"),
        ("ultraface_rfb320_raw", "ultraface"),
        ("xfeat_256x320", "xfeat"),
    ],
)
def test_inspect_puts_a_real_models_preset_first(lanewise, models, file, first):
    assert lanewise("inspect --json", models / f"{file}.onnx").lines[0]["presets"][0]["name"] == first


def test_bench_times_each_stage_that_it_can(lanewise):
    save_detector()
    save_photo("a.png", 50, 40)
    (alone,) = lanewise("bench -p yolov8 --frame 102x62 --source i420 --seconds 0 --json").lines
    assert (alone["source"], alone["width"], alone["height"], [*alone["stages"]]) == ("i420", 102, 62, ["preprocess"])
    lines = lanewise("bench -p yolov8 --frame a.png --model model.onnx --seconds 0").out.splitlines()
    assert "50x40" in lines[0] and [line.split()[0] for line in lines[2:5]] == ["preprocess", "model", "decode"]
    assert [lanewise(f"bench -p clip --frame {frame}").code for frame in ("big", "0x9")] == [2, 2]


def test_bench_learns_the_preset_from_the_model(lanewise):
    save_detector()
    (line,) = lanewise("bench --model model.onnx --frame 64x48 --seconds 0 --json").lines
    assert [*line["stages"]] == ["preprocess", "model", "decode"]
    assert lanewise("bench").code == 2


@pytest.mark.parametrize("source", ["p010", "gray16 --set window=0,1000"])
def test_bench_makes_frames_of_sixteen_bits(lanewise, source):
    assert lanewise(f"bench -p yolov8 --frame 64x48 --seconds 0 --source {source}").code == 0


def test_a_tensor_of_patches_has_the_whole_canvas_as_its_preview(lanewise):
    photo = skimage.data.chelsea()[:48, :64]
    Image.fromarray(photo).save("a.png")
    assert lanewise("preprocess a.png -o out -p yolov8 --set width=64 --set height=48 --set patch=16").code == 0
    assert np.load("out/a.npy").shape == (1, 12, 3, 16, 16)
    np.testing.assert_array_equal(Image.open("out/a.preview.png"), photo)


def test_preprocess_and_diff_read_sensor_counts_through_a_window(lanewise):
    levels = skimage.data.camera()[:48, :64] // 4 + np.arange(64, dtype=np.uint8)
    Image.fromarray(7800 + 2 * levels.astype(np.uint16)).save("thermal.png")
    lw.preset("yolov8", source="gray16", window=(7800, 8310), width=64, height=48).save("mine.json")
    for preset in ("mine.json", "yolov8 --set width=64 --set height=48 --set window=7800,8310"):
        assert lanewise(f"preprocess thermal.png -o out -p {preset}").code == 0
        np.testing.assert_array_equal(np.rint(255 * np.load("out/thermal.npy")[0]), [levels] * 3)
        assert lanewise(f"diff thermal.png out/thermal.npy -p {preset}").code == 0


def test_bench_takes_a_saved_presets_format(lanewise):
    lw.preset("yolov8", source="nv12", width=64, height=64).save("mine.json")
    assert lanewise("bench -p mine.json --frame 64x48 --seconds 0 --json").lines[0]["source"] == "nv12"


def test_bench_runs_a_model_between_gpu_kernels(lanewise):
    save_detector()
    (line,) = lanewise("bench -p yolov8 --frame 32x24 --model model.onnx --seconds 0 --target emulator --json").lines
    assert (line["tier"], [*line["stages"]]) == ("emulator", ["preprocess", "model", "decode"])


def test_preprocess_writes_only_where_it_is_told_to(lanewise):
    save_photo("a.png")
    Path("a.npy").write_text("mine")
    assert [lanewise(f"preprocess a.png -p clip {options}").code for options in ("", "-o b.npy")] == [2, 1]
    assert Path("a.npy").read_text() == "mine" and sorted(os.listdir()) == ["a.npy", "a.png"]


def test_export_names_the_option_for_a_missing_format(lanewise):
    assert "--source nv12" in lanewise("export clip --frame 64x48 --name a --tier neon -o out").err


def test_info_reports_this_process(lanewise):
    (facts,) = lanewise("info --json").lines
    assert facts["tier"] in facts["tiers"] and facts["operations"] == lw.operations()
    assert Path(facts["cache"]["folder"]).parent == Path(os.environ["LANEWISE_CACHE_DIR"])
    assert facts["tier"] in lanewise("info").out


@posix_only("openpty")
def test_a_terminal_gets_a_progress_bar_and_a_pipe_only_the_results(tmp_path):
    for name in "ab":
        save_photo(tmp_path / "in" / f"é{name}.png")
    terminal, screen = os.openpty()
    command = [sys.executable, "-c", "from lanewise.cli import main; main()", "preprocess", "in"]
    command += ["-p", "ultraface", "-o", "out"]
    environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=screen, env=environment, check=True)
    assert b"/2" in os.read(terminal, 1 << 16)
    assert [line.split(b":")[0] for line in done.stdout.splitlines()] == [rb"in/\xe9a.png", rb"in/\xe9b.png"]
    os.close(terminal)
    os.close(screen)
