"""Arrays in a device's memory: the metadata of our own, and of other libraries' by DLPack or the CUDA interface."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

import numpy as np

from lanewise.contract.dlpack import NARROW_FLOATS, capsule_name, capsule_pointer, require_plain
from lanewise.contract.dtypes import ITEM_BYTES, numpy_dtype
from lanewise.contract.errors import InvalidBinding
from lanewise.contract.spec import TensorSpec

LEGACY_STREAM = 1
"""CUDA's default stream, in both protocols and in the driver."""
_NO_SYNCHRONIZATION = -1

# DLDataTypeCode.
_KINDS = {0: "int", 1: "uint", 2: "float"}
_NAMED = {**NARROW_FLOATS, 6: "bool"}
_READ_ONLY = 1


class DeviceArray:
    """Describes itself as a NumPy array does."""

    __slots__ = ("spec",)
    spec: TensorSpec

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.spec.dtype)

    @property
    def strides(self) -> tuple[int, ...]:
        return self.spec.strides

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def size(self) -> int:
        return self.spec.size

    @property
    def itemsize(self) -> int:
        return self.spec.itemsize

    def __len__(self) -> int:
        if not self.spec.shape:
            raise TypeError("a buffer without axes has no length")
        return self.spec.shape[0]


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def tensor_in(capsule: Any) -> tuple[Any, int]:
    """The `DLTensor` of a capsule that nobody has consumed, and its flags."""
    name = capsule_name(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(capsule_pointer(capsule, name)), 0
    managed = _Versioned.from_address(capsule_pointer(capsule, name))
    if name != b"dltensor_versioned" or managed.major != 1:
        raise ValueError("has a DLPack version other than 0 or 1")
    return managed.tensor, managed.flags


class Foreign(NamedTuple):
    spec: TensorSpec
    address: int
    writable: bool
    owner: Any
    """Keeps the memory alive. A capsule that was never consumed calls its deleter when it is dropped."""
    stream: int | None
    """The stream to wait for, if any."""


def read_foreign(array: Any, stream: int, field: str, operation: str | None) -> Foreign:
    """Another library's array. By DLPack, its producer makes `stream` wait for the work that it has pending."""
    try:
        return _by_dlpack(array, stream) if hasattr(array, "__dlpack__") else _by_interface(array)
    except (BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidBinding(f"{field} cannot be shared: {error}", operation=operation, field=field) from error


def spec_of(array: Any) -> TensorSpec:
    return (
        array.spec if isinstance(array, DeviceArray) else read_foreign(array, _NO_SYNCHRONIZATION, "array", None).spec
    )


def _by_dlpack(array: Any, stream: int) -> Foreign:
    require_plain(array)
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:
        capsule = array.__dlpack__(stream=stream)
    tensor, flags = tensor_in(capsule)
    dtype = _NAMED.get(tensor.code) or f"{_KINDS.get(tensor.code)}{tensor.bits}"
    if tensor.lanes != 1 or dtype not in ITEM_BYTES or tensor.bits != 8 * ITEM_BYTES[dtype]:
        raise ValueError(f"no dtype has DLPack's code {tensor.code} with {tensor.lanes} lanes of {tensor.bits} bits")
    shape = tensor.shape[: tensor.ndim] if tensor.ndim else ()
    strides = [step * tensor.bits // 8 for step in tensor.strides[: tensor.ndim]] if tensor.strides else None
    spec = TensorSpec(shape, dtype, strides)
    return Foreign(spec, tensor.data + tensor.byte_offset, not flags & _READ_ONLY, capsule, stream)


def _by_interface(array: Any) -> Foreign:
    interface = array.__cuda_array_interface__
    if interface.get("mask") is not None:
        raise ValueError("it has a mask, which a kernel would ignore")
    spec = TensorSpec(interface["shape"], np.dtype(interface["typestr"]), interface.get("strides"))
    address, is_read_only = interface["data"]
    # Before version 3 a producer could not name its stream, and most use the default one.
    stream = interface.get("stream") if interface.get("version", 0) >= 3 else LEGACY_STREAM
    return Foreign(spec, address or 0, not is_read_only, array, stream)
