"""Maps and geometries for ResizeMap and LabelMap."""

import ml_dtypes
import numpy as np
import pytest

import lanewise as lw


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def placed(width, height, scaled=(64, 48), **others):
    """A frame of this size on a canvas of 64 by 48."""
    sizes = {"scaled_width": scaled[0], "scaled_height": scaled[1]}
    return lw.Geometry(width=64, height=48, source_width=width, source_height=height, **sizes, **others)


LETTERBOX = placed(101, 57, (64, 36), top=6)
# The map's height and width, and its geometry.
SCENES = [
    ((12, 16), LETTERBOX),
    ((48, 64), placed(64, 48)),
    ((48, 64), placed(19, 11)),
    ((30, 50), placed(47, 33, (40, 48), left=12, flipped=True)),
    ((6, 8), placed(90, 40, (108, 48), left=-22, source_x=7, source_y=3)),
    ((4, 333), placed(18, 5)),
    ((4, 75), placed(47, 3, flipped=True)),
    ((3, 5), placed(120, 3, flipped=True)),
    ((1, 1), placed(35, 20)),
    ((2, 3), placed(1, 70)),
    ((3, 300), placed(2100, 2)),
    ((5, 17), placed(0, 9)),
]
FORMS = [
    ("int8", "nhwc"),
    *(
        pytest.param(dtype, layout, marks=pytest.mark.full)
        for dtype in ("float32", "float16", "bfloat16", "float64", "uint8")
        for layout in ("nchw", "nhwc")
    ),
]


def encoded(values, dtype, layout):
    """The codes with channels first, the same in `layout`, and their keywords."""
    quant = {"int8": (0.07, -3), "uint8": (0.07, 120)}.get(dtype)
    codes = (values * 20 + quant[1] if quant else values).astype(getattr(ml_dtypes, dtype, dtype))
    given = np.ascontiguousarray(codes.transpose(["nchw".index(axis) for axis in layout]))
    return codes, given, {"head_layout": layout, "head_quant": quant}


def awkward(*shape):
    values = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-44, -1e-44, 0.0, -0.0, 1.0]
    return np.random.default_rng(1).choice(np.float32(values), shape)
