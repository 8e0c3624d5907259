"""Where Unicorn needs help with the special registers: to change the core's mode, and to ignore some writes.

Unicorn takes note of a new mode or privilege only when APSR_NZCV is written, so each change here ends with that.
"""

from collections.abc import Sequence

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.firmware.instructions.instruction import Block, Name
from firmsight.machine.architecture import APSR_FLAGS, HARD_FAULT, NMI, NPRIV, SPSEL, THUMB_STATE
from firmsight.machine.unicorn.emulator import Emulator, Reg
from firmsight.machine.unicorn.hidden_registers import HiddenRegisters

STACKED_REGISTERS = (Reg.R0, Reg.R1, Reg.R2, Reg.R3, Reg.R12, Reg.LR)  # as an exception's frame starts

_NAMES_OF_FAULTMASK = (Name("faultmask"), Name("f"), Name("if"))  # to MSR and to CPS


class ModeSwitch:
    """Unicorn holds us to the core's rules: only privileged code writes CONTROL, and only a thread picks its stack."""

    def __init__(self, emulator: Emulator) -> None:
        self._mode = emulator.group(Reg.XPSR, Reg.CONTROL)
        mode = (Reg.IPSR, Reg.CONTROL)
        self._entry = emulator.group(*mode, *mode, *mode, Reg.EPSR, Reg.LR, Reg.APSR_NZCV)
        self._exit = emulator.group(
            Reg.CONTROL, Reg.XPSR_NZCVQG, Reg.CONTROL, Reg.SP, Reg.CONTROL, *STACKED_REGISTERS, Reg.APSR_NZCV
        )

    def enter_handler(self, number: int, exc_return: int, is_thumb: bool) -> None:
        """From a thread, or from a handler that may just have ended."""
        xpsr, control = self._mode.read()
        epsr = THUMB_STATE if is_thumb else 0
        gain_privilege = (number, 0)
        choose_main_stack = (0, 0)
        final_mode = (number, control & NPRIV)
        self._entry.write(*gain_privilege, *choose_main_stack, *final_mode, epsr, exc_return, xpsr & APSR_FLAGS)

    def leave_handler(self, stacked: Sequence[int], xpsr: int, stack_pointer: int, control: int) -> None:
        """`stacked` has the values of STACKED_REGISTERS. Privilege is kept until the stack has been chosen."""
        self._exit.write(0, xpsr, control & SPSEL, stack_pointer, control, *stacked, xpsr)


class IgnoredWrites:
    """Takes back the writes to CONTROL and FAULTMASK that Unicorn allows, and the core would have ignored.

    Such a write ends its block, so it is taken back before the next.
    """

    def __init__(self, emulator: Emulator, board: Board, hidden: HiddenRegisters) -> None:
        self.next_blocks: set[int] = set()  # the addresses of those that follow such writes
        self._emulator = emulator
        self._hidden = hidden
        # In Armv6-M, unprivileged code is an option that comes with the MPU.
        self._is_always_privileged = board.core.architecture is Architecture.V6_M and not board.mpu_regions
        self._had_faultmask = False  # before the write

    def note_new_block(self, block: Block) -> bool:
        """Return whether it adds to `next_blocks`."""
        if block.last.operation not in ("msr", "cpsid", "cpsie"):
            return False
        written = block.last.operands[0]
        may_drop_privilege = written == Name("control") and self._is_always_privileged
        if written not in _NAMES_OF_FAULTMASK and not may_drop_privilege:
            return False
        self.next_blocks.add(block.end)
        return True

    def note_entry(self) -> None:
        """Of NMI or HardFault."""
        self._had_faultmask = self._emulator.get(Reg.FAULTMASK) != 0

    def take_back(self) -> None:
        emulator = self._emulator
        if emulator.get(Reg.IPSR) in (NMI, HARD_FAULT):  # their handlers can clear FAULTMASK, but not set it
            if not emulator.get(Reg.FAULTMASK):
                self._had_faultmask = False
            emulator.set(Reg.FAULTMASK, int(self._had_faultmask))
        if self._is_always_privileged:
            self._hidden.clear_npriv()
            emulator.set(Reg.APSR_NZCV, emulator.get(Reg.APSR_NZCV))
