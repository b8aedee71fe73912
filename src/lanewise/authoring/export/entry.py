"""`lanewise_NAME_run`: `contract.binding`'s rules for C buffers, read from the plan's descriptor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from lanewise import lang
from lanewise.authoring.entry import apart, call_kernel, may_write, rules_of
from lanewise.authoring.export import data
from lanewise.authoring.export.interface import Buffer
from lanewise.authoring.export.linking import Reply, define_function, object_around
from lanewise.authoring.program import Program
from lanewise.codegen.target import Target
from lanewise.contract.plan import Plan, Port
from lanewise.lang import Pointer, Ptr, Value, i64, trace, u8, u64

Review = Callable[[Reply, Plan[Any], Pointer], None]
"""Looks at a call's outputs, given the address of each port, and may refuse them."""


def trace_export(
    plan: Plan[Any], program: Program, tier: Target, symbol: str, review: Review | None = None
) -> trace.Module:
    """The kernel and its entry. `symbol` is the only name that other objects can see."""

    def run(reply: Reply, *arguments: Any) -> None:
        entry = _Entry(reply, plan, program)
        entry.run(failures, *arguments)
        if review:
            review(reply, plan, entry.buffers)

    with object_around(program, tier) as (module, failures):
        define_function(symbol, plan.operation, [Ptr[Buffer], u64, Ptr[Buffer], u64, Ptr[u8], u64], run)
    return module


def span_bytes(port: Port) -> int:
    low, high = port.spec.extent
    return high - low


class _Entry:
    def __init__(self, reply: Reply, plan: Plan[Any], program: Program) -> None:
        self._reply = reply
        self._demand = reply.demand
        self._plan = plan
        self._split = len(plan.request.inputs)
        self._descriptor, _ = data.descriptor(plan, program)
        self._header, self._rules = rules_of(self._descriptor)
        self.buffers = lang.local(Ptr[u8], len(plan.ports))

    def run(self, failures: Sequence[str], *arguments: Any) -> None:
        inputs, input_count, outputs, output_count, scratch, room = arguments
        ports = self._plan.ports
        split = self._split
        self._check_count("inputs", inputs, input_count, ports[:split])
        self._check_count("outputs", outputs, output_count, ports[split:])
        with lang.loop(len(ports)) as port:
            buffer = lang.var(Ptr[Buffer])
            with lang.when(port < split):
                buffer.value = inputs + port
            with lang.otherwise():
                buffer.value = outputs + (port - split)
            self._check_spec(port, buffer.value[0].spec)
            self._check_memory(port, buffer.value[0])
        self._check_overlap()
        self._check_scratch(scratch, room)
        with lang.when(self._header.output_bytes != 0):
            self._reply.require_success(call_kernel(self._descriptor, self.buffers, scratch), failures)

    def _demand_of(self, port: Value, holds: Value, rule: Callable[[Port], str]) -> None:
        self._demand(holds, [f"{each.name} {rule(each)}" for each in self._plan.ports], port)

    def _check_count(self, field: str, array: Pointer, count: Value, ports: Sequence[Port]) -> None:
        message = f"{field} must be an array of {len(ports)}: [{', '.join(port.name for port in ports)}]"
        self._demand((count == len(ports)) & ((count == 0) | ~array.is_null), [message])

    def _check_spec(self, port: Value, stated: Pointer) -> None:
        with lang.when(~stated.is_null):
            spec = stated[0]
            rule = self._rules[port]
            self._demand_of(port, spec.dtype.to(u64) == rule.scalar_type, lambda p: f"must have dtype {p.spec.dtype}")
            same_shape = lang.var(spec.rank.to(i64) == rule.rank)
            same_strides = lang.var(lang.boolean(True))
            with lang.loop(rule.rank) as axis:
                same_shape.value &= spec.shape[axis] == rule.shape[axis]
                same_strides.value &= (rule.shape[axis] < 2) | (spec.strides[axis] == rule.strides[axis])
            self._demand_of(port, same_shape.value, lambda p: f"must have shape {p.spec.shape}")
            self._demand_of(
                port,
                same_strides.value | (rule.low == rule.high),
                lambda p: f"must have strides {p.spec.strides}; export with the strides that the buffer has",
            )

    def _check_memory(self, port: Value, buffer: Any) -> None:
        rule = self._rules[port]
        first = buffer.data
        self.buffers[port] = first
        with lang.when(rule.low != rule.high):
            is_aligned = (first.address.to(i64) & (rule.item_bytes - 1)) == 0
            has_room = buffer.bytes >= (rule.high - rule.low).to(u64)
            self._demand_of(port, ~first.is_null, lambda _: "is a null pointer")
            self._demand_of(port, has_room, lambda p: f"must hold {span_bytes(p)} bytes")
            self._demand_of(port, is_aligned, lambda p: f"must start on a multiple of {p.spec.itemsize} bytes")

    def _check_overlap(self) -> None:
        ports = self._plan.ports
        split = self._split
        messages = [
            f"{ports[port].name} overlaps {other.name}; give it memory of its own"
            for port in range(split, len(ports))
            for other in ports[:port]
        ]
        pair = lang.var(i64, 0)
        with lang.loop(split, len(ports)) as port:
            is_empty = self._rules[port].low == self._rules[port].high
            with lang.loop(port) as other:
                self._demand(is_empty | may_write(self.buffers, self._rules, port, other), messages, pair.value)
                pair.value += 1

    def _check_scratch(self, scratch: Pointer, room: Value) -> None:
        if not (needed := self._plan.workspace_bytes):
            return
        self._demand(~scratch.is_null & (room >= needed), [f"scratch must hold {needed} bytes"])
        with lang.loop(len(self._plan.ports)) as port:
            is_clear = apart(self.buffers[port], self._rules[port], scratch.address, scratch.offset(needed).address)
            self._demand_of(port, is_clear, lambda _: "overlaps the scratch")
