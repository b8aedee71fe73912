"""Detect objects with ONNX Runtime's I/O binding, so that the model's input and outputs are allocated once.

    python examples/integrations/onnx_binding.py yolox yolox_nano.onnx street.jpg yard.jpg

Needs ONNX Runtime and OpenCV.
"""

import argparse

import cv2
import onnxruntime
from onnxruntime import OrtValue

import lanewise as lw


class Detector:
    """Its buffers are shared between calls, so make one for each thread."""

    def __init__(self, preset, model, *, runtime=None, **changes):
        options = onnxruntime.SessionOptions()
        if runtime is not None:
            # Otherwise the session's threads spin after each run, on the cores that the runtime needs next.
            options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self.preset = lw.preset(preset, session=self.session, runtime=runtime, **changes)
        self._frame_shape = None

    def __call__(self, frame):
        if frame.shape != self._frame_shape:
            self._bind(frame)
        _, geometry = self.preset.pre(frame, out=self.tensor)
        self.session.run_with_iobinding(self._binding)
        return self.preset.post(self.heads, geometry)

    def _bind(self, frame):
        """One plain run gives arrays of the right shapes, which for some models follow the frame's."""
        self.tensor, _ = self.preset.pre(frame)
        self.heads = self.session.run(self.preset.output_names, {self.preset.input_name: self.tensor})
        self._binding = self.session.io_binding()
        # On the CPU, an OrtValue shares its array's memory.
        self._binding.bind_ortvalue_input(self.preset.input_name, OrtValue.ortvalue_from_numpy(self.tensor))
        for name, head in zip(self.preset.output_names, self.heads, strict=True):
            self._binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(head))
        self._frame_shape = frame.shape


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("preset")
    parser.add_argument("model")
    parser.add_argument("images", nargs="+")
    options = parser.parse_args(arguments)
    with lw.Runtime() as runtime:
        detect = Detector(options.preset, options.model, runtime=runtime, source="bgr")
        for path in options.images:
            if (frame := cv2.imread(path)) is None:
                raise SystemExit(f"cannot read an image from {path}")
            found = detect(frame)
            for class_id, score, box in zip(found.class_id, found.score, found.xyxy, strict=True):
                print(f"{path}: class {class_id}, score {score:.2f}, box {box.round()}")


if __name__ == "__main__":
    main()
