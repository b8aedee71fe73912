"""`read_video`: a file's frames, as a viewer shows them."""

from __future__ import annotations

import dataclasses
import functools
import os
import threading
import warnings
import weakref
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, Self

from lanewise.contract.errors import InvalidRequest, brief
from lanewise.contract.extras import require
from lanewise.media.clock import Clock
from lanewise.media.containers import MJPEG_SUFFIXES, Container
from lanewise.vision.bit_depth import eight_bits
from lanewise.vision.frames import Frame, frame_of
from lanewise.vision.frames.conversion import Converter, counts_of
from lanewise.vision.frames.tags import MATRIX_NAMES, RANGE_NAMES
from lanewise.vision.windows import Window

# A file with such a name is meant to be a video.
_SUFFIXES = "mp4 m4v mov mkv webm avi mpg mpeg m2ts wmv asf flv 3gp ogv mxf y4m h264 264 h265 265 hevc"
SUFFIXES = frozenset([*(f".{suffix}" for suffix in _SUFFIXES.split()), *MJPEG_SUFFIXES])
# These are transport streams, or TypeScript.
AMBIGUOUS_SUFFIXES = frozenset([".ts", ".mts"])

# These formats store when to decode a frame, but not when to show it.
_WITHOUT_PRESENTATION_TIMES = ("avi", "asf")


class CutVideo(InvalidRequest):
    """The file ends early. The frames that it has were given."""


class NoFrames(InvalidRequest):
    """Not one frame could be decoded."""


class DamagedVideoWarning(UserWarning):
    """Some frames were lost or patched. All others were given."""


def read_video(
    path: str | os.PathLike[str],
    *,
    matrix: Literal["bt601", "bt709", "bt2020"] | None = None,
    range: Literal["limited", "full"] | None = None,
    window: tuple[float, float] | None = None,
    percentiles: tuple[float, float] | None = None,
) -> Video:
    """The frames of a video file: upright, with square pixels, in SDR. `matrix` and `range` override its colour tags.

    ```
    for frame in lw.read_video("clip.mp4"):
        tensor, geometry = pre(frame)
    ```

    `window` or `percentiles` says which counts are black and white, if the video is grey of more than 8 bits.
    A file that was cut off raises `InvalidRequest` after its last frame.
    """
    if not isinstance(path, str | os.PathLike):
        raise InvalidRequest(f"path must be the path of a video file, got {brief(path)}", field="path")
    for field, value, choices in (("matrix", matrix, tuple(MATRIX_NAMES)), ("range", range, RANGE_NAMES)):
        if value is not None and value not in choices:
            raise InvalidRequest(f"{field} must be one of {', '.join(choices)}, got {brief(value)}", field=field)
    return Video(Path(path), matrix, range, Window.of(window, percentiles))


class Video:
    """A video file. Each loop over it decodes it from the start, and has the file open only as long as it runs."""

    rate: Fraction
    """Frames a second; the average, if they vary."""
    count: int | None
    """How many frames the file says that it has, if it says."""
    damage: str | None = None
    """After a loop: the warning that it gave, if frames were lost or patched."""

    def __init__(self, path: Path, matrix: str | None, range: str | None, window: Window | None = None) -> None:
        self.path, self._matrix, self._range = path, matrix, range
        self._window = window
        self._loops: weakref.WeakSet[_Frames] = weakref.WeakSet()
        container = Container(path)
        self.rate = container.rate
        self.count = container.video.frames or None
        self.comment: str | None = container.input.metadata.get("comment")
        self.absolute_path = path.absolute()
        # A pipe can be read only once, so the first loop takes over from here.
        self._pipe = None if path.is_file() else [container]
        if self._pipe is None:
            container.close()

    def __iter__(self) -> Iterator[Frame]:
        if self._pipe == []:
            raise InvalidRequest(f"{self.path}: is a pipe, and was read already")
        container = self._pipe.pop() if self._pipe else Container(self.absolute_path)
        frames = _Frames(container, self._decode(container))
        self._loops.add(frames)
        return frames

    def close(self) -> None:
        """Ends the loops that are under way."""
        for frames in list(self._loops):
            frames.close()
        while self._pipe:
            self._pipe.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Video, (self.absolute_path, self._matrix, self._range, self._window)

    def __repr__(self) -> str:
        window = f", {self._window.keyword}={self._window.bounds}" if self._window else ""
        return f"read_video({str(self.path)!r}, matrix={self._matrix!r}, range={self._range!r}{window})"

    def _decode(self, container: Container) -> Iterator[Frame]:
        decoder = Decoder(container)
        show = functools.partial(frame_of, matrix=self._matrix, range=self._range, converter=Converter())
        number = -1
        for number, (decoded, time) in enumerate(decoder):
            try:
                if number == 0 and not self._window:
                    _refuse_sensor_counts(decoded)
                frame = show(decoded, pixel_shape=decoder.pixel_shape, window=self._window)
            except InvalidRequest as error:
                raise InvalidRequest(f"{self.path}: {error}", field=error.field) from None
            yield dataclasses.replace(frame, number=number, time=float(time))
        if number < 0:
            raise NoFrames(f"{self.path}: has no frame that can be decoded")
        is_cut = container.is_cut()
        if is_cut or (is_cut is None and decoder.ends_in_damage):
            raise CutVideo(f"{self.path}: the video is cut off after frame {number}, at {_seconds(time)}")
        if decoder.first_damage is not None or container.failure or container.has_hole():
            detail = container.failure if decoder.first_damage is None else f"near {_seconds(decoder.first_damage)}"
            fault = f"damaged ({detail})" if detail else "damaged"
            self.damage = f"{self.path}: the video is {fault}, so some frames are missing or patched"
            warnings.warn(self.damage, DamagedVideoWarning, stacklevel=3)


class _Frames(Iterator[Frame]):
    """One loop over a video. Any thread may advance or close it; FFmpeg would crash if two did at once."""

    def __init__(self, container: Container, frames: Iterator[Frame]) -> None:
        self._frames = frames
        self._lock = threading.Lock()
        # PyAV's containers are in cycles, so one that is merely dropped stays open until the garbage collector runs.
        self._release = weakref.finalize(self, container.close)
        self._release.atexit = False

    def __next__(self) -> Frame:
        try:
            with self._lock:
                return next(self._frames)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self._lock:
            self._frames = iter(())
            self._release()


def _seconds(time: Fraction) -> str:
    return f"{float(time):.2f} s"


def _refuse_sensor_counts(decoded: Any) -> None:
    """Thermal and depth cameras store counts that fill a small part of 16 bits. As levels they are a flat picture."""
    pixels = decoded.format
    if (counts := counts_of(decoded)) is None or pixels.components[0].bits < 14:
        return
    try:
        eight_bits(counts, white=2 ** pixels.components[0].bits - 1)
    except ValueError as error:
        raise InvalidRequest(str(error)) from None


class Decoder:
    """PyAV's frames of a container's video, each with its time. A packet that fails is passed over."""

    def __init__(self, container: Container) -> None:
        self._container = container
        self._av = require("av")
        self.clock = Clock(may_jump=container.may_jump)
        self.pixel_shape = container.pixel_shape()
        self.first_damage: Fraction | None = None
        self.ends_in_damage = False
        self._time: Fraction | None = None

    def __iter__(self) -> Iterator[tuple[Any, Fraction]]:
        video = self._container.video
        has_begun = False
        for packet in self._container.packets:
            if packet.stream is not video:
                continue
            frames = self._decoded(packet)
            # A recording of a live stream begins with packets that refer to what came before it. That is no damage.
            has_begun = has_begun or packet.is_keyframe or bool(frames)
            self.ends_in_damage = frames is None
            if frames is None and has_begun:
                self._note_damage()
            yield from map(self._timed, frames or ())
        frames = self._decoded(None)
        if frames is None:
            self._note_damage()
        yield from map(self._timed, frames or ())

    def _decoded(self, packet: Any) -> list[Any] | None:
        try:
            return list(self._container.video.decode(packet))
        except MemoryError:
            raise
        except self._av.FFmpegError:
            return None

    def _note_damage(self) -> None:
        if self.first_damage is None:
            self.first_damage = self._time or Fraction(0)

    def _timed(self, decoded: Any) -> tuple[Any, Fraction]:
        container = self._container
        tick = container.video.time_base
        stamp = decoded.dts if container.format in _WITHOUT_PRESENTATION_TIMES else decoded.best_effort_timestamp
        duration = decoded.duration * tick if decoded.duration > 1 else 1 / container.rate
        self._time = self.clock.time(None if stamp is None else stamp * tick, duration)
        if decoded.is_corrupt:
            self.ends_in_damage = True
            self._note_damage()
        if decoded.key_frame:
            self.pixel_shape = container.pixel_shape()
        return decoded, self._time
