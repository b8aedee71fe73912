"""The text of `lanewise ptx explain`."""

from __future__ import annotations

from lanewise.ptx import table
from lanewise.ptx.table import Form, Kind, Operand, Role
from lanewise.ptx.table.family import Family, Slot, Syntax
from lanewise.ptx.table.grammar import places
from lanewise.ptx.table.types import TYPE_NAMES

_ROLES = {Role.IN: "input", Role.OUT: "result", Role.INOUT: "input and result"}
_VALUES_SHOWN = 16
_LEGEND = "Braces mark an optional modifier. Some combinations are illegal: ask about a whole spelling to find out."


def explain(spelling: str) -> str:
    """Describes a whole spelling ("ld.global.f32"), one without types ("mma.sp") or a special register ("%tid.x").

    A pasted statement will do for its spelling.
    Raises `table.UnknownSpelling`, with the nearest legal spellings, for anything else.
    """
    spelling = next((word for word in spelling.replace(";", " ").split(maxsplit=2) if word[0] != "@"), "")
    if spelling.startswith("%") or table.special_register(f"%{spelling}"):
        return _special_register(table.resolve_special_register("%" + spelling.removeprefix("%")))
    try:
        return "\n\n".join(map(_form, table.resolve(spelling)))
    except table.UnknownSpelling:
        words = spelling.split(".")
        grammars = [_grammar(family, rows) for family in table.families() if (rows := _rows_with(words, family))]
        if not grammars or TYPE_NAMES.intersection(words):
            raise
        return "\n\n".join([*grammars, _LEGEND])


def _rows_with(words: list[str], family: Family) -> list[Syntax]:
    if words[0] != family.opcode:
        return []
    name = {*family.head, *(word.partition("::")[0] for word in family.head)}
    return [row for row in family.rows if all(word in name or word in places(row) for word in words)]


def _form(form: Form) -> str:
    rows = [(leaf.name, _operand(leaf)) for leaf in form.leaves]
    rows += [("effects", str(form.effects)), ("tier", form.tier), ("needs", _needs(form.availability))]
    return _block(str(form), [*rows, ("section", f"PTX ISA {form.section}")])


def _operand(operand: Operand) -> str:
    if operand.kind is Kind.ADDRESS:
        return f"address, {'tensor memory' if operand.space == 'tmem' else operand.space}"
    if operand.kind not in (Kind.VALUE, Kind.CONSTANT):
        return {Kind.SINK: "no result", Kind.ANY: "not described"}.get(operand.kind, operand.kind)
    count = f"{operand.count} x " if operand.count else ""
    notes = {
        f"in a .{table.register_type(operand.type)} register": table.register_type(operand.type) != operand.type,
        "a constant": operand.kind is Kind.CONSTANT,
        table.values_text(operand.values or ()): operand.values is not None,
        "or a wider register": operand.wider,
        f"may carry a selector that matches .{operand.selector}": bool(operand.selector),
        "may be negated": operand.negatable,
        "may be `_`": operand.sink,
    }
    return ", ".join([_ROLES[operand.role], f"{count}.{operand.type}", *(note for note in notes if notes[note])])


def _needs(availability: table.Availability) -> str:
    text = f"PTX ISA {table.version_text(availability.version)}, {availability.describe_targets()}"
    if availability.withdrawn:
        version, number = availability.withdrawn
        text += f"; withdrawn in PTX ISA {table.version_text(version)} for sm_{number} and above"
    return text


def _special_register(register: table.SpecialRegister) -> str:
    count = f"{register.count} x " if register.count else ""
    value = "fixed for the life of a thread" if register.invariant else "may change between reads"
    rows = [("type", f"{count}.{register.type}"), ("value", value), ("needs", _needs(register.availability))]
    return _block(register.name, [*rows, ("section", f"PTX ISA {register.section}")])


def _grammar(family: Family, rows: list[Syntax]) -> str:
    lines = dict.fromkeys(family.name + "".join(map(_slot, row.slots)) for row in rows)
    return "\n  ".join([f"{family.name} (PTX ISA {family.section})", *lines])


def _slot(slot: Slot) -> str:
    values = slot.values if len(slot.values) <= _VALUES_SHOWN else (*slot.values[:2], "...", slot.values[-1])
    text = f".{values[0]}" if len(values) == 1 else f".({'|'.join(values)})"
    return f"{{{text}}}" if slot.optional else text


def _block(title: str, rows: list[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join([title, *(f"  {name:{width}}  {text}" for name, text in rows)])
