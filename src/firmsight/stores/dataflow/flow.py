"""A function's control flow: dominance, post-dominance, loops, and the conditions on the way to each block."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import networkx as nx

from firmsight.stores.ir.model import Block, Function, Value

_EXIT = Block("exit")


@dataclass(eq=False)
class Loop:
    header: Block
    latches: list[Block]
    blocks: set[Block] = field(default_factory=set)
    depth: int = 1
    bits: int = 0  # one for each of its blocks


class _Tree:
    """A tree of dominators, numbered so that each question takes constant time."""

    def __init__(self, graph: "nx.DiGraph[Block]", root: Block) -> None:
        self.parents = {block: up for block, up in nx.immediate_dominators(graph, root).items() if block is not root}
        children: dict[Block, list[Block]] = {}
        for block, parent in self.parents.items():
            children.setdefault(parent, []).append(block)
        order, pending = [], [root]
        while pending:
            order.append(pending.pop())
            pending += children.get(order[-1], ())
        self._first = {block: number for number, block in enumerate(order)}
        self._last = dict(self._first)
        for block in reversed(order[1:]):
            self._last[self.parents[block]] = max(self._last[self.parents[block]], self._last[block])

    def covers(self, upper: Block, lower: Block) -> bool:
        return upper in self._first and self._first[upper] <= self._first.get(lower, -1) <= self._last[upper]


class Flow:
    def __init__(self, function: Function) -> None:
        self.entry = function.blocks[0]
        graph: nx.DiGraph[Block] = nx.DiGraph()
        graph.add_node(self.entry)
        graph.add_edges_from((block, to) for block in function.blocks for to in block.successors)
        self.order: list[Block] = list(nx.dfs_postorder_nodes(graph, self.entry))[::-1]  # without dead blocks
        self._numbers = {block: number for number, block in enumerate(self.order)}
        self._dominators = _Tree(graph, self.entry)
        self.loops = self._innermost_loops()
        self.returns = [block for block in self.order if block.instructions[-1].op == "ret"]
        # A path that aborts does not count, nor can one end in a function that loops for ever.
        ends = self.returns or [end for loop in self.loops.values() if loop.depth == 1 for end in loop.latches]
        graph.add_edges_from((end, _EXIT) for end in ends or self.order[-1:])
        self._post_dominators = _Tree(graph.reverse(copy=False), _EXIT)
        self._ancestors: dict[Block, int] = {}  # a bit for each block that leads here without going round a loop
        self._guarded: dict[Block, Block | None] = {}  # the nearest dominator that only one edge of a branch enters
        self._nesting: dict[Block, int] = {}  # how many conditions the block depends on
        for block in self.order:
            self._place(block)

    def dominates(self, upper: Block, lower: Block) -> bool:
        return self._dominators.covers(upper, lower)

    def post_dominates(self, later: Block, earlier: Block) -> bool:
        return self._post_dominators.covers(later, earlier)

    def leads_to(self, earlier: Block, later: Block) -> bool:
        """Also from inside a loop to what follows it."""
        return bool(self._ancestors.get(later, 0) >> self._numbers[earlier] & 1)

    def depth(self, block: Block) -> int:
        return self.loops[block].depth if block in self.loops else 0

    def condition_count(self, block: Block) -> int:
        """How many conditions it depends on, less one for each loop around it."""
        return self._nesting.get(block, 0) - self.depth(block)

    def conditions(self, block: Block) -> Iterator[tuple[Value, bool]]:
        """Each branch or switch that led to the block, nearest first, and whether its first way was taken."""
        guarded = self._guarded.get(block)
        while guarded:
            source = guarded.predecessors[0]
            yield source.instructions[-1], source.successors[0] is guarded
            guarded = self._guarded[source]

    def _place(self, block: Block) -> None:
        ancestors = 1 << self._numbers[block]
        for source in block.predecessors:
            ancestors |= self._ancestors.get(source, 0)
            if (loop := self.loops.get(source)) and block not in loop.blocks:
                ancestors |= loop.bits
        self._ancestors[block] = ancestors
        parent = self._dominators.parents.get(block)
        is_guarded = len(block.predecessors) == 1 and len(block.predecessors[0].successors) > 1
        self._guarded[block] = block if is_guarded else self._guarded[parent] if parent else None
        self._nesting[block] = self._nesting[parent] + (not self.post_dominates(block, parent)) if parent else 0

    def _innermost_loops(self) -> dict[Block, Loop]:
        innermost: dict[Block, Loop] = {}
        for header in self.order:  # outer loops come first
            latches = [source for source in header.predecessors if self.dominates(header, source)]
            if not latches:
                continue
            loop = Loop(header, latches, {header}, depth=innermost[header].depth + 1 if header in innermost else 1)
            pending = list(latches)
            while pending:
                block = pending.pop()
                if block not in loop.blocks and block in self._numbers:
                    loop.blocks.add(block)
                    pending += block.predecessors
            loop.bits = sum(1 << self._numbers[block] for block in loop.blocks)
            innermost.update(dict.fromkeys(loop.blocks, loop))
        return innermost
