"""Loops whose duration is part of what they do, and is the compiler's to decide.

An idle loop leaves nothing behind. A timed loop counts, and only touches devices: it is a delay that feeds a watchdog,
a bit-banged pin, or a timeout that counts polls.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from firmsight.stores.dataflow.control_flow import ControlFlow, Loop
from firmsight.stores.equivalence.side_effects import SideEffects, inline_assembly, is_nop_or_barrier
from firmsight.stores.ir.module import CASTS, Function, Module, Value


@dataclass
class _Activity:
    """What one trip of a loop does, in its callees too."""

    touches_device: bool = False  # by a volatile access at a fixed address, a nop or a barrier
    device_writes: int = 0
    counts: bool = False
    counts_in_memory: bool = False  # in a variable that is not volatile
    reads_data: bool = False  # ordinary memory, at addresses that change
    polls_device: bool = False  # in an inner loop that has no count
    does_other_work: bool = False

    def add(self, other: "_Activity") -> None:
        self.touches_device |= other.touches_device
        self.device_writes += other.device_writes
        self.counts |= other.counts
        self.counts_in_memory |= other.counts_in_memory
        self.reads_data |= other.reads_data
        self.polls_device |= other.polls_device
        self.does_other_work |= other.does_other_work


def delay_loops(effects: SideEffects) -> Iterator[str]:
    module = effects.module
    loops = {function: ControlFlow(function).loops for function in module.functions.values()}
    for function, its_loops in loops.items():
        for loop in its_loops:
            if _is_idle(loop, effects) and not _has_result(loop, function):
                yield _reason(loop, function, module)
    activities = _ActivityAnalysis(effects, loops)
    for function, its_loops in loops.items():
        for loop in its_loops:
            if _is_timed(loop, activities.of_loop(loop, function)):
                yield _reason(loop, function, module)


def _reason(loop: Loop, function: Function, module: Module) -> str:
    line = module.location_of(loop.header.terminator).line
    return f"the loop at line {line}, in {function.name}, only waits, and clang's would take another time"


def _is_idle(loop: Loop, effects: SideEffects) -> bool:
    instructions = loop.instructions()
    counters = _volatile_counters(loop, effects.module)
    for instruction in instructions:
        is_counting = instruction.opcode in ("load", "store") and instruction.address in counters
        if not is_counting and effects.has_any(instruction):
            return False
    if counters or loop.header.phis:
        return True
    # It waits for a flag. With a barrier, either compiler reads that again.
    has_barrier = any(inline_assembly(effects.module, instruction) for instruction in instructions)
    return not has_barrier


def _volatile_counters(loop: Loop, module: Module) -> set[Value]:
    """The volatile variables that the loop writes, and that end it or are all the memory that it touches."""
    instructions = loop.instructions()
    written = set()
    for store in _with_opcode("store", instructions):
        if store.address.is_variable and module.is_volatile(store):
            written.add(store.address)
    read = {load.address for load in _with_opcode("load", instructions)}
    are_all_local = all(variable.opcode == "alloca" for variable in written)
    if are_all_local and read <= written:
        return written
    tested = set()
    for edge in loop.exit_edges():
        tested |= {load.address for load in _with_opcode("load", edge.source.instructions)}
    return written & tested


def _has_result(loop: Loop, function: Function) -> bool:
    """A value that is used later, or a choice of ways out. A loop that never ends has no length to keep."""
    exits = loop.exit_edges()
    targets = {edge.target for edge in exits}
    if len(targets) != 1:
        return True
    if len(exits) > 1 and exits[0].target.phis:
        return True
    return any(value.block in loop.blocks for value in _used_outside(loop, function))


def _used_outside(loop: Loop, function: Function) -> set[Value]:
    """A phi only hands a value on, so its operands count if it is used itself."""
    outside = [instruction for instruction in function.instructions() if instruction.block not in loop.blocks]
    users = [instruction for instruction in outside if instruction.opcode != "phi"]
    used: set[Value] = set()
    while users:
        user = users.pop()
        for value in (*user.operands, user.called_pointer):
            if value is None or value in used:
                continue
            used.add(value)
            if value.opcode == "phi" and value.block not in loop.blocks:
                users.append(value)
    return used


def _is_timed(loop: Loop, activity: _Activity) -> bool:
    if activity.does_other_work or not activity.touches_device:
        return False
    if activity.polls_device and activity.device_writes <= 1:
        return False  # the device sets the pace, as a UART does
    if activity.reads_data and not activity.device_writes:
        return False  # a search or a sum, with a volatile bound
    if activity.counts_in_memory and not loop.exit_edges():
        return False  # a main loop that counts events
    return activity.counts or _has_counter(loop)


def _has_counter(loop: Loop) -> bool:
    """A number that it carries from trip to trip, or a pointer that it compares."""
    compared: set[Value] = set()
    for comparison in _with_opcode("icmp", loop.instructions()):
        compared.update(comparison.operands)
    return any(phi.type != "ptr" or phi in compared for phi in loop.header.phis)


class _ActivityAnalysis:
    def __init__(self, effects: SideEffects, loops: dict[Function, list[Loop]]) -> None:
        self._effects = effects
        self._module = effects.module
        self._loops = loops
        self._of_calls: dict[tuple[Function, frozenset[Value]], _Activity] = {}  # by which arguments vary

    def of_loop(self, loop: Loop, function: Function) -> _Activity:
        instructions: list[Value] = []
        for block in function.blocks:
            if block in loop.blocks:
                instructions += block.instructions
        inner_loops = [other for other in self._loops[function] if other is not loop and other.header in loop.blocks]
        varying = self._varying_values(instructions, [loop, *inner_loops], varying_arguments=frozenset())
        return self._of_code(instructions, inner_loops, varying)

    def _of_call(self, call: Value, varying: set[Value]) -> _Activity:
        callee = self._module.functions[call.callee]
        pairs = zip(callee.arguments, call.operands, strict=False)
        varying_arguments = frozenset(argument for argument, passed in pairs if passed in varying)
        key = (callee, varying_arguments)
        if key not in self._of_calls:
            self._of_calls[key] = _Activity(does_other_work=True)  # for a function that calls itself
            instructions = list(callee.instructions())
            loops = self._loops[callee]
            varying_in_callee = self._varying_values(instructions, loops, varying_arguments)
            self._of_calls[key] = self._of_code(instructions, loops, varying_in_callee)
        return self._of_calls[key]

    def _of_code(self, instructions: Sequence[Value], inner_loops: Sequence[Loop], varying: set[Value]) -> _Activity:
        activity = _Activity()
        for instruction in instructions:
            if instruction.opcode in ("load", "store"):
                activity.add(self._of_access(instruction, address_varies=instruction.address in varying))
            elif instruction.callee in self._module.functions:
                activity.add(self._of_call(instruction, varying))
            elif is_nop_or_barrier(self._module, instruction):
                activity.touches_device = True
            elif self._effects.has_any(instruction):
                activity.does_other_work = True
            if activity.does_other_work:
                break
        activity.polls_device |= any(map(self._polls_device, inner_loops))
        return activity

    def _of_access(self, access: Value, address_varies: bool) -> _Activity:
        is_shared = self._module.is_volatile_or_atomic(access)
        if access.opcode == "load" and not is_shared:
            return _Activity(reads_data=address_varies)
        if address_varies:
            return _Activity(does_other_work=True)
        if access.opcode == "load":
            return _Activity(touches_device=True)
        if is_shared:
            return _Activity(touches_device=True, device_writes=1, counts=_adds_a_constant(access))
        if _adds_a_constant(access):
            return _Activity(counts=True, counts_in_memory=True)
        return _Activity(does_other_work=True)

    def _polls_device(self, loop: Loop) -> bool:
        instructions = loop.instructions()
        if _has_counter(loop) or _with_opcode("store", instructions):
            return False
        return any(map(self._effects.has_any, instructions))

    def _varying_values(
        self, instructions: Sequence[Value], loops: Sequence[Loop], varying_arguments: frozenset[Value]
    ) -> set[Value]:
        """Those that follow from a counter, or from a variable that this code writes."""
        written = {_address_expression(store.address) for store in _with_opcode("store", instructions)}
        varying = set(varying_arguments)
        for loop in loops:
            varying.update(loop.header.phis)
        for instruction in instructions:
            is_reread = instruction.opcode == "load" and _address_expression(instruction.address) in written
            is_unknown = instruction.opcode == "call" and self._effects.has_any(instruction)
            # The condition of a select does not count: a choice of two fixed addresses sets or clears a pin.
            has_varying_operand = not varying.isdisjoint(instruction.data_operands)
            if is_reread or is_unknown or has_varying_operand:
                varying.add(instruction)
        return varying


def _adds_a_constant(store: Value) -> bool:
    """To what was there."""
    value = store.stored_value.without_casts(CASTS)
    if value.opcode not in ("add", "sub") or not value.operands[1].is_constant:
        return False
    old = value.operands[0].without_casts(CASTS)
    return old.opcode == "load" and _address_expression(old.address) == _address_expression(store.address)


def _address_expression(address: Value) -> Hashable:
    """Equal for two addresses that the source spells alike, which unoptimised code computes twice."""
    if address.opcode in ("getelementptr", "load") or address.opcode in CASTS:
        operands = tuple(map(_address_expression, address.operands))
        return (address.opcode, address.pointee_type, operands)
    return address


def _with_opcode(opcode: str, instructions: Sequence[Value]) -> list[Value]:
    return [instruction for instruction in instructions if instruction.opcode == opcode]
