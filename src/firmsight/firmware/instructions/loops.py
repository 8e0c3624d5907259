"""A function's natural loops, and the ways round each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil

import networkx as nx

from firmsight.firmware.instructions.control_flow import ControlFlowGraph
from firmsight.firmware.instructions.instruction import Block

MOST_PATHS = 16


@dataclass(frozen=True)
class Loop:
    header: Block
    blocks: tuple[Block, ...]
    depth: int  # 1 for an outermost loop
    paths: tuple[tuple[Block, ...], ...]  # from the header round to it; each goes through an inner loop just once


def loops_of(flow: ControlFlowGraph) -> list[Loop]:
    if not flow.blocks:
        return []
    graph = _directed_graph(flow)
    dominators = nx.immediate_dominators(graph, flow.function.address)
    latches = defaultdict(list)  # by header: the blocks that branch back to it
    for source, target in graph.edges:
        if _dominates(target, source, dominators):
            latches[target].append(source)
    bodies = {header: _body(graph, header, latches[header]) for header in sorted(latches)}
    loops = []
    for header, body in bodies.items():
        enclosing = [other for other in bodies.values() if header in other]
        loop = Loop(
            header=flow.blocks[header],
            blocks=_blocks_at(flow, sorted(body)),
            depth=len(enclosing),
            paths=tuple(_blocks_at(flow, path) for path in _paths(graph, header, body)),
        )
        loops.append(loop)
    return loops


def _directed_graph(flow: ControlFlowGraph) -> "nx.DiGraph[int]":
    graph: nx.DiGraph[int] = nx.DiGraph()
    for start, targets in flow.successors.items():
        for target in targets:
            graph.add_edge(start, target)
    graph.add_node(flow.function.address)
    return graph


def _blocks_at(flow: ControlFlowGraph, starts: Iterable[int]) -> tuple[Block, ...]:
    return tuple(flow.blocks[start] for start in starts)


def _dominates(header: int, node: int, dominators: dict[int, int]) -> bool:
    while node != header and dominators.get(node, node) != node:
        node = dominators[node]
    return node == header


def _body(graph: "nx.DiGraph[int]", header: int, latches: list[int]) -> set[int]:
    body = {header}
    pending = list(latches)
    while pending:
        node = pending.pop()
        if node not in body:
            body.add(node)
            pending.extend(graph.predecessors(node))
    return body


def _paths(graph: "nx.DiGraph[int]", header: int, body: set[int]) -> list[list[int]]:
    """Their number can grow exponentially, so take the shortest path through each block that is not yet on one."""
    inside = graph.subgraph(body)
    from_header = nx.shortest_path(inside, source=header)
    to_header = nx.shortest_path(inside, target=header)
    # A path for each edge that closes the loop, or else a short cut past a block would be missed.
    candidates = []
    for source, target in inside.edges:
        if source in from_header:
            candidates.append(from_header[source] + to_header[target][:-1])
    paths: list[list[int]] = []
    covered: set[tuple[int, int]] = set()
    for path in sorted(candidates, key=len):
        edges = set(zip(path, [*path[1:], header], strict=True))
        is_simple = len(set(path)) == len(path)
        if is_simple and not edges <= covered:
            paths.append(path)
            covered |= edges
    return _thinned(paths)


def _thinned(paths: list[list[int]]) -> list[list[int]]:
    """At most MOST_PATHS, evenly spaced, with the longest among them."""
    step = ceil(len(paths) / MOST_PATHS)
    longest_first = paths[::-step]
    return longest_first[::-1]
