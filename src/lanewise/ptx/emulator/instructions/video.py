"""Arithmetic on the halves or bytes of a word. Selectors on the registers say which lanes take part."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from lanewise.ptx.emulator.instructions import Decoder
from lanewise.ptx.emulator.lanes import Lanes, to_rows
from lanewise.ptx.emulator.machine import Machine, Step
from lanewise.ptx.emulator.scalar import Function, join, split
from lanewise.ptx.emulator.scalar.compare import TESTS
from lanewise.ptx.emulator.site import Site
from lanewise.ptx.text import tree

_OPERATIONS: dict[str, Function] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vavrg": lambda a, b: a + b + (a + b >= 0) >> 1,
    "vabsdiff": lambda a, b: np.abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
}


def _selected(site: Site, name: str, default: range) -> tuple[tree.Operand, list[int]]:
    """The register without its selector, and the lanes that the selector names, the lowest place first."""
    spec, operand = site.operands[name]
    if isinstance(operand, tree.Name) and re.fullmatch(spec.selector, operand.part):
        return replace(operand, part=""), [int(digit) for digit in operand.part[:0:-1]]
    return operand, list(default)


def _decode(site: Site) -> Step:
    fields, name, count = site.fields, site.form.opcode[:-1], int(site.form.opcode[-1])
    (d, written), (a, from_a) = _selected(site, "d", range(count)), _selected(site, "a", range(count))
    b, from_b = _selected(site, "b", range(count, 2 * count))
    sources, read_c, write = [site.read(a, "b32"), site.read(b, "b32")], site.reader("c"), site.write(d, "b32")
    operation, types = _OPERATIONS.get(name) or TESTS[fields["cmp"]], {"u32": f"u{4 // count}", "s32": f"i{4 // count}"}

    def step(machine: Machine, lanes: Lanes) -> None:
        both, c = to_rows(lanes, [read(machine, lanes) for read in sources]), read_c(machine, lanes)
        x, y = both.view(types[fields["atype"]])[:, from_a], both.view(types[fields["btype"]])[:, from_b]
        results = operation(x.astype(np.int64), y)[:, written]
        if "sat" in fields:
            limits = np.iinfo(types[fields["dtype"]])
            results = np.clip(results, limits.min, limits.max)
        if "add" in fields:
            return write(machine, lanes, c + results.sum(axis=1))
        merged = split(lanes.spread(c), types["u32"]).copy()
        merged[:, written] = results
        write(machine, lanes, join(merged))

    return step


DECODERS: dict[str, Decoder] = {f"video/{name}{count}": _decode for name in (*_OPERATIONS, "vset") for count in (2, 4)}
