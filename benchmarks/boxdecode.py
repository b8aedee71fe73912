"""`lw.BoxDecoder` on every profile and head dtype, beside a NumPy and OpenCV recipe for the same job."""

import numpy as np

import lanewise as lw
from benchmarks.detectors import torch_recipes
from benchmarks.detectors.recipes import IOU, SCORE, Recipe
from benchmarks.detectors.scenes import SIDES, Scene
from benchmarks.harness import Race, case, gpu
from benchmarks.harness.inputs import aligned
from lanewise.ops import boxdecode
from lanewise.ops.boxdecode import PROFILES

CLASSES = {"ssd": 20, "efficientdet": 90, "detr": 91}
# The outputs that every decoder has to read in full. Heads with objectness have no such simple floor.
SCANNED = {
    "yolov8": lambda outputs, classes: [outputs[0].reshape(-1)[: 8400 * classes]],
    **dict.fromkeys(("yolo_dfl", "yolo_ltrb", "efficientdet"), lambda outputs, _: outputs[1::2]),
    **dict.fromkeys(("ssd", "detr", "rtdetr", "centernet"), lambda outputs, _: outputs[:1]),
}


def stored(output, dtype):
    """An aligned copy in `dtype`, with its scale and zero point."""
    quant = None
    if "int" in dtype:
        limits, low = np.iinfo(dtype), min(output.min(), 0)
        scale = np.float32((max(output.max(), 0) - low) / 255)
        quant = scale, round(limits.min - low / scale)
        output = (np.rint(output / scale) + quant[1]).clip(limits.min, limits.max)
    copy = aligned(output.shape, dtype)
    copy[...] = output
    return copy, quant


@case("boxdecode/yolov8-pose", "yolov8", task="pose", classes=1)
@case("boxdecode/yolov8-segment", "yolov8", task="segment")
@case("boxdecode/yolov8-obb", "yolov8", task="obb", classes=15)
@case("boxdecode/yolov8-1-class", "yolov8", classes=1)
@case("boxdecode/yolov8-crowded", "yolov8", objects=200)
@case("boxdecode/yolov8-nhwc", "yolov8", channels_last=True)
@case("boxdecode/yolov8-float16", "yolov8", dtype="float16")
@case("boxdecode/yolov8-bfloat16", "yolov8", dtype="bfloat16")
@case("boxdecode/yolov8-int8", "yolov8", dtype="int8")
@case("boxdecode/yolov8-uint8", "yolov8", dtype="uint8")
@case("boxdecode/yolo_dfl-int8", "yolo_dfl", dtype="int8")
@case("boxdecode/yolo_dfl-int8-nhwc", "yolo_dfl", dtype="int8", channels_last=True)
def decode(profile, task="detect", classes=None, objects=20, dtype="float32", channels_last=False):
    side, classes = SIDES.get(profile, 640), classes or CLASSES.get(profile, 80)
    numbers = getattr(Scene(side, classes, objects, task), profile)()
    # One scale cannot serve pixels and probabilities, so quantised exports normalise their boxes.
    normalized = profile == "yolov8" and "int" in dtype
    if normalized:
        numbers[0][:4] /= side
    outputs, quant = zip(*(stored(np.moveaxis(x, 0, -1) if channels_last else x, dtype) for x in numbers), strict=True)
    quant = quant if quant[0] else None
    recipe = getattr(Recipe(outputs, side, task, quant, channels_last), profile)()
    post = lw.BoxDecoder(
        profile,
        task=task,
        score=SCORE,
        iou=IOU,
        clip=False,
        head_quant=quant,
        head_layout="nhwc" if channels_last else None,
        normalized=normalized or None,
        priors="ssd300" if profile == "ssd" else None,
    )
    batch, geometry = [output[None] for output in outputs], lw.Geometry.identity(width=side, height=side)

    def verify(found):
        xyxy, scores, *rest = recipe()
        assert len(found) > 0
        np.testing.assert_allclose(found.score, scores, rtol=1e-5)
        if xyxy is not None:
            np.testing.assert_allclose(found.xyxy, xyxy, atol=1e-2)
        if found.keypoints is not None:
            np.testing.assert_allclose(found.keypoints, rest[0][..., :2], atol=1e-2)
        for ours, theirs in zip(found.masks, rest[0], strict=True) if found.masks else ():
            assert (ours == theirs).mean() > 0.999

    return Race(
        ours=lambda: post(batch, geometry),
        peers={"numpy+opencv": recipe},
        verify=verify,
        read=sum(part.nbytes for part in SCANNED[profile](outputs, classes)) if profile in SCANNED else 0,
    )


for name in PROFILES:
    case(f"boxdecode/{name}", name)(decode)


@case("cuda/boxdecode/yolox", "yolox")
@case("cuda/boxdecode/yolov8-batch-16", "yolov8", batch=16)
@case("cuda/boxdecode/yolov8-crowded", "yolov8", objects=200)
@case("cuda/boxdecode/yolov8-float16", "yolov8", dtype="float16")
@case("cuda/boxdecode/yolov8-segment", "yolov8", task="segment")
@case("cuda/boxdecode/yolov8", "yolov8")
@case("cuda/boxdecode/yolo_dfl", "yolo_dfl")
@case("cuda/boxdecode/rtdetr", "rtdetr")
def decode_on_gpu(profile, task="detect", objects=20, dtype="float32", batch=1):
    gpu.runtime()
    inputs = [np.stack([output] * batch).astype(dtype) for output in getattr(Scene(640, 80, objects, task), profile)()]
    specs = [lw.TensorSpec.of(array) for array in inputs]
    params = boxdecode.Params(profile=profile, task=task, width=640, height=640, score=SCORE, iou=IOU, clip=False)
    request = boxdecode.Request(specs, boxdecode.output_specs(specs, params), params)
    return gpu.race(request, inputs, getattr(torch_recipes, profile))
