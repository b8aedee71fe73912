"""Small videos, made with PyAV alone."""

from fractions import Fraction

import av
import numpy as np

QUIET = {"libx265": {"x265-params": "log-level=none:pools=1"}}


def pictures(count, width=64, height=48):
    """Noise around a level that tells each picture's number, which is `number_of` it."""
    noise = np.random.default_rng(0).integers(-15, 16, (count, height, width, 1))
    levels = 30 + 6 * (np.arange(count) % 32)
    return list((levels[:, None, None, None] + noise).repeat(3, axis=3).astype(np.uint8))


def number_of(rgb):
    return round((rgb.mean() - 30) / 6)


def planar(pixels, planes, **tags):
    """A frame that holds exactly these samples."""
    height, width = np.shape(planes[0])
    frame = av.VideoFrame(width, height, pixels)
    dtype = np.dtype("<u2" if frame.format.components[0].bits > 8 else np.uint8)
    for plane, samples in zip(frame.planes, planes, strict=True):
        rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)
        rows[:, : plane.width] = np.rint(samples)
    for name, value in tags.items():
        setattr(frame, name, value)
    return frame


def save_clip(
    path,
    frames,
    codec="libx264",
    pixels="yuv420p",
    *,
    rate=25,
    times=None,
    sound=None,
    prepare=None,
    muxer=None,
    **options,
):
    """`times` are in milliseconds. `sound` is a codec and its seconds: silence, and a tone from 0.4 s on."""
    frames = [av.VideoFrame.from_ndarray(np.ascontiguousarray(f)) if isinstance(f, np.ndarray) else f for f in frames]
    first = frames[0]
    with av.open(f"file:{path}", "w", container_options=muxer or {}) as container:
        options = QUIET.get(codec, {}) | options
        stream = container.add_stream(codec, rate, options, width=first.width, height=first.height)
        stream.codec_context.pix_fmt = pixels
        if first.format.name == pixels:
            for tag in ("colorspace", "color_range", "color_trc", "color_primaries"):
                setattr(stream.codec_context, tag, getattr(first, tag))
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        audio = sound and container.add_stream(sound[0], 8000 if "law" in sound[0] else 48000, layout="mono")
        for number, frame in enumerate(frames):
            frame.pts, frame.time_base = (
                (number, 1 / Fraction(rate)) if times is None else (times[number], Fraction(1, 1000))
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            sample_rate = audio.codec_context.sample_rate
            seconds = np.arange(int(sound[1] * sample_rate)) / sample_rate
            tone = np.float32([np.sin(2 * np.pi * 440 * seconds) * (seconds >= 0.4) / 2])
            samples = av.AudioFrame.from_ndarray(tone, format="flt", layout="mono")
            samples.sample_rate, samples.pts = sample_rate, 0
            container.mux(audio.encode(samples))
            container.mux(audio.encode())
    return path


def shaped(ratio):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = ratio

    return prepare


def decoded(path):
    with av.open(f"file:{path}") as container:
        return list(container.decode(video=0))


def packet_spans(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
