"""`DeviceProgram`: an operation's choice of GPU kernels for a plan."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lanewise.contract.errors import UnsupportedTarget

Extent = int | Sequence[int]
Triple = tuple[int, int, int]

MAX_GRID = (2**31 - 1, 65535, 65535)


class Step(NamedTuple):
    """One launch. It sees all that the steps before it wrote. A step whose grid is empty is left out."""

    kernel: Callable[..., None]
    """A module-level function, traced as `kernel(call, *options)`."""
    options: tuple[Hashable, ...] = ()
    """All that the code depends on: formats, dtypes and layouts, never a size or a threshold."""
    grid: Extent = 1
    block: Extent = 256
    """Compiled into the code, so choose it from a few values."""
    shared_bytes: int = 0
    """The size of `lang.dynamic_shared`."""
    constants: bytes | None = None
    """This step's own, in place of the program's."""
    min_blocks: int | None = None
    """As for `lang.kernel`. With 1, `ptxas` spills nothing just to fit more blocks on a multiprocessor."""


class DeviceProgram(NamedTuple):
    steps: Sequence[Step]
    constants: bytes = b""
    """A packed `lang.Record`, which a kernel reads with `call.constants`."""
    tables: Sequence[NDArray[Any]] = ()
    """Up to 16 dense arrays, uploaded at preparation, which a kernel reads with `call.table`."""
    scratch_bytes: int = 0
    """The size of `call.scratch`. It has nothing to do with the plan's CPU scratch."""
    zeroed_bytes: int = 0
    """How many of the first scratch bytes are zero when a job starts. The rest hold what an earlier job left."""


def triple(extent: Extent) -> Triple:
    x, y, z = (*extent, 1, 1)[:3] if isinstance(extent, Sequence) else (extent, 1, 1)
    return int(x), int(y), int(z)


def checked_grid(extent: Extent) -> Triple:
    grid = triple(extent)
    if not all(0 <= size <= most for size, most in zip(grid, MAX_GRID, strict=True)):
        message = f"this call needs a grid of {grid} blocks, and a GPU's stops at {MAX_GRID}; split the call"
        raise UnsupportedTarget(message, field="target")
    return grid
