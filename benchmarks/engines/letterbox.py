"""A frame to a letterboxed RGB float32 tensor of values from 0 to 1. Each function returns the call to time."""

from functools import partial

import numpy as np

from benchmarks.harness import optional

kornia_rs, ncnn, openvino = optional("kornia_rs"), optional("ncnn"), optional("openvino")


def _placed(frame, side):
    """The scaled width and height, and the padding above, below, to the left and to the right."""
    height, width, _ = frame.shape
    w, h = (round(length * min(side / width, side / height)) for length in (width, height))
    top, left = (side - h) // 2, (side - w) // 2
    return w, h, (top, side - h - top, left, side - w - left)


def with_kornia(frame, source, width, height, side):
    fused = kornia_rs.Preprocessor(mode="letterbox", format=source, pad_value=114)
    return partial(fused.run, frame.reshape(-1), width, height, side, side)


def with_ncnn(frame, side):
    w, h, borders = _placed(frame, side)
    pool, options = ncnn.UnlockedPoolAllocator(), ncnn.Option()
    options.num_threads, options.blob_allocator = 1, pool
    to_rgb, constant = ncnn.Mat.PixelType.PIXEL_BGR2RGB, ncnn.BorderType.BORDER_CONSTANT

    def recipe():
        small = ncnn.Mat.from_pixels_resize(frame, to_rgb, frame.shape[1], frame.shape[0], w, h, pool)
        padded = ncnn.copy_make_border(small, *borders, constant, 114.0, options)
        padded.substract_mean_normalize([], [1 / 255] * 3)
        # The tensor must go back to the pool before the pool can be freed, so it is not returned.
        return padded[3 * side * side // 2]

    return recipe


def with_openvino(frame, side):
    from openvino import opset13, preprocess

    w, h, (top, bottom, left, right) = _placed(frame, side)
    tensor = opset13.parameter([1, 3, side, side], np.float32)
    builder = preprocess.PrePostProcessor(openvino.Model([opset13.result(tensor)], [tensor]))
    given = builder.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    given.set_shape([1, *frame.shape]).set_color_format(preprocess.ColorFormat.BGR)
    builder.input().model().set_layout(openvino.Layout("NCHW"))
    steps = builder.input().preprocess().resize(preprocess.ResizeAlgorithm.RESIZE_LINEAR, h, w)
    steps.convert_color(preprocess.ColorFormat.RGB).convert_element_type(openvino.Type.f32)
    steps.pad([0, top, left, 0], [0, bottom, right, 0], 114, preprocess.PaddingMode.CONSTANT)
    steps.scale(255.0)
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(builder.build(), "CPU", settings).create_infer_request()
    return partial(request.infer, frame[None], share_inputs=True, share_outputs=True)
