"""Other people's packages: importing them late, noticing their absence, and giving them threads."""

import importlib
import sys
from typing import Any

OWN_PACKAGES = ("lanewise", "benchmarks", "examples", "tests")


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(importlib.import_module(self._module_name), attribute)
        setattr(self, attribute, value)  # A timed peer must not pay for this look-up on each call.
        return value


def optional(name: str) -> Any:
    """A module that is imported on first use. A peer that uses a missing one is reported as absent."""
    return _LazyModule(name)


def missing_package(error: BaseException) -> str | None:
    """The third-party package whose absence this error reports. A missing module of our own is a failure."""
    if not isinstance(error, ModuleNotFoundError) or error.name is None:
        return None
    package = error.name.partition(".")[0]
    return None if package in OWN_PACKAGES else package


def thread_environment(threads: int) -> dict[str, str]:
    """Variables that thread pools read once, as their library loads."""
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
    return dict.fromkeys(pools, str(threads))


def set_threads(threads: int) -> None:
    """Size the pools of those loaded peers that have a setter."""
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(threads)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
