"""Kernels that call forms of the table with inputs from memory, and keep every result."""

import itertools

from lanewise import lang, ptx
from lanewise.codegen.nvptx import ARCHITECTURES
from lanewise.ptx import table
from lanewise.ptx.calls.binding import inputs_of, results_of
from lanewise.ptx.calls.value_types import value_type
from lanewise.ptx.table import Kind, Tier


def least_arch(form):
    """The least architecture that the back end and the form have in common. None for a withdrawn form."""
    return next((name for name in form.targets if name in ARCHITECTURES and form.supports(name)), None)


def is_callable(form):
    """A device function's own parameters have no address in a kernel, and `st.param` writes only those."""
    is_call_parameter = form.fields.get("space") == "param::func" or (form.opcode, form.fields.get("space")) == (
        "st",
        "param",
    )
    return form.tier is not Tier.LANGUAGE and least_arch(form) is not None and not is_call_parameter


class Caller:
    def __init__(self, memory):
        self._memory = memory
        self._slots = itertools.count()

    def call(self, form):
        types = [value_type(result.type) for result in results_of(form) for _ in range(result.count or 1)]
        found = ptx.op(form.spelling)(*map(self._input, inputs_of(form)), results=types)
        for value in flattened(found):
            stored = value.to(lang.u8) if value.type == lang.boolean else value
            self._slot(stored.type).store(stored)

    def _slot(self, type):
        return self._memory.offset(16 * next(self._slots)).cast(type)

    def _input(self, operand):
        if operand.kind is Kind.ADDRESS:
            is_short = operand.space == "tmem" or operand.space.startswith("shared")
            return ptx.address(self._slot(lang.u32 if is_short else lang.u64).load())
        if operand.kind is Kind.CONSTANT:
            return operand.values[-1] if operand.values else 1
        values = [self._value(value_type(operand.type)) for _ in range(operand.count or 1)]
        return values[0] if operand.count is None else values

    def _value(self, type):
        return self._slot(lang.u8).load() != 0 if type == lang.boolean else self._slot(type).load()


def flattened(found):
    if isinstance(found, tuple):
        return [value for member in found for value in flattened(member)]
    return [] if found is None else [found]


def kernel_calling(forms, name="calls"):
    @lang.kernel(name=name, block=128)
    def calls(memory: lang.Ptr[lang.u8]):
        caller = Caller(memory)
        for form in forms:
            caller.call(form)

    return calls


def spellings_in(text):
    """The instructions of a module, with their modifiers in the ISA's order."""
    words = (word.strip(";{}") for line in text.splitlines() for word in line.split())
    return {forms[0].spelling for word in words if (forms := table.resolver.lookup(word))}
