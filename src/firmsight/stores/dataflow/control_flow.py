"""A function's control flow: dominance, post-dominance, loops, and the conditions on the way to each block."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from firmsight.stores.ir.module import Block, Function, Value

_EXIT = Block("exit")


class Edge(NamedTuple):
    source: Block
    target: Block


class Condition(NamedTuple):
    branch: Value  # or a switch
    is_true: bool  # whether its first successor was taken


@dataclass(eq=False)
class Loop:
    """A natural loop."""

    header: Block
    latches: list[Block]  # the blocks that branch back to the header
    blocks: set[Block] = field(default_factory=set)  # those of inner loops too
    depth: int = 1
    block_mask: int = 0  # a bit for each of its blocks

    def instructions(self) -> list[Value]:
        """In no particular order."""
        instructions = []
        for block in self.blocks:
            instructions += block.instructions
        return instructions

    def exit_edges(self) -> list[Edge]:
        edges = []
        for block in self.blocks:
            edges += [Edge(block, target) for target in block.successors if target not in self.blocks]
        return edges


class _DominatorTree:
    """Numbered in preorder, so that each question takes constant time."""

    def __init__(self, graph: "nx.DiGraph[Block]", root: Block) -> None:
        self.parents: dict[Block, Block] = dict(nx.immediate_dominators(graph, root))
        self.parents.pop(root, None)
        order = self._preorder(root)
        self._numbers = {block: number for number, block in enumerate(order)}
        self._last_descendants = dict(self._numbers)
        for block in reversed(order[1:]):
            parent = self.parents[block]
            self._last_descendants[parent] = max(self._last_descendants[parent], self._last_descendants[block])

    def dominates(self, upper: Block, lower: Block) -> bool:
        if upper not in self._numbers or lower not in self._numbers:
            return False
        return self._numbers[upper] <= self._numbers[lower] <= self._last_descendants[upper]

    def _preorder(self, root: Block) -> list[Block]:
        children: dict[Block, list[Block]] = {}
        for block, parent in self.parents.items():
            children.setdefault(parent, []).append(block)
        order = []
        pending = [root]
        while pending:
            block = pending.pop()
            order.append(block)
            pending += children.get(block, ())
        return order


class ControlFlow:
    def __init__(self, function: Function) -> None:
        self.entry = function.blocks[0]
        graph = _graph_of(function)
        self.order: list[Block] = list(nx.dfs_postorder_nodes(graph, self.entry))
        self.order.reverse()  # the reverse postorder, which leaves out dead blocks
        self._numbers = {block: number for number, block in enumerate(self.order)}
        self._dominators = _DominatorTree(graph, self.entry)
        self.innermost_loops = self._find_loops()
        self.returning_blocks = [block for block in self.order if block.terminator.opcode == "ret"]
        graph.add_edges_from((block, _EXIT) for block in self._final_blocks())
        self._post_dominators = _DominatorTree(graph.reverse(copy=False), _EXIT)
        self._ancestor_masks: dict[Block, int] = {}  # a bit for each block that leads here without going round a loop
        self._branch_arms: dict[Block, Block | None] = {}  # the nearest dominator that only one edge of a branch enters
        self._nesting: dict[Block, int] = {}  # how many conditions the block depends on
        for block in self.order:
            self._ancestor_masks[block] = self._ancestor_mask(block)
            self._branch_arms[block] = self._branch_arm(block)
            self._nesting[block] = self._nesting_of(block)

    @property
    def loops(self) -> list[Loop]:
        return list(dict.fromkeys(self.innermost_loops.values()))

    def dominates(self, earlier: Block, later: Block) -> bool:
        return self._dominators.dominates(earlier, later)

    def post_dominates(self, later: Block, earlier: Block) -> bool:
        return self._post_dominators.dominates(later, earlier)

    def reaches(self, earlier: Block, later: Block) -> bool:
        """Without going round a loop, except that all of a loop reaches what follows it."""
        ancestors = self._ancestor_masks.get(later, 0)
        return bool((ancestors >> self._numbers[earlier]) & 1)

    def loop_depth(self, block: Block) -> int:
        loop = self.innermost_loops.get(block)
        return loop.depth if loop else 0

    def condition_count(self, block: Block) -> int:
        """How many conditions it depends on, less one for each loop around it."""
        return self._nesting.get(block, 0) - self.loop_depth(block)

    def conditions(self, block: Block) -> Iterator[Condition]:
        """Each branch or switch that led to the block, nearest first."""
        arm = self._branch_arms.get(block)
        while arm:
            source = arm.predecessors[0]
            yield Condition(source.terminator, is_true=source.successors[0] is arm)
            arm = self._branch_arms[source]

    def _find_loops(self) -> dict[Block, Loop]:
        innermost: dict[Block, Loop] = {}
        for header in self.order:  # outer loops come first
            latches = [source for source in header.predecessors if self.dominates(header, source)]
            if not latches:
                continue
            loop = Loop(header, latches, self._blocks_of_loop(header, latches))
            if header in innermost:
                loop.depth = innermost[header].depth + 1
            for block in loop.blocks:
                loop.block_mask |= 1 << self._numbers[block]
                innermost[block] = loop
        return innermost

    def _blocks_of_loop(self, header: Block, latches: list[Block]) -> set[Block]:
        blocks = {header}
        pending = list(latches)
        while pending:
            block = pending.pop()
            is_live = block in self._numbers
            if is_live and block not in blocks:
                blocks.add(block)
                pending += block.predecessors
        return blocks

    def _final_blocks(self) -> list[Block]:
        """A path that aborts does not count. In a function that loops for ever, a path ends with a trip of the loop."""
        if self.returning_blocks:
            return self.returning_blocks
        latches = []
        for loop in self.loops:
            if loop.depth == 1:
                latches += loop.latches
        return latches or [self.order[-1]]

    def _ancestor_mask(self, block: Block) -> int:
        mask = 1 << self._numbers[block]
        for source in block.predecessors:
            mask |= self._ancestor_masks.get(source, 0)
            loop = self.innermost_loops.get(source)
            if loop and block not in loop.blocks:
                mask |= loop.block_mask
        return mask

    def _branch_arm(self, block: Block) -> Block | None:
        if len(block.predecessors) == 1 and len(block.predecessors[0].successors) > 1:
            return block
        if block is self.entry:
            return None
        return self._branch_arms[self._dominators.parents[block]]

    def _nesting_of(self, block: Block) -> int:
        if block is self.entry:
            return 0
        dominator = self._dominators.parents[block]
        if self.post_dominates(block, dominator):
            return self._nesting[dominator]
        return self._nesting[dominator] + 1


def _graph_of(function: Function) -> "nx.DiGraph[Block]":
    graph: nx.DiGraph[Block] = nx.DiGraph()
    graph.add_node(function.blocks[0])
    for block in function.blocks:
        for successor in block.successors:
            graph.add_edge(block, successor)
    return graph
