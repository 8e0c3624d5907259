"""Gives the stores of a module their features."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from firmsight.stores.dataflow.function_info import CallGraph
from firmsight.stores.dataflow.member_usage import MemberUsage
from firmsight.stores.dataflow.reaching_writes import ReachingWrites
from firmsight.stores.dataflow.scalar_evolution import ScalarEvolution
from firmsight.stores.dataflow.slices import BackwardSlices
from firmsight.stores.features import functions_and_names, memory_contents, paper, stored_values, updates
from firmsight.stores.features.catalogue import in_catalogue_order
from firmsight.stores.features.site import Features, StoreSite
from firmsight.stores.ir.module import Module
from firmsight.stores.store import Store

_EXTRACTORS = (
    paper.value_type,
    paper.value_size,
    paper.value_slice,
    paper.last_operation,
    paper.pointee,
    paper.region,
    paper.place,
    paper.offset,
    updates.update,
    updates.conditions,
    memory_contents.earlier_write,
    memory_contents.accesses_to_address,
    memory_contents.accesses_to_object,
    memory_contents.initial_value,
    memory_contents.other_writers,
    memory_contents.object_size,
    stored_values.value_range,
    stored_values.value_in_loop,
    stored_values.possible_values,
    stored_values.copy_source,
    stored_values.kind_of_write,
    functions_and_names.names,
)


def extract_features(module: Module, stores: Sequence[Store]) -> Iterator[tuple[str, ...]]:
    """The codes of each of these stores of the module."""
    call_graph = CallGraph(module)
    reaching_writes = ReachingWrites(call_graph)
    members = MemberUsage(module, call_graph)
    is_optimised = module.metadata.is_optimised
    for function, its_stores in groupby(stores, lambda store: store.function):
        info = call_graph.functions[function.name]
        slices = BackwardSlices(module, function)
        evolution = ScalarEvolution(info)
        of_function = functions_and_names.function_features(call_graph, info, is_optimised)
        for store in its_stores:
            site = StoreSite(
                module=module,
                call_graph=call_graph,
                reaching_writes=reaching_writes,
                members=members,
                info=info,
                slices=slices,
                evolution=evolution,
                store=store,
            )
            yield _codes(site, of_function)


def _codes(site: StoreSite, of_function: Features) -> tuple[str, ...]:
    features = dict(of_function)
    for extractor in _EXTRACTORS:
        features |= extractor(site)
    present = [code for code, is_present in features.items() if is_present]
    return in_catalogue_order(present)
