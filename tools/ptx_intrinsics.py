"""Writes the registry of NVVM intrinsics from the table and the installed LLVM: python tools/ptx_intrinsics.py"""

import json
import re
from pathlib import Path

import llvmlite.binding as llvm

from lanewise.ptx import table
from lanewise.ptx.calls.assembly import returned_type
from lanewise.ptx.calls.intrinsics import key_of
from lanewise.ptx.table import Memory, Tier

REGISTRY = Path(__file__).parents[1] / "src/lanewise/ptx/calls/intrinsics.json"
FORMAT_VERSION = 1

_LLVM_TYPES = {"pred": "i1", "f32": "float", "f64": "double", "f16x2": "<2 x half>"}


def llvm_type(name):
    return _LLVM_TYPES.get(name, f"i{table.bits(name)}")


def declared_attributes(name, results, parameters):
    """What LLVM declares about the intrinsic, or None if it has none of this name and type."""
    text = f"declare {returned_type(results)} @{name}({', '.join(parameters)})"
    with llvm.create_context() as context:
        # Only a call makes the verifier compare the type with the intrinsic's own.
        arguments = ", ".join(f"{type} zeroinitializer" for type in parameters)
        text += f"\ndefine void @probe() {{ call {returned_type(results)} @{name}({arguments}) ret void }}"
        try:
            with llvm.parse_assembly(text, context) as module:
                module.verify()
                printed = str(module)
        except RuntimeError:
            return None
    # A misspelt `llvm.nvvm.*` is accepted as an ordinary function, which has no attributes.
    found = re.search(rf"; Function Attrs: (.*)\ndeclare .*@{re.escape(name)}\(", printed)
    return found and found[1]


def exceeds_ceiling(attributes, effects):
    """Whether the declaration lets the optimiser do what the effects forbid. No call site can take that back."""
    memory = re.search(r"memory\((.*)\)", attributes)
    if "speculatable" in attributes and (effects.convergent or effects.memory is not Memory.PURE):
        return True
    if effects.memory is Memory.PURE or memory is None:
        return False
    return effects.memory is Memory.CLOBBERS or "write" not in memory[1]


def mma_name(fields):
    a, b = fields["atype"], fields["btype"]
    if a == "f16":
        types = [fields["dtype"], fields["ctype"]]
    elif a in ("e4m3", "e5m2"):
        types = [fields["dtype"], a, b, fields["ctype"]]
    else:
        types = list(dict.fromkeys([a, b]))
    operation = [fields["op"], "popc"] if "op" in fields else []
    sparse = fields.get("sparse", "").replace("::", ".").replace("_", ".")
    words = ["mma", sparse, *operation, fields["shape"], fields["alayout"], fields["blayout"]]
    return ".".join(filter(None, [*words, fields.get("satfinite"), *types]))


def form_candidate(form):
    registers = [llvm_type(operand.type) for operand in form.inputs for _ in range(operand.count or 1)]
    order = list(range(len(registers)))
    if form.opcode == "mma":
        name = mma_name(form.fields)
    else:
        # LLVM puts the member mask first.
        order.insert(0, order.pop())
        mode, pair = form.fields["mode"], "p" * (len(form.results) > 1)
        name = f"shfl.sync.{mode}.i32{pair}" if form.opcode == "shfl" else f"vote.{mode}.sync"
    return name, list(map(llvm_type, form.result_types)), [registers[index] for index in order], order


def candidates():
    """For each form and special register of the intrinsic tier: its key, its effects, and the intrinsic to try."""
    for family in table.families():
        tiers = family.tier.values() if isinstance(family.tier, dict) else [family.tier]
        for form in table.forms_of(family) if Tier.INTRINSIC in tiers else ():
            if form.tier is Tier.INTRINSIC:
                yield key_of(form), form.effects, form_candidate(form)
    for name, register in table.special_registers().items():
        if register.tier is Tier.INTRINSIC and not register.count:
            stem = name[1:] if name.endswith("smem_size") else name[1:].replace("_", ".")
            stem = stem if name == "%is_explicit_cluster" else f"read.ptx.sreg.{stem}"
            yield (
                name,
                register.effects,
                (stem.replace("is.explicit.", "is_explicit_"), [llvm_type(register.type)], [], []),
            )


def generate():
    lines = []
    for key, effects, (stem, results, parameters, order) in candidates():
        name = f"llvm.nvvm.{stem}"
        attributes = declared_attributes(name, results, parameters)
        if attributes and not exceeds_ceiling(attributes, effects):
            entry = {
                "name": name,
                "results": results,
                "parameters": parameters,
                "order": order,
                "attributes": attributes,
            }
            lines.append(f"{json.dumps(key)}: {json.dumps(entry)}")
    head = f'{{"version": {FORMAT_VERSION}, "llvm": {llvm.llvm_version_info[0]}, "intrinsics": {{\n'
    return head + ",\n".join(lines) + "\n}}\n"


if __name__ == "__main__":
    REGISTRY.write_text(generate())
