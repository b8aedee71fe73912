"""The output tensor on the CPU: levels are normalised, converted and stored, a row at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from lanewise import lang
from lanewise.authoring import Call
from lanewise.lang import Pointer, Value, f32, i16, i32, i64, u8, u16
from lanewise.stages.pixels.cpu.rows import Levels, Span, block_lanes, column_order

if TYPE_CHECKING:
    from lanewise.stages.pixels.stores import Store

# A store waits for its line to be read. Streaming stores do not, but they take the tensor out of the model's cache.
_BYTES_AHEAD = 512
MOST_CACHED_BYTES = 6 << 20
"""A larger tensor would not stay in the cache for the model, so it is streamed where it can be."""


class StoredRows:
    def __init__(self, store: Store, call: Call, *, may_stream: bool = True) -> None:
        self._store = store
        self._element = lang.element_type(store.dtype)
        self._tensor = call.output(0, self._element).data
        self._planes = 1 if store.is_interleaved else store.channels
        self._pixel = store.channels // self._planes
        """Elements from one pixel to the next."""
        self._plane_bytes = store.strides[1]
        self._bytes = store.images * store.channels * store.height * store.width * self._element.size
        # Part of a cache line would take longer to stream than to store.
        self._may_stream = may_stream and (block_lanes() * self._pixel * self._element.size) % 64 == 0
        self.is_quick: Value = self._only_adds_a_constant() if self._element.is_integer else lang.boolean(True)
        """Whether a level becomes an element in a few instructions, with no division."""
        self.fill = lang.function(self._fill)
        """Takes a row, a first column and a number of columns, and stores the padding there."""

    def row(self, image: Value, y: Value) -> Pointer:
        """Where to store a row of a canvas, all of which must be stored before the next is asked for."""
        strides = self._store.strides
        return self._tensor.offset(image * strides[0] + y * strides[2])

    def finish(self) -> None:
        """Follows the last row."""
        lang.finish_streams()

    def write(
        self, row: Pointer, span: Span, is_flipped: Value | None, levels: Levels, *, is_known_quick: bool = False
    ) -> None:
        """Stores a span of the picture, mirrored if `is_flipped`. One channel of levels serves all the tensor's."""

        def store(convert: Callable[[Sequence[Value]], Sequence[Value]]) -> None:
            def elements(block: Value) -> Sequence[Value]:
                found = levels(block)
                if is_flipped is not None:
                    found = [_mirrored(channel, is_flipped) for channel in found]
                return convert([found[channel % len(found)] for channel in range(self._store.channels)])

            self._store_span(row, span, elements, is_flipped)

        if not self._element.is_integer:
            store(self._convert_block)
        elif is_known_quick:
            store(self._shift_block)
        else:
            with lang.when(self.is_quick):
                store(self._shift_block)
            with lang.otherwise():
                store(self._convert_block)

    def _shift_block(self, channels: Sequence[Value]) -> Sequence[Value]:
        shifts = [self._convert(i16(0), channel) for channel in range(len(channels))]
        if self._store.is_interleaved and lang.native_lanes(u8) == 64:
            shifted = [levels + shift.to(i16) for levels, shift in zip(channels, shifts, strict=True)]
            return [_packed_pixels(*shifted).view(self._element)]
        in_order = [lang.shuffle(lang.narrow_saturating(levels, u8), column_order()) for levels in channels]
        return self._merged([levels.to(self._element) + shift for levels, shift in zip(in_order, shifts, strict=True)])

    def _convert_block(self, channels: Sequence[Value]) -> Sequence[Value]:
        if column_order() != sorted(column_order()):
            channels = [lang.concat(*lang.widen_blocks(levels.view(u16))) for levels in channels]
        return self._merged([self._convert(levels, channel) for channel, levels in enumerate(channels)])

    def _merged(self, channels: Sequence[Value]) -> Sequence[Value]:
        """A vector for each plane of the tensor."""
        return [lang.interleave(*channels)] if self._store.is_interleaved else channels

    def _convert(self, levels: Value, channel: Value | int) -> Value:
        return self._store.as_element(self._store.value(levels.to(f32), channel))

    def _only_adds_a_constant(self) -> Value:
        """Most quantised models take the pixel itself, or 128 less. Trying all levels proves it."""
        lanes = lang.native_lanes(i32)
        differs = lang.var(lang.boolean, False)
        with lang.loop(self._store.channels) as channel, lang.loop(i32(0), 256, lanes) as first:
            levels = lang.iota(i32.x(lanes)) + first
            shifted = levels.to(self._element) + self._convert(i16(0), channel)
            differs.value |= lang.any_true(self._convert(levels, channel) != shifted)
        same: Value = ~differs.value
        return same

    def _fill(self, row: Pointer, start: Value, pixels: Value) -> None:
        store = self._store
        block = self._element.x(block_lanes())
        vectors = [block(store.as_element(store.pad_value[channel])) for channel in range(store.channels)]
        merged = self._merged(vectors)
        self._store_span(row, Span(start, pixels), lambda _: merged, None)

    def _store_span(
        self, row: Pointer, span: Span, elements: Callable[[Value], Sequence[Value]], is_flipped: Value | None
    ) -> None:
        """Stores each block's `elements`. A span that is shorter than a block goes through the stack.

        A flipped span takes its blocks from the last to the first, so that the stores still go from left to right.
        """
        lanes = block_lanes()
        is_short = span.pixels < lanes
        stack = lang.local(self._element, self._store.channels * lanes)
        first = row + span.start * self._pixel
        planes = [first.offset(plane * self._plane_bytes) for plane in range(self._planes)]
        targets = [lang.var(plane) for plane in planes]
        with lang.when(is_short, likely=False):
            for number, target in enumerate(targets):
                target.value = stack + number * lanes
        if self._may_stream:
            steps = first.address.to(i64) | (self._plane_bytes if self._planes > 1 else 0)
            streams = (self._bytes > MOST_CACHED_BYTES) & (steps % 64 == 0) & (span.pixels % lanes == 0) & ~is_short
        with lang.loop(span.blocks) as turn:
            if is_flipped is None:
                block, offset = turn, span.offset(turn)
            else:
                block = lang.select(is_flipped, span.blocks - 1 - turn, turn)
                offset = lang.select(is_flipped, span.last_offset - span.offset(block), span.offset(block))
            stores = list(
                zip([target.value + offset * self._pixel for target in targets], elements(block), strict=True)
            )
            if self._may_stream:
                # LLVM would carry a vector of three channels across the branch lane by lane.
                stores = [register for place, vector in stores for register in _registers(place, vector)]
                with lang.when(streams):
                    for place, register in stores:
                        place.store(register, stream=True)
                    lang.next_iteration()
            for target in targets:
                size = lanes * self._pixel * self._element.size
                (target.value + offset * self._pixel).offset(_BYTES_AHEAD).prefetch(size)
            for place, vector in stores:
                place.store(vector)
        with lang.when(is_short, likely=False):
            # Mirroring a block moves its pixels to its end.
            unused = 0 if is_flipped is None else lang.select(is_flipped, lanes - span.pixels, 0)
            size = i64(span.pixels * self._pixel * self._element.size)
            for number, plane in enumerate(planes):
                lang.copy_bytes(plane, stack + (number * lanes + unused * self._pixel), size)


def _registers(place: Pointer, vector: Value) -> list[tuple[Pointer, Value]]:
    """Each register of a vector, and where it goes."""
    registers = lang.split(vector, vector.type.size // lang.native_lanes(u8))
    return [(place + number * register.lanes, register) for number, register in enumerate(registers)]


def _packed_pixels(red: Value, green: Value, blue: Value) -> Value:
    """R0 G0 B0 R1 ... from the low bytes of 64-byte registers of i16. LLVM's own shuffle is longer."""
    table = lang.concat(((red & 255) | (green << 8)).view(u8), blue.view(u8))
    places = [place for pixel in range(red.lanes) for place in (2 * pixel, 2 * pixel + 1, 2 * (red.lanes + pixel))]
    return lang.lookup(table, u8.x(len(places))(places))


def _mirrored(levels: Value, is_flipped: Value) -> Value:
    return lang.select(is_flipped, lang.shuffle(levels, range(levels.lanes)[::-1]), levels)
