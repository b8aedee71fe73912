import os
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import lanewise as lw
from tests.media.clips import decoded, number_of, pictures, save_clip, shaped
from tests.systems import room_for


def copy(source, target, stop=None):
    with lw.write_video(target, like=source) as clip:
        for frame in list(lw.read_video(source))[:stop]:
            clip.write(frame.rgb(), time=frame.time)
    return target


def tone_span(path):
    """When the tone begins and ends, in seconds from the first picture."""
    with av.open(path) as container:
        mono = av.AudioResampler("flt", "mono")
        frames = [part for frame in container.decode(audio=0) for part in mono.resample(frame)]
        start = container.streams.video[0].start_time * container.streams.video[0].time_base
    loud = np.concatenate([f.time + np.flatnonzero(abs(f.to_ndarray()[0]) > 0.2) / f.sample_rate for f in frames])
    return loud[[0, -1]] - float(start)


@pytest.mark.parametrize("suffix", ["mp4", "MOV", "mkv", "webm", "avi"])
def test_pictures_come_back_with_their_colours_and_rate(tmp_path, suffix):
    with lw.write_video(path := tmp_path / f"out.{suffix}", rate=29.97) as clip:
        for _ in range(4):
            clip.write(np.full((48, 64, 3), (200, 60, 30), np.uint8))
    frames = decoded(path)
    np.testing.assert_allclose([frame.time - frames[0].time for frame in frames], np.arange(4) / 29.97, atol=1e-3)
    assert frames[0].colorspace in (5, 6) and frames[0].color_range == 1
    np.testing.assert_allclose(frames[3].to_ndarray(format="rgb24")[20, 20], [200, 60, 30], atol=4)
    assert os.listdir(tmp_path) == [path.name]


def test_varying_times_are_kept(tmp_path):
    times = [0, 31, 140, 163, 2277, 2400]
    path = copy(save_clip(tmp_path / "in.webm", pictures(6), "libvpx", times=times), tmp_path / "out.mp4")
    np.testing.assert_allclose([frame.time for frame in decoded(path)], np.divide(times, 1000), atol=1e-4)
    with av.open(path) as container:
        assert container.duration / 1e6 == pytest.approx(2.523, abs=0.01)


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("name", ["out.mp4", "out.mkv"])
def test_the_pixel_shape_is_kept(tmp_path, name, turns):
    def prepare(stream):
        shaped(Fraction(4, 3))(stream)
        stream.set_display_rotation(90 * turns)

    with av.open(copy(save_clip(tmp_path / "in.mp4", pictures(2), prepare=prepare), tmp_path / name)) as container:
        stream = container.streams.video[0]
        stored = stream.codec_context.width, stream.codec_context.height, stream.sample_aspect_ratio
    assert stored == [(64, 48, Fraction(4, 3)), (48, 64, Fraction(3, 4))][turns]


@pytest.mark.parametrize(
    ("source", "codec", "sound", "target"),
    [
        ("in.mp4", "libx264", "aac", "out.mp4"),
        ("in.mp4", "libx264", "aac", "out.mkv"),
        ("in.mp4", "libx264", "aac", "out.webm"),
        ("in.mp4", "libx264", "aac", "out.avi"),
        ("in.ts", "libx264", "aac", "out.mp4"),
        ("in.ts", "mpeg2video", "mp2", "out.mp4"),
        ("in.webm", "libvpx", "libopus", "out.mp4"),
        ("in.webm", "libvpx", "libopus", "out.webm"),
        ("in.avi", "mpeg4", "pcm_mulaw", "out.mp4"),
        ("in.mov", "libx264", "pcm_s16le", "out.mp4"),
    ],
)
def test_sound_is_kept_whole_and_in_step(tmp_path, source, codec, sound, target):
    muxer = {"output_ts_offset": "3600"} if source == "in.ts" else None
    path = save_clip(tmp_path / source, pictures(20), codec, sound=(sound, 1.2), muxer=muxer)
    np.testing.assert_allclose(tone_span(copy(path, tmp_path / target)), [0.4, 1.2], atol=0.03)


def test_sound_ends_with_the_pictures_if_they_stop_early(tmp_path):
    path = save_clip(tmp_path / "in.mp4", pictures(30), sound=("aac", 1.2))
    np.testing.assert_allclose(tone_span(copy(path, tmp_path / "out.mp4", stop=15)), [0.4, 0.6], atol=0.03)


def test_damaged_sound_costs_no_picture(tmp_path):
    path = save_clip(tmp_path / "in.ts", pictures(30), sound=("aac", 1.2))
    content = bytearray(path.read_bytes())
    header = content.index(b"\xff\xf1\x4c\x40", len(content) * 9 // 10)
    content[header : header + 7] = bytes(7)
    path.write_bytes(content)
    assert len(decoded(copy(path, tmp_path / "out.mp4"))) == 30


def test_a_video_may_replace_its_own_source(tmp_path):
    path = save_clip(tmp_path / "clip.mp4", pictures(5), sound=("aac", 0.2))
    assert [number_of(frame.rgb()) for frame in lw.read_video(copy(path, path))] == list(range(5))


def test_other_sizes_and_kinds_of_picture(tmp_path):
    with lw.write_video(tmp_path / "out.mp4") as clip:
        clip.write(np.full((47, 63, 3), 200, np.uint8)[:, ::-1])
        clip.write(np.full((94, 42), 200, np.uint8))
        clip.write(Image.new("RGB", (63, 47), (204, 204, 204)).convert("P"))
    first, narrow, palette = (
        frame.to_ndarray(format="rgb24")[..., 0].astype(int) for frame in decoded(tmp_path / "out.mp4")
    )
    assert first.shape == (48, 64) and abs(first - 200).max() < 4 and abs(palette - 204).max() < 6
    np.testing.assert_allclose(narrow[24, [8, 32, 56]], [0, 200, 0], atol=6)


def test_a_bad_argument_is_refused_and_the_video_goes_on(tmp_path):
    (picture,) = pictures(1)
    with lw.write_video(tmp_path / "out.mp4") as clip:
        clip.write(picture, time=0.5)
        for bad, time, words in [(picture / 255, 1, "uint8"), (picture, 0.5, "increase"), (picture, np.nan, "time")]:
            with pytest.raises(lw.InvalidRequest, match=words):
                clip.write(bad, time)
        clip.write(picture)
    np.testing.assert_allclose([frame.time for frame in decoded(tmp_path / "out.mp4")], [0.5, 0.54])
    with pytest.raises(lw.InvalidRequest, match="closed"):
        clip.write(picture)
    with pytest.raises(lw.InvalidRequest, match="no picture"), lw.write_video(tmp_path / "out.mp4"):
        pass
    with pytest.raises(lw.InvalidRequest, match="must end in"):
        lw.write_video(tmp_path / "out.png")
    with pytest.raises(FileNotFoundError, match=r"gone.{1,2}out\.mp4"):
        lw.write_video(tmp_path / "gone/out.mp4")
    assert os.listdir(tmp_path) == ["out.mp4"]


@pytest.mark.parametrize(
    ("error", "has_earlier", "frames"), [(KeyboardInterrupt, True, 5), (KeyError, False, 5), (KeyError, True, 9)]
)
def test_what_is_left_when_the_block_raises(tmp_path, error, has_earlier, frames):
    path = tmp_path / "out.mp4"
    if has_earlier:
        save_clip(path, pictures(9))
    with pytest.raises(error), lw.write_video(path) as clip:
        for picture in pictures(5):
            clip.write(picture)
        raise error
    assert len(decoded(path)) == frames and os.listdir(tmp_path) == ["out.mp4"]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
@pytest.mark.parametrize("share", [0.1, 0.999])
def test_a_full_disk_leaves_the_earlier_file(tmp_path, suffix, share):
    source = save_clip(tmp_path / "in.mp4", pictures(30))
    earlier = copy(source, target := tmp_path / f"out.{suffix}").read_bytes()
    with room_for(int(share * len(earlier))), pytest.raises(OSError, match=f"File too large.*out.{suffix}"):
        copy(source, target)
    assert target.read_bytes() == earlier and len(os.listdir(tmp_path)) == 2
