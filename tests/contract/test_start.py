import subprocess
import sys

SCRIPT = """
import sys
import numpy as np
import lanewise as lw

tensor, geometry = lw.Preprocess(source="bgr", width=32, height=32)(np.zeros((9, 9, 3), np.uint8))
lw.BoxDecoder("yolov8")([np.zeros((1, 84, 21), np.float32)], geometry)
assert "ml_dtypes" not in sys.modules
assert lw.cast(tensor, "bfloat16").dtype.name == "bfloat16"

import ml_dtypes

assert lw.TensorSpec.of(np.zeros(2, ml_dtypes.float8_e5m2)).dtype == "float8_e5m2"
assert lw.TensorSpec((), ml_dtypes.float8_e4m3fn).dtype == "float8_e4m3fn"
"""


def test_ml_dtypes_is_imported_only_when_one_of_its_types_is_used():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
