"""The paths by which control can reach a block, through calls and returns too."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, zip_longest

from firmsight.firmware.flow import FlowGraph
from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Flow

MOST_CONTEXTS = 8


@dataclass(eq=False, slots=True)
class _Place:
    """All that decides how a path can go on backwards. Paths share one, so that its ways back are found once."""

    block: Block
    open_calls: tuple[Block, ...]  # whose callees the path has gone into, backwards
    ways_back: "list[_Place] | None" = None


_Path = tuple[_Place, tuple[Block, ...]]  # where it starts, and its blocks


class Contexts:
    def __init__(self, graphs: Collection[FlowGraph]) -> None:
        self._predecessors: dict[Block, list[Block]] = defaultdict(list)
        self._returns: dict[int | None, list[Block]] = defaultdict(list)  # by the function's origin
        self._callers: dict[int | None, list[Block]] = defaultdict(list)
        self._entries = {graph.function.origin for graph in graphs}
        self._place = cache(_Place)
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
        paths: list[_Path] = [(self._place(block, ()), ())]
        while length and len(paths) < MOST_CONTEXTS:
            # Each path keeps its first way back before any gets a second, so near forks outlast far ones.
            longer = zip_longest(*map(self._one_longer, paths))
            paths = list(islice(filter(None, chain.from_iterable(longer)), MOST_CONTEXTS))
            length -= 1
        return [self._first_way_back(start, length) + blocks for start, blocks in paths]

    def _callee(self, block: Block) -> int | None:
        """An overlay calls its own functions, and those outside any overlay."""
        target = block.last.target
        if target is not None and target + block.shift in self._entries:
            return target + block.shift
        return target

    def _one_longer(self, path: _Path) -> list[_Path]:
        start, blocks = path
        return [(earlier, (earlier.block, *blocks)) for earlier in self._ways_back(start)] or [path]

    def _first_way_back(self, place: _Place, length: int) -> tuple[Block, ...]:
        """Once there is no room for more paths, forks need not be looked at."""
        blocks = []
        for _ in range(length):
            if not (ways := place.ways_back or self._ways_back(place)):
                break
            place = ways[0]
            blocks.append(place.block)
        return tuple(reversed(blocks))

    def _ways_back(self, place: _Place) -> list[_Place]:
        if place.ways_back is None:
            place.ways_back = list(islice(self._one_back(place.block, place.open_calls), MOST_CONTEXTS))
        return place.ways_back

    def _one_back(self, block: Block, open_calls: tuple[Block, ...]) -> Iterator[_Place]:
        # The latest first: in a loop that is the back edge, by which a block is reached most often.
        for earlier in reversed(self._predecessors[block]):
            returns = self._returns[self._callee(earlier)] if earlier.last.flow is Flow.CALL else []
            yield from (self._place(each, (*open_calls, earlier)) for each in returns)
            if not returns:
                yield self._place(earlier, open_calls)
        if block.origin in self._entries:
            callers = open_calls[-1:] or self._callers[block.origin]
            yield from (self._place(caller, open_calls[:-1]) for caller in callers)
