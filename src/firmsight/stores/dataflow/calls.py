"""A module's call graph, and what it says of how often each function runs."""

from collections import defaultdict
from dataclasses import dataclass

import networkx as nx

from firmsight.stores.dataflow.body import Body
from firmsight.stores.ir.model import Module, Value


@dataclass(frozen=True)
class CallSite:
    body: Body
    call: Value


class CallGraph:
    def __init__(self, module: Module) -> None:
        self.bodies = {name: Body(module, function) for name, function in module.functions.items()}
        self.callers: dict[Body, list[CallSite]] = defaultdict(list)
        graph: nx.DiGraph[Body] = nx.DiGraph()
        graph.add_nodes_from(self.bodies.values())
        for body in self.bodies.values():
            for call in body.calls:
                if callee := self.bodies.get(call.callee):
                    self.callers[callee].append(CallSite(body, call))
                    graph.add_edge(body, callee)
        self.recursive = {body for group in nx.strongly_connected_components(graph) if len(group) > 1 for body in group}
        self.recursive |= set(nx.nodes_with_selfloops(graph))
        # For each run of the function at the top of its chain of callers:
        self.in_loops: set[Body] = set(self.recursive)
        self.roots: dict[Body, Body] = {}  # that function, for those that it calls at most once
        graph.remove_edges_from(list(graph.in_edges(self.recursive)))
        for body in nx.topological_sort(graph):
            self._place(body)

    def _place(self, body: Body) -> None:
        sites = self.callers[body]
        if any(site.body in self.in_loops or site.body.flow.depth(site.call.block) for site in sites):
            self.in_loops.add(body)
        elif not sites:
            self.roots[body] = body
        elif len(sites) == 1 and sites[0].body in self.roots:
            self.roots[body] = self.roots[sites[0].body]
