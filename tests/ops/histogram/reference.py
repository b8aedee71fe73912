"""Histogram in NumPy."""

import numpy as np


def histogram(image):
    counts = [[np.bincount(one[..., c].ravel(), minlength=256) for c in range(one.shape[2])] for one in image]
    return np.int32(counts).reshape(len(image), image.shape[3], 256)
