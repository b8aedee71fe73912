"""Host tensors by DLPack, including the dtypes that NumPy's own importer refuses."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanewise.contract.dtypes import numpy_dtype

# DLDeviceType: plain, CUDA-pinned and ROCm-pinned host memory.
_HOST_DEVICES = (1, 3, 11)
# DLDataTypeCode.
_UNSIGNED = 1
NARROW_FLOATS = {4: "bfloat16", 10: "float8_e4m3fn", 12: "float8_e5m2"}
# Where `DLTensor.dtype.code` lies in each kind of capsule; a versioned one puts 32 bytes before its DLTensor.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _AsUnsigned:
    """Exports a tensor with a narrow float relabelled as the unsigned integer of its size."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.true_dtype: str | None = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._tensor.__dlpack__(**options)
        name = capsule_name(capsule)
        code = ctypes.c_uint8.from_address(capsule_pointer(capsule, name) + _CODE_OFFSETS[name])
        self.true_dtype = NARROW_FLOATS.get(code.value)
        if self.true_dtype:
            code.value = _UNSIGNED
        return capsule


def require_plain(tensor: Any) -> None:
    """Refuses PyTorch tensors that mean more than their memory holds."""
    if getattr(tensor, "requires_grad", False):
        raise ValueError("requires grad, which a kernel cannot record; pass tensor.detach()")
    if hasattr(tensor, "is_neg") and tensor.is_neg():
        raise ValueError("is a negated view, whose memory holds the other sign; pass tensor.resolve_neg()")


def from_dlpack(tensor: Any) -> NDArray[Any]:
    """A NumPy view of a host tensor. An error's message continues a sentence that starts with the tensor's name."""
    require_plain(tensor)
    device, _ = tensor.__dlpack_device__()
    if device not in _HOST_DEVICES:
        raise ValueError(f"is not in host memory (DLPack device type {int(device)}); copy it to the CPU first")
    exporter = _AsUnsigned(tensor)
    try:
        array: NDArray[Any] = np.from_dlpack(exporter)
    except (BufferError, RuntimeError) as error:
        raise BufferError(f"cannot be shared by DLPack: {error}") from error
    return array.view(numpy_dtype(exporter.true_dtype)) if exporter.true_dtype else array
