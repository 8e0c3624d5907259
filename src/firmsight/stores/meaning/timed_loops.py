"""Counted loops that only touch devices: delays that feed a watchdog, bit-banged pins, and timeouts that count polls.

How long such a loop takes is part of what it does. It is judged in unoptimised IR with its locals promoted.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from firmsight.stores.dataflow.flow import Flow, Loop
from firmsight.stores.ir.model import CASTS, Function, Value
from firmsight.stores.meaning.functions import Functions, waiting


@dataclass
class _Work:
    """What one trip of a loop does, in its callees too."""

    touches_device: bool = False  # by a volatile access at a fixed address, a nop or a barrier
    device_writes: int = 0
    counts: bool = False
    counts_in_memory: bool = False  # in a variable that is not volatile
    reads_data: bool = False  # ordinary memory, at addresses that change
    awaits_device: bool = False  # in an inner loop that has no count
    does_more: bool = False

    def add(self, other: "_Work") -> None:
        self.touches_device |= other.touches_device
        self.device_writes += other.device_writes
        self.counts |= other.counts
        self.counts_in_memory |= other.counts_in_memory
        self.reads_data |= other.reads_data
        self.awaits_device |= other.awaits_device
        self.does_more |= other.does_more


def timed_loops(functions: Functions) -> Iterator[str]:
    survey = _Survey(functions)
    for function in functions.module.functions.values():
        for loop in survey.loops_in(function):
            if _is_timed(loop, survey.of_loop(loop, function)):
                yield waiting(loop, function, functions)


def _is_timed(loop: Loop, work: _Work) -> bool:
    if work.does_more or not work.touches_device:
        return False
    if work.awaits_device and work.device_writes <= 1:
        return False  # the device sets the pace, as a UART does
    if work.reads_data and not work.device_writes:
        return False  # a search or a sum, with a volatile bound
    ends = any(target not in loop.blocks for block in loop.blocks for target in block.successors)
    if work.counts_in_memory and not ends:
        return False  # a main loop that counts events
    return work.counts or _has_counter(loop)


def _has_counter(loop: Loop) -> bool:
    """A number that it carries from trip to trip, or a pointer that it compares."""
    comparisons = [each for block in loop.blocks for each in block.instructions if each.op == "icmp"]
    compared = {operand for each in comparisons for operand in each.operands}
    return any(each.op == "phi" and (each.type != "ptr" or each in compared) for each in loop.header.instructions)


class _Survey:
    def __init__(self, functions: Functions) -> None:
        self._functions = functions
        self._loops: dict[Function, list[Loop]] = {}
        self._calls: dict[tuple[Function, frozenset[Value]], _Work] = {}

    def loops_in(self, function: Function) -> list[Loop]:
        if function not in self._loops:
            self._loops[function] = list(dict.fromkeys(Flow(function).loops.values()))
        return self._loops[function]

    def of_loop(self, loop: Loop, function: Function) -> _Work:
        instructions = [each for block in function.blocks if block in loop.blocks for each in block.instructions]
        loops = [each for each in self.loops_in(function) if each.header in loop.blocks]
        work = self._of_code(instructions, loops, frozenset())
        work.awaits_device |= any(self._awaits_device(each) for each in loops if each is not loop)
        return work

    def _of_call(self, call: Value, varying: set[Value]) -> _Work:
        callee = self._functions.module.functions[call.callee]
        pairs = zip(callee.arguments, call.operands, strict=False)
        arguments = frozenset(argument for argument, given in pairs if given in varying)
        if (callee, arguments) not in self._calls:
            self._calls[callee, arguments] = _Work(does_more=True)  # for a function that calls itself
            loops = self.loops_in(callee)
            work = self._of_code(list(callee.instructions()), loops, arguments)
            work.awaits_device |= any(map(self._awaits_device, loops))
            self._calls[callee, arguments] = work
        return self._calls[callee, arguments]

    def _of_code(self, instructions: Sequence[Value], loops: Sequence[Loop], arguments: frozenset[Value]) -> _Work:
        varying = self._varying(instructions, loops, arguments)
        work = _Work()
        for each in instructions:
            if each.op in ("load", "store"):
                work.add(self._of_access(each, each.operands[-1] in varying))
            elif each.callee in self._functions.module.functions:
                work.add(self._of_call(each, varying))
            elif self._functions.takes_time(each):
                work.touches_device = True
            elif not self._functions.is_quiet(each):
                work.does_more = True
            if work.does_more:
                break
        return work

    def _of_access(self, access: Value, address_varies: bool) -> _Work:
        is_shared = self._functions.is_volatile(access) or " atomic " in self._functions.line(access)
        if access.op == "load" and not is_shared:
            return _Work(reads_data=address_varies)
        if address_varies:
            return _Work(does_more=True)
        if access.op == "load":
            return _Work(touches_device=True)
        if is_shared:
            return _Work(touches_device=True, device_writes=1, counts=_is_step(access))
        if _is_step(access):
            return _Work(counts=True, counts_in_memory=True)
        return _Work(does_more=True)

    def _awaits_device(self, loop: Loop) -> bool:
        instructions = [each for block in loop.blocks for each in block.instructions]
        if _has_counter(loop) or any(each.op == "store" for each in instructions):
            return False
        return not all(map(self._functions.is_quiet, instructions))

    def _varying(self, instructions: Sequence[Value], loops: Sequence[Loop], arguments: frozenset[Value]) -> set[Value]:
        """The values that follow from a counter, or from a variable that this code writes."""
        written = {_expression(each.operands[1]) for each in instructions if each.op == "store"}
        varying = set(arguments)
        for loop in loops:
            varying.update(each for each in loop.header.instructions if each.op == "phi")
        for each in instructions:
            is_reread = each.op == "load" and _expression(each.operands[0]) in written
            is_unknown = each.op == "call" and not self._functions.is_quiet(each)
            sources = each.operands
            if each.op == "select":
                sources = sources[1:]  # a choice of two fixed addresses sets or clears a pin
            if is_reread or is_unknown or not varying.isdisjoint(sources):
                varying.add(each)
        return varying


def _is_step(store: Value) -> bool:
    """Whether it adds a constant to what was there."""
    value = _uncast(store.operands[0])
    if value.op not in ("add", "sub") or not value.operands[1].is_constant:
        return False
    old = _uncast(value.operands[0])
    return old.op == "load" and _expression(old.operands[0]) == _expression(store.operands[1])


def _uncast(value: Value) -> Value:
    while value.op in CASTS:
        value = value.operands[0]
    return value


def _expression(address: Value) -> Hashable:
    """Equal for two addresses that the source spells alike, which unoptimised code computes twice."""
    if address.op in ("getelementptr", "load") or address.op in CASTS:
        return (address.op, address.detail, *map(_expression, address.operands))
    return address
