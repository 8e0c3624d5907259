"""One pass over a function, which gives each access its address and lists what happens to each object."""

from collections import defaultdict
from typing import NamedTuple

from firmsight.stores.dataflow.flow import Flow
from firmsight.stores.dataflow.forms import Form, Forms
from firmsight.stores.ir.model import Function, Module, Value
from firmsight.stores.store import Store, stores_in

_IMPURE = frozenset(("alloca", "phi", "call", "load", "va_arg", "atomicrmw", "cmpxchg", "landingpad", "extractvalue"))


class Event(NamedTuple):
    """A store into an object, or a call that is given a pointer into it."""

    time: int
    instruction: Value
    address: Form
    store: Store | None
    argument: int = 0


class Body:
    def __init__(self, module: Module, function: Function) -> None:
        self.function = function
        self.flow = Flow(function)
        self.forms = Forms(module.layout)
        self.stores = stores_in(module, function)
        self.instructions = [instruction for block in self.flow.order for instruction in block.instructions]
        self.times = {instruction: time for time, instruction in enumerate(self.instructions)}
        self.calls: list[Value] = []  # not of intrinsics, memset or memcpy
        self.events: dict[Value | None, list[Event]] = defaultdict(list)  # by object
        self.loads: dict[Form, list[Value]] = defaultdict(list)
        self.first_loads: dict[Value | None, Value] = {}  # by object
        self.writes: dict[Form, list[Store]] = defaultdict(list)
        self._held: dict[Form, tuple[Value, Value]] = {}  # the latest access to an address, and the value there
        by_instruction = {store.instruction: store for store in self.stores}
        for time, instruction in enumerate(self.instructions):
            if instruction in by_instruction:
                self._note_store(time, by_instruction[instruction])
            elif instruction.op == "load":
                self._note_load(instruction)
            elif instruction.op == "call" and not instruction.callee.startswith("llvm."):
                self._note_call(time, instruction)
            elif instruction.name and instruction.op not in _IMPURE:
                self.forms.define(instruction)

    def time(self, instruction: Value) -> int:
        return self.times.get(instruction, -1)

    def dominates(self, earlier: Value, later: Value) -> bool:
        return self.time(earlier) < self.time(later) and self.flow.dominates(earlier.block, later.block)

    def loaded_from(self, value: Value) -> Form | None:
        return self.forms.of(value.operands[0]) if value.op == "load" else None

    def _note_store(self, time: int, store: Store) -> None:
        address = self.forms.of(store.pointer)
        self.events[address.base].append(Event(time, store.instruction, address, store))
        self.writes[address].append(store)
        if store.instruction.op == "store":
            self._held[address] = store.instruction, store.value

    def _note_load(self, load: Value) -> None:
        address = self.forms.of(load.operands[0])
        self.loads[address].append(load)
        self.first_loads.setdefault(address.base, load)
        access, value = self._held.get(address, (load, load))
        if value.type == load.type and self.dominates(access, load) and self._has_stayed(access, value, load):
            self.forms.equate(load, value)
        else:
            self._held[address] = load, load

    def _has_stayed(self, access: Value, value: Value, load: Value) -> bool:
        """A pointer seldom changes behind the function's back, unless it was null. A number may."""
        if value.type == "ptr" and not value.is_constant:
            return True
        is_after_calls = not self.calls or self.time(self.calls[-1]) < self.time(access)
        return is_after_calls and self.flow.loops.get(access.block) is self.flow.loops.get(load.block)

    def _note_call(self, time: int, call: Value) -> None:
        self.calls.append(call)
        for number, operand in enumerate(call.operands):
            if operand.type == "ptr" and not operand.is_constant:
                address = self.forms.of(operand)
                self.events[address.base].append(Event(time, call, address, None, number))
