"""Replaces the jumps that leave several blocks at once, so that reducible flow needs no label.

Such a jump sets a flag, and the code between it and its target runs only while that flag is clear.
"""

from __future__ import annotations

from lanewise.ptx.transpiler.flow import Block
from lanewise.ptx.transpiler.structure import MAX_DEPTH, ExitIf, Jump, Loop, Node, Place, SetFlag, Unless, When

# With more flags in one condition, labels are easier to follow.
_MAX_FLAGS_AT_ONCE = 8

Targets = dict[Block, None]


class _NeedsLabels(Exception):
    pass


def with_flags(nodes: list[Node]) -> list[Node] | None:
    """None if a jump leads back to something other than the top of a loop around it, or if flags would be unwieldy."""
    try:
        flagged, _ = _Rewriter(nodes).sequence(nodes)
    except _NeedsLabels:
        return None
    return flagged if _depth(flagged) <= MAX_DEPTH + 2 else None


class _Rewriter:
    def __init__(self, nodes: list[Node]) -> None:
        self._loop_around: dict[Block, Block | None] = {}
        self._note_places(nodes, None)
        self._passed: set[Block] = set()
        self._loops: dict[Block, Targets] = {}
        """The open loops by header, outermost first, each with the targets for which it is left."""

    def _note_places(self, nodes: list[Node], header: Block | None) -> None:
        for node in nodes:
            if isinstance(node, Place):
                self._loop_around[node.block] = header
            elif isinstance(node, Loop):
                self._note_places(node.body, node.header)
            elif isinstance(node, When):
                self._note_places(node.then + node.otherwise, header)

    def sequence(self, nodes: list[Node]) -> tuple[list[Node], Targets]:
        """Also returns the flags that may be set at its end."""
        whole: list[Node] = []
        current = whole
        pending: Targets = {}
        for node in nodes:
            if isinstance(node, Place):
                self._passed.add(node.block)
                if node.block in pending:
                    del pending[node.block]
                    whole += [SetFlag(node.block, False)] if self._loops else []
                    current = whole
                continue
            if pending and current is whole:
                if len(pending) > _MAX_FLAGS_AT_ONCE:
                    raise _NeedsLabels
                current = []
                whole.append(Unless(tuple(pending), current))
            rewritten, raised = self._node(node)
            current += rewritten
            if raised:
                pending |= raised
                current = whole
        return whole, pending

    def _node(self, node: Node) -> tuple[list[Node], Targets]:
        match node:
            case When(test, then, otherwise):
                (first, raised), (second, also) = self.sequence(then), self.sequence(otherwise)
                return [When(test, first, second)], raised | also
            case Loop(header, body):
                self._loops[header] = {}
                body, _ = self.sequence([*body, Place(header)])
                return self._heading_for(self._loops.pop(header), Loop(header, body))
            case Jump("jump", target, test):
                if target in self._passed and target not in self._loops:
                    raise _NeedsLabels
                return self._heading_for({target: None}, SetFlag(target, test or True))
        return [node], {}

    def _heading_for(self, targets: Targets, node: Node) -> tuple[list[Node], Targets]:
        """After `node`, these flags may be set. For a target outside the innermost loop, that loop is left at once."""
        header = next(reversed(self._loops), None)
        outside = [one for one in targets if (one if one in self._loops else self._loop_around[one]) is not header]
        if header is None or not outside:
            return [node], targets
        self._loops[header] |= dict.fromkeys(outside)
        return [node, ExitIf(tuple(outside))], {one: None for one in targets if one not in outside}


def _depth(nodes: list[Node]) -> int:
    bodies = [node.body for node in nodes if isinstance(node, Loop | Unless)]
    bodies += [node.then + node.otherwise for node in nodes if isinstance(node, When)]
    return max((1 + _depth(body) for body in bodies), default=0)
