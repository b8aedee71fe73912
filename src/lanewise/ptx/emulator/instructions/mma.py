"""Matrix products of one warp, and the moves of their fragments."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lanewise.ptx.emulator import access, matrices
from lanewise.ptx.emulator.instructions import Code, Decoder
from lanewise.ptx.emulator.instructions.meeting import aligned
from lanewise.ptx.emulator.lanes import WARP, Array, Lanes, to_rows
from lanewise.ptx.emulator.machine import Machine, Reader, Writer
from lanewise.ptx.emulator.site import Site
from lanewise.ptx.table.families.fragments import ELEMENT_BITS, dimensions

_ROW_BYTES = 16
# An accumulator's elements come in pairs, whatever their type.
ACCUMULATOR_RUN = 2


def bytes_reader(site: Site, name: str) -> Reader:
    readers = site.readers(name)
    return lambda machine, lanes: to_rows(lanes, [read(machine, lanes) for read in readers])


def bytes_writer(site: Site, name: str) -> Writer:
    writers = site.writers(name)

    def write_all(machine: Machine, lanes: Lanes, values: Array) -> None:
        registers = np.ascontiguousarray(values).view(f"u{values[0].nbytes // len(writers)}")
        for write, column in zip(writers, registers.T, strict=True):
            write(machine, lanes, column)

    return write_all


def matrix_reader(site: Site, name: str, element: str, height: int, run: int | None = None) -> Reader:
    """Reads each warp's matrix. A run is one register's elements, unless it is given."""
    read, length = bytes_reader(site, name), run or max(32 // ELEMENT_BITS[element], 1)
    return lambda machine, lanes: matrices.from_fragments(
        matrices.elements(read(machine, lanes), element), height, length
    )


def _product(site: Site) -> Code:
    fields, (m, n, _) = site.fields, dimensions(site.fields)
    read_a, read_b = matrix_reader(site, "a", fields["atype"], m), matrix_reader(site, "b", fields["btype"], n)
    read_c, write = matrix_reader(site, "c", fields["ctype"], m, ACCUMULATOR_RUN), bytes_writer(site, "d")

    def step(machine: Machine, lanes: Lanes) -> None:
        d = matrices.multiply_add(read_a(machine, lanes), read_b(machine, lanes), read_c(machine, lanes), fields)
        write(machine, lanes, matrices.to_fragments(d, ACCUMULATOR_RUN))

    return aligned(step)


@contextmanager
def as_one_warp(machine: Machine, lanes: Lanes) -> Iterator[None]:
    """An access by a whole warp comes after all that its lanes did, and before all that they go on to do."""
    if machine.ordering:
        machine.ordering.join(lanes.ids)
    yield
    if machine.ordering:
        machine.ordering.join(lanes.ids)


def _transposed(tiles: Array) -> Array:
    """Transposes 8 by 8 tiles of 16-bit elements, which lie in order in any array."""
    return np.ascontiguousarray(tiles.view(np.uint16).reshape(-1, 8, 8).swapaxes(1, 2))


def _move_tiles(site: Site) -> Code:
    """The first eight lanes name the rows of the first tile, and so on. Each lane holds a word of every tile."""
    (read_address, space), count = site.address("a"), int(site.fields["num"][1:])
    arrange = _transposed if "trans" in site.fields else np.ascontiguousarray

    def rows_named(machine: Machine, lanes: Lanes) -> tuple[Array, Array]:
        naming = lanes.where(lanes.ids % WARP < 8 * count)
        addresses = read_address(machine, naming)
        if space == "generic":
            access.shared_offsets(machine, space, naming.ids, addresses, _ROW_BYTES, "uses")
        return naming.ids, addresses

    if site.has("d"):
        write = bytes_writer(site, "d")

        def load(machine: Machine, lanes: Lanes) -> None:
            with as_one_warp(machine, lanes):
                tiles = arrange(access.load(machine, space, *rows_named(machine, lanes), _ROW_BYTES))
            write(machine, lanes, tiles.view(np.uint32).reshape(-1, count, WARP).swapaxes(1, 2).reshape(-1, count))

        return aligned(load)
    read = bytes_reader(site, "b")

    def store(machine: Machine, lanes: Lanes) -> None:
        words = read(machine, lanes).view(np.uint32).reshape(-1, WARP, count).swapaxes(1, 2)
        rows = arrange(np.ascontiguousarray(words)).view(np.uint8).reshape(-1, _ROW_BYTES)
        with as_one_warp(machine, lanes):
            access.store(machine, space, *rows_named(machine, lanes), rows)

    return aligned(store)


def _transpose(site: Site) -> Code:
    read, write = bytes_reader(site, "a"), bytes_writer(site, "d")
    return aligned(lambda machine, lanes: write(machine, lanes, _transposed(read(machine, lanes)).reshape(-1, 2)))


DECODERS: dict[str, Decoder] = {
    "mma/mma": _product,
    "mma/ldmatrix mma/stmatrix": _move_tiles,
    "mma/movmatrix": _transpose,
}
