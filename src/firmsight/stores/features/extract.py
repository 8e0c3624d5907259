"""Gives the stores of a module their features."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from firmsight.stores.dataflow.calls import CallGraph
from firmsight.stores.dataflow.history import History
from firmsight.stores.dataflow.members import Members
from firmsight.stores.dataflow.slices import Slices
from firmsight.stores.dataflow.strides import Strides
from firmsight.stores.features import contents, surroundings, syntax, updates, values
from firmsight.stores.features.catalogue import in_order
from firmsight.stores.features.site import Site
from firmsight.stores.ir.model import Module
from firmsight.stores.store import Store

_GROUPS = (
    *(syntax.value_type, syntax.value_size, syntax.value_slice, syntax.last_operation),
    *(syntax.pointee, syntax.region, syntax.place, syntax.offset),
    *(updates.update, updates.conditions),
    *(contents.earlier_writes, contents.neighbours, contents.other_writers),
    *(values.value_range, values.possible_values, values.copy_source, values.bulk, contents.object_size),
    surroundings.names,
)


def describe_stores(module: Module, stores: Sequence[Store]) -> Iterator[tuple[str, ...]]:
    """The codes of each of these stores of the module."""
    graph = CallGraph(module)
    history, members = History(graph), Members(module, graph)
    is_optimised = any("isOptimized: true" in node for node in module.metadata.nodes.values())
    for function, its_stores in groupby(stores, lambda store: store.function):
        body = graph.bodies[function.name]
        slices, strides = Slices(module, function), Strides(body)
        shared = surroundings.function_facts(graph, body) | {"Fop": is_optimised}
        for store in its_stores:
            site = Site(module, graph, history, members, body, slices, strides, store)
            facts = dict(shared)
            for group in _GROUPS:
                facts.update(group(site))
            yield in_order(filter(facts.__getitem__, facts))
