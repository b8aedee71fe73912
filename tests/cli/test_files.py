"""How the commands find their inputs and keep their outputs."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import av
import msgspec
import numpy as np
import pytest

from lanewise.cli import destinations, reports
from lanewise.media import images
from tests.cli.stand_ins import save_detector, save_photo
from tests.media.clips import decoded, packet_spans, pictures, save_clip
from tests.systems import IS_WINDOWS, linux_only, posix_only, room_for, windows_only

PREPROCESS = "preprocess -p yolov8 --set width=32 --set height=32"


@pytest.fixture
def detect(lanewise):
    save_detector()
    return lambda line, *more: lanewise(f"detect model.onnx -p yolov8 --json {line}", *more)


def sources(result):
    return list(dict.fromkeys(line["source"] for line in result.lines))


def files(folder="."):
    return {path.as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_video_gets_a_line_for_each_frame_and_a_drawing_with_sound(detect):
    orange = np.full((60, 100, 3), (200, 60, 30), np.uint8)
    save_clip("CLIP.MKV", [orange] * 3, "ffv1", times=[0, 100, 350], sound=("aac", 0.5))
    result = detect("CLIP.MKV --draw out")
    assert [(line["frame"], line["time"], line["width"]) for line in result.lines] == [
        (0, 0, 100),
        (1, 0.1, 100),
        (2, 0.35, 100),
    ]
    assert (result.code, os.listdir("out")) == (0, ["CLIP.detect.mp4"])
    frames = decoded("out/CLIP.detect.mp4")
    last = frames[2].to_ndarray(format="rgb24").astype(int)
    assert [frame.time for frame in frames] == [0, 0.1, 0.35]
    np.testing.assert_allclose(last[52, 25], [200, 60, 30], atol=12)
    assert np.abs(last[36, 11:14] - [200, 60, 30]).max() > 30
    with av.open("out/CLIP.detect.mp4") as container:
        assert len(container.streams.audio) == 1


def test_content_decides_and_the_rest_is_counted(detect):
    save_photo("in/photo.png")
    for name in ("bare", "photo.mp4"):
        shutil.copy("in/photo.png", f"in/{name}")
    for name, codec in (("clip.jpg", "libx264"), ("clip.dav", "libx264"), ("clip.m2v", "mpeg2video")):
        save_clip("made.m2v" if "mpeg" in codec else "made.mkv", pictures(2), codec)
        shutil.move(next(Path().glob("made.*")), f"in/{name}")
    save_clip("in/camera.mjpeg", pictures(3), "mjpeg", "yuvj420p")
    for name in ("labels.txt", "code.ts", ".hidden"):
        Path("in", name).write_text("0 0.5 0.5 0.25 0.25\n" * 200)
    np.save("in/data.npy", np.zeros((99, 99)))
    with zipfile.ZipFile("in/photos.zip", "w") as archive:
        archive.write("in/camera.mjpeg")
    Path("in/empty").touch() if IS_WINDOWS else os.mkfifo("in/pipe")
    result = detect("in")
    wanted = {"bare": 1, "camera.mjpeg": 3, "clip.dav": 2, "clip.jpg": 2, "clip.m2v": 2, "photo.mp4": 1, "photo.png": 1}
    assert [line["source"] for line in result.lines] == [f"in/{name}" for name, n in wanted.items() for _ in range(n)]
    assert result.code == 0 and "1 (hidden): in/.hidden" in result.err and "5 (not an image or video)" in result.err


@posix_only("links for ordinary users")
def test_what_should_be_a_picture_and_is_none_is_an_error(detect):
    save_photo("in/good.png")
    for name in ("in/a.jpg", "in/b.mp4", "notes.txt"):
        Path(name).write_text("no picture")
    Path("in/disk").symlink_to("unmounted")
    result = detect("in notes.txt")
    assert (result.code, sources(result)) == (1, ["in/good.png"])
    assert all(f"lanewise: {name}: " in result.err for name in ("in/a.jpg", "in/b.mp4", "notes.txt", "in/disk"))


def test_photos_need_no_video_package(detect, monkeypatch):
    save_photo("in/a.png")
    Path("in/a.txt").write_text("0 0.5 0.5 0.25 0.25\n")
    monkeypatch.setitem(sys.modules, "av", None)
    result = detect("in")
    assert (result.code, sources(result)) == (0, ["in/a.png"])


@posix_only("links for ordinary users")
def test_linked_folders_are_followed_once(detect):
    for name in ("set/day1/a.png", "store/b.png", "beside.png"):
        save_photo(name)
    for link, target in [("set/alias", "day1"), ("set/day2", "../store"), ("store/back", "../set"), ("set/up", "..")]:
        Path(link).symlink_to(target)
    result = detect("set")
    assert (result.code, sources(result)) == (0, ["set/day1/a.png", "set/day2/b.png"])
    assert "3 (already searched)" in result.err


@pytest.mark.parametrize("is_cut", [True, False])
def test_a_broken_video_is_reported_and_drawn(detect, is_cut):
    path = save_clip(Path("clip.mp4"), pictures(12), g="4", bf="0", muxer={"movflags": "faststart"})
    start, _ = packet_spans(path)[11 if is_cut else 3]
    with path.open("r+b") as file:
        file.seek(start)
        file.truncate() if is_cut else file.write(bytes(16))
    result = detect("clip.mp4 --draw out")
    assert (result.code, len(result.lines), len(decoded("out/clip.detect.mp4"))) == (1, 11, 11)
    assert f"lanewise: clip.mp4: the video is {'cut off' if is_cut else 'damaged'}" in result.err


@pytest.mark.parametrize("by_name", [False, True])
def test_a_second_run_replaces_its_drawings_and_reads_none_of_them(detect, by_name):
    for name in ("in/a.jpg", "in/b.png"):
        save_photo(name)
    save_clip("in/c.mkv", pictures(2))
    for _ in range(2):
        result = detect("--draw in", *(sorted(files("in")) if by_name else ["in"]))
        assert (result.code, sources(result)) == (0, ["in/a.jpg", "in/b.png", "in/c.mkv"])
    assert len(files("in")) == 6 and "3 (made by Lanewise)" in result.err
    assert sources(detect("in/a.detect.jpg")) == ["in/a.detect.jpg"]


def test_a_users_file_is_never_replaced(detect, lanewise):
    for name in ("a.png", "out/a.detect.png", "out/a-2.preview.png"):
        save_photo(name)
    np.save("out/a.npy", [1, 2, 3])
    before = files("out")
    for _ in range(2):
        assert detect("a.png --draw out").code == lanewise(f"{PREPROCESS} a.png -o out").code == 0
    assert before.items() < files("out").items()
    assert files("out").keys() - before.keys() == {"out/a-2.detect.png", "out/a-3.npy", "out/a-3.preview.png"}


def test_a_tensor_that_the_user_changed_is_theirs(lanewise):
    save_photo("a.png")
    for _ in range(2):
        assert [line["tensor"] for line in lanewise(f"{PREPROCESS} . -o . --json").lines] == ["a.npy"]
    np.save("a.npy", np.load("a.npy") + 1)
    assert [line["tensor"] for line in lanewise(f"{PREPROCESS} . -o . --json").lines] == ["a-2.npy"]


@windows_only("an attribute that hides a file")
def test_a_disks_recycle_bin_is_passed_over(detect):
    for name in ("card/photo.png", "card/$RECYCLE.BIN/deleted.png"):
        save_photo(name)
    hidden_and_system = 0x2 | 0x4
    assert ctypes.windll.kernel32.SetFileAttributesW("card/$RECYCLE.BIN", hidden_and_system)
    result = detect("card")
    assert (result.code, sources(result)) == (0, ["card/photo.png"]) and "1 (hidden): card/$RECYCLE.BIN" in result.err


@windows_only("characters that no name can have")
def test_a_wildcard_without_a_match_and_a_swallowed_quote_are_explained(detect):
    assert "*.png: no file matches" in detect("*.png").err
    assert "ends in a backslash" in detect("", 'my photos"').err


def test_names_that_macos_takes_for_one_get_two_outputs(tmp_path):
    outputs = destinations.Destinations(tmp_path, [])
    chosen = [outputs.choose(Path(name), ".npy")[0].name for name in ("caf\xe9.jpg", "cafe\u0301.jpg")]
    assert chosen == ["caf\xe9.npy", "cafe\u0301-2.npy"]


def test_inputs_of_one_name_cost_one_look_each(tmp_path, monkeypatch):
    looks, identities = [], destinations._identities
    monkeypatch.setattr(destinations, "_identities", lambda path: looks.append(path) or identities(path))
    outputs = destinations.Destinations(tmp_path, [])
    assert len({outputs.choose(Path("image.jpg"), ".npy")[0] for _ in range(50)}) == len(looks) == 50


def test_names_may_be_as_long_as_the_system_allows(detect, lanewise):
    names = [f"{'写' * 83}{end}.png" for end in "ab"]
    for name in names:
        save_photo(name)
    assert detect("--draw out", *names).code == lanewise(f"{PREPROCESS} -o out", *names).code == 0
    assert len([name.encode() for name in os.listdir("out")]) == 6


@linux_only("names that are not Unicode")
def test_a_name_that_is_not_utf8_gives_strict_json(detect):
    save_photo(os.fsdecode(b"in/caf\xe9 \xf0\x9f\x98\x80.png"))
    result = detect("in --draw out")
    assert msgspec.json.decode(result.out)["source"] == "in/caf\\xe9 😀.png"
    assert os.listdir(b"out") == [b"caf\xe9 \xf0\x9f\x98\x80.detect.png"]


@pytest.mark.parametrize("name", ["a.detect.jpg", "b.detect.png", "c.detect.mp4", "a.npy"])
def test_a_full_disk_leaves_the_earlier_output(detect, lanewise, name):
    source = {"a": "a.jpg", "b": "b.png", "c": "c.mkv"}[name[0]]
    save_clip(source, pictures(3)) if "mkv" in source else save_photo(source)

    def run():
        return lanewise(f"{PREPROCESS} {source} -o out") if "npy" in name else detect(f"{source} --draw out")

    assert run().code == 0
    before = files("out")
    with room_for(len(before[f"out/{name}"]) - 1):
        result = run()
    assert (result.code, files("out")) == (1, before) and f"out/{name}: File too large" in result.err


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGBREAK if IS_WINDOWS else signal.SIGHUP])
def test_a_signal_keeps_the_lines_and_the_video_so_far(detect, monkeypatch, stop):
    save_clip("clip.mp4", pictures(30))
    show, finished = reports.DetectionReport.show, []

    def show_until_stopped(report, path, frame, *rest):
        if frame.number == 12:
            signal.raise_signal(stop)
        show(report, path, frame, *rest)

    def finish(_):
        signal.raise_signal(stop)
        finished.append(True)

    monkeypatch.setattr(reports.DetectionReport, "show", show_until_stopped)
    monkeypatch.setattr(reports.DetectionReport, "finish", finish)
    earlier = signal.signal(stop, signal.SIG_DFL)
    try:
        result = detect("clip.mp4 --draw out")
    finally:
        assert signal.signal(stop, earlier) == signal.SIG_DFL
    assert (result.code, len(result.lines), finished) == (128 + stop, 12, [True])
    assert os.listdir("out") == ["clip.detect.mp4"] and len(decoded("out/clip.detect.mp4")) == 12


def test_running_out_of_memory_costs_one_file(detect, monkeypatch):
    read_image = images.read_image

    def read_or_overflow(path, **keywords):
        return bytes(1 << 60) if path.name == "a.png" else read_image(path, **keywords)

    monkeypatch.setattr(images, "read_image", read_or_overflow)
    save_photo("a.png")
    save_photo("b.png")
    result = detect("a.png b.png")
    assert (result.code, sources(result)) == (1, ["b.png"]) and "lanewise: a.png: out of memory\n" in result.err


@pytest.mark.parametrize(
    "line", ["--version", pytest.param(f"{PREPROCESS} a.png a.png -o out", marks=pytest.mark.full)]
)
@pytest.mark.parametrize("is_pipe", [pytest.param(False, marks=linux_only("/dev/full")), True])
def test_standard_output_that_takes_nothing(tmp_path, monkeypatch, line, is_pipe):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    save_photo("a.png")
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-c", "import sys; from lanewise.cli import main; sys.exit(main())", *line.split()]
    with open(writing, "wb") as pipe, open(os.devnull if is_pipe else "/dev/full", "wb") as full:
        done = subprocess.run(command, stdout=pipe if is_pipe else full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "" if is_pipe else "lanewise: standard output: No space left on device\n",
    )
