"""The control-flow graph of a function, with its dominators and loops."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from lanewise.ptx.text import tree
from lanewise.ptx.transpiler.steps import Item, Step


@dataclass(frozen=True)
class Test:
    """Whether the guard of `step` holds or, with `case`, whether a `brx.idx` picks that case."""

    step: Step
    case: int | None = None
    is_negated: bool = False

    def __invert__(self) -> Test:
        return replace(self, is_negated=not self.is_negated)


@dataclass(eq=False)
class Block:
    """Straight-line code. With a `test` it has two targets, and goes to the first if that holds."""

    position: int
    label: str = ""
    steps: list[Step | tree.Pragma] = field(default_factory=list)
    test: Test | None = None
    targets: list[Block] = field(default_factory=list)


class Flow:
    """`order` holds the blocks that can be reached, each before those that it dominates.

    A function without results just leaves from anywhere, so its `exit` is a target but not a part of the graph.
    """

    def __init__(self, function: tree.Function, items: list[Item]) -> None:
        self.exit = Block(2 * len(items) + 2, "done")
        blocks = _split(function, items, self.exit)
        self.entry = blocks[0]
        _skip_empty_blocks(blocks)
        self.order = _reverse_postorder(self.entry, () if function.results else (self.exit,))
        self.sources: dict[Block, list[Block]] = {block: [] for block in self.order}
        for block in self.order:
            for target in block.targets:
                self.sources.get(target, []).append(block)
        self.unreached = [block for block in blocks if block not in self.sources and block.steps]
        self.dominator = self._dominators()
        self._spans = self._number_dominator_tree()
        self.loop_of: dict[Block, Block] = {}
        """The header of the innermost loop around a block. A header is in its own loop."""
        self.outer_loop: dict[Block, Block] = {}
        self._find_loops()

    def dominates(self, first: Block, second: Block) -> bool:
        return self._spans[second].start in self._spans[first]

    def _dominators(self) -> dict[Block, Block]:
        """Each block's immediate dominator, by the iteration of Cooper, Harvey and Kennedy."""
        rank = {block: index for index, block in enumerate(self.order)}
        found, changed = {self.entry: self.entry}, True
        while changed:
            changed = False
            for block in self.order[1:]:
                # With the latest source first, a chain of early exits is climbed once and not once for each exit.
                common, *others = (source for source in reversed(self.sources[block]) if source in found)
                for other in others:
                    while other is not common:
                        if rank[other] > rank[common]:
                            other = found[other]
                        else:
                            common = found[common]
                changed |= found.get(block) is not common
                found[block] = common
        return found

    def _number_dominator_tree(self) -> dict[Block, range]:
        sizes = dict.fromkeys(self.order, 1)
        for block in reversed(self.order[1:]):
            sizes[self.dominator[block]] += sizes[block]
        spans, free = {self.entry: range(len(self.order))}, {self.entry: 1}
        for block in self.order[1:]:
            start = free[self.dominator[block]]
            spans[block], free[block] = range(start, start + sizes[block]), start + 1
            free[self.dominator[block]] += sizes[block]
        return spans

    def _find_loops(self) -> None:
        for header in reversed(self.order):
            work = [source for source in self.sources[header] if self.dominates(header, source)]
            if work:
                self.loop_of[header] = header
            while work:
                block = work.pop()
                if block not in self.loop_of:
                    self.loop_of[block] = header
                    work += self.sources[block]
                    continue
                inner = self.loop_of[block]
                while inner in self.outer_loop:
                    inner = self.outer_loop[inner]
                if inner is not header:
                    self.outer_loop[inner] = header
                    work += self.sources[inner]


def _split(function: tree.Function, items: list[Item], exit: Block) -> list[Block]:
    labelled = {id(item): Block(2 * at, item.name) for at, item in enumerate(items) if isinstance(item, tree.Label)}
    jumps = ("bra", "brx", "ret", "exit") if function.kind == "entry" else ("bra", "brx", "ret")
    blocks = [Block(-1)]

    def go_on(following: Block, test: Test | None = None, target: Block | None = None) -> None:
        blocks[-1].test, blocks[-1].targets = test, [target, following] if test and target else [target or following]
        blocks.append(following)

    for at, item in enumerate(items):
        if isinstance(item, tree.Label):
            go_on(labelled[id(item)])
        elif isinstance(item, Step) and item.form.opcode in jumps:
            named = item.cases or [found for found in item.names.values() if isinstance(found, tree.Label)]
            if not all(id(label) in labelled for label in named):
                item.refuse("every target must be a label of this function")
            *cases, last = [labelled[id(label)] for label in named] or [exit]
            after = Block(2 * at + 1)
            if item.instruction.guard:
                go_on(Block(2 * at), ~Test(item), after)
            for case, target in enumerate(cases):
                go_on(Block(2 * at), Test(item, case), target)
            go_on(after, None, last)
        elif not isinstance(item, tree.Variable):
            blocks[-1].steps.append(item)
    blocks[-1].targets = [exit]
    return blocks


def _skip_empty_blocks(blocks: list[Block]) -> None:
    ends: dict[Block, Block] = {}

    def end_of(block: Block) -> Block:
        path: dict[Block, None] = {}
        while block not in ends and block not in path and not block.steps and len(block.targets) == 1:
            path[block] = None
            block = block.targets[0]
        end = ends.get(block, block)
        ends.update(dict.fromkeys(path, end))
        end.label = end.label or next((skipped.label for skipped in path if skipped.label), "")
        return end

    for block in blocks:
        block.targets = list(dict.fromkeys(map(end_of, block.targets)))
        block.test = block.test if len(block.targets) == 2 else None


def _reverse_postorder(entry: Block, left_out: Iterable[Block]) -> list[Block]:
    """Visiting the later target first keeps the order of the source, where the flow allows that."""

    def unvisited(block: Block) -> list[Block]:
        return sorted(block.targets, key=lambda target: target.position)

    seen, order, stack = {entry, *left_out}, [], [(entry, unvisited(entry))]
    while stack:
        _, targets = stack[-1]
        if not targets:
            order.append(stack.pop()[0])
        elif (target := targets.pop()) not in seen:
            seen.add(target)
            stack.append((target, unvisited(target)))
    return order[::-1]
