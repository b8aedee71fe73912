"""Writes instructions for forms, and asks ptxas about many of them at once."""

import re

from lanewise.ptx import table
from lanewise.ptx.table import Kind
from tests.ptx.toolchain import Verdict, ptxas

REGISTER_TYPES = "pred b8 b16 b32 b64 b128 u8 u16 u32 u64 s8 s16 s32 s64 f16 f16x2 f32 f64".split()  # noqa: SIM905
BATCH = 1000
HEADER_LINES = 5

# Some bad lines stop ptxas, a few without a word. Only a later complaint proves that it has read a line.
SENTINEL = "ret.f32;"


def module(statements, target, version, registers=None):
    """A module with one statement on each line, and the line of the first."""
    used = set(re.findall(r"%([a-z0-9]+)_\d", "\n".join(statements))) if registers is None else registers
    head = [
        f".version {table.version_text(version)}",
        f".target {target}",
        ".address_size 64" if version >= (2, 3) else "",
        ".global .align 16 .b8 in_global[64]; .shared .align 16 .b8 in_shared[64]; .const .b32 in_const[4];",
        ".entry probe() {" if version >= (1, 4) else ".entry probe {",
        *(f".reg .{name} %{name}_<256>;" for name in REGISTER_TYPES if name in used),
        ".param .align 32 .b8 argument[64];" if any("argument" in line for line in statements) else "",
        "place:",
    ]
    return "\n".join([*head, *statements, "}", ""]), len(head) + 1


def write(form, spelling=None):
    """An instruction of this form, with a register of its own wherever one is allowed."""
    numbers = iter(range(256))

    def register(type_name):
        return f"%{table.register_type(type_name)}_{next(numbers)}"

    def operand(each, inside=False):
        if each.kind is Kind.PAIR:
            return "|".join(map(operand, each.parts))
        if each.kind is Kind.BRACKET:
            return f"[{', '.join(operand(part, inside=True) for part in each.parts)}]"
        if each.kind is Kind.ADDRESS and (each.space == "param::func" or (form.opcode, each.space) == ("st", "param")):
            return "[argument]"
        if each.kind is Kind.ADDRESS:
            base = register("b32" if each.space == "tmem" else "b64")
            return base if inside else f"[{base}]"
        if each.kind is Kind.CONSTANT:
            return str(each.values[0] if each.values else 8)
        if each.kind in (Kind.SINK, Kind.LABEL):
            return "_" if each.kind is Kind.SINK else "place"
        if each.count:
            return "{" + ", ".join(register(each.type) for _ in range(each.count)) + "}"
        return register(each.type)

    return f"{spelling or form.spelling} {', '.join(map(operand, form.operands))};"


def complaints(statements, target, version):
    """For each statement, what ptxas says against it; an empty list if it accepts it.

    This is its front end alone, which reports every bad line of a module in one run.
    """
    found = []
    while len(found) < len(statements):
        found += _until_fatal(statements[len(found) : len(found) + BATCH], target, version)
    return found


def _until_fatal(statements, target, version):
    """The complaints about the first statements, as far as ptxas gets: at least one."""
    text, first = module([*statements, SENTINEL], target, version)
    verdict = ptxas(text, "compute_" + _architecture(target))
    errors = Verdict(verdict.ok, re.sub(r".*<builtin>.*", "", verdict.log)).errors  # those lines are not ours
    # An old target also refuses the declarations of the newer types, and then each statement that uses one.
    assert min(errors, default=first) > HEADER_LINES, verdict.log[:2000]
    last = max(errors, default=0) - first
    if last >= 0:
        return [errors.get(first + index, []) for index in range(min(last + 1, len(statements)))]
    if len(statements) == 1:
        return [[f"ptxas stopped: {verdict.log}"]]
    return _until_fatal(statements[: len(statements) // 2], target, version)


def assemble(statements, target, version):
    """The verdict of the whole assembler, down to machine code."""
    return ptxas(module(statements, target, version)[0], "sm_" + _architecture(target), "-O0")


def _architecture(target):
    """ptxas reads PTX for any older target, but generates code for sm_75 and above."""
    known = table.TARGETS[target]
    return f"{max(known.number, 75)}{known.suffix}"
