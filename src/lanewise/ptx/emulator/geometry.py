"""The shape of a launch, checked against the hardware's limits and the kernel's directives."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

import numpy as np

from lanewise.ptx.emulator.addresses import round_up
from lanewise.ptx.emulator.lanes import WARP, Array
from lanewise.ptx.errors import EmulationError
from lanewise.ptx.text import tree

Triple: TypeAlias = tuple[int, int, int]
Extent: TypeAlias = int | Sequence[int]

MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_BLOCK = (1024, 1024, 64)
MAX_BLOCK_THREADS = 1024
MAX_CLUSTER_BLOCKS = 16
# The emulator's own limit. Even the shortest kernel takes minutes on this many.
MAX_LAUNCH_THREADS = 1 << 32


@dataclass(frozen=True)
class Geometry:
    """Blocks are numbered cluster by cluster, so that the blocks of a cluster are neighbours."""

    grid: Triple
    block: Triple
    cluster: Triple
    explicit_cluster: bool

    @property
    def blocks(self) -> int:
        return math.prod(self.grid)

    @property
    def threads(self) -> int:
        return math.prod(self.block)

    @property
    def block_slots(self) -> int:
        """The threads of a block, rounded up to whole warps."""
        return round_up(self.threads, WARP)

    @property
    def cluster_blocks(self) -> int:
        return math.prod(self.cluster)

    @property
    def clusters(self) -> tuple[int, ...]:
        return tuple(size // part for size, part in zip(self.grid, self.cluster, strict=True))

    def block_coordinate(self, number: Array, axis: int) -> Array:
        cluster, rank = np.divmod(number, self.cluster_blocks)
        first: Array = coordinate(cluster, self.clusters, axis) * self.cluster[axis]
        return first + coordinate(rank, self.cluster, axis)


def coordinate(number: Array, extent: Sequence[int], axis: int) -> Array:
    along: Array = number // math.prod(extent[:axis]) % extent[axis]
    return along


def check_geometry(entry: tree.Function, grid: Extent, block: Extent, cluster: Extent | None) -> Geometry:
    def refuse(field: str, message: str, line: int = entry.line) -> NoReturn:
        raise EmulationError(message, kind="launch", field=field, line=line)

    def triple(field: str, extent: Extent, limits: Triple) -> Triple:
        try:
            sizes = [operator.index(size) for size in np.atleast_1d(np.array(extent, object))]
        except (TypeError, ValueError):
            sizes = []
        if not 1 <= len(sizes) <= 3 or not all(1 <= size <= most for size, most in zip(sizes, limits, strict=False)):
            refuse(field, f"{field} must be 1 to 3 integers from 1 up to {limits}, got {extent!r}")
        x, y, z = [*sizes, 1, 1][:3]
        return x, y, z

    def declared(name: str) -> tuple[int, ...]:
        found = entry.directive(name)
        return (*(value for value in found.values if isinstance(value, int)), 1, 1, 1)[:3] if found else ()

    required = declared("reqnctapercluster")
    if cluster is None and required:
        cluster = required
    if cluster is None and entry.directive("explicitcluster"):
        refuse("cluster", f"{entry.name} declares .explicitcluster; pass cluster=")
    parts = triple("cluster", 1 if cluster is None else cluster, MAX_GRID)
    if entry.directive("blocksareclusters"):
        grid = [size * part for size, part in zip(triple("grid", grid, MAX_GRID), parts, strict=True)]
    shape = Geometry(triple("grid", grid, MAX_GRID), triple("block", block, MAX_BLOCK), parts, cluster is not None)
    most = min(math.prod(declared("maxntid") or MAX_BLOCK), MAX_BLOCK_THREADS)
    if shape.threads > most:
        refuse("block", f"block {shape.block} has {shape.threads} threads, and {entry.name} takes at most {most}")
    if declared("reqntid") not in ((), shape.block):
        refuse("block", f"{entry.name} requires the block {declared('reqntid')} by .reqntid, got {shape.block}")
    if required not in ((), shape.cluster):
        refuse("cluster", f"{entry.name} requires the cluster {required} by .reqnctapercluster, got {shape.cluster}")
    most = min(math.prod(declared("maxclusterrank") or MAX_GRID), MAX_CLUSTER_BLOCKS)
    if shape.cluster_blocks > most:
        refuse("cluster", f"cluster {shape.cluster} has {shape.cluster_blocks} blocks, over the limit of {most}")
    if any(size % part for size, part in zip(shape.grid, shape.cluster, strict=True)):
        refuse("grid", f"grid {shape.grid} must be a multiple of the cluster {shape.cluster}")
    if (threads := shape.blocks * shape.block_slots) > MAX_LAUNCH_THREADS:
        refuse(
            "grid", f"grid {shape.grid} has {threads} threads in whole warps, over the limit of {MAX_LAUNCH_THREADS}"
        )
    return shape
