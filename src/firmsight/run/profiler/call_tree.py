"""The tree of calls that a run made, with a node for each chain of call sites. It has a fixed size."""

from dataclasses import dataclass

import numpy as np

from firmsight.native import GOLDEN_RATIO, Record, Records, helper, record

ROOT = -1  # in place of a parent
_MOST_NODES = 1 << 18
_TABLE_BITS = 19
_LAST_SLOT = (1 << _TABLE_BITS) - 1

_NODE = record(
    [("parent", "i4"), ("function", "i4"), ("site", "i8"), ("calls", "i8"), ("instructions", "i8"), ("cycles", "f8")]
)
TREE = record([("count", "i8"), ("table", "i4", (1 << _TABLE_BITS,)), ("nodes", _NODE, (_MOST_NODES,))])


@dataclass
class CallNode:
    """A recursive call has a node, but its cost goes to the call of that function which is already under way."""

    parent: "CallNode | None"  # None where the run, a task or a handler starts
    function: str
    entry: int | None  # its origin, which tells it from another of its name
    site: int  # the origin of the call
    calls: int
    self_cycles: float
    cycles: float  # with its callees
    instructions: int  # likewise


def call_nodes(tree: Record, functions: list[tuple[str, int | None]]) -> list[CallNode]:
    """Parents come before their children."""
    nodes: list[CallNode] = []
    for parent, function, site, calls, instructions, cycles in tree["nodes"][: tree["count"]].tolist():
        caller = None if parent == ROOT else nodes[parent]
        name, entry = functions[function]
        nodes.append(CallNode(caller, name, entry, site, calls, cycles, cycles, instructions))
    for node in reversed(nodes):
        if node.parent:
            node.parent.cycles += node.cycles
            node.parent.instructions += node.instructions
    return nodes


@helper
def node_for(tree: Record, functions: Records, parent: int, function: int, site: int) -> int:
    """When the tree is nearly full, new chains start at the root, which has room for each function."""
    slot = _slot_of(tree, parent, function, site)
    if not tree.table[slot] and tree.count >= _MOST_NODES - min(len(functions), _MOST_NODES // 2):
        parent = ROOT
        site = 0
        slot = _slot_of(tree, parent, function, site)
    if not tree.table[slot] and tree.count < _MOST_NODES:
        node = tree.nodes[tree.count]
        node.parent = parent
        node.function = function
        node.site = site
        tree.count += 1
        tree.table[slot] = tree.count
    return max(int(tree.table[slot]) - 1, 0)


@helper
def _slot_of(tree: Record, parent: int, function: int, site: int) -> int:
    """The slot that holds this node's number plus 1, or the empty one where that belongs."""
    key = np.uint64((np.int64(parent) << 40) ^ (np.int64(function) << 24) ^ site)
    slot = np.int64((key * GOLDEN_RATIO) >> np.uint64(64 - _TABLE_BITS))
    while tree.table[slot]:
        node = tree.nodes[tree.table[slot] - 1]
        if node.parent == parent and node.function == function and node.site == site:
            break
        slot = (slot + 1) & _LAST_SLOT
    return int(slot)
