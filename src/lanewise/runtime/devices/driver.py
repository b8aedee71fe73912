"""`Driver`: calls into the CUDA driver, with their results checked."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

from lanewise.contract.errors import ExecutionFailed, UnsupportedTarget
from lanewise.contract.extras import install_command

_WITHOUT = "use target='cpu', or 'emulator' to run GPU kernels slowly without one"
OUT_OF_MEMORY = 2
NOT_READY = 600
# After one of these the context is lost, for every library in the process.
_STICKY = frozenset([226, 700, 702, 710, *range(714, 720), 721, 810, 911])
_RELAXED_CAPTURE = 2
# `cuGetProcAddress` gives a function in the form that it had in this version of CUDA.
_ABI_VERSION = 11030
_LEGACY_DEFAULT_STREAM = 1
_Function = ctypes.CFUNCTYPE(ctypes.c_int)


class _Functions:
    """The driver's functions, without `cuda-bindings` in between.

    That converts each argument and result, which takes longer than a launch, and before 12.9.1 it holds the GIL in
    waits. These convert nothing: wrap a handle, an address or a size in `c_void_p`. They return the code.
    """

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def __getattr__(self, name: str) -> Any:
        address = self._driver.call("cuGetProcAddress", name.encode(), _ABI_VERSION, _LEGACY_DEFAULT_STREAM)
        if not address:
            raise UnsupportedTarget(f"the NVIDIA driver lacks {name}; install a newer one", field="target")
        function: Any = _Function(int(address))
        function.argtypes = None
        function.__name__ = name
        setattr(self, name, function)
        return function


class _Current:
    """Inside, the context is current, and waits and allocations leave other libraries' graph captures intact."""

    __slots__ = ("_driver", "_mode")

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._mode = ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE))

    def __enter__(self) -> None:
        self._driver.push()
        self._driver.raw.cuThreadExchangeStreamCaptureMode(self._mode)

    def __exit__(self, *_: object) -> None:
        self._driver.raw.cuThreadExchangeStreamCaptureMode(self._mode)
        self._driver.pop()


class Driver:
    """One GPU's primary context, which is the one that PyTorch and TensorRT use."""

    def __init__(self, ordinal: int) -> None:
        self.api = _started_api()
        self._process, self._sticky = os.getpid(), ""
        try:
            if ordinal >= (count := self.call("cuDeviceGetCount")):
                raise UnsupportedTarget(f"there is no cuda:{ordinal}; the driver sees {count} GPUs", field="device")
            self.device = self.call("cuDeviceGet", ordinal)
            self._context = ctypes.c_void_p(int(self.call("cuDevicePrimaryCtxRetain", self.device)))
        except (ExecutionFailed, MemoryError) as error:
            raise UnsupportedTarget(f"cuda:{ordinal} cannot be opened: {error}", field="device") from None
        self.raw = _Functions(self)
        self._push = self.raw.cuCtxPushCurrent
        self.pop = functools.partial(self.raw.cuCtxPopCurrent, ctypes.byref(ctypes.c_void_p()))

    @property
    def has_faulted(self) -> bool:
        return bool(self._sticky)

    def attempt(self, name: str, *arguments: Any) -> tuple[int, Any]:
        """The call's code, and its result if it has one. Raises only if the context is lost."""
        if not self._sticky:
            code, *results = getattr(self.api, name)(*arguments)
            if int(code) not in _STICKY:
                return int(code), results[0] if results else None
            raise self.error(name, int(code))
        raise self._fault()

    def call(self, name: str, *arguments: Any) -> Any:
        code, result = self.attempt(name, *arguments)
        if code:
            raise self.error(name, code)
        return result

    def error(self, name: str, code: int) -> Exception:
        if code in _STICKY:
            self._sticky = self._sticky or _name_of(self.api, code)
            return self._fault()
        kind = MemoryError if code == OUT_OF_MEMORY else ExecutionFailed
        return kind(f"{name} failed with {_name_of(self.api, code)}")

    def _fault(self) -> Exception:
        return ExecutionFailed(f"the GPU has faulted with {self._sticky}, and CUDA is unusable until the process ends")

    def push(self) -> None:
        """Make the context current until `pop`. The thread's own decides which GPU other libraries use."""
        if os.getpid() != self._process:
            message = "CUDA does not work in a forked process; start workers with multiprocessing's 'spawn'"
            raise UnsupportedTarget(message, field="device")
        if self._sticky:
            raise self._fault()
        if code := self._push(self._context):
            raise self.error("cuCtxPushCurrent", code)

    def current(self) -> _Current:
        return _Current(self)


def _started_api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        message = f"a GPU needs the package cuda-bindings; run {install_command('cuda')}, or {_WITHOUT}"
        raise UnsupportedTarget(message, field="target") from None
    try:
        (code,) = driver.cuInit(0)
    except (OSError, RuntimeError) as error:
        message = f"no NVIDIA driver was found (libcuda.so.1); install one, or {_WITHOUT}"
        raise UnsupportedTarget(message, field="target") from error
    if int(code):
        message = f"the NVIDIA driver has no GPU to offer ({_name_of(driver, code)}); check nvidia-smi, or {_WITHOUT}"
        raise UnsupportedTarget(message, field="target")
    return driver


def _name_of(api: Any, code: int) -> str:
    try:
        return str(api.CUresult(int(code)).name)
    except ValueError:
        return f"error {int(code)}"
