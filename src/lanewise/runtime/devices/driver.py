"""`Driver`: calls into the CUDA driver, with their results checked."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lanewise.contract.errors import ExecutionFailed, UnsupportedTarget

_WITHOUT = "use target='cpu', or 'emulator' to run GPU kernels slowly without one"
_OUT_OF_MEMORY = 2
NOT_READY = 600
# After one of these the context is lost, for every library in the process.
_STICKY = frozenset([226, 700, 702, 710, *range(714, 720), 721, 810, 911])


class Driver:
    """One GPU's primary context, which is the one that PyTorch and TensorRT use."""

    def __init__(self, ordinal: int) -> None:
        self.api = _started_api()
        self._process, self._sticky = os.getpid(), ""
        try:
            if ordinal >= (count := self.call("cuDeviceGetCount")):
                raise UnsupportedTarget(f"there is no cuda:{ordinal}; the driver sees {count} GPUs", field="device")
            self.device = self.call("cuDeviceGet", ordinal)
            self._context = self.call("cuDevicePrimaryCtxRetain", self.device)
        except (ExecutionFailed, MemoryError) as error:
            raise UnsupportedTarget(f"cuda:{ordinal} cannot be opened: {error}", field="device") from None

    def attempt(self, name: str, *arguments: Any) -> tuple[int, Any]:
        """The call's code, and its result if it has one. Raises only if the context is lost."""
        if not self._sticky:
            code, *results = getattr(self.api, name)(*arguments)
            if int(code) not in _STICKY:
                return int(code), results[0] if results else None
            self._sticky = self._sticky or _name_of(self.api, code)
        raise ExecutionFailed(f"the GPU has faulted with {self._sticky}, and CUDA is unusable until the process ends")

    def call(self, name: str, *arguments: Any) -> Any:
        code, result = self.attempt(name, *arguments)
        if code:
            raise self.error(name, code)
        return result

    def error(self, name: str, code: int) -> Exception:
        kind = MemoryError if code == _OUT_OF_MEMORY else ExecutionFailed
        return kind(f"{name} failed with {_name_of(self.api, code)}")

    @contextmanager
    def current(self) -> Iterator[None]:
        """The thread's own context comes back afterwards, since it decides which GPU other libraries use."""
        if os.getpid() != self._process:
            message = "CUDA does not work in a forked process; start workers with multiprocessing's 'spawn'"
            raise UnsupportedTarget(message, field="device")
        self.call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self.api.cuCtxPopCurrent()


def _started_api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        message = f"a GPU needs the package cuda-bindings; run pip install 'lanewise[cuda]', or {_WITHOUT}"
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
