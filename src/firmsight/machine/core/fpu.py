"""The registers that govern the FPU and its context. Unicorn itself starts a new context, and saves one lazily."""

from firmsight.boards.board import Board
from firmsight.boards.cores import NO_FPU, Architecture
from firmsight.machine.core.fault import Cause, Fault
from firmsight.machine.core.mpu import Mpu
from firmsight.machine.recorder import Recorder
from firmsight.machine.unicorn.hidden_registers import HiddenRegisters
from firmsight.machine.unicorn.log import EXECUTE, UNPRIVILEGED, WRITE

CPACR = 0xE000_ED88
FPCCR, FPCAR, FPDSCR = range(0xE000_EF34, 0xE000_EF40, 4)
REGISTERS = (CPACR, FPCCR, FPCAR, FPDSCR)

# Of FPCCR. The bits from USER to UFRDY describe the code whose context waits to be saved.
LSPACT, USER, SECURE, THREAD, HFRDY, MMRDY, BFRDY, SFRDY, MONRDY, SPLIMVIOL, UFRDY = (1 << bit for bit in range(11))
_CLRONRET, _LSPEN, _ASPEN = 1 << 28, 1 << 30, 1 << 31

_FULL_ACCESS = 0xF << 20  # of CPACR
_RIGHTS = (0, EXECUTE, 0, EXECUTE | EXECUTE << UNPRIVILEGED)  # by its field CP10
_WRITABLE = {CPACR: _FULL_ACCESS, FPCAR: 0xFFFF_FFF8, FPDSCR: 0x07C0_0000}
_CONTEXT_BYTES = 4 * 17
_V7_FPCCR = 0xC000_017B
_V8_FPCCR = 0xFC00_07FF


class Fpu:
    def __init__(self, board: Board, hidden: HiddenRegisters, mpu: Mpu, recorder: Recorder) -> None:
        self.is_present = board.fpu != NO_FPU
        self._hidden = hidden
        self._mpu = mpu
        self._recorder = recorder
        is_v8 = board.core.architecture is Architecture.V8_M
        self._writable = _WRITABLE | {FPCCR: _V8_FPCCR if is_v8 else _V7_FPCCR}
        self.reset()

    def reset(self) -> None:
        self._registers = dict.fromkeys(REGISTERS, 0)
        self._registers[FPCCR] = _ASPEN | _LSPEN | SECURE & self._writable[FPCCR]
        self._apply()

    def turn_on(self) -> None:
        self.write(CPACR, _FULL_ACCESS)

    @property
    def is_lazy(self) -> bool:
        return bool(self._registers[FPCCR] & _LSPEN)

    @property
    def clears_on_return(self) -> bool:
        return bool(self._registers[FPCCR] & _CLRONRET)

    def is_on_for(self, is_privileged: bool) -> bool:
        return bool(self._rights() & (EXECUTE if is_privileged else EXECUTE << UNPRIVILEGED))

    def is_saving_deferred(self) -> bool:
        """Whether a frame has room for the context, and no instruction has made Unicorn fill it yet."""
        if self._registers[FPCCR] & LSPACT and not self._hidden.load().fpccr[self._hidden.bank] & LSPACT:
            self._registers[FPCCR] &= ~LSPACT
        return bool(self._registers[FPCCR] & LSPACT)

    def defer_saving(self, address: int, description: int) -> None:
        """The first instruction that uses the FPU will save the context at this address."""
        settings = self._registers[FPCCR] & ~(2 * UFRDY - 1)
        self._registers[FPCCR] = (settings | description | SECURE | LSPACT) & self._writable[FPCCR]
        self._registers[FPCAR] = address
        self._apply()

    def cancel_saving(self) -> None:
        self._registers[FPCCR] &= ~LSPACT
        self._apply()

    def update_rights(self) -> None:
        """Have the hooks trap the FPU's instructions if it is off, or if the first would fail to save the context."""
        if not self.is_present:  # then they are refused before they run
            self._recorder.allow_fpu(_RIGHTS[-1])
        else:
            self._recorder.allow_fpu(0 if self._is_saving_forbidden() else self._rights())

    def failed_saving(self, trapped: Fault) -> Fault | None:
        """The true fault, if that was the reason for this trap."""
        if trapped.cause is not Cause.NOCP or not self._rights() or not self._is_saving_forbidden():
            return None
        self.cancel_saving()
        problem = "{} needed the FPU, and the MPU forbids saving the interrupted code's floats on its stack."
        return Fault(Cause.MLSPERR, trapped.pc, problem)

    def read(self, address: int) -> int:
        self.is_saving_deferred()
        return self._registers[address] if self.is_present else 0

    def write(self, address: int, value: int) -> None:
        if self.is_present:
            self.is_saving_deferred()
            self._registers[address] = value & self._writable[address]
            self._apply()

    def _is_saving_forbidden(self) -> bool:
        control = self._registers[FPCCR]
        if not control & LSPACT:
            return False
        addresses = range(self._registers[FPCAR], self._registers[FPCAR] + _CONTEXT_BYTES)
        priority = 0 if control & HFRDY else -1
        return not self._mpu.allows(addresses, WRITE, not control & USER, priority) and self.is_saving_deferred()

    def _rights(self) -> int:
        return _RIGHTS[self._registers[CPACR] >> 20 & 3]

    def _apply(self) -> None:
        state = self._hidden.load()
        bank = self._hidden.bank
        state.fpccr[1] = 0  # its bit S says which of the two holds LSPACT
        state.fpccr[bank] = self._registers[FPCCR] & (_ASPEN | LSPACT) | (SECURE if bank else 0)
        state.fpcar[bank] = self._registers[FPCAR]
        state.fpdscr[bank] = self._registers[FPDSCR]
        state.cpacr[bank] = _FULL_ACCESS  # the hooks enforce the true one
        self._hidden.store()
        self.update_rights()
