"""What is known of each function: the accesses to each address and object, and its place in the call graph."""

from collections import defaultdict
from typing import NamedTuple

import networkx as nx

from firmsight.stores.dataflow.control_flow import ControlFlow
from firmsight.stores.dataflow.linear_forms import LinearForm, ValueNumbering
from firmsight.stores.ir.module import Function, Module, Value
from firmsight.stores.store import Store, stores_in

_IMPURE = frozenset(("alloca", "phi", "call", "load", "va_arg", "atomicrmw", "cmpxchg", "landingpad", "extractvalue"))
_MAX_RETURNED_VALUES = 6


class Clobber(NamedTuple):
    """What may change an object: a store into it, or a call that is given a pointer into it."""

    position: int
    instruction: Value
    address: LinearForm
    store: Store | None = None
    argument_number: int = 0  # of that pointer


class _AvailableValue(NamedTuple):
    """What an address held at its latest load or store."""

    value: Value
    access: Value


class FunctionInfo:
    """Made in one pass over the live instructions. An instruction's position is its number in that pass."""

    def __init__(self, module: Module, function: Function) -> None:
        self.function = function
        self.flow = ControlFlow(function)
        self.values = ValueNumbering(module.layout)
        self.stores = stores_in(module, function)
        self.instructions: list[Value] = []
        for block in self.flow.order:
            self.instructions += block.instructions
        self.positions = {instruction: position for position, instruction in enumerate(self.instructions)}
        self.calls: list[Value] = []  # not of intrinsics, memset or memcpy
        self.clobbers_by_object: dict[Value | None, list[Clobber]] = defaultdict(list)
        self.first_loads_by_object: dict[Value | None, Value] = {}
        self.loads_by_address: dict[LinearForm, list[Value]] = defaultdict(list)
        self.stores_by_address: dict[LinearForm, list[Store]] = defaultdict(list)
        self._available: dict[LinearForm, _AvailableValue] = {}
        self._scan()

    def position(self, instruction: Value) -> int:
        """-1 for dead code, and for what is no instruction."""
        return self.positions.get(instruction, -1)

    def dominates(self, earlier: Value, later: Value) -> bool:
        return self.position(earlier) < self.position(later) and self.flow.dominates(earlier.block, later.block)

    def loaded_from(self, value: Value) -> LinearForm | None:
        """None unless it is a load."""
        if value.opcode != "load":
            return None
        return self.values.form(value.address)

    def returned_values(self) -> list[Value]:
        """The first few, with each phi taken apart."""
        values: list[Value] = []
        for block in self.flow.returning_blocks[:_MAX_RETURNED_VALUES]:
            for value in block.terminator.operands:
                if value.opcode == "phi":
                    values += value.operands[:_MAX_RETURNED_VALUES]
                else:
                    values.append(value)
        return values

    def _scan(self) -> None:
        stores = {store.instruction: store for store in self.stores}
        for position, instruction in enumerate(self.instructions):
            if instruction in stores:
                self._add_store(position, stores[instruction])
            elif instruction.opcode == "load":
                self._add_load(instruction)
            elif instruction.opcode == "call" and not instruction.is_intrinsic_call:
                self._add_call(position, instruction)
            elif instruction.name and instruction.opcode not in _IMPURE:
                self.values.add(instruction)

    def _add_store(self, position: int, store: Store) -> None:
        address = self.values.form(store.pointer)
        self.clobbers_by_object[address.base].append(Clobber(position, store.instruction, address, store))
        self.stores_by_address[address].append(store)
        if store.instruction.opcode == "store":
            self._available[address] = _AvailableValue(store.value, store.instruction)

    def _add_load(self, load: Value) -> None:
        address = self.values.form(load.address)
        self.loads_by_address[address].append(load)
        self.first_loads_by_object.setdefault(address.base, load)
        available = self._available.get(address)
        if available and self._can_forward(available, load):
            self.values.equate(load, available.value)
        else:
            self._available[address] = _AvailableValue(value=load, access=load)

    def _can_forward(self, available: _AvailableValue, load: Value) -> bool:
        """A pointer seldom changes behind the function's back, unless it was null. A number may."""
        value, access = available
        if value.type != load.type or not self.dominates(access, load):
            return False
        if value.type == "ptr" and not value.is_constant:
            return True
        has_call_between = bool(self.calls) and self.position(self.calls[-1]) >= self.position(access)
        loops = self.flow.innermost_loops
        return not has_call_between and loops.get(access.block) is loops.get(load.block)

    def _add_call(self, position: int, call: Value) -> None:
        self.calls.append(call)
        for number, operand in enumerate(call.operands):
            if operand.type == "ptr" and not operand.is_constant:
                address = self.values.form(operand)
                self.clobbers_by_object[address.base].append(Clobber(position, call, address, argument_number=number))


class CallSite(NamedTuple):
    caller: FunctionInfo
    call: Value


class CallGraph:
    """The direct calls within a module, and what they say of how often each function runs."""

    def __init__(self, module: Module) -> None:
        self.functions = {name: FunctionInfo(module, function) for name, function in module.functions.items()}
        self.call_sites: dict[FunctionInfo, list[CallSite]] = defaultdict(list)  # by callee
        graph = self._connect()
        self.recursive = _on_cycles(graph)
        # A root is a function that the module never calls. For each run of one, another function may run many times,
        self.called_in_loops = set(self.recursive)
        # or at most once, in which case this gives the root.
        self.sole_roots: dict[FunctionInfo, FunctionInfo] = {}
        graph.remove_edges_from(list(graph.in_edges(self.recursive)))
        for info in nx.topological_sort(graph):
            self._classify(info)

    def _connect(self) -> "nx.DiGraph[FunctionInfo]":
        graph: nx.DiGraph[FunctionInfo] = nx.DiGraph()
        graph.add_nodes_from(self.functions.values())
        for caller in self.functions.values():
            for call in caller.calls:
                if callee := self.functions.get(call.callee):
                    self.call_sites[callee].append(CallSite(caller, call))
                    graph.add_edge(caller, callee)
        return graph

    def _classify(self, info: FunctionInfo) -> None:
        """Its callers must be classified first."""
        sites = self.call_sites[info]
        if any(map(self._is_repeated, sites)):
            self.called_in_loops.add(info)
        elif not sites:
            self.sole_roots[info] = info
        elif len(sites) == 1 and sites[0].caller in self.sole_roots:
            self.sole_roots[info] = self.sole_roots[sites[0].caller]

    def _is_repeated(self, site: CallSite) -> bool:
        return site.caller in self.called_in_loops or site.caller.flow.loop_depth(site.call.block) > 0


def _on_cycles(graph: "nx.DiGraph[FunctionInfo]") -> set[FunctionInfo]:
    found = set(nx.nodes_with_selfloops(graph))
    for component in nx.strongly_connected_components(graph):
        if len(component) > 1:
            found |= component
    return found
