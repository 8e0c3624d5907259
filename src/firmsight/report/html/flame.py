"""The boxes of a flame graph, in the form that flame.js draws."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from firmsight.report.formatting import printable
from firmsight.run.profiler.call_tree import CallNode

_MOST_BOXES = 20_000
_MOST_LEVELS = 100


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
            box.size += size
            box.function = function


class _Candidate(NamedTuple):
    """A box whose parent is in the chart. They sort widest first, and equals in the order of their finding."""

    negated_size: float
    serial: int
    label: str
    box: Box
    level: int
    siblings: list[dict[str, Any]]  # the list in the chart that it would join


def boxes_of_calls(nodes: Iterable[CallNode]) -> Box:
    """Calls of one function from several sites share a box."""
    root = Box()
    boxes: dict[int, Box] = {}  # by the id of a node
    for node in nodes:
        if node.parent:
            parent = boxes[id(node.parent)]
        else:
            parent = root
            root.size += node.cycles
        box = parent.children[node.function]
        box.size += node.cycles
        box.function = node.function
        boxes[id(node)] = box
    return root


def chart_of(root: Box, unit: str) -> dict[str, Any]:
    """The widest boxes, each after its wider siblings."""
    roots: list[dict[str, Any]] = []
    serials = count()
    heap = [_Candidate(-root.size, next(serials), "all", root, level=1, siblings=roots)]
    kept = 0
    while heap and kept < _MOST_BOXES:
        widest = heapq.heappop(heap)
        children: list[dict[str, Any]] = []
        drawn = {
            "label": printable(widest.label),
            "function": printable(widest.box.function),
            "size": round(widest.box.size, 2),
            "children": children,
        }
        widest.siblings.append(drawn)
        kept += 1
        for label, child in widest.box.children.items():
            if child.size > 0 and widest.level < _MOST_LEVELS:
                heapq.heappush(heap, _Candidate(-child.size, next(serials), label, child, widest.level + 1, children))
    return {"root": roots[0], "unit": unit, "isCut": bool(heap)}
