"""How the kernel reads a frame's planes: the part that shapes its code, and the part that it learns at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from lanewise import lang
from lanewise.authoring import Call, TensorSpec
from lanewise.lang import Pointer, Value, i32, i64, u8
from lanewise.ops.preproc.frames import YUV_SOURCES, Frame, Plane
from lanewise.ops.preproc.request import Params
from lanewise.ops.preproc.scratch import MARGIN

# `low` and `high` are the extent of the plane's tensor.
Address = lang.Record(
    port=i64, offset=i64, image_stride=i64, row_pair_stride=i64, odd_row_offset=i64, stride=i64, low=i64, high=i64
)


class Form(NamedTuple):
    """A plane, as far as the code depends on it."""

    step: int
    """Bytes from one sample to the next, from -4 to 4; or 0 for any other stride, which is read a sample at a time."""
    components: tuple[int, ...]
    """Where they lie within the sample's bytes."""
    shift_x: int
    shift_y: int


class Reading(NamedTuple):
    """How the planes' components, end to end, become the channels that are resized."""

    forms: tuple[Form, ...]
    conversion: Literal["none", "rgb_to_gray", "yuv_to_rgb", "yuv_to_bgr"]

    @property
    def channels(self) -> int:
        return 1 if self.conversion == "rgb_to_gray" else sum(len(form.components) for form in self.forms)

    @property
    def is_direct(self) -> bool:
        """Whether the resize can read the frame's own rows."""
        return self.conversion == "none" and len(self.forms) == 1 and self.forms[0].step in self._direct_steps

    @property
    def _direct_steps(self) -> tuple[int, ...]:
        return (1,) if self.channels == 1 else (3, 4)


def describe(
    frame: Frame, params: Params, specs: Sequence[TensorSpec], *, may_leave_frame: bool
) -> tuple[Reading, list[bytes]]:
    """The reading, and a packed `Address` for each of its forms."""
    planes, conversion = list(frame.planes), "none"
    if params.source == "gray":
        # One resized channel serves all three, unless it can blend with a pad that differs between them.
        planes *= 3 if may_leave_frame and len(set(params.pad_levels)) > 1 else 1
    elif params.source in YUV_SOURCES:
        planes, conversion = (planes[:1], "none") if params.color == "gray" else (planes, f"yuv_to_{params.color}")
    elif params.color == "gray":
        conversion = "rgb_to_gray"
    elif params.color == "bgr":
        planes = [planes[0]._replace(components=planes[0].components[::-1])]
    forms, addresses = [], []
    for plane in (part for whole in planes for part in _readable_parts(whole)):
        first, stride = min(plane.components), plane.sample_stride
        components = tuple([component - first for component in plane.components])
        forms.append(Form(stride if abs(stride) <= 4 else 0, components, plane.shift_x, plane.shift_y))
        rows = plane.image_stride, plane.row_pair_stride, plane.odd_row_offset
        addresses.append(
            Address.layout.pack(plane.port, plane.offset + first, *rows, stride, *specs[plane.port].extent)
        )
    return Reading(tuple(forms), conversion), addresses  # type: ignore[arg-type]


def _readable_parts(plane: Plane) -> list[Plane]:
    """The plane, or if a vector load cannot fetch its components together, a plane for each."""
    if max(plane.components) - min(plane.components) < abs(plane.sample_stride) <= 4:
        return [plane]
    return [plane._replace(components=(component,)) for component in plane.components]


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
        address, row = self._address, y >> self.form.shift_y
        start = address.offset + self._image * address.image_stride
        start += (row >> 1) * address.row_pair_stride + (row & 1) * address.odd_row_offset
        return self._tensor.offset(start + (x >> self.form.shift_x) * address.stride)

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
