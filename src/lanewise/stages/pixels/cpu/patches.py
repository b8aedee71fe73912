"""A tensor of patches on the CPU.

A canvas row has a short run in each of many patches. So rows gather in a strip of the scratch, which is then copied out
patch by patch, in the order of the tensor's memory.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lanewise import lang
from lanewise.authoring import Call
from lanewise.lang import Pointer, Value, i64, u8
from lanewise.stages.pixels.cpu.rows import Room, Scratch, least, round_up
from lanewise.stages.pixels.cpu.store import MOST_CACHED_BYTES, StoredRows

if TYPE_CHECKING:
    from lanewise.stages.pixels.stores import PatchStore

_MOST_STRIP_ROWS = 16
# A run of this many bytes is worth copying alone, while its row is still in the first cache.
_LONG_RUN = 512
_BYTES_AHEAD = 2048
# A patch that is streamed is put together in a buffer of this size.
_PATCH_BYTES = 1 << 13
_MOVES = (64, 32, 16, 8, 4, 2, 1)


def scratch_parts(store: PatchStore, room: Room) -> dict[str, Any]:
    return {"patch_rows": least(store.rows[2], _MOST_STRIP_ROWS) * _pitch(store, room) + _MOVES[0]}


def _pitch(store: PatchStore, room: Room) -> Any:
    """An odd number of cache lines, so that a patch's rows use different sets of the cache."""
    return round_up(store.channels * room.columns * lang.element_type(store.dtype).size, 64) | 64


class PatchRows(StoredRows):
    def __init__(self, store: PatchStore, call: Call, scratch: Scratch) -> None:
        super().__init__(store, call, may_stream=False)
        self._patches = store
        self._strip = scratch.parts["patch_rows"]
        self._pitch = _pitch(store, scratch.room)
        self._plane_bytes = scratch.room.columns * self._element.size
        self._run = store.columns[2] * (self._pixel * self._element.size)
        self._most_rows = lang.select(self._run < _LONG_RUN, i64(_MOST_STRIP_ROWS), 1)
        self._image, self._top, self._count = (lang.var(i64, 0) for _ in range(3))
        """The canvas rows that are in the strip."""
        self._is_large = store.copies * self._bytes > MOST_CACHED_BYTES
        self._copy_out = lang.function(self._copy_strip)

    def row(self, image: Value, y: Value) -> Pointer:
        is_next = (image == self._image.value) & (y == self._top.value + self._count.value)
        starts_patch = y % self._patches.rows[2] == 0
        with lang.when(~is_next | starts_patch | (self._count.value == self._most_rows)):
            self._flush()
            self._image.value = image
            self._top.value = y
        row = self._strip.offset(self._count.value * self._pitch)
        self._count.value += 1
        return row.cast(self._element)

    def finish(self) -> None:
        self._flush()
        super().finish()

    def _flush(self) -> None:
        with lang.when(self._count.value > 0):
            self._copy_out(self._image.value, self._top.value, self._count.value)
        self._count.value = 0

    def _copy_strip(self, image: Value, top: Value, count: Value) -> None:
        store, run = self._patches, self._run
        first = self._tensor.cast(u8) + (image * store.strides[0] + store.row_offset(top))

        patch_bytes = self._planes * store.copies * count * run
        streams = self._can_stream(first, count, patch_bytes)
        buffer = lang.local(u8, _PATCH_BYTES, align=64)

        def copy_patch(runs: Pointer, patch: Pointer, copy: Callable[[Pointer, Pointer], None]) -> None:
            row_stride = store.strides[2]
            ahead = lang.select(run < _LONG_RUN, i64(_BYTES_AHEAD), 0)
            with lang.loop(i64(self._planes)) as plane, lang.loop(store.copies) as number:
                target = lang.var(patch + (plane * store.strides[1] + number * store.copy_stride))
                source = lang.var(runs + plane * self._plane_bytes)
                with lang.loop(count):
                    target.value.offset(ahead).prefetch()
                    copy(target.value, source.value)
                    target.value += row_stride
                    source.value += self._pitch

        with lang.loop(store.columns[0]) as group, lang.loop(store.columns[1]) as member:
            patch = first + (group * store.column_strides[0] + member * store.column_strides[1])
            runs = self._strip + (group * store.columns[1] + member) * run
            target = lang.var(patch)
            with lang.when(streams):
                target.value = buffer
            for suits, copy in _ways_to_copy(run, self._is_large):
                with lang.when(suits):
                    copy_patch(runs, target.value, copy)
            with lang.when(streams), lang.loop(0, patch_bytes, _stream_bytes()) as at:
                (patch + at).store((buffer + at).load(_stream_bytes()), stream=True)

    def _can_stream(self, first: Pointer, count: Value, patch_bytes: Value) -> Value:
        """Whether the tensor is large, and so many rows of each patch are one aligned range of its memory."""
        store = self._patches
        axes = (self._planes, store.strides[1]), (store.copies, store.copy_stride), (count, store.strides[2])
        span = sum(((length - 1) * stride for length, stride in axes), self._run)
        ascends = (store.strides[1] | store.copy_stride | store.strides[2]) >= 0
        steps = patch_bytes | store.column_strides[0] | store.column_strides[1]
        is_aligned = (first.address.to(i64) | steps) % _stream_bytes() == 0
        fits = (patch_bytes <= _PATCH_BYTES) & (patch_bytes >= 2 * _LONG_RUN) & (self._run < _LONG_RUN)
        can_stream: Value = self._is_large & fits & ascends & (span == patch_bytes) & is_aligned
        return can_stream


def _stream_bytes() -> int:
    return min(lang.native_lanes(u8), 32)


def _stream(target: Pointer, source: Pointer, size: Value) -> None:
    """Copies a long run. Its whole cache lines go past the cache."""
    head = -target.address.to(i64) & 63
    tail = size - ((size - head) & 63)
    lang.copy_bytes(target, source, head)
    register = lang.native_lanes(u8)
    with lang.loop(head, tail, 64) as line:
        for at in range(0, 64, register):
            (target + line + at).store((source + line + at).load(register), stream=True)
    lang.copy_bytes(target + tail, source + tail, size - tail)


def _ways_to_copy(run: Value, is_large: Value) -> list[tuple[Value, Callable[[Pointer, Pointer], None]]]:
    """For each range of a run's bytes, whether it is in that range, and how to copy it then."""

    def by_two_moves(size: int, target: Pointer, source: Pointer) -> None:
        target.store(source.load(size))
        (target + (run - size)).store((source + (run - size)).load(size))

    widest = _MOVES[0]
    streams = is_large & (run >= _LONG_RUN)
    ways: list[tuple[Value, Callable[[Pointer, Pointer], None]]] = [
        (streams, lambda target, source: _stream(target, source, run)),
        ((run > 2 * widest) & ~streams, lambda target, source: lang.copy_bytes(target, source, run)),
    ]
    has_masks = lang.native_lanes(u8) == widest
    if has_masks:
        ways.append((run <= widest, lambda target, source: target.store(source.load(widest), count=run)))
    for size in _MOVES[:1] if has_masks else _MOVES:
        ways.append((((run > size) | (size == 1)) & (run <= 2 * size), functools.partial(by_two_moves, size)))
    return ways
