"""Carries one video's sound over to another, in step with the pictures that are written."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from lanewise.contract.extras import require
from lanewise.media.clock import Clock
from lanewise.media.containers import Container

_SAMPLE_RATE = 48000
# Sound from before the first picture is kept this far back. Decoders need it to settle, and players skip it.
_PRE_ROLL = Fraction(1, 20)


class Sound:
    """The audio tracks of `source`, added to `output`. `origin` is the timestamp of its first frame, in seconds.

    A track whose codec is one of `copied` keeps its bytes. Any other is encoded again, with `encoder`.
    """

    def __init__(self, source: Container, origin: Fraction, output: Any, copied: Collection[str], encoder: str) -> None:
        self._source, self._output = source, output
        self._tracks = {
            stream.index: _Track(stream, Clock(origin, may_jump=source.may_jump), output, copied, encoder)
            for stream in source.input.streams.audio
            if stream.codec_context is not None and stream.codec_context.sample_rate and stream.codec_context.channels
        }
        self._video_clock = Clock(origin, may_jump=source.may_jump)
        self._video_time = Fraction(0)
        self._packets = self._timed_packets() if self._tracks else iter(())
        self._ahead: tuple[_Track, Any, Fraction] | None = None

    def write_until(self, end: Fraction) -> None:
        while upcoming := self._ahead or next(self._packets, None):
            track, packet, time = self._ahead = upcoming
            if time >= end:
                return
            self._ahead = None
            track.write(packet, time)

    def finish(self, end: Fraction) -> None:
        """Writes the sound up to `end`, and all the rest if the source's pictures end there too."""
        self.write_until(end)
        rest = [] if self._ahead is None else [self._ahead]
        while self._video_time < end and (upcoming := next(self._packets, None)):
            rest.append(upcoming)
        is_whole = self._video_time < end
        for track, packet, time in rest:
            if is_whole or time < end:
                track.write(packet, time)
        for track in self._tracks.values():
            track.finish()

    def _timed_packets(self) -> Iterator[tuple[_Track, Any, Fraction]]:
        source = self._source
        for packet in source.packets:
            stamp = None if packet.dts is None else packet.dts * packet.time_base
            if packet.stream is source.video and stamp is not None:
                self._video_time = self._video_clock.time(stamp, 1 / source.rate)
            elif track := self._tracks.get(packet.stream_index):
                time = track.clock.time(stamp, (packet.duration or 1) * packet.time_base)
                if time >= -_PRE_ROLL:
                    yield track, packet, time


class _Track:
    def __init__(self, source: Any, clock: Clock, output: Any, copied: Collection[str], encoder: str) -> None:
        self._av, self._source, self._output = require("av"), source, output
        self.clock = clock
        self._is_copied = source.codec_context.codec.canonical_name in copied
        if self._is_copied:
            self._stream = output.add_stream_from_template(source)
        else:
            layout = "mono" if source.codec_context.channels == 1 else "stereo"
            self._stream = output.add_stream(encoder, rate=_SAMPLE_RATE, layout=layout)
        if source.language:
            self._stream.metadata["language"] = source.language
        self._resampler: Any = None
        self._sample_form: object = None
        self._last_time: Fraction | None = None

    def write(self, packet: Any, time: Fraction) -> None:
        # A damaged packet becomes a moment of silence. If it were copied, the muxer might give up the whole file.
        try:
            frames = self._source.decode(packet)
        except self._av.FFmpegError:
            return
        if self._is_copied:
            packet.pts = packet.dts = round(time / packet.time_base)
            packet.stream = self._stream
            with suppress(self._av.InvalidDataError, self._av.error.PatchWelcomeError):
                self._mux([packet])
            return
        for frame in frames:
            frame.time_base = Fraction(1, frame.sample_rate)
            frame.pts = round(time * frame.sample_rate)
            time += frame.samples * frame.time_base
            for resampled in self._resampled(frame):
                self._mux(self._stream.encode(resampled))

    def finish(self) -> None:
        if not self._is_copied:
            self._mux(self._stream.encode())

    def _resampled(self, frame: Any) -> Any:
        # A broadcast changes between stereo and surround from one programme to the next.
        if (form := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._sample_form:
            self._sample_form = form
            encoder = self._stream.codec_context
            self._resampler = self._av.AudioResampler(encoder.format, encoder.layout, _SAMPLE_RATE)
        return self._resampler.resample(frame)

    def _mux(self, packets: list[Any]) -> None:
        for packet in packets:
            time = packet.dts * packet.time_base
            # Muxers refuse a packet that is not later than the last, on a clock that may tick in milliseconds.
            if self._last_time is None or time - self._last_time >= Fraction(1, 1000):
                self._last_time = time
                self._output.mux(packet)
