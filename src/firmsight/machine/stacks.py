"""How deep the main stack and the running task's stack have been."""

from firmsight.firmware.instruction import Block, Immediate, Instruction, Name, Register
from firmsight.firmware.isa import SP, Kind
from firmsight.machine.unicorn.log import MAIN_STACK, PROCESS_STACK
from firmsight.native import Records, compiled
from firmsight.trace.chunk import EventKind

_UNUSED = 1 << 40, 0
_MOST_SAVED_WORDS = 62
_WRITES = EventKind.WRITE.value, EventKind.SILENT_WRITE.value


class Stacks:
    """The block hook widens `spans` wherever a block lowers the stack pointer."""

    def __init__(self, spans: Records) -> None:
        self._spans = spans
        self.task_frame = 0  # where the frame of an interrupted task starts; 0 while none is
        self._saved = 0  # a bit for each word below that which handlers have written
        self.forget()

    @property
    def main_peak(self) -> int:
        lowest, highest = self._spans[MAIN_STACK].item()
        return int(max(self._earlier_peak, highest - lowest))

    @property
    def task_span(self) -> tuple[int, int] | None:
        lowest, highest = self._spans[PROCESS_STACK].item()
        return (lowest, highest) if highest else None

    def forget(self) -> None:
        self._earlier_peak = 0
        self._spans[:] = _UNUSED

    def move_main(self) -> None:
        """The main stack is about to be put somewhere else."""
        self._earlier_peak = self.main_peak
        self._spans[MAIN_STACK] = _UNUSED

    def interrupt(self, top: int, bottom: int, is_task: bool) -> tuple[int, int] | None:
        """Count an exception's frame. Return the span of the task that it interrupted, if it was one."""
        lowest, highest = self._spans[int(is_task)].item()
        span = min(lowest, bottom), max(highest, top)
        self._spans[int(is_task)] = _UNUSED if is_task else span
        if is_task:
            self.task_frame, self._saved = bottom, 0
        return span if is_task else None

    def note_saving(self, events: Records) -> None:
        """A scheduler saves more registers below the task's frame, and does so without its stack pointer."""
        self._saved |= _words_written_below(events, self.task_frame)

    def end_saving(self) -> tuple[int, int] | None:
        """The span of what was saved right below the frame."""
        frame, self.task_frame = self.task_frame, 0
        words = (~self._saved & self._saved + 1).bit_length() - 1  # the run of set bits from the lowest
        return (frame - 4 * words, frame) if frame else None

    def resume_task(self, stack_pointer: int) -> None:
        self._spans[PROCESS_STACK] = stack_pointer, stack_pointer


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
    depth = deepest = 0
    for instruction in block.instructions:
        depth += _lowering(instruction)
        deepest = max(deepest, depth)
    return deepest


def moves_main_stack(block: Block) -> bool:
    """As start-up code and schedulers do. Compiled code only ever works the stack pointer out from itself."""
    constants: set[Register] = set()
    for each in block.instructions:
        target, *sources = each.operands or (None,)
        if each.operation == "msr" and target == Name("msp"):
            return True
        if target == Register(SP) and (each.kind is Kind.LOAD or (each.operation == "mov" and sources[0] in constants)):
            return True
        if isinstance(target, Register) and (
            each.operation == "movt" or (each.memory and each.memory.base.number == 15)
        ):
            constants.add(target)
    return False


def _lowering(instruction: Instruction) -> int:
    operation, operands, memory = instruction.operation, instruction.operands, instruction.memory
    if memory and memory.base == Register(SP) and memory.writeback:
        moved = sum(8 if each.bank.value == "d" else 4 for each in instruction.registers if each != Register(SP))
        return moved if operation in ("push", "vpush", "stmdb", "vstmdb") else -memory.offset or -moved
    if operands[:1] == (Register(SP),) and isinstance(operands[-1], Immediate) and operands[-2] == Register(SP):
        return (operands[-1].value or 0) * {"sub": 1, "subw": 1, "add": -1, "addw": -1}.get(operation, 0)
    return 0
