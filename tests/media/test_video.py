import gc
import os
import pickle
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest

import lanewise as lw
from tests.media.clips import decoded, number_of, packet_spans, pictures, save_clip, shaped
from tests.systems import linux_only, posix_only

pytestmark = pytest.mark.filterwarnings("error")

KINDS = {
    "mp4": ("libx264", {"muxer": {"movflags": "faststart"}}),
    "mkv": ("libx264", {}),
    "webm": ("libvpx", {}),
    "avi": ("libx264", {}),
    "mpeg4.avi": ("mpeg4", {"bf": "2"}),
    "flv": ("libx264", {}),
    "wmv": ("wmv2", {}),
    "asf": ("libx264", {}),
    "mxf": ("mpeg2video", {}),
    "y4m": ("rawvideo", {}),
    "ts": ("libx264", {"muxer": {"output_ts_offset": "3600"}}),
    "wrapping.ts": ("libx264", {"muxer": {"output_ts_offset": str(2**33 / 90000 - 0.5)}}),
    "mpg": ("mpeg2video", {"bf": "2"}),
    "h264": ("libx264", {}),
    "hevc": ("libx265", {}),
}


QUALITY = {"libx264": {}, "libx265": {}, "libvpx": {"crf": "10"}}


def save_kind(folder, kind, **more):
    codec, options = KINDS[kind]
    return save_clip(
        folder / f"clip.{kind}",
        pictures(30),
        codec,
        g="10",
        **QUALITY.get(codec, {"qmax": "3"}),
        **options,
        **more,
    )


def times_of(path):
    return [frame.time for frame in lw.read_video(path)]


@pytest.mark.parametrize("kind", KINDS)
def test_frames_come_in_order_and_times_count_from_zero(tmp_path, kind):
    rate = 25 if kind == "mxf" else 30
    video = lw.read_video(save_kind(tmp_path, kind, rate=rate).rename(tmp_path / "nameless"))
    frames = list(video)
    assert [frame.number for frame in frames] == [number_of(frame.rgb()) for frame in frames] == list(range(30))
    np.testing.assert_allclose([frame.time for frame in frames], np.arange(30) / rate, atol=1.1e-3)
    assert video.rate == pytest.approx(rate, rel=0.02)


def test_a_varying_rate_keeps_its_times_and_has_an_average(tmp_path):
    def unstated(stream):
        stream.codec_context.framerate = Fraction(0)

    times = [0, 31, 140, 163, 277, 400]
    save_clip(path := tmp_path / "clip.webm", pictures(6), "libvpx", rate=1000, times=times, prepare=unstated)
    assert times_of(path) == [time / 1000 for time in times]
    assert lw.read_video(path).rate == 12.5


@pytest.mark.parametrize("second_clock", [0, 7200])
def test_recordings_that_were_joined_go_on_counting(tmp_path, second_clock):
    parts = [
        save_clip(tmp_path / "part.ts", pictures(6), muxer={"output_ts_offset": str(clock)}).read_bytes()
        for clock in (30, second_clock)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    np.testing.assert_allclose(times_of(tmp_path / "joined.ts"), np.arange(12) / 25)


def test_a_repeated_time_moves_no_later_frame(tmp_path):
    source = save_clip(tmp_path / "source.mkv", pictures(5), "ffv1")
    with av.open(source) as old, av.open(tmp_path / "clip.mkv", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet, time in zip(old.demux(), [0, 40, 40, 120, 160], strict=False):
            packet.stream, packet.pts, packet.dts = stream, time, time
            new.mux(packet)
    times = times_of(tmp_path / "clip.mkv")
    assert times[1] < times[2] < times[3] and times[3:] == [0.12, 0.16]


@pytest.mark.parametrize("kind", ["mp4", "mkv", "webm", "avi", "mpeg4.avi", "flv", "wmv", "mxf", "y4m", "h264"])
def test_a_cut_file_gives_its_frames_and_then_an_error(tmp_path, kind):
    path, seen = save_kind(tmp_path, kind), []
    start, size = packet_spans(path)[20]
    os.truncate(path, start + size // 2)
    with pytest.raises(lw.InvalidRequest, match=f"clip.{kind}: the video is cut off"):
        seen.extend(number_of(frame.rgb()) for frame in lw.read_video(path))
    assert seen[:10] == list(range(10))


@pytest.mark.parametrize("kind", ["mp4", "mkv", "avi"])
def test_a_cut_between_two_packets_is_noticed(tmp_path, kind):
    path = save_kind(tmp_path, kind)
    os.truncate(path, sum(packet_spans(path)[19]))
    with pytest.raises(lw.InvalidRequest, match="cut off"):
        list(lw.read_video(path))


@pytest.mark.parametrize(
    ("kind", "codec"), [("mp4", "aac"), ("mkv", "aac"), ("flv", "aac"), ("avi", "pcm_s16le"), ("wmv", "mp2")]
)
def test_sound_that_outlasts_the_pictures_is_no_cut(tmp_path, kind, codec):
    assert len(times_of(save_kind(tmp_path, kind, sound=(codec, 2.5)))) == 30


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mov", "libx265", "yuv420p"),
        ("a.mov", "mjpeg", "yuvj420p"),
        ("a.mp4", "libvpx-vp9", "yuv420p"),
    ],
)
def test_a_damaged_packet_costs_at_most_the_frames_up_to_the_next_key_frame(tmp_path, name, codec, pixels):
    path = save_clip(tmp_path / name, pictures(30), codec, pixels, g="10", bf="0")
    start, size = packet_spans(path)[7]
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * size)
    with pytest.warns(UserWarning, match="the video is damaged"):
        seen = {round(frame.time * 25): number_of(frame.rgb()) for frame in lw.read_video(path)}
    assert all(seen[number] == number for number in (*range(7), *range(10, 30)))


@pytest.mark.parametrize("kind", ["mkv", "webm"])
def test_a_hole_in_the_middle_is_reported(tmp_path, kind):
    codec = KINDS[kind][0]
    path = save_clip(tmp_path / f"a.{kind}", pictures(30), codec, g="10", crf="10", muxer={"cluster_time_limit": "100"})
    spans = packet_spans(path)
    with path.open("r+b") as file:
        file.seek(spans[12][0] - 8)
        file.write(bytes(spans[16][0] - spans[12][0]))
    with pytest.warns(UserWarning, match="the video is damaged"):
        times = times_of(path)
    np.testing.assert_allclose(times[:5] + times[-5:], np.r_[:5, 25:30] / 25)


def test_a_recording_that_begins_between_key_frames_is_not_damaged(tmp_path):
    path = save_clip(tmp_path / "clip.ts", pictures(30), g="10", bf="0", sc_threshold="0")
    path.write_bytes(path.read_bytes()[packet_spans(path)[4][0] :])
    assert [number_of(frame.rgb()) for frame in lw.read_video(path)] == list(range(10, 30))


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("a.mp4", (128, 1, "attached_pic"), (64, 3, None)),
        ("a.mkv", (32, 3, None), (64, 3, None)),
        ("a.mkv", (128, 3, None), (64, 3, "default")),
        ("a.mov", (128, 1, None), (64, 3, None)),
    ],
)
def test_the_main_stream_is_read(tmp_path, name, first, second):
    with av.open(tmp_path / name, "w") as container:
        streams = [
            container.add_stream("mjpeg", 25, width=width, height=48, pix_fmt="yuvj420p")
            for width, *_ in (first, second)
        ]
        for stream, (*_, kind) in zip(streams, (first, second), strict=True):
            if kind:
                stream.disposition = av.stream.Disposition[kind]
        for stream, (width, count, _) in zip(streams, (first, second), strict=True):
            for picture in pictures(count, width):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
    assert [frame.width for frame in lw.read_video(tmp_path / name)] == [64] * 3


# Each direction of 4:2:0 planes compiles a kernel of its own.
@pytest.mark.parametrize("pixels", [pytest.param("yuv420p", marks=pytest.mark.full), "yuv422p"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_all_eight_orientations_come_upright(tmp_path, turns, mirrored, pixels):
    upright = np.zeros((32, 48, 3), np.uint8)
    upright[:16, :16] = 200, 60, 30
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -turns)
    path = save_clip(
        tmp_path / "clip.mov",
        [stored],
        pixels=pixels,
        qp="0",
        prepare=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored),
    )
    (frame,) = lw.read_video(path)
    np.testing.assert_allclose(frame.rgb()[4::8, 4::8], upright[4::8, 4::8].astype(int), atol=4)


def test_chroma_planes_are_turned_with_the_luma(tmp_path):
    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:16, :16] = 200, 60, 30
    path = save_clip(tmp_path / "clip.mov", [stored], qp="0", prepare=lambda stream: stream.set_display_rotation(-90))
    (frame,) = lw.read_video(path)
    luma, _, red = frame.planes
    assert (luma.shape, red.shape) == ((48, 32), (24, 16))
    np.testing.assert_allclose([luma[4, -4], luma[4, 4], red[2, -2], red[2, 2]], [101, 16, 192, 128], atol=1)


@pytest.mark.parametrize(
    ("shape", "turns", "size"),
    [
        ((2, 1), 0, (128, 48)),
        ((8, 9), 0, (64, 54)),
        ((2, 1), 1, (48, 128)),
        ((1280, 1281), 0, (64, 48)),
        ((200, 1), 0, (64, 48)),
    ],
)
def test_pixels_come_square(tmp_path, shape, turns, size):
    def prepare(stream):
        shaped(Fraction(*shape))(stream)
        stream.set_display_rotation(90 * turns)

    (frame,) = lw.read_video(save_clip(tmp_path / "clip.mp4", pictures(1), prepare=prepare))
    assert (frame.width, frame.height) == size


def test_size_and_pixel_shape_may_change_midway(tmp_path):
    parts = [
        save_clip(tmp_path / "part.h264", pictures(3, width), prepare=shaped(Fraction(shape))).read_bytes()
        for width, shape in [(64, 1), (96, 1), (48, 3)]
    ]
    (tmp_path / "clip.h264").write_bytes(b"".join(parts))
    assert [frame.rgb().shape[1] for frame in lw.read_video(tmp_path / "clip.h264")] == [64] * 3 + [96] * 3 + [144] * 3


def test_rows_that_are_stored_bottom_up(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
    path = save_clip(tmp_path / "clip.avi", [picture[::-1]], "rawvideo", "bgr24")
    # FFmpeg states a negative height for rows from the top. Cameras write a positive one.
    path.write_bytes(path.read_bytes().replace(np.int32([8, -6]).tobytes(), np.int32([8, 6]).tobytes()))
    assert decoded(path)[0].planes[0].line_size < 0
    (frame,) = lw.read_video(path)
    assert (frame.rgb() == picture).all()


ODD_NAMES = [pytest.param(name, marks=linux_only("such names")) for name in ("pipe:0", "concat:a|b", "\udce9.mp4")]


@pytest.mark.parametrize("name", [*ODD_NAMES, "frame%03d.png", "-"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    save_clip(tmp_path / "clip.mp4", pictures(2)).rename(name)
    assert len(times_of(name)) == 2


@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:{port}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile http://127.0.0.1:{port}/a.ts\n",
        "ffconcat version 1.0\nfile other.mp4\n",
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    save_clip("other.mp4", pictures(2))
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / "list.m3u8").write_text(text.format(port=server.getsockname()[1]))
        with pytest.raises(lw.InvalidRequest, match="cannot read the video"):
            lw.read_video("list.m3u8")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@posix_only("named pipes among its files")
def test_a_pipe_is_read_once(tmp_path):
    content = save_clip(tmp_path / "clip.mkv", pictures(3)).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    video = lw.read_video(pipe)
    assert len(list(video)) == 3
    with pytest.raises(lw.InvalidRequest, match="read already"):
        list(video)


def test_a_video_pickles_and_threads_share_a_loop(tmp_path):
    video = pickle.loads(pickle.dumps(lw.read_video(save_kind(tmp_path, "mp4"), range="limited")))
    assert (video.count, "range='limited'" in repr(video)) == (30, True)
    loop = iter(video)
    with ThreadPoolExecutor(3) as pool:
        frames = [frame for part in pool.map(list, [loop] * 3) for frame in part]
    assert sorted(number_of(pickle.loads(pickle.dumps(frame)).rgb()) for frame in frames) == list(range(30))


@linux_only("/proc")
def test_files_and_frames_are_released_without_the_garbage_collector(tmp_path):
    path = save_kind(tmp_path, "mp4", prepare=lambda stream: stream.set_display_rotation(90))
    gc.collect()
    gc.disable()
    try:
        before = len(os.listdir("/proc/self/fd"))
        dropped = weakref.ref(next(iter(lw.read_video(path))))
        with lw.read_video(path) as video:
            loop = iter(video)
            next(loop)
        assert (list(loop), dropped(), len(os.listdir("/proc/self/fd"))) == ([], None, before)
        held = sum(type(each) is av.VideoFrame for each in gc.get_objects())
        assert len(times_of(path)) == 30
        assert sum(type(each) is av.VideoFrame for each in gc.get_objects()) <= held + 1
    finally:
        gc.enable()


def test_drawing_on_a_frame_cannot_reach_the_decoder(tmp_path):
    for frame in lw.read_video(save_clip(tmp_path / "clip.mov", pictures(3), "qtrle", "rgb24")):
        frame.rgb()[:] = 0
        assert number_of(frame.rgb()) == frame.number and not frame.planes[0].flags.writeable


def test_refusals_name_their_cause(tmp_path):
    (tmp_path / "notes.txt").write_text("FFmpeg can show text as a video.\n" * 200)
    with pytest.raises(lw.InvalidRequest, match=r"notes\.txt: cannot read the video"):
        lw.read_video(tmp_path / "notes.txt")
    with pytest.raises(FileNotFoundError):
        lw.read_video(tmp_path / "gone.mp4")
    with pytest.raises(lw.InvalidRequest, match="matrix must be one of"):
        lw.read_video(tmp_path / "notes.txt", matrix="709")
