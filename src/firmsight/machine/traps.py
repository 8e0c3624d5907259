"""Makes faults precise, though Unicorn can neither cancel an access nor stop inside an IT block.

A trap saves the core as it is before the instruction. Until the emulator has stopped, the hooks keep whatever is
overwritten, and devices ignore every access. Then both the core and memory are put back.
"""

from unicorn import Uc

from firmsight.machine.core.fault import Cause, Fault
from firmsight.machine.recorder import Recorder
from firmsight.machine.unicorn.engine import PC, XPSR, with_it_state
from firmsight.machine.unicorn.log import Pause, Trap

_FAULTS = {
    Trap.UNALIGNED: (Cause.UNALIGNED, "accessed {address:#010x} with an instruction that needs {unit} alignment."),
    Trap.PROTECTED_READ: (Cause.DACCVIOL, "read from {address:#010x}, which the MPU forbids."),
    Trap.PROTECTED_WRITE: (Cause.DACCVIOL, "wrote to {address:#010x}, which the MPU forbids."),
    Trap.PROTECTED_FETCH: (Cause.IACCVIOL, "lies where the MPU forbids code to run."),
    Trap.DIVISION_BY_ZERO: (Cause.DIVBYZERO, "divided by zero, which CCR.DIV_0_TRP makes a fault."),
    Trap.FPU_IS_OFF: (Cause.NOCP, "used the FPU while it was off. The start-up code must turn it on in CPACR."),
}


def fault_of(trap: Trap, pc: int, address: int, size: int = 4) -> Fault:
    cause, problem = _FAULTS[trap]
    unit = "halfword" if size == 2 else "word"
    return Fault(cause, pc, "{} " + problem.format(address=address, unit=unit), address)


class Traps:
    def __init__(self, engine: Uc, recorder: Recorder) -> None:
        self._engine = engine
        self._recorder = recorder
        self._head = recorder.head
        self._snapshot = engine.context_save()
        self._head.snapshot = self._snapshot.context.value
        self._fault: Fault | None = None  # if a device found it, not a hook

    @property
    def has_sprung(self) -> bool:
        return bool(self._head.pause == Pause.TRAP)

    def spring(self, cause: Cause, problem: str, address: int) -> None:
        """Fault the access that is under way."""
        if self.has_sprung:
            return
        self._engine.context_update(self._snapshot)
        self._fault = Fault(cause, self._engine.reg_read(PC), problem, address)
        self._head.pause = Pause.TRAP
        self._head.checks_accesses = True
        self._recorder.pause_soon()
        self._engine.emu_stop()

    def rewind(self) -> Fault:
        """Go back to just before the instruction that sprang the trap."""
        head = self._head
        fault = self._fault or fault_of(Trap(head.trap), head.trap_pc, head.pause_address, head.pause_size)
        for entry in reversed(self._recorder.log["undo"][: head.undo_count]):
            self._engine.mem_write(int(entry["address"]), entry["content"][: entry["size"]].tobytes())
        self._engine.context_restore(self._snapshot)
        status = with_it_state(self._engine.reg_read(XPSR), self._recorder.it_state_at(fault.pc))
        self._engine.reg_write(XPSR, status)
        self._recorder.abandon_block_at(fault.pc)
        self._fault = None
        head.undo_count = 0
        head.checks_accesses = head.is_mpu_on
        head.pause = Pause.NONE
        return fault
