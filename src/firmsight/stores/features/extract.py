"""Gives every store of a module its features."""

from collections.abc import Iterator

from firmsight.stores.analyses.calls import CallGraph
from firmsight.stores.analyses.history import History
from firmsight.stores.analyses.members import Members
from firmsight.stores.analyses.slices import Slices
from firmsight.stores.analyses.strides import Strides
from firmsight.stores.features import contents, surroundings, syntax, updates, values
from firmsight.stores.features.site import Site
from firmsight.stores.ir.model import Module
from firmsight.stores.store import Store

_GROUPS = (
    *(syntax.value_type, syntax.value_size, syntax.value_slice, syntax.last_operation),
    *(syntax.pointee, syntax.region, syntax.place, syntax.offset),
    *(updates.update, updates.conditions),
    *(contents.earlier_writes, contents.neighbours, contents.other_writers),
    *(values.value_range, values.possible_values, values.copy_source, values.bulk),
    surroundings.names,
)


def describe_stores(module: Module) -> Iterator[tuple[Store, frozenset[str]]]:
    """In the order of `all_stores`."""
    graph = CallGraph(module)
    history, members = History(graph), Members(module, list(graph.bodies.values()))
    is_optimised = any("isOptimized: true" in node for node in module.metadata.nodes.values())
    for body in graph.bodies.values():
        if not body.stores:
            continue
        slices, strides = Slices(module, body.function), Strides(body)
        shared = surroundings.function_facts(graph, body) | {"Fop": is_optimised}
        for store in body.stores:
            site = Site(module, graph, history, members, body, slices, strides, store)
            groups = (shared, *(group(site) for group in _GROUPS))
            yield store, frozenset(code for facts in groups for code, holds in facts.items() if holds)
