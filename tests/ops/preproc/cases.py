"""The comparison with the reference."""

import numpy as np

from lanewise.ops import preproc
from tests import harness
from tests.ops.preproc import reference


def check(arrays, *, regions=None, builds=harness.WIDEST, outputs=None, **fields):
    """Runs the harness and compares with the reference. `area` and `cubic` must give 8-bit levels."""
    arrays = arrays if isinstance(arrays, list) else [arrays]
    params = preproc.Params(placement=True, **fields)
    inputs = arrays if regions is None else [*arrays, regions]
    tensor, placement = harness.run(preproc, inputs, params, outputs, builds=builds)
    expected, expected_placement = reference.preproc(arrays, params, regions)
    note = f"{[(array.shape, array.strides) for array in arrays]}, {fields}"
    np.testing.assert_array_equal(placement, expected_placement, note)
    if params.resize in ("area", "cubic"):
        assert np.abs(tensor.astype(np.float64) - expected).max(initial=0) <= 1, note
    else:
        harness.assert_same_bits(tensor, expected, note)
    return tensor
