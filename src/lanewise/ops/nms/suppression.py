"""Greedy suppression on the CPU: each kept box strikes out the later ones that it overlaps, a leaf at a time."""

from __future__ import annotations

from typing import Any

from lanewise import lang
from lanewise.lang import Value, Var, i64, u32, u64
from lanewise.ops.nms import tree
from lanewise.ops.nms.equations import Box, area, intersection, least_overlap, shares_more_than, suppresses
from lanewise.ops.nms.rotated import rotated_area, rotated_overlap
from lanewise.ops.nms.workspace import WIDTH, Workspace, boxes_of

# Up to this many boxes, meeting every later leaf takes fewer instructions than sorting them by place.
_FEW = 768


# Traced into a decoder, it makes one function so long that LLVM needs half as long again to compile it.
@lang.function
def suppress(space: Workspace, count: Value, threshold: Value, limit: Value) -> Value:
    """Writes the ranks that survive, out of `count`, to `space.kept`. Returns their number, or `limit + 1` if more."""
    kept = lang.var(i64, 0)
    with lang.when(count > 0):
        leaves, has_tree, root = tree.blocks_for(count), count > _FEW, lang.var(i64, 0)
        with lang.when(has_tree):
            tree.order_by_place(space, count)
        with lang.otherwise():
            with lang.loop(count) as rank:
                space.order[rank] = rank.to(u64)
                space.queue[rank // WIDTH] = (rank // WIDTH).to(u32)
        tree.fill_leaves(space, count)
        with lang.when(has_tree):
            root.value = tree.grow_branches(space, leaves)
        with lang.loop(count) as rank:
            slot = space.candidates[rank].slot
            home, bit = space.blocks[slot // WIDTH], 1 << slot % WIDTH
            lang.next_iteration(home.alive & bit == 0)
            home.alive &= ~bit
            space.kept[kept.value] = rank.to(u32)
            kept.value += 1
            lang.exit_loop(kept.value > limit)
            winner = _Winner(space, rank, threshold)
            head, tail = lang.var(rank // WIDTH), lang.var(leaves)
            with lang.when(has_tree):
                winner.queue_neighbours(root.value, leaves, head, tail)
            with lang.loop(head.value, tail.value) as turn:
                winner.strike(space.queue[turn].to(i64), leaves)
    total: Value = kept.value
    return total


class _Winner:
    """A box that has been kept."""

    def __init__(self, space: Workspace, rank: Value, threshold: Value) -> None:
        self.space, self.rank, self.threshold = space, rank, threshold
        self.box, self.group = space.box(rank), space.candidates[rank].group
        self.area = rotated_area(space.shape(rank)) if space.rotated else area(self.box)
        self.least = least_overlap(self.area, threshold)

    def _near(self, block: Any, *, is_leaf: bool) -> Value:
        """A bit for each live entry that this box might suppress. It takes no division."""
        lanes, bits = min(WIDTH, lang.native_lanes(lang.f32)), u32(0)
        # A register at a time, since packing the masks of several costs more than joining their bits.
        for first in range(0, WIDTH, lanes):
            near = shares_more_than(self.box, boxes_of(block, first, lanes), self.least)
            least = (block.least_group + first).load(lanes)
            greatest = least if is_leaf else (block.greatest_group + first).load(lanes)
            near &= least == self.group if is_leaf else (least <= self.group) & (self.group <= greatest)
            bits |= lang.bitmask(near).to(u32) << first
        alive: Value = bits & block.alive
        return alive

    def queue_neighbours(self, root: Value, leaves: Value, head: Var, tail: Var) -> None:
        """Search breadth first, which leaves the near leaves between `head` and `tail`."""
        queue = self.space.queue
        queue[0], head.value, tail.value = root.to(u32), 0, 1
        with lang.loop_while(lambda: head.value < tail.value):
            number = queue[head.value].to(i64)
            lang.exit_loop(number < leaves)
            branch = self.space.blocks[number]
            head.value += 1
            first_child = branch.first_child
            with lang.each_set_bit(self._near(branch, is_leaf=False)) as child:
                queue[tail.value] = first_child + child.to(u32)
                tail.value += 1

    def strike(self, number: Value, leaves: Value) -> None:
        leaf = self.space.blocks[number]
        near = self._near(leaf, is_leaf=True)
        with lang.when(near != 0):
            struck = self._rotated_losers(number, near) if self.space.rotated else self._losers(boxes_of(leaf)) & near
            leaf.alive &= ~struck
            parent = self.space.blocks[leaves + number // WIDTH]
            parent.alive &= ~((leaf.alive == 0).to(u32) << (number % WIDTH).to(u32))

    def _losers(self, others: Box) -> Value:
        overlap = area(intersection(self.box, others))
        return lang.bitmask(suppresses(overlap, self.area, area(others), self.threshold)).to(u32)

    def _rotated_losers(self, number: Value, near: Value) -> Value:
        space, losers = self.space, lang.var(u32, 0)
        with lang.each_set_bit(near) as lane:
            rank = space.rank_at(number * WIDTH + lane)
            other = space.shape(rank)
            # Held below the hulls' overlap, so that rounding cannot contradict the test that skips far boxes.
            bound = area(intersection(self.box, space.box(rank)))
            overlap = lang.minimum(rotated_overlap(space.shape(self.rank), other), bound)
            losers.value |= suppresses(overlap, self.area, rotated_area(other), self.threshold).to(u32) << lane.to(u32)
        bits: Value = losers.value
        return bits
