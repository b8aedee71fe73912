import numpy as np
import pytest

from lanewise import lang
from lanewise.lang import Ptr, u8
from lanewise.lang.native import ctypes_function, load_functions
from tests.lang.evaluation import every_tier

PITCH = 21
CASES = [("uint8", 8, 16), ("int16", 16, 8), ("float32", 8, 8), ("float32", 16, 16), ("uint64", 8, 8)]


@every_tier
@pytest.mark.parametrize(("dtype", "fields", "lanes"), CASES)
def test_columns_are_the_transpose_of_records(tier, dtype, fields, lanes):
    element = lang.element_type(dtype)

    def move(records: Ptr[u8], columns: Ptr[u8], copies: Ptr[u8]):
        loaded = lang.load_columns(records.cast(element), PITCH * element.size, fields, lanes)
        columns.cast(element).store(lang.concat(*loaded))
        lang.store_columns(copies.cast(element), PITCH * element.size, loaded)

    records = np.random.default_rng(0).integers(1, 256, (lanes, PITCH)).astype(dtype)
    columns, copies = np.zeros((fields, lanes), dtype), np.zeros_like(records)
    ctypes_function(move, *load_functions(move, tier=tier))(*(each.ctypes.data for each in (records, columns, copies)))
    np.testing.assert_array_equal(columns, records[:, :fields].T)
    np.testing.assert_array_equal(copies, records * (np.arange(PITCH) < fields))


def test_other_sizes_are_refused():
    def move(records: Ptr[u8]):
        lang.load_columns(records, 3, 3, 16)

    with pytest.raises(lang.KernelError, match="multiples of 8"):
        load_functions(move)
