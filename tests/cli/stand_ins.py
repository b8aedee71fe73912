"""Files for the commands: a photo, and a detector that always finds the same two objects."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.vision.stand_in_models import constant_model

SIDE = 64


def save_photo(path, width=128, height=128, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (width, height), (40, 40, 40)).save(path, **options)


def save_detector(path="model.onnx", classes=3, extra=(), outputs=None, batch=1, **model):
    """A YOLOv8 head: class 1 at 8, 24, 24, 40 and class 0 at 40, 40, 56, 56. `extra` follows the classes."""
    head = np.zeros((batch, 4 + classes + len(extra), 84), np.float32)
    head[:, [0, 1, 2, 3, 5], 7] = 16, 32, 16, 16, 0.875
    head[:, [0, 1, 2, 3, 4], 9] = 48, 48, 16, 16, 0.5
    head[:, 4 + classes :] = np.float32(extra)[:, None]
    Path(path).write_bytes(constant_model([batch, 3, SIDE, SIDE], {"output0": head, **(outputs or {})}, **model))
