"""The PTX instruction set as data, and the one resolver that reads it.

    forms = resolve("shfl.sync.bfly.b32")         # every operand list that the spelling takes; all of one family
    form = select("shfl.sync.bfly.b32", ["x|x", "x", "x", "x", "x"])   # the one that fits the written operands
    form.fields["mode"], form.operands, form.results, form.effects, form.tier, form.least_target

`schema.py` describes what a `Form` holds, and `family.py` the notation of the files under `families/`.
"""

from lanewise.ptx.table.family import Family
from lanewise.ptx.table.resolver import (
    NoSuchForm,
    UnknownSpelling,
    candidates,
    families,
    family,
    forms_of,
    opcodes,
    resolve,
    resolve_special_register,
    select,
)
from lanewise.ptx.table.schema import Effects, Form, Kind, Memory, Operand, Role, Tier, values_text
from lanewise.ptx.table.special_registers import SpecialRegister, special_register, special_registers
from lanewise.ptx.table.targets import LATEST_VERSION, TARGETS, VERSIONS, Availability, Target, Version, version_text
from lanewise.ptx.table.types import bits, register_type

__all__ = [
    "LATEST_VERSION",
    "TARGETS",
    "VERSIONS",
    "Availability",
    "Effects",
    "Family",
    "Form",
    "Kind",
    "Memory",
    "NoSuchForm",
    "Operand",
    "Role",
    "SpecialRegister",
    "Target",
    "Tier",
    "UnknownSpelling",
    "Version",
    "bits",
    "candidates",
    "families",
    "family",
    "forms_of",
    "opcodes",
    "register_type",
    "resolve",
    "resolve_special_register",
    "select",
    "special_register",
    "special_registers",
    "values_text",
    "version_text",
]
