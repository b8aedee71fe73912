import json
import shlex
from pathlib import Path
from typing import get_args

import pytest

import lanewise as lw
from lanewise.cli import main
from lanewise.cli.export import _frame
from lanewise.stages.pixels.frames import Format, validate_frame
from lanewise.system import HOST
from lanewise.system.abis import ABIS
from tests.export.cases import CAST
from tests.export.test_files import contents
from tests.export.toolchain import TIER


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `lanewise export ...` beside cast.json and preset.json. Returns the exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    Path("cast.json").write_text(lw.request_to_json(CAST.request))
    lw.preset("yolov8", source="nv12").save("preset.json")
    common = ["--name", "camera", "--tier", TIER, "-o", "out"]
    return lambda line: (main(["export", *shlex.split(line), *common]), *capsys.readouterr())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_request_gives_the_functions_files(command, encoding):
    text = json.dumps(json.loads(Path("cast.json").read_text()), indent=2)
    Path("Größe.JSON").write_text(text, encoding=encoding, newline="\r\n")
    code, output, _ = command("Größe.JSON --json")
    files = [str(Path("out", file.name)) for file in lw.export(CAST.request, "direct", name="camera", tier=TIER)]
    assert (code, json.loads(output)) == (0, {"version": 1, "files": files})
    assert contents(Path("out")) == contents(Path("direct"))


@pytest.mark.parametrize("what", ["yolov8 --source nv12", "preset.json"])
def test_a_preset_gives_the_functions_files(command, what):
    code, output, _ = command(f"{what} --frame 1920x1080 --head 1x84x8400:float32 --set score=0.5")
    specs = {"frame": lw.TensorSpec((1620, 1920), "uint8"), "heads": lw.TensorSpec((1, 84, 8400), "float32")}
    lw.export(lw.preset("yolov8", source="nv12", score=0.5), "direct", name="camera", tier=TIER, **specs)
    assert (code, Path(output.split()[-1])) == (0, Path(f"out/lanewise_camera_post{ABIS[HOST].object_suffix}"))
    assert contents(Path("out")) == contents(Path("direct"))


@pytest.mark.parametrize("source", get_args(Format))
def test_a_frames_size_means_pixels_in_every_format(source):
    frame = validate_frame(source, _frame("640x480", source))
    assert (frame.images, frame.width, frame.height) == (1, 640, 480)


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("yolo8 --source bgr", 1, "did you mean 'yolov8'"),
        ("gone.json", 1, "gone.json: No such file"),
        ("cut.json", 1, "cut.json: the file is not valid JSON"),
        ("yolov8 --frame 64x48 --head 1x84x8400", 2, "source"),
        ("preset.json --frame 64x47 --head 1x84x8400", 1, "needs an even height, got 47"),
        ("preset.json --frame 64x48 --head 1x84x8400:half", 1, "dtype must be one of"),
        ("preset.json --head 1x84x8400 --max-frame 4K", 2, "needs a size such as"),
        ("--source bgr", 2, "give --model FILE, a preset or a saved request"),
        ("yolo11n.onnx --source bgr", 2, "pass it as --model"),
        ("--model yolo11n.onnx", 2, "needs the frames' format"),
        ("cast.json --model yolo11n.onnx", 2, "cast.json is a request"),
        ("preset.json --frame 64x48", 2, "needs the shape of each"),
        ("preset.json --frame 1080p --head 1x84x8400", 2, "needs a size such as"),
        ("preset.json --frame 64x48 --head Nx84x8400", 2, "needs a shape such as"),
        ("cast.json --frame 64x48", 2, "is a request"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(command, line, code, message):
    Path("cut.json").write_text('{"version": 1, "oper')
    got, output, errors = command(line)
    assert (got, output) == (code, "") and message in errors and not Path("out").exists()
