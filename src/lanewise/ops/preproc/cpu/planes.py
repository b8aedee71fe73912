"""A frame's planes, a register of samples at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from lanewise import lang
from lanewise.authoring import Call
from lanewise.lang import Pointer, Value, i32, i64, u8
from lanewise.ops.preproc.reading import Form, row_start
from lanewise.ops.preproc.scratch import MARGIN


class Samples(NamedTuple):
    """One component's samples, where they lie in the loaded bytes. LLVM does not always merge two shuffles into one."""

    loaded: Value
    places: Sequence[int]

    def packed(self) -> Value:
        return lang.shuffle(self.loaded, self.places)

    def widened(self, chosen: Sequence[int]) -> Value:
        """Some of the samples, as i32."""
        return lang.shuffle(self.loaded, [at for k in chosen for at in (self.places[k], None, None, None)]).view(i32)


class PlaneRows:
    """One plane of one image, while the kernel is traced."""

    def __init__(self, call: Call, form: Form, address: Any, image: Value) -> None:
        self.form = form
        self._address = address
        self._image = image
        self._tensor = call.input(address.port, u8).data

    def sample(self, x: Value, y: Value) -> Pointer:
        """The sample of the frame's pixel (x, y)."""
        start = row_start(self._address, self.form, self._image, y)
        return self._tensor.offset(start + (x >> self.form.shift_x) * self._address.stride)

    def holds(self, start: Pointer, size: Value) -> Value:
        """Whether so many bytes lie between the tensor's two ends. Row padding may be among them."""
        offset = (start.address - self._tensor.address).to(i64)
        inside: Value = (offset >= self._address.low) & (offset + size <= self._address.high)
        return inside

    def copy(self, destination: Pointer, first: Pointer, count: Value) -> None:
        """Copy the bytes of one or more samples, and none beyond them."""
        step = self.form.step
        lowest = (count - 1) * min(step, 0)
        size = (count - 1) * abs(step) + max(self.form.components) + 1
        lang.copy_bytes(destination + lowest, first + lowest, size)

    def readable(self, x: Value, y: Value, pixels: Value, spare: Pointer) -> Pointer:
        """The samples of `pixels` pixels from (x, y), where `load` may overrun them; if need be, a copy in `spare`."""
        step, first = self.form.step, self.sample(x, y)
        count = (pixels - 1 >> self.form.shift_x) + 1
        if not step:
            stride = self._address.stride
            with lang.loop(count) as k:
                spare[k] = first.offset(k * stride)[0]
            return spare
        size = count * abs(step) + MARGIN
        before = size if step < 0 else i64(0)
        found = lang.var(first)
        with lang.when(~self.holds(first - before, size + abs(step)), likely=False):
            found.value = spare + before
            self.copy(found.value, first, count)
        samples: Pointer = found.value
        return samples

    def load(self, samples: Pointer, x: Value, pixels: int) -> list[Samples]:
        """Each component's samples for `pixels` pixels, from pixel x of what `readable` gave."""
        step, count = self.form.step or 1, pixels >> self.form.shift_x
        lowest = (count - 1) * min(step, 0)
        loaded = (samples + ((x >> self.form.shift_x) * step + lowest)).load(count * abs(step))
        places = [k * step - lowest for k in range(count)]
        return [Samples(loaded, [place + at for place in places]) for at in self.form.components]
