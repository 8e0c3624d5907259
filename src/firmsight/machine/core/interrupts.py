"""Takes exceptions by their priorities, escalates faults, and returns from handlers."""

from math import inf

from unicorn import Uc, UcError

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.firmware.vectors import FIRST_IRQ, exception_name
from firmsight.machine.core.fault import HARD_FAULT, Cause, Fault, FaultHistory, TakenFault
from firmsight.machine.core.frames import EXC_RETURN, TO_PROCESS_STACK, TO_THREAD, WITHOUT_FLOATS, Frames, Popped
from firmsight.machine.core.nvic import NMI, SVC, THREAD_PRIORITY
from firmsight.machine.core.special_registers import SpecialRegisters
from firmsight.machine.core.system_space import BFHFNMIGN, CCR, NONBASETHRDENA, SCR, SEVONPEND, SLEEPONEXIT, SystemSpace
from firmsight.machine.outcome import Halt, Stop
from firmsight.machine.recorder import Recorder
from firmsight.machine.unicorn.engine import Registers, Words
from firmsight.trace.chunk import ExceptionTransition

_MOST_RETRIES = 100  # of an instruction that faults again as soon as its handler has returned
_V7_RETURNS = (0xFFFF_FFF1, 0xFFFF_FFF9, 0xFFFF_FFFD)
_ENTRY_PROBLEMS = {
    Cause.STKERR: "whose stack has overflowed or is in no memory.",
    Cause.MSTKERR: "whose stack has reached memory that the MPU forbids.",
    Cause.STKOF: "whose stack had no room above its limit (MSPLIM or PSPLIM).",
    Cause.NOCP: "whose floats could not be saved, since the FPU was off.",
}
_RETURN_PROBLEMS = {
    Cause.UNSTKERR: "with a stack pointer where there is no memory.",
    Cause.MUNSTKERR: "with a stack pointer where the MPU forbids it.",
    Cause.INVPC: "with an EXC_RETURN or a frame that does not fit what is active.",
    Cause.NOCP: "to code that uses floats, while the FPU was off.",
}


class Interrupts:
    """Every method that takes or ends an exception needs the recorder flushed, and returns where to go on."""

    def __init__(self, engine: Uc, board: Board, recorder: Recorder, system: SystemSpace) -> None:
        self.taken: set[int] = set()
        self.count = 0
        self.has_tasks = False
        self.faults = FaultHistory()
        self._recorder = recorder
        self._system = system
        self._nvic = system.nvic
        self._costs = board.core.exceptions
        self._architecture = board.core.architecture
        self._frames = Frames(engine, board, system, self.priority)
        self.special_registers = SpecialRegisters(engine, board, system.hidden)
        self._vector = Words(engine, 1)
        self._masks_and_mode = Registers(engine, "PRIMASK BASEPRI FAULTMASK IPSR CONTROL")
        self._faultmask = Registers(engine, "FAULTMASK")
        self._interrupted = 0  # the stack pointer of the thread
        self._owes_saving = False  # the cycles of saving floats, once a handler has needed the FPU
        self._last_fault: tuple[Fault, int] | None = None  # with the count of instructions at which it returned
        self._retries = 0

    @property
    def enabled_irqs(self) -> list[int]:
        return sorted(number for number in self._nvic.enabled if number >= FIRST_IRQ)

    @property
    def are_masked(self) -> bool:
        return any(self._masks())

    def priority(self, despite_primask: bool = False) -> int:
        """That of the running code."""
        primask, basepri, faultmask = self._masks()
        return self._nvic.running_priority(0 if despite_primask else primask, basepri, faultmask)

    def next_wake(self, despite_primask: bool, by_event: bool = False, after_return: bool = False) -> float:
        """When an exception will first be able to preempt the running code, or else to end its sleep."""
        nvic = self._nvic
        priority = THREAD_PRIORITY if after_return else self.priority(despite_primask)
        if (first := nvic.first_pending()) is not None and nvic.can_preempt(first, priority):
            return self._recorder.now
        if by_event and self._system.registers[SCR] & SEVONPEND:
            return self._system.next_due()
        return min((at for number, at in self._system.schedule() if nvic.can_preempt(number, priority)), default=inf)

    def awaits_an_irq(self) -> bool:
        """Whether a peripheral could interrupt the running code."""
        return any(self._nvic.can_preempt(number, self.priority()) for number in self.enabled_irqs)

    def sleeps_on_exit(self, code: int) -> bool:
        return bool(self._system.registers[SCR] & SLEEPONEXIT and code & TO_THREAD)

    def ignores(self, fault: Fault) -> bool:
        """With CCR.BFHFNMIGN, code at a negative priority can probe for memory."""
        if fault.cause is not Cause.PRECISERR or not self._system.registers[CCR] & BFHFNMIGN or self.priority() >= 0:
            return False
        self._system.record(fault, is_escalated=False)
        return True

    def raise_what_is_due(self) -> None:
        self._system.raise_what_is_due(self._recorder.now)

    def vector(self, number: int) -> int:
        table = self._system.vector_table
        if table is None:
            return 0
        try:
            (word,) = self._vector.read(table + 4 * number & 0xFFFF_FFFF)
        except UcError:
            return 0
        return 0 if word >= EXC_RETURN else word  # erased flash is no handler

    def attend(self, pc: int) -> int:
        """Raise what is due, and take the exception that may preempt."""
        return self._enter(pc, blamed=pc) if self._is_any_ready() else pc

    def call_supervisor(self, pc: int, return_address: int) -> int:
        if not self._nvic.can_preempt(SVC, self.priority()):
            problem = "{} made a supervisor call while it was masked, which is a HardFault."
            return self.take(Fault(Cause.MASKED_SVC, pc, problem), return_address)
        self._nvic.pend(SVC)
        return self._enter(return_address, blamed=pc)

    def take(self, fault: Fault, return_address: int) -> int:
        is_retry = self._last_fault == (fault, self._recorder.instructions_left)
        self._retries = self._retries + 1 if is_retry else 0
        if self._retries == _MOST_RETRIES:
            raise Halt(Stop.FAULT, fault.pc, f"{fault.problem} Its handler only returns to the same fault.")
        self._pend(fault)
        return self._enter(return_address, blamed=fault.pc)

    def leave(self, code: int) -> int:
        *_, faultmask, number, _ = self._masks_and_mode.read()
        if faultmask and number != NMI:
            self._faultmask.write(0)
        was_active = self._nvic.deactivate(number)
        served = self.faults.resolve(number)
        if served:
            self._last_fault = served.fault, self._recorder.instructions_left
        if self._recorder.has_exclusive_loads:
            self._frames.clear_exclusive()
        self._recorder.head.has_event = True
        saving = self._cost_of_lazy_saving()

        if not (was_active and self._is_valid(code)):
            return self._fail_to_return(Cause.INVPC, code, saving)
        if self._is_any_ready():
            return self._chain(code, saving)
        popped = self._frames.pop(code)
        if isinstance(popped, Cause):
            return self._fail_to_return(popped, code, saving)
        return self._resume(popped, code, saving)

    def reset(self) -> None:
        self.faults.reset()
        self._owes_saving = False

    def _masks(self) -> tuple[int, int, int]:
        primask, basepri, faultmask, exception, control = self._masks_and_mode.read()
        if exception or not control & 1:
            return primask, basepri, faultmask
        # They read as zero to an unprivileged thread, and so they do to us.
        state = self._system.hidden.load()
        bank = self._system.hidden.bank
        return state.primask[bank], state.basepri[bank], state.faultmask[bank]

    def _is_any_ready(self) -> bool:
        self.raise_what_is_due()
        number = self._nvic.first_pending()
        self._recorder.head.is_interrupt_waiting = number is not None
        return number is not None and self._nvic.can_preempt(number, self.priority())

    def _pend(self, fault: Fault) -> None:
        """A fault that is disabled or cannot preempt becomes a HardFault. If that cannot either, the core locks up."""
        number = fault.cause.exception
        priority = self.priority()
        if not self._nvic.can_preempt(number, priority):
            number = HARD_FAULT
        vector = self.vector(number)
        if not self._nvic.can_preempt(number, priority) or not vector & 1:
            raise Halt(Stop.FAULT, fault.pc, fault.problem)
        self._system.record(fault, is_escalated=number == HARD_FAULT)
        self._nvic.pend(number)
        handler = self._recorder.locator.origin_at(vector - 1)
        self.faults.take(number, TakenFault(fault, self._recorder.origin_of(fault.pc), handler))

    def _enter(self, pc: int, blamed: int) -> int:
        saving = self._cost_of_lazy_saving()
        number = self._first_pending()
        vector = self.vector(number)
        if not vector & 1 and not self.vector(HARD_FAULT) & 1:
            raise Halt(Stop.FAULT, blamed, _lack_of_handler(number))
        pushed = self._frames.push(pc)
        if pushed.error:
            problem = f"{exception_name(number)} interrupted {{}}, {_ENTRY_PROBLEMS[pushed.error]}"
            self._pend(Fault(pushed.error, blamed, problem))
            number = self._first_pending()
            vector = self.vector(number)
        if pushed.code & TO_THREAD:
            self._interrupted = pushed.top
        task_stack = self._recorder.stacks.interrupt(pushed.top, pushed.bottom, bool(pushed.code & TO_PROCESS_STACK))

        entering = saving + self._costs.entry
        if pushed.has_saved_floats:
            entering += self._costs.floats
        elif not pushed.code & WITHOUT_FLOATS:
            self._owes_saving = True
        self._activate(number, vector, pushed.code)
        self._recorder.switch(ExceptionTransition(None, entering, number, vector & ~1, pushed.top, pc, task_stack))
        return self._jump_to(vector, number, blamed)

    def _chain(self, code: int, leaving: int) -> int:
        """Go from the end of one handler to the start of the next, and leave the frame where it is."""
        number = self._first_pending()
        vector = self.vector(number)
        self._activate(number, vector, code)
        self._recorder.switch(
            ExceptionTransition(leaving, self._costs.tail_chain, number, vector & ~1, stack_pointer=None)
        )
        return self._jump_to(vector, number, self._recorder.last_address)

    def _jump_to(self, vector: int, number: int, blamed: int) -> int:
        if vector & 1:
            return vector - 1
        return self.take(Fault(Cause.INVSTATE, blamed, _lack_of_handler(number)), vector)

    def _fail_to_return(self, cause: Cause, code: int, leaving: int) -> int:
        problem = f"{{}} returned from an exception {_RETURN_PROBLEMS[cause]}"
        self._pend(Fault(cause, self._recorder.last_address, problem))
        return self._chain(code, leaving)

    def _resume(self, popped: Popped, code: int, leaving: int) -> int:
        leaving += self._costs.exit
        if popped.has_restored_floats:
            leaving += self._costs.floats
        if not code & WITHOUT_FLOATS:
            self._owes_saving = False
        stacks = self._recorder.stacks
        saved = stacks.end_saving() if code & TO_THREAD else None
        self._recorder.switch(ExceptionTransition(leaving, 0, None, popped.pc, popped.stack_pointer, task_stack=saved))
        if code & TO_PROCESS_STACK:
            stacks.resume_task(popped.stack_pointer)
        if code & TO_THREAD and popped.stack_pointer != self._interrupted:
            self.has_tasks = True
        if not popped.is_thumb:
            problem = "{} returned from an exception to a frame whose xPSR lacks the Thumb bit."
            return self.take(Fault(Cause.INVSTATE, self._recorder.last_address, problem), popped.pc)
        return popped.pc

    def _activate(self, number: int, vector: int, code: int) -> None:
        self._frames.enter(number, code, is_thumb=bool(vector & 1))
        if number in (NMI, HARD_FAULT):
            self.special_registers.note_entry()
        self._nvic.activate(number)
        head = self._recorder.head
        head.is_interrupt_waiting = not self._nvic.pending.isdisjoint(self._nvic.enabled)
        head.has_event = True
        self.taken.add(number)
        self.count += 1

    def _first_pending(self) -> int:
        number = self._nvic.first_pending()
        assert number is not None
        return number

    def _is_valid(self, code: int) -> bool:
        """Whether a handler that has just ended may return with this EXC_RETURN."""
        if not code & WITHOUT_FLOATS and not self._system.fpu.is_present:
            return False
        if self._architecture is Architecture.V8_M:
            return not code & 2
        if code | WITHOUT_FLOATS not in _V7_RETURNS:
            return False
        return not (code & TO_THREAD and self._nvic.active) or bool(self._system.registers[CCR] & NONBASETHRDENA)

    def _cost_of_lazy_saving(self) -> int:
        if not self._owes_saving or self._system.fpu.is_saving_deferred():
            return 0
        self._owes_saving = False
        return self._costs.floats


def _lack_of_handler(number: int) -> str:
    cause = "{} made a supervisor call" if number == SVC else f"{exception_name(number)} came during {{}}"
    return f"{cause}, and no vector table has a handler for it."
