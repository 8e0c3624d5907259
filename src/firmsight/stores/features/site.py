"""A store, with every analysis that its features need."""

from dataclasses import dataclass
from functools import cached_property

from firmsight.stores.dataflow.control_flow import Loop
from firmsight.stores.dataflow.function_info import CallGraph, FunctionInfo
from firmsight.stores.dataflow.linear_forms import LinearForm
from firmsight.stores.dataflow.member_usage import MemberUsage, Usage
from firmsight.stores.dataflow.reaching_writes import ReachingWrites
from firmsight.stores.dataflow.scalar_evolution import ScalarEvolution
from firmsight.stores.dataflow.slices import BackwardSlices
from firmsight.stores.ir.module import Block, Module, Value
from firmsight.stores.store import Store, StoreKind

Features = dict[str, bool]  # by code; one that is left out is false


@dataclass
class StoreSite:
    module: Module
    call_graph: CallGraph
    reaching_writes: ReachingWrites
    members: MemberUsage
    info: FunctionInfo
    slices: BackwardSlices
    evolution: ScalarEvolution
    store: Store

    @cached_property
    def address(self) -> LinearForm:
        return self.info.values.form(self.store.pointer)

    @cached_property
    def value(self) -> Value:
        """What is stored, before any change of width. For a copy, a load from its source."""
        store = self.store
        if store.kind is StoreKind.COPY:
            return Value("", "load", operands=(store.value,), block=self.block, line_index=store.instruction.line_index)
        return store.value.without_casts()

    @cached_property
    def known_value(self) -> Value:
        """The same, or what was stored where it is loaded from."""
        return self.info.values.leader(self.value).without_casts()

    @cached_property
    def usage(self) -> Usage | None:
        """Of the global or member that it writes."""
        return self.members.of_store(self.store)

    @property
    def variable_type(self) -> str | None:
        """Of the local or global that it writes into."""
        base = self.address.base
        if base and base.is_variable:
            return base.pointee_type
        return None

    @property
    def size(self) -> int:
        return self.store.size or 1

    @property
    def block(self) -> Block:
        return self.store.instruction.block

    @property
    def position(self) -> int:
        return self.info.position(self.store.instruction)

    @property
    def loop(self) -> Loop | None:
        return self.info.flow.innermost_loops.get(self.block)

    def is_old_value(self, value: Value) -> bool:
        """Whether this is a load from the address that the store writes."""
        return self.info.loaded_from(value.without_casts()) == self.address

    def is_new_value(self, value: Value) -> bool:
        """Whether this is what the store writes."""
        ours = self.known_value
        theirs = self.info.values.leader(value.without_casts()).without_casts()
        if ours is theirs:
            return True
        if ours.is_zero and theirs.is_zero:
            return True
        return ours.is_constant and ours.name == theirs.name
