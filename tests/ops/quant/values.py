"""Inputs for Quant and Dequant. They need only NumPy."""

import numpy as np

# A shape, the axis that has the scales, and the order of the axes.
AXES = [
    ((2, 3, 5, 9), 1, (0, 1, 2, 3)),
    ((5, 70), -1, (0, 1)),
    ((7, 9, 3), 2, (0, 1, 2)),
    ((40, 10), 1, (0, 1)),
    ((40, 5), 1, (0, 1)),
    ((7, 9, 3), 0, (2, 0, 1)),
    ((6, 7, 19), 0, (2, 0, 1)),
]
CODES = ["int8", "uint8", "int16", "uint16"]
SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1e-45, -1e-45, 3e38, -3e38])
# Quotients at which the short cut's anchor gives out.
LARGE = np.float32(2**22) * np.float32([0.99, 1, 2, 3, 4, 5.9, 6, 6.1, 7, 12, 1e3, 1e20])


def near_every_step(scale, reach=300):
    """Whole and half multiples of the scale, their neighbours, and values that saturate."""
    with np.errstate(over="ignore"):
        middle = np.concatenate([np.arange(-reach, reach, 0.5, np.float32), LARGE, -LARGE]) * np.float32(scale)
    neighbours = middle.view(np.int32) + np.arange(-9, 10, dtype=np.int32)[:, None]
    return np.concatenate([neighbours.view(np.float32).ravel(), SPECIAL])


def every_code(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)
