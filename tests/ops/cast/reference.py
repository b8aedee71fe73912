"""Cast by NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np


def cast(x, dtype, saturate=False):
    with np.errstate(all="ignore"):
        value = x.astype(np.float32)
        if saturate:
            largest = np.float32(ml_dtypes.finfo(dtype).max)
            value = np.clip(value, -largest, largest)
        return value.astype(dtype)
