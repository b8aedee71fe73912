"""`Target`: a processor and a system that kernels are traced and compiled for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from lanewise.system.abis import ABIS, Abi


@dataclass(frozen=True)
class Target:
    name: str
    family: Literal["x86", "arm", "nvptx"]
    triple: str
    cpu: str
    """LLVM's name for the processor."""
    features: tuple[str, ...]
    """LLVM's names for the instruction sets in use. An intrinsic's override asks for them with `has`."""
    vector_bytes: int
    """The width of one vector register."""
    check_bounds: bool = False
    """Whether kernels check every access against the tensor that its pointer came from."""
    system: str = "linux"
    """Whose calls and conventions a CPU's code uses: a key of `ABIS`."""

    @property
    def abi(self) -> Abi:
        return ABIS[self.system]

    @property
    def has_fma(self) -> bool:
        """Whether `lang.fma` is one instruction."""
        return self.family != "x86" or self.has("fma")

    def has(self, feature: str) -> bool:
        return feature in self.features
