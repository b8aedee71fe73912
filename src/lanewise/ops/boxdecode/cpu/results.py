"""Maps an image's detections to the frame and writes them out."""

from __future__ import annotations

from lanewise import lang
from lanewise.lang import Pointer, Value, f32, i32, i64, u8
from lanewise.ops.boxdecode import equations
from lanewise.ops.boxdecode.cpu import masks
from lanewise.ops.boxdecode.cpu.candidates import row_and_class
from lanewise.ops.boxdecode.cpu.rows import Image, Row
from lanewise.ops.boxdecode.scratch import Scratch
from lanewise.ops.nms.rotated import hull, rotated_box

_ELEMENTS = {"class_id": i32, "index": i32, "summary": i32, "mask_window": i32, "mask_pixels": u8}


class Results:
    def __init__(self, image: Image, scratch: Scratch) -> None:
        self.image, self.form, self.scratch = image, image.form, scratch
        names = self.form.outputs
        self.tensors = {name: image.call.output(k, _ELEMENTS.get(name, f32)) for k, name in enumerate(names)}
        self.capacity = self.tensors["score"].shape[1]
        fields = image.constants.placement
        if self.form.has_placement:
            fields = image.call.input(image.constants.placement_port, i32).at(image.number)
        self.placement = equations.Placement.of(*lang.split(fields.load(8), 4))
        self.mask_pixels, self.masks_missing = lang.var(i64, 0), lang.var(i32, 0)

    def _at(self, name: str, *indices: Value) -> Pointer:
        return self.tensors[name].at(self.image.number, *indices)

    def _clipped(self, point: Value) -> Value:
        return lang.select(self.image.constants.clip != 0, self.placement.clipped(point), point)

    def write(self, k: Value, rank: Value) -> None:
        """Make the candidate of this rank detection `k`."""
        space = self.scratch.space
        row, class_id = row_and_class(self.image, space.keys[rank])
        if self.form.has("angle"):
            low, high = self._write_rotated(k, row, rank)
        else:
            low, high = map(self.placement.to_frame, lang.split(space.candidates[rank].corners.load(4), 2))
        self._at("xyxy", k).store(lang.concat(self._clipped(low), self._clipped(high)))
        self._at("score", k)[0] = lang.key_score(space.keys[rank])
        self._at("class_id", k)[0], self._at("index", k)[0] = class_id, row.number.to(i32)
        if self.form.has("keypoints"):
            self._write_keypoints(k, row)
        if self.form.has("prototypes"):
            self._write_mask(k, row, masks.window_of(low, high, self.placement))

    def _write_rotated(self, k: Value, row: Row, rank: Value) -> list[Value]:
        """Returns the corners of its hull."""
        shape = self.scratch.space.shape(rank)
        x, y = self.placement.to_frame(f32.x(2)([shape.x, shape.y]))
        numbers = [x, y, *equations.stretched(shape, row.read("angle", 0), *self.placement.ratio)]
        self._at("rotated", k).store(f32.x(5)(numbers))
        return lang.split(f32.x(4)(list(hull(rotated_box(*numbers)))), 2)

    def _write_keypoints(self, k: Value, row: Row) -> None:
        rule = self.form.keypoint_score
        with lang.loop(self.image.constants.keypoints) as point:
            first = point * (2 if rule == "absent" else 3)
            self._at("keypoints", k, point).store(self._clipped(self.placement.to_frame(row.keypoint(first))))
            if rule != "absent":
                score = row.read("keypoints", first + 2)
                self._at("keypoint_score", k, point)[0] = lang.sigmoid(score) if rule == "logit" else score

    def _write_mask(self, k: Value, row: Row, window: Value) -> None:
        self._at("mask_window", k).store(window)
        size = (window[2] - window[0]).to(i64) * (window[3] - window[1]).to(i64)
        room = self.tensors["mask_pixels"].shape[1] - self.mask_pixels.value
        self.masks_missing.value += ((self.masks_missing.value > 0) | (size > room)).to(i32)
        with lang.when((self.masks_missing.value == 0) & (size > 0)):
            masks.draw(row, self.scratch, self.placement, window, self._at("mask_pixels", self.mask_pixels.value))
            self.mask_pixels.value += size

    def finish(self, count: Value, truncated: Value) -> None:
        """Write the summary and zero the unused capacity."""
        numbers = [count, truncated, self.scratch.tally.dropped, self.masks_missing.value]
        self._at("summary").store(i32.x(4)([number.to(i32) for number in numbers]))
        for name, tensor in self.tensors.items():
            if name != "summary":
                used = self.mask_pixels.value if name == "mask_pixels" else count
                lang.zero_bytes(self._at(name, used), (tensor.shape[1] - used) * tensor.strides[1])
