"""The paths by which control can reach a block, through calls and returns too."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, zip_longest

from firmsight.firmware.instructions.control_flow import ControlFlowGraph
from firmsight.firmware.instructions.instruction import Block
from firmsight.firmware.instructions.isa import Flow

MOST_CONTEXTS = 8


@dataclass(eq=False, slots=True)
class _Node:
    """All that decides how a path can go on backwards. Paths share one, so that its predecessors are found once."""

    block: Block
    open_calls: tuple[Block, ...]  # whose callees the path has gone into, backwards
    predecessors: "list[_Node] | None" = None


_Path = tuple[_Node, tuple[Block, ...]]  # where it starts, and its blocks


class Contexts:
    def __init__(self, graphs: Collection[ControlFlowGraph]) -> None:
        self._predecessors: dict[Block, list[Block]] = defaultdict(list)  # within a function
        self._returns: dict[int | None, list[Block]] = defaultdict(list)  # by the function's origin
        self._callers: dict[int | None, list[Block]] = defaultdict(list)
        self._entries = {graph.function.origin for graph in graphs}
        self._node = cache(_Node)
        for graph in graphs:
            for start, block in graph.blocks.items():
                for successor in graph.successors[start]:
                    self._predecessors[graph.blocks[successor]].append(block)
                if block.last.flow is Flow.RETURN:
                    self._returns[graph.function.origin].append(block)
                elif block.last.flow is Flow.CALL or block.last.target not in graph.blocks:
                    self._callers[self._callee(block)].append(block)

    def of(self, block: Block, length: int) -> list[tuple[Block, ...]]:
        """Up to MOST_CONTEXTS paths of up to `length` blocks that lead to `block`, as unlike each other as can be."""
        paths: list[_Path] = [(self._node(block, ()), ())]
        while length and len(paths) < MOST_CONTEXTS:
            paths = self._extend_all(paths)
            length -= 1
        return [self._first_path_to(start, length) + blocks for start, blocks in paths]

    def _callee(self, block: Block) -> int | None:
        """An overlay calls its own functions, and those outside any overlay."""
        target = block.last.target
        if target is not None and target + block.shift in self._entries:
            return target + block.shift
        return target

    def _extend_all(self, paths: list[_Path]) -> list[_Path]:
        """Each path keeps its first extension before any gets a second, so near forks outlast far ones."""
        extensions = map(self._extend, paths)
        by_turns = chain.from_iterable(zip_longest(*extensions))
        longer = [path for path in by_turns if path is not None]
        return longer[:MOST_CONTEXTS]

    def _extend(self, path: _Path) -> list[_Path]:
        """By one block, backwards. A path that nothing leads to stays as it is."""
        start, blocks = path
        predecessors = self._predecessors_of(start)
        if not predecessors:
            return [path]
        return [(earlier, (earlier.block, *blocks)) for earlier in predecessors]

    def _first_path_to(self, node: _Node, length: int) -> tuple[Block, ...]:
        """Once there is no room for more paths, forks need not be looked at."""
        blocks = []
        for _ in range(length):
            predecessors = node.predecessors or self._predecessors_of(node)
            if not predecessors:
                break
            node = predecessors[0]
            blocks.append(node.block)
        return tuple(reversed(blocks))

    def _predecessors_of(self, node: _Node) -> list[_Node]:
        if node.predecessors is None:
            found = self._find_predecessors(node.block, node.open_calls)
            node.predecessors = list(islice(found, MOST_CONTEXTS))
        return node.predecessors

    def _find_predecessors(self, block: Block, open_calls: tuple[Block, ...]) -> Iterator[_Node]:
        # The latest first: in a loop that is the back edge, by which a block is reached most often.
        for earlier in reversed(self._predecessors[block]):
            returns = []
            if earlier.last.flow is Flow.CALL:
                returns = self._returns[self._callee(earlier)]
            for returning in returns:
                yield self._node(returning, (*open_calls, earlier))
            if not returns:
                yield self._node(earlier, open_calls)
        if block.origin not in self._entries:
            return
        if open_calls:
            yield self._node(open_calls[-1], open_calls[:-1])
        else:
            for caller in self._callers[block.origin]:
                yield self._node(caller, ())
