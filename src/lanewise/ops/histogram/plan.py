"""Histogram's admission."""

from __future__ import annotations

from collections.abc import Sequence

from lanewise.authoring import InvalidRequest, Plan, TensorSpec, require_count, require_dtype, require_spec
from lanewise.ops.histogram.request import Params, Request

LEVELS = 256


def output_specs(inputs: Sequence[TensorSpec], params: Params) -> list[TensorSpec]:
    require_count("inputs", inputs, ["image"])
    require_dtype("image", inputs[0], ("uint8",))
    shape = inputs[0].shape
    if len(shape) != 4:
        raise InvalidRequest(f"image must have shape [batch, height, width, channels], got {shape}", field="image")
    batch, height, width, channels = shape
    if height * width >= 2**31:
        message = f"image must have fewer than 2**31 pixels, for counts are int32; got {width} by {height}"
        raise InvalidRequest(message, field="image")
    return [TensorSpec((batch, channels, LEVELS), "int32")]


def admit(request: Request) -> Plan[None]:
    (counts,) = output_specs(request.inputs, request.params)
    require_count("outputs", request.outputs, ["counts"])
    require_spec("counts", request.outputs[0], counts)
    return Plan(request, inputs=["image"], outputs=["counts"], facts=None)


def rows_of(image: TensorSpec) -> tuple[int, int, int, int]:
    """The height, width, pitch and pixel stride that visit the same pixels in the longest and densest rows."""
    (_, height, width, _), (_, pitch, pixel_stride, _) = image.shape, image.strides
    if width == 1 or (height > 1 and abs(pitch) < abs(pixel_stride)):
        height, width, pitch, pixel_stride = width, height, pixel_stride, pitch
    if pitch == width * pixel_stride:
        height, width = 1, height * width
    return height, width, pitch, pixel_stride
