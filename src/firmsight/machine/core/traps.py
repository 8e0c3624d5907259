"""Turns an instruction that must not complete into a precise fault. unicorn/hook_checks.py tells how it is undone."""

from firmsight.firmware.instructions.instruction import Instruction
from firmsight.machine.architecture import with_it_state
from firmsight.machine.core.fault import Cause, Fault
from firmsight.machine.recording.recorder import Recorder
from firmsight.machine.unicorn.emulator import Emulator, Reg
from firmsight.machine.unicorn.hook_checks import Rollback
from firmsight.machine.unicorn.log import Pause, Trap, UnicornException

_FAULTS = {
    Trap.UNALIGNED: (Cause.UNALIGNED, "accessed {address:#010x} with an instruction that needs {unit} alignment."),
    Trap.PROTECTED_READ: (Cause.DACCVIOL, "read from {address:#010x}, which the MPU forbids."),
    Trap.PROTECTED_WRITE: (Cause.DACCVIOL, "wrote to {address:#010x}, which the MPU forbids."),
    Trap.PROTECTED_FETCH: (Cause.IACCVIOL, "lies where the MPU forbids code to run."),
    Trap.DIVISION_BY_ZERO: (Cause.DIVBYZERO, "divided by zero, which CCR.DIV_0_TRP makes a fault."),
    Trap.FPU_IS_OFF: (Cause.NOCP, "used the FPU while it was off. The start-up code must turn it on in CPACR."),
}


class Traps:
    def __init__(self, emulator: Emulator, recorder: Recorder) -> None:
        self._emulator = emulator
        self._recorder = recorder
        self._head = recorder.log.head
        self._rollback = Rollback(emulator, recorder.log)
        self._fault: Fault | None = None  # if a device found it, not a hook

    @property
    def is_pending(self) -> bool:
        """Then whatever runs will be undone, so a device must ignore it."""
        return bool(self._head.pause == Pause.TRAP)

    def trap_access(self, cause: Cause, problem: str, address: int) -> None:
        """Fault the access that is under way."""
        if self.is_pending:
            return
        self._fault = Fault(cause, self._emulator.get(Reg.PC), problem, address)
        self._rollback.trap()

    def rewind(self) -> Fault:
        """Go back to just before the instruction that was trapped."""
        head = self._head
        fault = self._fault or fault_of_trap(Trap(head.trap), head.trap_pc, head.pause_address, head.pause_size)
        self._fault = None
        self._rollback.roll_back()
        block = self._recorder.running_block
        assert block
        it_state = self._recorder.blocks.it_state_at(block, fault.pc)
        xpsr = self._emulator.get(Reg.XPSR)
        self._emulator.set(Reg.XPSR, with_it_state(xpsr, it_state))
        self._recorder.abandon_block_at(fault.pc)
        return fault


def fault_of_trap(trap: Trap, pc: int, address: int, size: int = 4) -> Fault:
    cause, problem = _FAULTS[trap]
    unit = "halfword" if size == 2 else "word"
    return Fault(cause, pc, "{} " + problem.format(address=address, unit=unit), address)


def fault_of_instruction(instruction: Instruction, pc: int, exception: int | None) -> Fault:
    """Why Unicorn would not go past this instruction. `exception` is its number for the reason, if it gave one."""
    if exception == UnicornException.STACK_OVERFLOW:
        return Fault(Cause.STKOF, pc, "{} took the stack past its limit (MSPLIM or PSPLIM): it overflowed.")
    if exception == UnicornException.DATA_ABORT:
        return Fault(Cause.UNALIGNED, pc, f"{{}} gave an unaligned address to '{instruction.text}'.")
    if instruction.operation in ("bkpt", "udf", "trap"):
        problem = f"{{}} stopped at a trap ({instruction.text}). Compilers put one where behaviour is undefined."
    else:
        problem = f"{{}} holds an instruction that this core cannot run ({instruction.text})."
    if exception == UnicornException.NO_COPROCESSOR:
        return Fault(Cause.NOCP, pc, problem)
    return Fault(Cause.UNDEFINSTR, pc, problem)
