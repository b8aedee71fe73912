"""The samples of one plane at the taps of a block of warped pixels.

A pixel's two taps in one row of a plane are neighbours, so one load fetches both. Those bytes are its window:

    rgb     R G B R G B . .        nv12    Y Y    and    U V U V

Each window is loaded straight into its place in a register.
"""

from __future__ import annotations

from lanewise import lang
from lanewise.lang import Pointer, Ptr, Value, i32, i64, u8, u16, u32, u64
from lanewise.stages.pixels.cpu.rows import ZERO_INDEX, block_lanes, column_order
from lanewise.stages.pixels.planes import PlaneAddress

MOST_PIXELS = 384
"""Of a span. Its taps stay in the first cache."""

Windows = list[Value]
"""A block's windows in the upper row of its taps, and those in the lower."""

# A line of the cache serves many pixels, so a few prefetches find nearly all lines.
_PIXELS_PER_PREFETCH = 4


def for_span(element: lang.Type) -> Pointer:
    return lang.local(element, MOST_PIXELS, align=64)


class PlaneWindows:
    def __init__(self, address: PlaneAddress, lists_rows: bool) -> None:
        form = address.form
        self._address = address
        self._lists_rows = lists_rows
        self.form = form
        self.has_offsets = form.step > 0 and not lists_rows
        self._step = form.step if form.step > 0 else max(form.components) + form.size
        """Bytes from a window's first sample to its second."""
        self._window = {1: u16, 2: u32, 3: u64, 4: u64}[self._step]
        self.reach = lang.ceil_div(self._window.size, self._step) << form.shift_x
        """With this many pixels to its right, a window ends within its row."""
        self._slots = [self._slot(lane) for lane in column_order()]
        """Where each pixel of a block has its window, in the registers end to end."""
        low, high = address.extent()
        self.has_short_offsets = (high - low < 2**31) | lists_rows
        self._bytes_ahead = lang.var(i64, 0)
        # Unless two rows share their samples, the lower window is one stride after the upper.
        self._offsets = [for_span(i32) for _ in range(1 + form.shift_y)]

    def _slot(self, lane: int) -> int:
        """A window starts in the same 16 bytes of a register as its lane ends in, so no shuffle crosses them."""
        if self.form.size == 2:
            return lane
        in_16_bytes: int = 16 // self._window.size
        register, place = divmod(lane % 8, in_16_bytes)
        return register * lang.native_lanes(self._window) + lane // 8 * in_16_bytes + place

    def _sample(self, x: Value, y: Value) -> Pointer:
        address, form = self._address, self.form
        if self._lists_rows:
            listed = address.tensor.cast(Ptr[u8]).within(0, 8 * address.axes.lengths[0])
            row = listed[y].within(0, self._row_bytes)
        else:
            row = address.tensor.offset(address.row_offset(y))
        sample: Pointer = row.offset((x >> form.shift_x) * (form.step or address.stride))
        return sample

    @property
    def _row_bytes(self) -> Value:
        size: Value = self._address.axes.lengths[1] * self.form.step
        return size

    def locate(self, first: Value, x: Value, y: Value) -> None:
        address, form = self._address, self.form
        if not self.has_offsets:
            return
        for below, offsets in enumerate(self._offsets):
            (offsets + first).store(address.row_offset(y + below, i32) + (x >> form.shift_x) * form.step)

    def load_inside(self, first: Value, columns: Pointer, rows: Pointer) -> Windows:
        address = self._address
        if self.form.step <= 0:
            return self.load_anywhere(columns, rows, None)
        pixels = sorted(range(block_lanes()), key=self._slots.__getitem__)
        # x86 loads a float64 into the upper half of a register in one instruction.
        loaded = lang.f64 if self._window == u64 else self._window
        uppers, lowers = [], []
        for pixel in pixels:
            if self._lists_rows:
                upper, lower = (self._sample(columns[pixel].to(i64), rows[pixel].to(i64) + below) for below in (0, 1))
            elif self.form.shift_y:
                upper, lower = (address.tensor.offset(offsets[first + pixel]) for offsets in self._offsets)
            else:
                offset = self._offsets[0][first + pixel]
                upper = address.tensor.offset(offset)
                lower = address.tensor.offset(address.row_stride).offset(offset)
            uppers.append(upper.cast(loaded)[0])
            lowers.append(lower.cast(loaded)[0])
            if pixel % _PIXELS_PER_PREFETCH == 0:
                lower.offset(self._bytes_ahead.value).prefetch()
        return [loaded.x(len(pixels))(windows) for windows in (uppers, lowers)]

    def look_ahead(self, columns: Value, rows: Value) -> None:
        """Sets how many i64 pixels and rows from each window to prefetch."""
        address, form = self._address, self.form
        # Most rows of a list follow one another.
        row_stride = self._row_bytes if self._lists_rows else address.row_stride
        self._bytes_ahead.value = (columns >> form.shift_x) * form.step + (rows >> form.shift_y) * row_stride

    def load_anywhere(self, columns: Pointer, rows: Pointer, size: tuple[Value, Value] | None) -> Windows:
        """Reads the taps' own bytes and no others. With the frame's `size`, a tap outside reads the nearest pixel."""
        lanes = block_lanes()
        both_rows = [lang.local(self._window, lanes, align=64) for _ in range(2)]
        slots = lang.table(u8, self._slots)
        with lang.loop(lanes) as pixel:
            taps = [[firsts[pixel] + step for step in (0, 1)] for firsts in (columns, rows)]
            if size:
                taps = [[lang.clamp(tap, 0, side - 1) for tap in pair] for pair, side in zip(taps, size, strict=True)]
            for windows, y in zip(both_rows, taps[1], strict=True):
                windows[slots[pixel].to(i64)] = self._window_of(taps[0], y)
        return [windows.load(lanes) for windows in both_rows]

    def _window_of(self, columns: list[Value], y: Value) -> Value:
        window: Value = self._window(0)
        places = sorted({at + byte for at in self.form.components for byte in range(self.form.size)})
        for side, x in enumerate(columns):
            sample = self._sample(x.to(i64), y.to(i64))
            for at in places:
                window |= sample[at].to(self._window) << (8 * (side * self._step + at))
        return window

    def samples(self, windows: Value, is_odd: Value) -> list[tuple[Value, Value]]:
        """Each component's samples at a block's left taps, and at its right ones."""
        form = self.form
        found = []
        for left, right in self._taps(windows):
            if form.shift_x:
                # An even pixel shares its chroma with the next.
                right = lang.select(is_odd, right, left)
            found.append((left, right) if form.size == 2 else (left.to(u8), right.to(u8)))
        return found

    def _taps(self, windows: Value) -> list[tuple[Value, Value]]:
        """For each component, the windows' first and second samples as u16."""
        if self.form.size == 1:
            return [(pairs & 0xFF, pairs >> 8) for pairs in self._pairs(windows)]
        both = windows.view(self._window)
        return [((both >> (8 * at)).to(u16), (both >> (8 * (at + self._step))).to(u16)) for at in self.form.components]

    def _pairs(self, windows: Value) -> list[Value]:
        """For each component, u16 lanes with the windows' first sample in the low byte and the second in the high.

        A byte shuffle sorts each 16 bytes by component, and then the registers are transposed:

            R G B R G B . . r g b r g b . .    ->    R R r r   G G g g   B B b b   . . . .
        """
        components = self.form.components
        size, count = self._window.size, self._window.size // 2
        lanes = lang.native_lanes(u8)
        registers = lang.split(windows.view(u8), count)
        if count == 1:
            return [registers[0].view(u16)]
        order = [start + at + side for at in components for start in range(0, 16, size) for side in (0, self._step)]
        indices = u8.x(lanes)((order + [ZERO_INDEX] * (16 - len(order))) * (lanes // 16))
        by_component = [lang.lookup_blocks(register, indices) for register in registers]
        if count == 2:
            halves = [(by_component[0], by_component[1])]
        else:
            a, b, c, d = (register.view(u32) for register in by_component)
            halves = list(zip(lang.interleave_blocks(a, b), lang.interleave_blocks(c, d), strict=True))
        pairs = [pair for lower, upper in halves for pair in lang.interleave_blocks(lower.view(u64), upper.view(u64))]
        return [pair.view(u16) for pair in pairs[: len(components)]]
