"""A store, with every analysis that its features need."""

from dataclasses import dataclass
from functools import cached_property

from firmsight.stores.dataflow.body import Body
from firmsight.stores.dataflow.calls import CallGraph
from firmsight.stores.dataflow.flow import Loop
from firmsight.stores.dataflow.forms import Form
from firmsight.stores.dataflow.history import History
from firmsight.stores.dataflow.members import Members, uncast
from firmsight.stores.dataflow.slices import Slices
from firmsight.stores.dataflow.strides import Strides
from firmsight.stores.ir.model import Block, Module, Value
from firmsight.stores.store import Kind, Store

Facts = dict[str, object]  # by code; a store has the features whose facts are true


@dataclass
class Site:
    module: Module
    graph: CallGraph
    history: History
    members: Members
    body: Body
    slices: Slices
    strides: Strides
    store: Store

    @cached_property
    def address(self) -> Form:
        return self.body.forms.of(self.store.pointer)

    @cached_property
    def value(self) -> Value:
        """What is stored, before any change of width. For a copy, a load from its source."""
        store = self.store
        if store.kind is Kind.COPY:
            return Value("", "load", "", (store.value,), block=self.block, position=store.instruction.position)
        return uncast(store.value)

    @cached_property
    def known_value(self) -> Value:
        """The same, or what was stored where it is loaded from."""
        return uncast(self.body.forms.leader(self.value))

    @property
    def size(self) -> int:
        return self.store.size or 1

    @property
    def block(self) -> Block:
        return self.store.instruction.block

    @property
    def loop(self) -> Loop | None:
        return self.body.flow.loops.get(self.block)

    def is_old(self, value: Value) -> bool:
        """Whether this is a load from the address that the store writes."""
        return self.body.loaded_from(uncast(value)) == self.address

    def is_stored_value(self, value: Value | None) -> bool:
        if value is None:
            return False
        ours, theirs = self.known_value, uncast(self.body.forms.leader(uncast(value)))
        return ours is theirs or (ours.is_zero and theirs.is_zero) or (ours.is_constant and ours.name == theirs.name)
