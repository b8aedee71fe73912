"""Picks the samples that a filter reads from the rows of a YUV frame, so that only those are converted.

    luma      0 1 2 3 4 5 6 7 8 9 ...        a shrink by 4.5 reads columns 1, 2, 6, 7, ...
    picked    1 2 6 7 ...

The lanes that one look-up can fill find their samples in a few consecutive windows of the row. They are looked up in
turns, and each turn's mask leaves the lanes of the others alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lanewise import lang
from lanewise.lang import Pointer, Value, i8, i32, i64, u8, u32
from lanewise.stages.pixels.cpu.planes import Samples
from lanewise.stages.pixels.cpu.rows import ZERO_INDEX, Room, Scratch, round_up
from lanewise.stages.pixels.planes import Form

Columns = Callable[[Value], Value]
"""From a vector of i32 places in the picked row, to their columns in the source's row. They never fall."""

_MOST_TURNS = 8
_COMPONENTS = 3


def scratch_parts(room: Room) -> dict[str, Any]:
    """For two samples for each column."""
    masks = _COMPONENTS * _MOST_TURNS * round_up(2 * room.columns, 64)
    return {"pick_masks": masks, "pick_offsets": masks // 4}


def _window() -> tuple[int, int]:
    """Its bytes, and the lanes that it serves. Look-ups reach across two 64-byte registers, or else 16 bytes."""
    return (128, 64) if lang.native_lanes(u8) == 64 else (16, 16)


class Picker:
    def __init__(self, forms: Sequence[Form], scratch: Scratch, samples: Value, columns: Columns) -> None:
        lanes = lang.native_lanes(u8)
        self.registers = lang.ceil_div(samples, lanes)
        self._forms = forms
        self._parts = lanes // _window()[1]
        self._masks = scratch.part("pick_masks", u8.x(lanes))
        self._offsets = scratch.part("pick_offsets", u32)
        self._turns = lang.local(i64, len(forms))
        self._samples = samples
        self._columns = columns

    def tabulate(self) -> Value:
        """Returns whether it could: the windows of a very strong shrink are too many."""
        size, served = _window()
        lanes = lang.native_lanes(u8)
        last = self._samples.to(i32) - 1

        def windows(register: Value) -> list[tuple[Value, ...]]:
            """For each plane, the i32 offset of each lane's sample, and that of its first window."""
            columns = self._columns(lang.minimum(lang.iota(i32.x(lanes)) + (register * lanes).to(i32), last))
            leaders = lang.shuffle(columns, [lane - lane % served for lane in range(lanes)])
            return [tuple((each >> form.shift_x) * form.step for each in (columns, leaders)) for form in self._forms]

        spans = [lang.var(i32.x(lanes)) for _ in self._forms]
        with lang.loop(self.registers) as register:
            for span, (places, first) in zip(spans, windows(register), strict=True):
                span.value = lang.maximum(span.value, places - first)
        fits: Value = lang.boolean(True)
        for plane, (span, form) in enumerate(zip(spans, self._forms, strict=True)):
            self._turns[plane] = (lang.reduce(lang.maximum, span.value) + max(form.components)).to(i64) // size + 1
            fits &= self._turns[plane] <= _MOST_TURNS
        with lang.when(fits), lang.loop(self.registers) as register:
            entry = lang.var(register * self._entries())
            for plane, (form, (places, first)) in enumerate(zip(self._forms, windows(register), strict=True)):
                # A window that holds no sample moves back, so that it ends near the row.
                farthest = lang.reduce(lang.maximum, places) + form.step
                with lang.loop(self._turns[plane]) as turn:
                    start = first + (turn * size).to(i32)
                    (self._offsets + entry.value * self._parts).store(lang.minimum(start[::served], farthest).to(u32))
                    for component in form.components:
                        within = (places + component - start).view(u32)
                        self._masks[entry.value] = lang.select(within < size, within, ZERO_INDEX).to(u8)
                        entry.value += 1
        return fits

    def _entries(self) -> Value:
        """The masks of one register."""
        entries: Value = sum(
            (self._turns[plane] * len(form.components) for plane, form in enumerate(self._forms)), i64(0)
        )
        return entries

    def load(self, rows: Sequence[Pointer], register: Value) -> list[Samples]:
        """Each component of a register of picked samples, from a row of each plane."""
        size, _ = _window()
        lanes = lang.native_lanes(u8)
        entry = lang.var(register * self._entries())
        components = []
        for plane, (form, row) in enumerate(zip(self._forms, rows, strict=True)):
            found = [lang.var(u8.x(lanes)) for _ in form.components]
            with lang.loop(self._turns[plane]):
                offsets = self._offsets + entry.value * self._parts
                table = lang.concat(*((row + offsets[part]).load(size) for part in range(self._parts)))
                for samples in found:
                    mask = self._masks[entry.value]
                    if size == 16:
                        samples.value |= lang.lookup_blocks(table, mask)
                    else:
                        samples.value = lang.select(mask.view(i8) < 0, samples.value, lang.lookup(table, mask))
                    entry.value += 1
            components += [Samples(samples.value, range(lanes)) for samples in found]
        return components
