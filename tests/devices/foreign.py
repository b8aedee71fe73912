"""Another library's arrays. Their structs are written out from dlpack.h, apart from the product's."""

import ctypes
import struct

_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# data, device type and id, ndim, dtype code, bits and lanes, shape, strides, byte_offset
TENSOR = struct.Struct("<QiiiBBHQQQ")
# major, minor, manager_ctx, deleter, flags
VERSIONED = struct.Struct("<IIQQQ")
_PLAIN_NAME, _VERSIONED_NAME = b"dltensor", b"dltensor_versioned"


class Interface:
    """Has only `__cuda_array_interface__`."""

    def __init__(self, address, shape, typestr="<f4", *, version=3, read_only=False, **more):
        data = address, read_only
        self.__cuda_array_interface__ = {"version": version, "shape": shape, "typestr": typestr, "data": data, **more}


class Packed:
    """Has only DLPack. `on_export(stream)` stands for the producer's synchronisation."""

    def __init__(self, address, shape, dtype=(2, 32, 1), *, strides=None, offset=0, ordinal=0, flags=None):
        self._ordinal, self._flags, self.on_export = ordinal, flags, lambda stream: None
        self._axes = [None if each is None else (ctypes.c_int64 * len(each))(*each) for each in (shape, strides)]
        pointers = [0 if each is None else ctypes.addressof(each) for each in self._axes]
        tensor = TENSOR.pack(address, 2, ordinal, len(shape), *dtype, *pointers, offset)
        self._memory = ctypes.create_string_buffer(
            tensor + bytes(16) if flags is None else VERSIONED.pack(1, 0, 0, 0, flags) + tensor
        )

    def __dlpack_device__(self):
        return 2, self._ordinal

    def __dlpack__(self, *, stream, **newer):
        if newer and self._flags is None:
            raise TypeError("this producer is older than max_version")
        self.on_export(stream)
        return _new_capsule(ctypes.addressof(self._memory), _VERSIONED_NAME if newer else _PLAIN_NAME, None)


def opened(capsule, *, versioned):
    """What a consumer reads."""
    address = _get_pointer(capsule, _VERSIONED_NAME if versioned else _PLAIN_NAME) + VERSIONED.size * versioned
    data, kind, ordinal, rank, *dtype, shape, strides, offset = TENSOR.unpack(ctypes.string_at(address, TENSOR.size))
    axes = [tuple((ctypes.c_int64 * rank).from_address(each)) for each in (shape, strides)]
    return data + offset, (kind, ordinal), tuple(dtype), *axes
