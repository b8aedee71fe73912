"""Hand detections to `supervision`, and draw them with its annotators.

    python examples/integrations/supervision_drawing.py yolox yolox_nano.onnx street.jpg drawn.jpg

Needs supervision, ONNX Runtime and OpenCV.
"""

import argparse

import cv2
import onnxruntime
import supervision as sv

import lanewise as lw


def as_detections(found):
    """The boxes, scores and classes are shared. Masks are spread to the frame's size, which supervision expects."""
    masks = None if found.masks is None else found.masks.dense()
    return sv.Detections(xyxy=found.xyxy, confidence=found.score, class_id=found.class_id, mask=masks)


def draw(frame, found):
    detections, picture = as_detections(found), frame.copy()
    labels = [f"{class_id}: {score:.2f}" for class_id, score in zip(found.class_id, found.score, strict=True)]
    picture = sv.MaskAnnotator().annotate(picture, detections)
    picture = sv.BoxAnnotator().annotate(picture, detections)
    picture = sv.LabelAnnotator().annotate(picture, detections, labels)
    if found.keypoints is not None:
        picture = sv.VertexAnnotator().annotate(picture, sv.KeyPoints(xy=found.keypoints, class_id=found.class_id))
    return picture


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("preset", "model", "image", "drawn"):
        parser.add_argument(name)
    options = parser.parse_args(arguments)
    if (frame := cv2.imread(options.image)) is None:
        raise SystemExit(f"cannot read an image from {options.image}")
    session = onnxruntime.InferenceSession(options.model, providers=["CPUExecutionProvider"])
    preset = lw.preset(options.preset, session=session, source="bgr")
    tensor, geometry = preset.pre(frame)
    found = preset.post(session.run(preset.output_names, {preset.input_name: tensor}), geometry)
    if not cv2.imwrite(options.drawn, draw(frame, found)):
        raise SystemExit(f"cannot write {options.drawn}")


if __name__ == "__main__":
    main()
