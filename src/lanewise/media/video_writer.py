"""`write_video`: pictures to a video file."""

from __future__ import annotations

import math
import numbers
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.errors import InvalidRequest, brief
from lanewise.contract.extras import require
from lanewise.media.containers import USUAL_RATE, Container
from lanewise.media.drawing import rgb_of
from lanewise.media.sound import Sound
from lanewise.media.video import CutVideo, Decoder, Video, read_video
from lanewise.system.files import replacing
from lanewise.system.process import deferring_interrupts
from lanewise.vision.frames import frame_of
from lanewise.vision.frames.conversion import Filter, FilterChain
from lanewise.vision.frames.tags import LIMITED, SQUARE, Matrix, Orientation, shown_size


class _Kind(NamedTuple):
    format: str
    encoders: tuple[str, ...]
    """The first that FFmpeg has is used."""
    copied_sound: tuple[str, ...]
    """The audio codecs that players expect in this format."""
    sound_encoder: str


_H264 = ("libx264", "mpeg4")
_MP4 = _Kind("mp4", _H264, ("aac", "mp3", "ac3", "eac3", "alac"), "aac")
_KINDS = {
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": _MP4._replace(format="mov"),
    ".mkv": _Kind("matroska", _H264, (*_MP4.copied_sound, "opus", "vorbis", "flac"), "aac"),
    ".webm": _Kind("webm", ("libvpx-vp9", "libvpx"), ("opus", "vorbis"), "libopus"),
    ".avi": _Kind("avi", _H264, (), "pcm_s16le"),
}
# With B-frames, a file whose rate varies gets a wrong length.
_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "20", "bf": "0"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "7", "crf": "28"},
    "libvpx": {"deadline": "realtime", "crf": "10", "b": "50M"},
    "mpeg4": {"qmin": "3", "qmax": "3"},
}
# The MP4 standard has no place for the low sample rates that cameras use with MP3, but players take them.
_MUXER_OPTIONS = {"strict": "unofficial"}
_SRGB_PRIMARIES = _BT709_TRANSFER = 1
# MPEG-4 allows no finer clock than 65,535 ticks a second.
_MOST_TICKS = 60000


def write_video(
    path: str | os.PathLike[str],
    *,
    like: str | os.PathLike[str] | Video | None = None,
    rate: float | Fraction | None = None,
    comment: str | None = None,
) -> VideoWriter:
    """A video file to write pictures to. It has the sound, pixel shape and rate of the video `like`.

    ```
    with lw.write_video("out.mp4", like="clip.mp4") as clip:
        for frame in lw.read_video("clip.mp4"):
            clip.write(frame.rgb(), time=frame.time)
    ```

    `rate` spaces the pictures that are given no time, and `comment` goes into the file's metadata.
    """
    path = Path(path)
    if path.suffix.lower() not in _KINDS:
        raise InvalidRequest(f"{path}: a video's name must end in one of {', '.join(_KINDS)}", field="path")
    if rate is not None and not (isinstance(rate, numbers.Real) and 0.001 <= rate <= _MOST_TICKS):
        raise InvalidRequest(f"rate must be from 0.001 to {_MOST_TICKS} a second, got {brief(rate)}", field="rate")
    if like is not None and not isinstance(like, Video):
        like = read_video(like)
    chosen = rate or (min(float(like.rate), _MOST_TICKS) if like else USUAL_RATE)
    return VideoWriter(path, like, Fraction(float(chosen)).limit_denominator(1001), comment)


class VideoWriter:
    """A video that is being written. The file appears when the `with` block ends, or at `close`."""

    def __init__(self, path: Path, like: Video | None, rate: Fraction, comment: str | None) -> None:
        self._av = require("av")
        self._path, self._like, self._rate = path, like, rate
        self._kind = _KINDS[path.suffix.lower()]
        self._lock = threading.RLock()
        self._filters = FilterChain()
        self._stream: Any = None
        self._sound: Sound | None = None
        self._time: Fraction | None = None
        self._pts = -1
        # AVI has one slot for each tick. Elsewhere a frame lasts a whole number of fine ticks.
        ticks_a_frame = 1 if self._kind.format == "avi" else max(_MOST_TICKS // rate.numerator, 1) * rate.denominator
        self._tick = 1 / (rate * ticks_a_frame)
        self._step = 1 / rate
        with ExitStack() as resources:
            draft = resources.enter_context(replacing(path, keeps_whole_draft=True))
            draft.touch()
            self._output = self._av.open(
                f"file:{draft}", "w", format=self._kind.format, container_options=_MUXER_OPTIONS
            )
            resources.callback(self._close_quietly)
            self._resources: ExitStack | None = resources.pop_all()
        if comment is not None:
            self._output.metadata["comment"] = comment

    def write(self, picture: Any, time: float | None = None) -> None:
        """Adds a picture: uint8 RGB `[h, w, 3]` or grey `[h, w]`, a PIL image or a frame.

        It shows from `time`, in seconds, or else one frame after the last. A picture of another size than the first
        is fitted into that, on black.
        """
        rgb = _rgb(picture)
        with self._lock, deferring_interrupts():
            if self._resources is None:
                raise InvalidRequest(f"{self._path}: the video is closed")
            moment = self._moment(time)
            with self._discarding_on_failure():
                if self._stream is None:
                    self._begin(rgb.shape[1], rgb.shape[0], self._resources)
                self._encode(rgb, moment)

    def close(self) -> None:
        """Completes the file and puts it in place."""
        with self._lock, deferring_interrupts():
            if self._resources is None:
                return
            with self._discarding_on_failure():
                if self._time is None:
                    raise InvalidRequest(f"{self._path}: no picture was written, and a video needs one")
                self._output.mux(self._stream.encode())
                if self._sound is not None:
                    self._sound.finish(self._time + self._step)
                self._output.close()
            resources, self._resources = self._resources, None
            resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            self.close()
            return
        # What was written is kept, unless that would put the remains of a failure in place of an earlier file.
        is_failure = isinstance(error, Exception) and not isinstance(error, CutVideo)
        if self._time is None or (is_failure and self._path.is_file()):
            self._discard(error)
        else:
            self.close()

    def __repr__(self) -> str:
        return f"write_video({str(self._path)!r}, like={self._like!r}, rate={self._rate!r})"

    def _moment(self, time: float | None) -> Fraction:
        if time is None:
            return Fraction(0) if self._time is None else self._time + 1 / self._rate
        if not (isinstance(time, numbers.Real) and math.isfinite(time) and time >= 0):
            raise InvalidRequest(f"time must be seconds from 0 up, got {brief(time)}", field="time")
        moment = Fraction(float(time))
        if self._time is not None and moment <= self._time:
            raise InvalidRequest(f"times must increase, but {time} follows {float(self._time)}", field="time")
        return moment

    def _begin(self, width: int, height: int, resources: ExitStack) -> None:
        """Adds the streams, now that the pictures' size is known."""
        # A pipe cannot be read a second time.
        like = self._like.absolute_path if self._like is not None and self._like.absolute_path.is_file() else None
        first = _FirstFrame.of(like) if like else None
        self._first_size = width, height
        self._stored_size, shape = first.storage_for(width, height) if first else ((width, height), SQUARE)

        encoders = self._kind.encoders
        encoder = next((name for name in encoders if name in self._av.codecs_available), encoders[0])
        stream = self._output.add_stream(encoder, self._rate, _ENCODER_OPTIONS[encoder], time_base=self._tick)
        codec = stream.codec_context
        # 4:2:0 needs even sides.
        codec.width, codec.height = (side + side % 2 for side in self._stored_size)
        codec.sample_aspect_ratio = shape
        codec.thread_type = "AUTO"
        codec.flags |= self._av.codec.context.Flags.frame_duration
        # Readers that ignore tags, such as older OpenCV, take every video as BT.601.
        codec.colorspace, codec.color_range = Matrix.BT601, LIMITED
        codec.color_primaries, codec.color_trc = _SRGB_PRIMARIES, _BT709_TRANSFER
        self._stream = stream

        if like and first:
            source = resources.enter_context(Container(like))
            self._sound = Sound(source, first.origin, self._output, self._kind.copied_sound, self._kind.sound_encoder)

    def _encode(self, rgb: NDArray[np.uint8], time: Fraction) -> None:
        codec = self._stream.codec_context
        size = rgb.shape[1], rgb.shape[0]
        filters: list[Filter] = []
        if size != self._first_size:
            fit = "w={}:h={}".format(*self._first_size)
            filters += [("scale", f"{fit}:force_original_aspect_ratio=decrease"), ("pad", f"{fit}:x=-1:y=-1")]
        elif size == self._stored_size != (codec.width, codec.height):
            rgb = np.pad(rgb, [(0, size[1] % 2), (0, size[0] % 2), (0, 0)], "edge")
        colors = f"out_color_matrix={Matrix.BT601:d}:out_range={LIMITED}"
        filters += [("scale", f"w={codec.width}:h={codec.height}:{colors}"), ("format", "yuv420p")]
        frame = self._filters(self._av.VideoFrame.from_ndarray(rgb, format="rgb24"), filters)

        if self._time is not None:
            self._step = time - self._time
        self._time = time
        self._pts = max(round(time / self._tick), self._pts + 1)
        frame.pts, frame.time_base = self._pts, self._tick
        # Only the last picture's duration counts. It gets that of the one before it.
        frame.duration = max(round(self._step / self._tick), 1)
        self._output.mux(self._stream.encode(frame))
        if self._sound is not None:
            self._sound.write_until(time)

    @contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._discard(error)
            if not isinstance(error, self._av.FFmpegError) or isinstance(error, MemoryError):
                raise
            if isinstance(error, OSError):
                raise OSError(error.errno, error.strerror, str(self._path)) from None
            raise InvalidRequest(f"{self._path}: cannot write the video: {error.strerror}") from None

    def _discard(self, cause: BaseException) -> None:
        with self._lock:
            resources, self._resources = self._resources, None
            if resources is not None:
                # `replacing` deletes its draft when it hears of an error.
                with suppress(OSError):
                    resources.__exit__(type(cause), cause, cause.__traceback__)

    def _close_quietly(self) -> None:
        with suppress(self._av.FFmpegError):
            self._output.close()


class _FirstFrame(NamedTuple):
    """What a video's first frame shows of how it is stored, once it is upright."""

    size: tuple[int, int]
    pixel_shape: Fraction
    origin: Fraction

    @classmethod
    def of(cls, path: Path) -> _FirstFrame | None:
        with Container(path) as container:
            decoder = Decoder(container)
            for decoded, _ in decoder:
                origin = decoder.clock.origin or Fraction(0)
                if Orientation.of(decoded).transpose:
                    return cls((decoded.height, decoded.width), 1 / decoder.pixel_shape, origin)
                return cls((decoded.width, decoded.height), decoder.pixel_shape, origin)
        return None

    def storage_for(self, width: int, height: int) -> tuple[tuple[int, int], Fraction]:
        """The stored size and pixel shape for pictures of this video, as it is shown or as it is stored."""
        if (width, height) in (self.size, shown_size(*self.size, self.pixel_shape)):
            return self.size, self.pixel_shape
        return (width, height), SQUARE


def _rgb(picture: Any) -> NDArray[np.uint8]:
    if isinstance(picture, require("av").VideoFrame):
        picture = frame_of(picture)
    elif isinstance(picture, np.ndarray) and picture.ndim == 2:
        picture = np.dstack([picture] * 3)
    return np.ascontiguousarray(rgb_of(picture, "picture", "write_video"))
