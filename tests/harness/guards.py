"""Arrays that lie against an unreadable page, so that one byte too far is a crash."""

import ctypes
import mmap

import numpy as np

from lanewise.contract.dtypes import numpy_dtype

FILLER = 0xA5
_libc = ctypes.CDLL(None, use_errno=True)


class Guarded:
    """An array of `spec` whose last byte (`side="end"`) or first byte (`"start"`) touches a guard page."""

    def __init__(self, spec, side, content=None):
        low, high = spec.extent
        page = mmap.PAGESIZE
        usable = -(-max(high - low, 1) // page) * page
        whole = np.frombuffer(mmap.mmap(-1, usable + 2 * page), np.uint8)
        self._memory = whole[page:-page]
        self._memory[:] = FILLER
        for guard in (whole.ctypes.data, whole.ctypes.data + page + usable):
            assert _libc.mprotect(ctypes.c_void_p(guard), ctypes.c_size_t(page), 0) == 0
        self._spec, self._origin = spec, (usable - (high - low) if side == "end" else 0) - low
        self.array = np.ndarray(spec.shape, numpy_dtype(spec.dtype), self._memory, self._origin, spec.strides)
        if content is not None:
            self.array[...] = content

    def snapshot(self):
        return self._memory.copy()

    def padding_is_untouched(self):
        """Whether every byte that is not an element still holds the filler."""
        memory, spec = self.snapshot(), self._spec
        np.ndarray((*spec.shape, spec.itemsize), np.uint8, memory, self._origin, (*spec.strides, 1))[...] = FILLER
        return bool((memory == FILLER).all())
