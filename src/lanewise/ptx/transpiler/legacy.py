"""Today's spelling for an instruction that was written for an older GPU."""

from __future__ import annotations

import re
from dataclasses import replace

from lanewise.ptx import table
from lanewise.ptx.table.resolver import lookup
from lanewise.ptx.transpiler.steps import Step

_FIRST_GENERATION = ("sm_10", "sm_11", "sm_12", "sm_13")
# What an instruction meant when it could still leave out its rounding.
_DEFAULT_ROUNDINGS = {
    r"mad\.(sat\.)?f32|(mad|div|rcp|sqrt)\.f64": "rn",
    r"(div|rcp|sqrt|sin|cos|lg2|ex2)\.f32|rsqrt\.f(32|64)": "approx",
}


def with_defaults_spelt_out(step: Step, written_for: str) -> Step:
    """sm_1x flushes subnormal .f32 numbers without being told to, except on their way to a 64-bit result."""
    if written_for not in _FIRST_GENERATION:
        return step
    form = step.form
    for pattern, rounding in _DEFAULT_ROUNDINGS.items():
        if re.fullmatch(pattern, form.spelling):
            form = _with_modifier(form, rounding)
    if "f32" in form.spelling and not any(table.bits(type) == 64 for type in form.result_types):
        form = _with_modifier(form, "ftz")
    return replace(step, form=form)


def synchronised(form: table.Form) -> str | None:
    """The spelling that replaces a `shfl` or `vote` without `.sync`. It takes the active threads as a last input."""
    return form.spelling.replace(".", ".sync.", 1) if form.opcode in ("shfl", "vote") else None


def _with_modifier(form: table.Form, modifier: str) -> table.Form:
    """The form itself, if it takes no such modifier."""
    shapes = [operand.shape for operand in form.operands]
    others = lookup(form.spelling.replace(".", f".{modifier}.", 1))
    return next((other for other in others if [operand.shape for operand in other.operands] == shapes), form)
