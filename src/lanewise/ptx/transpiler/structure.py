"""Arranges a control-flow graph as nested branches and loops.

Each block is placed by its immediate dominator, as in Ramsey's "Beyond Relooper": inside the branch that alone leads to
it, or else after that branch or loop. An edge that no nesting expresses becomes a jump to a label, so any graph works.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from lanewise.ptx.transpiler.flow import Block, Flow, Test

# Python compiles at most 20 nested `with` statements, and a guarded instruction takes one more.
MAX_DEPTH = 16


@dataclass(frozen=True)
class Place:
    """Where a block's label goes, if anything jumps to it."""

    block: Block


@dataclass(frozen=True)
class When:
    test: Test
    then: list[Node]
    otherwise: list[Node] = field(default_factory=list)


@dataclass(frozen=True)
class Loop:
    header: Block
    body: list[Node]


@dataclass(frozen=True)
class Jump:
    word: Literal["exit_loop", "next_iteration", "leave", "jump"]
    target: Block
    test: Test | None = None


@dataclass(frozen=True)
class SetFlag:
    """This and the next two are what flags.py makes of jumps to labels. A flag is known by the block that it is for."""

    target: Block
    value: Test | bool


@dataclass(frozen=True)
class Unless:
    flags: tuple[Block, ...]
    body: list[Node]


@dataclass(frozen=True)
class ExitIf:
    flags: tuple[Block, ...]


Node: TypeAlias = Block | Place | When | Loop | Jump | SetFlag | Unless | ExitIf


@dataclass(frozen=True)
class _Context:
    """`after` is where the end of a sequence leads, or None if control must not get there."""

    after: Block | None
    header: Block | None = None
    after_loop: Block | None = None
    depth: int = 0

    def nested(self, after: Block | None) -> _Context:
        return _Context(after, self.header, self.after_loop, self.depth + 1)


class Structure:
    """`nodes` is the function's body, and `labelled` holds the blocks that need a label."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._nested: set[Block] = set()
        self._after_branch: dict[Block, list[Block]] = defaultdict(list)
        self._after_loop: dict[Block, list[Block]] = defaultdict(list)
        self.labelled: dict[Block, None] = {}
        self._place_blocks()
        self.nodes = self._sequence(flow.entry, _Context(None if flow.exit in flow.sources else flow.exit))

    def _place_blocks(self) -> None:
        flow = self._flow
        exits: dict[Block, list[Block]] = defaultdict(list)
        for block in flow.order[1:]:
            if sum(not flow.dominates(block, source) for source in flow.sources[block]) == 1:
                self._nested.add(block)
            if header := self._loop_left_for(block):
                exits[header].append(block)
            elif block not in self._nested:
                self._after_branch[flow.dominator[block]].append(block)
        for header, blocks in exits.items():
            # The code of an early exit stays at its branch, as before a `break`.
            self._after_loop[header] = [block for block in blocks if block not in self._nested] or blocks[-1:]
            self._nested.difference_update(self._after_loop[header])

    def _loop_left_for(self, block: Block) -> Block | None:
        """The outermost loop that holds the block's dominator but not the block."""
        flow = self._flow
        own = flow.outer_loop.get(block) if flow.loop_of.get(block) is block else flow.loop_of.get(block)
        left, loop = None, flow.loop_of.get(flow.dominator[block])
        while loop is not None and loop is not own:
            left, loop = loop, flow.outer_loop.get(loop)
        return left

    def _sequence(self, first: Block, context: _Context) -> list[Node]:
        nodes: list[Node] = []
        waiting = [first]
        while waiting:
            block = waiting.pop()
            if block is not context.header:
                nodes.append(Place(block))
                waiting += reversed(self._after_loop.get(block, ()))
                if self._flow.loop_of.get(block) is block and context.depth < MAX_DEPTH:
                    after = waiting[-1] if waiting else context.after
                    nodes.append(Loop(block, self._sequence(block, _Context(block, block, after, context.depth + 1))))
                    continue
            waiting += reversed(self._after_branch.get(block, ()))
            nodes += [block, *self._ending(block, waiting, context)]
        return nodes

    def _ending(self, block: Block, waiting: list[Block], context: _Context) -> list[Node]:
        """How control leaves a block. Targets that follow on the same level are added to `waiting`."""
        own = [target for target in block.targets if target in self._nested and self._flow.dominator[target] is block]
        own.sort(key=lambda target: target.position)
        after = waiting[-1] if waiting else context.after
        if block.test and own and context.depth < MAX_DEPTH:
            tests = dict(zip(block.targets, (block.test, ~block.test), strict=True))
            if len(own) == 2:
                return self._two_sides(own, tests, waiting, context.nested(after))
            if after in tests and after is not self._flow.exit:
                return [When(tests[own[0]], self._sequence(own[0], context.nested(after)))]
        waiting += reversed(own)
        after = waiting[-1] if waiting else context.after
        if not block.test:
            return [self._jump(target, None, context) for target in block.targets if target is not after]
        taken, other = block.targets
        if taken is after:
            return [self._jump(other, ~block.test, context)]
        return [self._jump(taken, block.test, context), *([] if other is after else [self._jump(other, None, context)])]

    def _two_sides(
        self, sides: list[Block], tests: dict[Block, Test], waiting: list[Block], inner: _Context
    ) -> list[Node]:
        flow = self._flow
        arrivals = flow.sources.get(inner.after, ()) if inner.after else ()
        for side, other in (sides, sides[::-1]):
            if not any(flow.dominates(side, source) for source in arrivals):
                # This side never comes back, so the other needs no `otherwise`.
                waiting.append(other)
                return [When(tests[side], self._sequence(side, replace(inner, after=None)))]
        return [When(tests[sides[0]], self._sequence(sides[0], inner), self._sequence(sides[1], inner))]

    def _jump(self, target: Block, test: Test | None, context: _Context) -> Jump:
        if target is context.header:
            return Jump("next_iteration", target, test)
        if target is context.after_loop:
            return Jump("exit_loop", target, test)
        if target not in self._flow.sources:
            return Jump("leave", target, test)
        self.labelled[target] = None
        return Jump("jump", target, test)
