"""Finds the registers that an asynchronous instruction may still be writing when each wait is reached."""

from __future__ import annotations

from lanewise.ptx.text import tree
from lanewise.ptx.transpiler.flow import Block, Flow
from lanewise.ptx.transpiler.operands import Operands
from lanewise.ptx.transpiler.registers import Register
from lanewise.ptx.transpiler.steps import Step

_WAITS = {"wgmma.mma_async": "wgmma.wait_group", "tcgen05.ld": "tcgen05.wait::ld"}


def registers_in_flight(flow: Flow, operands: Operands) -> dict[Step, list[Register]]:
    found: dict[Step, list[Register]] = {}
    for writer, wait in _WAITS.items():
        at_end: dict[Block, dict[Register, None]] = {block: {} for block in flow.order}
        changed = True
        while changed:
            changed = False
            for block in flow.order:
                pending = {register: None for source in flow.sources[block] for register in at_end[source]}
                for step in (step for step in block.steps if isinstance(step, Step)):
                    if step.form.spelling.startswith(writer):
                        pending |= dict.fromkeys(_written(step, operands))
                    elif step.form.spelling.startswith(wait):
                        found[step] = list(pending)
                        if not step.instruction.guard and step.operands in ((), (tree.Integer(0),)):
                            pending = {}
                changed |= len(pending) != len(at_end[block])
                at_end[block] = pending
    return found


def _written(step: Step, operands: Operands) -> list[Register]:
    results = (written for wanted, written in step.leaves() if wanted in step.form.results)
    registers = (operands.register(step, member) for written in results for member in step.members(written))
    return [register for register in registers if register]
