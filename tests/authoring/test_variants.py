"""The functions that derive a variant take only their own operation's executable."""

import pytest

import lanewise as lw
from lanewise.ops import boxdecode, preproc, superpoint


@pytest.mark.parametrize(
    ("operation", "derive", "fields"),
    [
        ("boxdecode", boxdecode.with_image_size, {"width": 8, "height": 8}),
        ("preproc", preproc.with_geometry, {"width": 8}),
        ("superpoint", superpoint.with_geometry, {"geometry": lw.Geometry.identity(width=8, height=8)}),
    ],
)
def test_anything_else_is_refused_by_name(operation, derive, fields):
    other = lw.make_executable("cast", [lw.TensorSpec((2,), "float32")], params={"dtype": "float16"})
    for given in (None, other, other.plan):
        with pytest.raises(lw.InvalidRequest) as refusal:
            derive(given, **fields)
        assert (refusal.value.operation, refusal.value.field) == (operation, "executable")
