"""Source rows as a resampler reads them: in the model's colours, with `pad` outside the frame, and safe to overrun."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from lanewise import lang
from lanewise.authoring import Call
from lanewise.lang import Pointer, Ptr, Value, i32, i64, u8
from lanewise.stages.pixels.cpu import picking
from lanewise.stages.pixels.cpu.conversion import converted
from lanewise.stages.pixels.cpu.planes import ListedRows, PlaneRows, Samples, TurnedRows, strips_bytes
from lanewise.stages.pixels.cpu.rows import MARGIN, Picture, Room, Scratch, block_lanes, round_up
from lanewise.stages.pixels.items import Item
from lanewise.stages.pixels.planes import PlaneAddress

if TYPE_CHECKING:
    from lanewise.stages.pixels.sources import Source

WIDEST_WINDOW = 128


class RowLayout(NamedTuple):
    """Channel c of pixel x lies at `x * step + components[c] + c * plane_bytes`.

    packed, as in the frame    B G R B G R ...                   step 3, components (2, 1, 0)
    planar, once converted     R R ... | G G ... | B B ...       step 1, components (0, 0, 0)
    """

    step: int
    components: tuple[int, ...]
    plane_bytes: Value
    """0 where the channels are packed, which they are unless `step` is 1."""


def scratch_parts(source: Source, room: Room) -> dict[str, Any]:
    planes = len(source.forms)
    is_turned = any(form.row_step for form in source.forms)
    picks = picking.scratch_parts(room) if _can_pick(source) else {}
    return picks | {
        # Two rows that cannot be read where they lie.
        "staged": 2 * room.source_row_bytes,
        # A row of each plane, for those that a vector could overrun.
        "spares": planes * _spare_bytes(room),
        "strips": planes * strips_bytes(room.frame_width) if is_turned else 0,
    }


def _can_pick(source: Source) -> bool:
    is_yuv = source.conversion in ("yuv_to_rgb", "yuv_to_bgr")
    return is_yuv and not source.is_deep and all(form.step > 0 for form in source.forms)


def _spare_bytes(room: Room) -> Any:
    return round_up(4 * room.frame_width + 8 * MARGIN, 64)


class SourceRows:
    """The rows of one picture's region, from column `first` for `columns` pixels, which may pass its right edge."""

    def __init__(
        self, source: Source, call: Call, item: Item, picture: Picture, scratch: Scratch, first: Value, columns: Value
    ) -> None:
        first, columns = first.to(i64), columns.to(i64)
        form = source.forms[0]
        self.is_padded = source.is_padded
        self.can_pick = _can_pick(source)
        self._source = source
        self._picture = picture
        self._scratch = scratch
        self._frame_width = item.record.frame_width.to(i64)
        self._frame_height = item.record.frame_height.to(i64)
        self._planes = [self._plane(call, item, number) for number in range(len(source.forms))]
        self._x = picture.source_x + first
        self._count = lang.minimum(columns, picture.columns.source.to(i64) - first)
        # The columns from `_enters` up to `_leaves` are inside the frame.
        self._enters, self._leaves = i64(0), self._count
        if self.is_padded:
            self._enters = lang.clamp(-self._x, 0, self._count)
            self._leaves = lang.clamp(self._frame_width - self._x, self._enters, self._count)
        is_unchanged = source.conversion == "none" and not source.gray_weights
        direct_steps = (1,) if source.channels == 1 else (3, 4)
        self._is_direct = is_unchanged and len(source.forms) == 1 and form.step in direct_steps
        """Whether a resampler can read the frame's own rows."""
        if self._is_direct:
            self.layout = RowLayout(form.step, form.components, i64(0))
        else:
            self.layout = RowLayout(1, (0,) * source.channels, round_up(columns + MARGIN, 64))
        self.size = columns * self.layout.step + (source.channels - 1) * self.layout.plane_bytes
        """The bytes of a row. `WIDEST_WINDOW` more can be read."""
        self._buffers = [scratch.piece("staged", k, scratch.room.source_row_bytes).offset(MARGIN) for k in (0, 1)]
        self._spares = [
            scratch.piece("spares", k, _spare_bytes(scratch.room)).offset(MARGIN) for k in range(len(self._planes))
        ]
        self._picker: picking.Picker | None = None
        self._stage_row = lang.function(self._stage)

    def _plane(self, call: Call, item: Item, number: int) -> PlaneRows:
        source = self._source
        address = PlaneAddress(call, item, source.forms[number], source.planes[number])
        if source.lists_rows:
            return ListedRows(address)
        if address.form.row_step:
            strips = self._scratch.piece("strips", number, strips_bytes(self._frame_width))
            return TurnedRows(address, strips, self._frame_width)
        return PlaneRows(address)

    @property
    def distinct_rows(self) -> tuple[Value, Value]:
        """The first and last i32 row of a region that need reading. Those beyond either are all `pad`, as it is."""
        last = self._picture.rows.source.to(i64) - 1
        above_frame = lang.clamp(-1 - self._picture.source_y, 0, last)
        below_frame = lang.clamp(self._frame_height - self._picture.source_y, 0, last)
        return above_frame.to(i32), below_frame.to(i32)

    def keep_only(self, samples: Value, columns: picking.Columns) -> Value:
        """Asks for rows of just these columns, at most two for each of the canvas's. Returns whether they will be.

        They will if that saves converting the others. Call it only if `can_pick`, and before any row is read.
        """
        odd = (self._x & 1).to(i32)
        last = self._count.to(i32) - 1
        self._picker = picking.Picker(
            self._source.forms, self._scratch, samples, lambda places: lang.minimum(columns(places), last) + odd
        )
        is_picked = lang.var(lang.boolean, False)
        # A picked sample costs more, since it does not share its chroma.
        saves_work = 9 * samples <= 4 * self._count
        with lang.when(saves_work & (self._enters == 0) & (self._leaves == self._count)):
            is_picked.value = self._picker.tabulate()
        picked: Value = is_picked.value
        self._is_picked = picked
        return picked

    def row(self, y: Value, buffer: int = 0) -> Pointer:
        """Row y of the region. If it must be staged, it lasts until the next use of that buffer, 0 or 1."""
        return self.row_in(y, self._buffers[buffer])

    def is_staged(self, row: Pointer, buffer: int) -> Value:
        """Whether `row` gave this buffer."""
        staged: Value = row.address == self._buffers[buffer].address
        return staged

    def row_in(self, y: Value, staged: Pointer) -> Pointer:
        """Row y of the region: where it lies, or else at `staged`, which has room for `size` and a `MARGIN` around."""
        y = self._picture.source_y + y
        if not self._is_direct:
            self._stage_row(y, staged)
            return staged
        plane = self._planes[0]
        found = lang.var(Ptr[u8])
        found.value = plane.sample(self._x, y)
        is_usable = plane.holds(found.value, self.size + WIDEST_WINDOW, y)
        if self.is_padded:
            is_usable &= self._is_in_frame(y) & (self._enters == 0) & (self._leaves == self._count)
        with lang.when(~is_usable, likely=False):
            self._stage_row(y, staged)
            found.value = staged
        row: Pointer = found.value
        return row

    @property
    def is_direct(self) -> bool:
        return self._is_direct

    def address_in_frame(self, y: Value) -> Pointer:
        """Where row y lies if `is_direct`, for a prefetch."""
        return self._planes[0].sample(self._x, self._picture.source_y + y)

    def prefetcher(self, y: Value) -> Callable[[Value], None]:
        """Starts to fetch the k-th part of row y. A processor cannot guess where the next row begins."""
        part = 8 * block_lanes()
        rows = []
        for plane in self._planes:
            start = plane.sample(self._x, self._picture.source_y + y.to(i64))
            rows.append((start, (self._count >> plane.form.shift_x) * max(plane.form.step, 0)))

        def prefetch(k: Value) -> None:
            for start, size in rows:
                (start + lang.minimum(part * k, size - part)).prefetch(part)

        return prefetch

    def _is_in_frame(self, y: Value) -> Value:
        inside: Value = (y >= 0) & (y < self._frame_height)
        return inside

    def _stage(self, y: Value, staged: Pointer) -> None:
        enters, leaves = self._enters, self._leaves
        if self.is_padded:
            leaves = lang.select(self._is_in_frame(y), leaves, enters)
        with lang.when(enters < leaves):
            if self._is_direct:
                plane = self._planes[0]
                plane.copy(staged + enters * self.layout.step, plane.sample(self._x + enters, y), leaves - enters)
            else:
                # Two pixels share their chroma, so start on an even one.
                start = (self._x + enters) & ~max(form.shift_x for form in self._source.forms)
                self._convert(start, y, self._x + leaves - start, staged + (start - self._x))
        if self.is_padded:
            self._pad(staged, i64(0), enters)
            self._pad(staged, leaves, self._count)

    def _convert(self, start: Value, y: Value, pixels: Value, staged: Pointer) -> None:
        lanes = lang.native_lanes(u8)
        rows = [
            plane.readable(start, y, pixels, spare) for plane, spare in zip(self._planes, self._spares, strict=True)
        ]
        if self._source.is_deep:
            self._convert_deep(rows, pixels, staged)
            return

        def store(components: Sequence[Samples], place: Pointer) -> None:
            for channel, levels in enumerate(converted(self._source, components)):
                (place + channel * self.layout.plane_bytes).store(levels)

        if self._picker:
            with lang.when(self._is_picked), lang.loop(self._picker.registers) as register:
                store(self._picker.load(rows, register), staged + (self._x - start + register * lanes))
            pixels = lang.select(self._is_picked, 0, pixels)
        with lang.loop(0, pixels, lanes) as x:
            components = []
            for plane, row in zip(self._planes, rows, strict=True):
                components += plane.load(row, x, lanes)
            store(components, staged + x)

    def _convert_deep(self, rows: Sequence[Pointer], pixels: Value, staged: Pointer) -> None:
        lanes = lang.native_lanes(i32)
        with lang.loop(0, pixels, lanes) as x:
            samples = []
            for plane, row in zip(self._planes, rows, strict=True):
                samples += [component.deep(plane.form.shift_x) for component in plane.load(row, x, lanes)]
            for channel, levels in enumerate(self._source.levels(samples)):
                (staged + (x + channel * self.layout.plane_bytes)).store(levels.to(u8))

    def _pad(self, staged: Pointer, start: Value, stop: Value) -> None:
        step, components, plane_bytes = self.layout
        with lang.loop(start, stop) as x:
            for channel, at in enumerate(components):
                staged[x * step + at + channel * plane_bytes] = self._source.pad[channel].to(u8)


OpenRows = Callable[[Value, Value], SourceRows]
"""Takes the first source column that a resampler reads, and how many it reads."""
