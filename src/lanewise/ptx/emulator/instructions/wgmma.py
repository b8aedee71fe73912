"""Matrix products of a warpgroup.

A product is worked out when it is issued. Until it is waited for, the sanitizer guards its operands in shared memory
and its accumulators, which may only be copied or be given to the next product.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from lanewise.ptx.emulator import access, matrices
from lanewise.ptx.emulator.addresses import swizzled
from lanewise.ptx.emulator.instructions import Code, Decoder, groups, nothing
from lanewise.ptx.emulator.instructions.meeting import aligned
from lanewise.ptx.emulator.instructions.mma import ACCUMULATOR_RUN, bytes_writer, matrix_reader
from lanewise.ptx.emulator.instructions.transfers import CHUNK
from lanewise.ptx.emulator.lanes import Array, Lanes
from lanewise.ptx.emulator.machine import Machine, Reader, Step
from lanewise.ptx.emulator.site import Site
from lanewise.ptx.table.families.fragments import dimensions

_THREADS, _WARP_ROWS, _KIND = 128, 16, "wgmma"
_SPANS = np.array([CHUNK, 128, 64, 32])


def _chunk_addresses(descriptors: Array, height: int, transposed: bool) -> Array:
    """The 16-byte chunks of each descriptor's matrix, by line and by chunk within the line.

    A line is a row, which has two chunks, or if the matrix is transposed, one of its 16 columns.
    """
    descriptors = descriptors.view(np.int64)[:, None, None]
    start, leading, stride = ((descriptors >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    span = _SPANS[descriptors >> 62 & 3]
    line, chunk = np.indices((16, height // 8) if transposed else (height, 2))
    if transposed:
        leading, stride = np.where(span == CHUNK, (stride, leading), (leading, stride))
    # Eight lines, each one span wide, make an atom.
    atom, within = np.divmod(chunk * CHUNK, span)
    return swizzled(start + line // 8 * stride + atom * leading + line % 8 * span + within, span, descriptors >> 49 & 7)


def _shared_matrix(site: Site, name: str, height: int) -> Reader:
    read, element = site.reader(f"{name}_desc"), site.fields[f"{name}type"]
    transposed = site.has(f"transpose_{name}") and bool(site.constant(f"transpose_{name}"))

    def matrix(machine: Machine, lanes: Lanes) -> Array:
        descriptors = lanes.spread(read(machine, lanes))
        # Each warp uses its own descriptor, but they are nearly always the same.
        width = _THREADS if (descriptors.reshape(-1, _THREADS) == descriptors[::_THREADS, None]).all() else 32
        same = (descriptors.reshape(-1, width) == descriptors[::width, None]).ravel()
        machine.require(same, lanes.ids, "divergence", "needs the same descriptor in every thread of a warp")
        addresses = _chunk_addresses(descriptors[::width], height, transposed)
        rows = _read_in_flight(machine, np.repeat(lanes.ids[::width], addresses[0].size), addresses.ravel())
        values = matrices.elements(rows.reshape(*addresses.shape[:2], -1), element)
        return np.repeat(values.swapaxes(1, 2) if transposed else values, width // 32, axis=0)

    return matrix


def _read_in_flight(machine: Machine, ids: Array, addresses: Array) -> Array:
    offsets, pc = access.shared_offsets(machine, "shared", ids, addresses, CHUNK, "reads"), machine.pc
    if shadow := machine.shadow:
        shadow.read(ids, offsets, CHUNK, in_flight=True)
        machine.unit(groups.Groups, _KIND).add(
            ids, lambda done: shadow.finish_read(ids[done], offsets[done], CHUNK, pc)
        )
    return machine.shared.load(offsets, CHUNK)


def _product(site: Site) -> Code:
    fields, (m, n, _) = site.fields, dimensions(site.fields)
    in_registers = site.has("a")
    read_a = matrix_reader(site, "a", fields["atype"], _WARP_ROWS) if in_registers else _shared_matrix(site, "a", m)
    read_b, read_d = (
        _shared_matrix(site, "b", n),
        matrix_reader(site, "d", fields["dtype"], _WARP_ROWS, ACCUMULATOR_RUN),
    )
    read_keeps, write = site.reader("scale_d"), bytes_writer(site, "d")
    sign = site.constant("scale_a") * site.constant("scale_b") if site.has("scale_a") else 1

    def step(machine: Machine, lanes: Lanes) -> None:
        a, keeps = read_a(machine, lanes), read_keeps(machine, lanes)[::32, None, None]
        if not in_registers:
            warps = np.arange(len(a))
            a = a.reshape(len(a), 4, _WARP_ROWS, -1)[warps, warps % 4]
        d = matrices.multiply_add(sign * a, read_b(machine, lanes), np.where(keeps, read_d(machine, lanes), 0), fields)
        write(machine, lanes, matrices.to_fragments(d, ACCUMULATOR_RUN))

    return aligned(step, _THREADS)


def _wait(site: Site) -> Code:
    wait = groups.wait(site.constant("pending"), _KIND)

    def step(machine: Machine, lanes: Lanes) -> None:
        wait(machine, lanes)
        # Any thread of the warpgroup may now tell others that the operands are free.
        if machine.ordering:
            machine.ordering.join(lanes.ids, groups=np.arange(lanes.count) // _THREADS)

    return aligned(step, _THREADS)


def _needed_groups(machine: Machine) -> dict[int, Array]:
    """For each watched register and thread, how many groups must have finished before it holds its value."""
    return {}


def _watch(site: Site, watched: set[int]) -> Step:
    guard, reads, writes = site.guard(), site.read_slots & watched, site.written_slots & watched
    issues, copies = site.form.family.name == "wgmma.mma_async", site.form.opcode == "mov"

    def step(machine: Machine, lanes: Lanes) -> None:
        if not machine.sanitize:
            return
        lanes = lanes.where(guard(machine, lanes)) if guard else lanes
        state, needed = machine.unit(groups.Groups, _KIND), machine.unit(_needed_groups)
        used = reads if copies else reads - writes if issues else reads | writes
        latest = np.zeros(lanes.count, np.int64)
        for slot in used & needed.keys():
            latest = np.maximum(latest, needed[slot][lanes.index])
        if not copies:
            message = "uses an accumulator of a wgmma that is in flight; commit its group and wait for it first"
            machine.require(latest <= state.finished[lanes.index], lanes.ids, "missing-wait", message)
        if issues:
            latest = state.committed[lanes.index] + 1
        for slot in writes if issues or copies else ():
            if slot not in needed:
                needed[slot] = np.zeros(machine.slots, np.int32)
            needed[slot][lanes.index] = latest

    return step


def watch_accumulators(code: Sequence[tuple[Site, Code]]) -> None:
    """Puts a check before each instruction of a function that touches an accumulator, or a copy of one."""
    pending = [slot for site, _ in code if site.form.family.name == "wgmma.mma_async" for slot in site.written_slots]
    if not pending:
        return
    copied_to: dict[int, list[int]] = {}
    for site, _ in code:
        for slot in site.read_slots if site.form.opcode == "mov" else ():
            copied_to.setdefault(slot, []).extend(site.written_slots)
    watched: set[int] = set()
    while pending:
        watched.add(slot := pending.pop())
        pending += copied_to.pop(slot, ())
    for site, steps in code:
        if (site.read_slots | site.written_slots) & watched:
            steps.insert(0, _watch(site, watched))


DECODERS: dict[str, Decoder] = {
    "wgmma/wgmma.mma_async": _product,
    "wgmma/wgmma.fence": lambda site: aligned(nothing(site), _THREADS),
    "wgmma/wgmma.commit_group": lambda site: aligned(groups.commit(_KIND), _THREADS),
    "wgmma/wgmma.wait_group": _wait,
}
