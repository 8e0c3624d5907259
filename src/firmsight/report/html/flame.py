"""The boxes of a flame graph, in the form that flame.js draws."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from firmsight.report.plain import printable
from firmsight.run.profiler.call_tree import CallNode

_MOST_BOXES, _MOST_LEVELS = 20_000, 100


@dataclass(eq=False)
class Box:
    function: str = ""  # that a click shows
    size: float = 0  # with its children
    children: dict[str, "Box"] = field(default_factory=lambda: defaultdict(Box))  # by label

    def add(self, labels: Sequence[str], size: float, function: str) -> None:
        box = self
        self.size += size
        for label in labels:
            box = box.children[label]
            box.size, box.function = box.size + size, function


def boxes_of_calls(nodes: Iterable[CallNode]) -> Box:
    """Calls of one function from several sites share a box."""
    root = Box()
    boxes: dict[int, Box] = {}
    for node in nodes:
        box = boxes[id(node)] = (boxes[id(node.parent)] if node.parent else root).children[node.function]
        box.size, box.function = box.size + node.cycles, node.function
        root.size += 0 if node.parent else node.cycles
    return root


def chart_of(root: Box, unit: str) -> dict[str, Any]:
    """The widest boxes, each after its wider siblings."""
    roots: list[dict[str, Any]] = []
    order, kept = count(), 0
    waiting = [(-root.size, next(order), "all", root, roots, 1)]
    while waiting and kept < _MOST_BOXES:
        _, _, label, box, siblings, level = heapq.heappop(waiting)
        children: list[dict[str, Any]] = []
        names = {"label": printable(label), "function": printable(box.function)}
        siblings.append({**names, "size": round(box.size, 2), "children": children})
        kept += 1
        for name, child in box.children.items():
            if child.size > 0 and level < _MOST_LEVELS:
                heapq.heappush(waiting, (-child.size, next(order), name, child, children, level + 1))
    return {"root": roots[0], "unit": unit, "isCut": bool(waiting)}
