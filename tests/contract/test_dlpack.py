"""Tensors of other libraries."""

import sys

import numpy as np
import pytest

import lanewise as lw


class Exported:
    """Has nothing but the DLPack protocol."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class ExportedTheOldWay(Exported):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("kind", [Exported, ExportedTheOldWay])
def test_an_input_keeps_its_strides_and_is_released(kind):
    x = np.arange(12, dtype=np.float32).reshape(3, 4)[::-1, 1::2]
    references = sys.getrefcount(x)
    assert lw.TensorSpec.of(kind(x)) == lw.TensorSpec.of(x)
    assert lw.cast(kind(x), "float16").tolist() == x.tolist()
    assert sys.getrefcount(x) == references


def test_an_output_is_written_in_place_unless_it_is_read_only():
    y = np.zeros(2, np.float16)
    lw.cast(np.float32([1, 2]), "float16", out=Exported(y))
    y.flags.writeable = False
    with pytest.raises(lw.InvalidBinding, match="read-only"):
        lw.cast(np.float32([3, 4]), "float16", out=Exported(y))
    assert y.tolist() == [1, 2]


def test_device_memory_is_refused_by_cpu_code_before_it_is_exported():
    with pytest.raises(lw.InvalidBinding, match=r"frame is not in host memory \(DLPack device type 2\)"):
        lw.Preprocess(source="rgb", width=2, height=2)(Exported(None, device=(2, 0)))
    with pytest.raises(lw.InvalidBinding, match=r"x is not in host memory \(DLPack device type 10\)"):
        lw.cast(Exported(None, device=(10, 0)), "float16")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_torch_narrow_floats_go_both_ways(torch, dtype):
    x = torch.linspace(-3, 3, 24).reshape(4, 6).T
    y = torch.empty(6, 4, dtype=getattr(torch, dtype))
    assert lw.cast(x, dtype, out=y) is y
    assert lw.cast(y, "float32").tolist() == x.to(y.dtype).float().tolist()


def test_torch_tensors_whose_memory_is_not_their_meaning_are_refused(torch):
    for tensor, message in [
        (torch.ones(2, requires_grad=True), r"x requires grad.*detach\(\)"),
        (torch.ones(2, dtype=torch.complex64).conj().imag, r"x is a negated view.*resolve_neg\(\)"),
        (torch.ones(2).to_sparse(), "x cannot be shared by DLPack"),
        (torch.ones(2, device="meta"), "meta"),
    ]:
        with pytest.raises(lw.InvalidBinding, match=message):
            lw.cast(tensor, "float16")
