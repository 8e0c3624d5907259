"""Takes back the writes to CONTROL and FAULTMASK that Unicorn allows, and the core would have ignored."""

from unicorn import Uc

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.firmware.instruction import Block, Name
from firmsight.machine.core.fault import HARD_FAULT
from firmsight.machine.core.nvic import NMI
from firmsight.machine.unicorn.engine import Registers
from firmsight.machine.unicorn.hidden_registers import HiddenRegisters

_NPRIV = 1  # of CONTROL


class SpecialRegisters:
    """Such a write ends its block, so it is corrected before the next."""

    def __init__(self, engine: Uc, board: Board, hidden: HiddenRegisters) -> None:
        self.places: set[int] = set()  # where the blocks after such writes start
        self._hidden = hidden
        # In Armv6-M, unprivileged code is an option that comes with the MPU.
        self._is_always_privileged = board.core.architecture is Architecture.V6_M and not board.mpu_regions
        self._had_faultmask = False  # before the write
        self._state = Registers(engine, "IPSR FAULTMASK")
        self._faultmask = Registers(engine, "FAULTMASK")
        self._flags = Registers(engine, "APSR_NZCV")

    def meet(self, block: Block) -> bool:
        """Return whether it adds to `places`."""
        last = block.last
        written = last.operands[0] if last.operation in ("msr", "cpsid", "cpsie") else None
        sets_faultmask = written in (Name("faultmask"), Name("f"), Name("if"))
        if not (sets_faultmask or (written == Name("control") and self._is_always_privileged)):
            return False
        self.places.add(block.end)
        return True

    def note_entry(self) -> None:
        """Of NMI or HardFault."""
        self._had_faultmask = bool(self._faultmask.read()[0])

    def correct(self) -> None:
        exception, faultmask = self._state.read()
        if exception in (NMI, HARD_FAULT):  # their handlers can clear FAULTMASK, but not set it
            self._had_faultmask &= bool(faultmask)
            self._faultmask.write(self._had_faultmask)
        if self._is_always_privileged:
            self._hidden.load().control[self._hidden.bank] &= ~_NPRIV
            self._hidden.store()
            self._flags.write(*self._flags.read())  # so that Unicorn takes note
