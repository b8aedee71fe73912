"""Random boxes."""

import numpy as np


def scene(count, *, field=600, seed=0):
    rng = np.random.default_rng(seed)
    corner = rng.random((count, 2)) * field - field / 3
    boxes = np.hstack([corner, corner + 20 + rng.random((count, 2)) * 100]).astype(np.float32)
    return boxes, rng.standard_normal(count).astype(np.float32), rng.integers(-1, 3, count, np.int32)


def rotated_scene(count, field):
    rng = np.random.default_rng(1)
    columns = rng.random((count, 2)) * field, 10 + rng.random((count, 2)) * 60, rng.uniform(-7, 7, (count, 1))
    return np.hstack(columns).astype(np.float32), rng.random(count, np.float32)
