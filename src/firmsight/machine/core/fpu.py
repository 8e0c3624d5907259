"""The registers that govern the FPU and its context. Unicorn itself starts a new context, and saves one lazily."""

from firmsight.boards.board import Board
from firmsight.boards.cores import NO_FPU, Architecture
from firmsight.machine.core.fault import Cause, Fault
from firmsight.machine.core.mpu import Mpu
from firmsight.machine.unicorn.hidden_registers import HiddenRegisters
from firmsight.machine.unicorn.log import EXECUTE, UNPRIVILEGED, WRITE, HookLog

_CPACR = 0xE000_ED88
_FPCCR = 0xE000_EF34
_FPCAR = 0xE000_EF38
_FPDSCR = 0xE000_EF3C
REGISTERS = (_CPACR, _FPCCR, _FPCAR, _FPDSCR)

# Of FPCCR. The bits from USER to UFRDY describe the code whose context waits to be saved.
_LSPACT = 1 << 0
USER = 1 << 1
_SECURE = 1 << 2
THREAD = 1 << 3
HFRDY = 1 << 4
MMRDY = 1 << 5
BFRDY = 1 << 6
SPLIMVIOL = 1 << 9
UFRDY = 1 << 10
_CLRONRET = 1 << 28
_LSPEN = 1 << 30
_ASPEN = 1 << 31
_LAZY_STATE = 0x7FF  # from LSPACT to UFRDY
_WRITABLE_V7_FPCCR = 0xC000_017B
_WRITABLE_V8_FPCCR = 0xFC00_07FF

# Of CPACR.
_CP10_SHIFT = 20
_FULL_ACCESS = 0xF << _CP10_SHIFT
_RIGHTS_OF_ALL = EXECUTE | (EXECUTE << UNPRIVILEGED)
_RIGHTS = (0, EXECUTE, 0, _RIGHTS_OF_ALL)  # by the field CP10

_CONTEXT_BYTES = 4 * 17


class Fpu:
    def __init__(self, board: Board, hidden: HiddenRegisters, mpu: Mpu, log: HookLog) -> None:
        self.is_present = board.fpu != NO_FPU
        self._hidden = hidden
        self._mpu = mpu
        self._log = log
        self._writable = {_CPACR: _FULL_ACCESS, _FPCCR: _WRITABLE_V7_FPCCR, _FPCAR: 0xFFFF_FFF8, _FPDSCR: 0x07C0_0000}
        if board.core.architecture is Architecture.V8_M:
            self._writable[_FPCCR] = _WRITABLE_V8_FPCCR
        self.reset()

    def reset(self) -> None:
        self._registers = dict.fromkeys(REGISTERS, 0)
        self._registers[_FPCCR] = (_ASPEN | _LSPEN | _SECURE) & self._writable[_FPCCR]
        self._apply()

    def turn_on(self) -> None:
        self.write(_CPACR, _FULL_ACCESS)

    @property
    def is_lazy(self) -> bool:
        return bool(self._registers[_FPCCR] & _LSPEN)

    @property
    def clears_on_return(self) -> bool:
        return bool(self._registers[_FPCCR] & _CLRONRET)

    def is_on_for(self, is_privileged: bool) -> bool:
        needed = EXECUTE if is_privileged else EXECUTE << UNPRIVILEGED
        return bool(self._rights() & needed)

    def is_saving_deferred(self) -> bool:
        """Whether a frame has room for the context, and no instruction has made Unicorn fill it yet."""
        self._update_lspact()
        return bool(self._registers[_FPCCR] & _LSPACT)

    def defer_saving(self, address: int, description: int) -> None:
        """The first instruction that uses the FPU will save the context at this address."""
        settings = self._registers[_FPCCR] & ~_LAZY_STATE
        self._registers[_FPCCR] = (settings | description | _SECURE | _LSPACT) & self._writable[_FPCCR]
        self._registers[_FPCAR] = address
        self._apply()

    def cancel_saving(self) -> None:
        self._registers[_FPCCR] &= ~_LSPACT
        self._apply()

    def update_rights(self) -> None:
        """Have the hooks trap the FPU's instructions if it is off, or if the first would fail to save the context."""
        if not self.is_present:  # then they are refused before they run
            self._log.set_fpu_rights(_RIGHTS_OF_ALL)
        elif self._is_saving_forbidden():
            self._log.set_fpu_rights(0)
        else:
            self._log.set_fpu_rights(self._rights())

    def failed_saving(self, trapped: Fault) -> Fault | None:
        """The true fault, if that was the reason for this trap."""
        if trapped.cause is not Cause.NOCP or not self._rights() or not self._is_saving_forbidden():
            return None
        self.cancel_saving()
        problem = "{} needed the FPU, and the MPU forbids saving the interrupted code's floats on its stack."
        return Fault(Cause.MLSPERR, trapped.pc, problem)

    def read(self, address: int) -> int:
        if not self.is_present:
            return 0
        self._update_lspact()
        return self._registers[address]

    def write(self, address: int, value: int) -> None:
        if not self.is_present:
            return
        self._update_lspact()
        self._registers[address] = value & self._writable[address]
        self._apply()

    def _update_lspact(self) -> None:
        """Unicorn clears its own when it has saved the context."""
        if self._registers[_FPCCR] & _LSPACT and not self._hidden.fpccr() & _LSPACT:
            self._registers[_FPCCR] &= ~_LSPACT

    def _is_saving_forbidden(self) -> bool:
        fpccr = self._registers[_FPCCR]
        if not fpccr & _LSPACT:
            return False
        start = self._registers[_FPCAR]
        priority = 0 if fpccr & HFRDY else -1
        is_privileged = not fpccr & USER
        is_allowed = self._mpu.allows(range(start, start + _CONTEXT_BYTES), WRITE, is_privileged, priority)
        return not is_allowed and self.is_saving_deferred()

    def _rights(self) -> int:
        cp10 = (self._registers[_CPACR] >> _CP10_SHIFT) & 3
        return _RIGHTS[cp10]

    def _apply(self) -> None:
        self._hidden.set_fpu_control(
            cpacr=_FULL_ACCESS,  # the hooks enforce the true one
            fpccr=self._registers[_FPCCR] & (_ASPEN | _LSPACT),
            fpcar=self._registers[_FPCAR],
            fpdscr=self._registers[_FPDSCR],
        )
        self.update_rights()
