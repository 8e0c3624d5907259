"""How deep the main stack and the running task's stack have been."""

from firmsight.firmware.instructions.instruction import Bank, Block, Immediate, Instruction, Name, Register
from firmsight.firmware.instructions.isa import PC, SP, Kind
from firmsight.machine.unicorn.log import MAIN_STACK, PROCESS_STACK
from firmsight.native import Records, compiled
from firmsight.trace.chunk import EventKind

Span = tuple[int, int]  # the lowest and the highest that a stack pointer has been

_UNUSED = (1 << 40, 0)
_MOST_SAVED_WORDS = 62
_WRITES = (EventKind.WRITE.value, EventKind.SILENT_WRITE.value)
_STACK_POINTER = Register(SP)
_PUSHES = ("push", "vpush", "stmdb", "vstmdb")


class Stacks:
    """The block hook widens `spans` wherever a block lowers the stack pointer."""

    def __init__(self, spans: Records) -> None:
        self.task_frame = 0  # where the frame of an interrupted task starts; 0 while none is
        self._spans = spans
        self._saved_words = 0  # a bit for each word below that frame which handlers have written
        self.forget()

    @property
    def main_peak(self) -> int:
        lowest, highest = self._spans[MAIN_STACK].item()
        return int(max(self._earlier_peak, highest - lowest))

    @property
    def task_span(self) -> Span | None:
        lowest, highest = self._spans[PROCESS_STACK].item()
        if not highest:
            return None
        return lowest, highest

    def forget(self) -> None:
        self._earlier_peak = 0
        self._spans[:] = _UNUSED

    def move_main(self) -> None:
        """The main stack is about to be put somewhere else."""
        self._earlier_peak = self.main_peak
        self._spans[MAIN_STACK] = _UNUSED

    def add_main_frame(self, top: int, bottom: int) -> None:
        """Count an exception's frame."""
        self._spans[MAIN_STACK] = self._widened(MAIN_STACK, top, bottom)

    def interrupt_task(self, top: int, bottom: int) -> Span:
        """Return what the task has used, with the exception's frame."""
        span = self._widened(PROCESS_STACK, top, bottom)
        self._spans[PROCESS_STACK] = _UNUSED
        self.task_frame = bottom
        self._saved_words = 0
        return span

    def note_saving(self, events: Records) -> None:
        """A scheduler saves more registers below the task's frame, and does so without its stack pointer."""
        self._saved_words |= _words_written_below(events, self.task_frame)

    def end_saving(self) -> Span | None:
        """The span of what was saved right below the frame."""
        frame = self.task_frame
        if not frame:
            return None
        self.task_frame = 0
        first_unwritten_bit = ~self._saved_words & (self._saved_words + 1)
        words = first_unwritten_bit.bit_length() - 1
        return frame - 4 * words, frame

    def resume_task(self, stack_pointer: int) -> None:
        self._spans[PROCESS_STACK] = (stack_pointer, stack_pointer)

    def _widened(self, stack: int, top: int, bottom: int) -> Span:
        lowest, highest = self._spans[stack].item()
        return min(lowest, bottom), max(highest, top)


@compiled
def _words_written_below(events: Records, top: int) -> int:
    words = 0
    for event in events:
        word = (top - 1 - event.value) // 4
        if event.kind in _WRITES and 0 <= word < _MOST_SAVED_WORDS:
            words |= 1 << word
    return words


def depth_of(block: Block) -> int:
    """The most by which it lowers the stack pointer, as far as its instructions tell."""
    depth = 0
    deepest = 0
    for instruction in block.instructions:
        depth += _lowering(instruction)
        deepest = max(deepest, depth)
    return deepest


def moves_main_stack(block: Block) -> bool:
    """As start-up code and schedulers do. Compiled code only ever works the stack pointer out from itself."""
    constants: set[Register] = set()
    for instruction in block.instructions:
        if not instruction.operands:
            continue
        target, *sources = instruction.operands
        if instruction.operation == "msr" and target == Name("msp"):
            return True
        if target == _STACK_POINTER:
            is_given_a_constant = instruction.operation == "mov" and sources[0] in constants
            if instruction.kind is Kind.LOAD or is_given_a_constant:
                return True
        loads_a_literal = instruction.memory and instruction.memory.base.number == PC
        if isinstance(target, Register) and (instruction.operation == "movt" or loads_a_literal):
            constants.add(target)
    return False


def _lowering(instruction: Instruction) -> int:
    """In bytes. It is negative if the instruction raises the stack pointer."""
    memory = instruction.memory
    if memory and memory.base == _STACK_POINTER and memory.writeback:
        if instruction.operation in _PUSHES:
            return _bytes_moved(instruction)
        if memory.offset:
            return -memory.offset
        return -_bytes_moved(instruction)
    if instruction.operation in ("sub", "subw"):
        return _adjustment(instruction)
    if instruction.operation in ("add", "addw"):
        return -_adjustment(instruction)
    return 0


def _bytes_moved(instruction: Instruction) -> int:
    total = 0
    for register in instruction.registers:
        if register.bank is Bank.DOUBLE:
            total += 8
        elif register != _STACK_POINTER:
            total += 4
    return total


def _adjustment(instruction: Instruction) -> int:
    """The constant in `sp, #constant` or `sp, sp, #constant`, and for any other operands 0."""
    *registers, last = instruction.operands
    if isinstance(last, Immediate) and all(each == _STACK_POINTER for each in registers):
        return last.value or 0
    return 0
