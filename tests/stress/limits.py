"""One step past each stated limit, under a cap on memory and CPU time. Prints each refusal, as JSON."""

import json
import os
import resource
import sys
from pathlib import Path

import numpy as np

import lanewise as lw
from lanewise.ops.boxdecode import PROFILES

SPARE_BYTES, CPU_SECONDS = 768 << 20, 30
GEOMETRY = lw.Geometry.identity(width=64, height=64)


def zeros(*shape, dtype="float32"):
    """A view that takes no memory, so that only a copy would."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def decode(*shape, **keywords):
    lw.BoxDecoder("yolov8", head_layout="nchw", **keywords)([zeros(*shape)], GEOMETRY)


def keypoints(rows, columns, depth):
    lw.KeypointDecoder("superpoint")([zeros(1, 65, rows, columns), zeros(1, depth, rows, columns)])


def crops(count):
    lw.Preprocess(source="gray", width=32768, height=32768).crops(zeros(8, 8, dtype="uint8"), zeros(count, 4))


def load_preset(size):
    with (path := Path(sys.argv[1], "preset.json")).open("wb") as file:
        file.truncate(size)
    lw.Preset.load(path)


def masks(pixels):
    params = {"profile": "yolov8", "task": "segment", "width": 64, "height": 64, "mask_pixels": pixels}
    lw.make_request("boxdecode", [], params=params)


def in_flight(count):
    with lw.Runtime(threads=1) as runtime:
        runtime.prepare(lw.make_request("histogram", [lw.TensorSpec((1, 1, 1, 1), "uint8")]), in_flight=count)


# The limit as the message states it, and a call that passes it by `n`.
ATTEMPTS = {
    "axes": ("6", lambda n: lw.TensorSpec((1,) * (6 + min(n, 1000)), "uint8")),
    "bytes": ("2**48", lambda n: lw.cast(zeros(2**46 + n), "float32")),
    "span": ("2**48", lambda n: lw.TensorSpec((2,), "uint8", (2**48 - 1 + n,))),
    "stated classes": ("1048576", lambda n: lw.BoxDecoder("yolov8", classes=2**20 + n)),
    "classes": ("2**20", lambda n: lw.BoxDecoder("rtdetr")([zeros(1, 2, 2**20 + n), zeros(1, 2, 4)], GEOMETRY)),
    "rows": ("2**24", lambda n: decode(1, 5, 2**24 + n)),
    "rows times classes": ("2**31", lambda n: decode(1, 4 + 2**10, 2**21 + n)),
    "detections": ("4194304", lambda n: decode(1, 5, 9, max_detections=2**22 + n)),
    "candidates": ("4194304", lambda n: decode(1, 5, 9, max_candidates=2**22 + n)),
    "keypoints of a row": ("4096", lambda n: decode(1, 56, 9, task="pose", keypoints=4096 + n)),
    "bins": ("256", lambda n: PROFILES["yolo_dfl"].replace(bins=256 + n)),
    "levels": ("8", lambda n: lw.BoxDecoder("yolox", strides=range(1, 9 + min(n, 1000)))),
    "anchors": ("64", lambda n: lw.BoxDecoder("yolov5_raw", anchors=[[(9, 9)] * (64 + min(n, 1000))] * 3)),
    "mask pixels": (str(2**33), lambda n: masks(2**33 + n)),
    "boxes": ("4194304", lambda n: lw.nms(zeros(2**22 + n, 4), zeros(2**22 + n))),
    "frame": ("32768", lambda n: lw.Preprocess(source="gray", fit="pad")(zeros(32768, 32768 + n, dtype="uint8"))),
    "regions": ("4096", lambda n: crops(4096 + n)),
    "cells": ("4096", lambda n: keypoints(4096 + n, 64, 8)),
    "descriptor": ("4096", lambda n: keypoints(8, 8, 4096 + n)),
    "points": ("1048576", lambda n: lw.KeypointDecoder("xfeat", max_points=2**20 + n)),
    "radius": ("32", lambda n: lw.KeypointDecoder("xfeat", radius=32 + n)),
    "pixels to count": ("2**31", lambda n: lw.histogram(zeros(1, 2**31 - 1 + n, dtype="uint8"))),
    "jobs in flight": ("256", lambda n: in_flight(256 + n)),
    "preset file": ("64 MiB", lambda n: load_preset((64 << 20) + n)),
}
EXCESSES = (1, 2**30)


def outcome(attempt, excess):
    try:
        attempt(excess)
    except Exception as error:
        return [isinstance(error, lw.Error), str(error)]
    return [False, "accepted"]


if __name__ == "__main__":
    used = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    print(json.dumps({name: [outcome(attempt, n) for n in EXCESSES] for name, (_, attempt) in ATTEMPTS.items()}))
