"""The core's own registers. The cycle counter and SysTick count; the others only keep what is written to them."""

from collections.abc import Callable

from unicorn import Uc

from firmsight.boards.cores import Core
from firmsight.machine.memory import SYSTEM_SPACE

_DWT_CTRL, _DWT_CYCCNT = 0xE000_1000, 0xE000_1004
_SYST_CSR, _SYST_RVR, _SYST_CVR = 0xE000_E010, 0xE000_E014, 0xE000_E018
_CPUID, _CPACR = 0xE000_ED00, 0xE000_ED88
_ENABLE, _COUNTFLAG = 1, 1 << 16
_SYSTICK, _NVIC = (_SYST_CSR, _SYST_RVR, _SYST_CVR), range(0xE000_E100, 0xE000_E500)

_RESET_VALUES = {
    _DWT_CTRL: 0x4000_0000 | _ENABLE,  # running, since a call skips the start-up code that would enable it
    _CPACR: 0x00F0_0000,  # the FPU is on
    **dict.fromkeys((_DWT_CYCCNT, *_SYSTICK), 0),
}
_SYSTICK_NOTE = "The program used SysTick, whose interrupt is not modelled. It counts the core's cycles."
_NVIC_NOTE = "The program used the NVIC, which is not modelled: it only keeps what is written."


class SystemSpace:
    def __init__(self, engine: Uc, core: Core, cycles: Callable[[], int]) -> None:
        self.assumptions: set[str] = set()
        self.on_counter_read: Callable[[int], None] = lambda _now: None
        self._cycles = cycles
        self._registers = _RESET_VALUES | {_CPUID: core.cpuid}
        self._counted_to = 0
        engine.mmio_map(SYSTEM_SPACE.start, len(SYSTEM_SPACE), self._read, None, self._write, None)

    def _read(self, _engine: Uc, offset: int, size: int, _data: None) -> int:
        word, shift = self._access(offset, is_write=False)
        value = self._registers.get(word, 0)
        if word == _DWT_CYCCNT or (word == _SYST_CVR and self._registers[_SYST_CSR] & _ENABLE):
            self.on_counter_read(self._counted_to)
        elif word == _SYST_CSR:
            self._registers[_SYST_CSR] &= ~_COUNTFLAG
        return value >> shift & (1 << 8 * size) - 1

    def _write(self, _engine: Uc, offset: int, size: int, value: int, _data: None) -> None:
        word, shift = self._access(offset, is_write=True)
        mask = (1 << 8 * size) - 1 << shift
        self._registers[word] = self._registers.get(word, 0) & ~mask | value << shift & mask
        if word == _SYST_CVR:  # any write clears it
            self._registers[_SYST_CVR] = 0
            self._registers[_SYST_CSR] &= ~_COUNTFLAG

    def _access(self, offset: int, is_write: bool) -> tuple[int, int]:
        """Bring the register up to date, and return its address and the first bit that is meant."""
        word = SYSTEM_SPACE.start + (offset & ~3)
        if word in _SYSTICK or word in _NVIC:
            self.assumptions.add(_NVIC_NOTE if word in _NVIC else _SYSTICK_NOTE)
        is_ticking = is_write or self._registers[_SYST_CSR] & _ENABLE  # waiting for a stopped one is an endless loop
        if word in (_DWT_CTRL, _DWT_CYCCNT) or (word in _SYSTICK and is_ticking):
            now = self._cycles()
            self._count(now - self._counted_to)
            self._counted_to = now
        return word, 8 * (offset & 3)

    def _count(self, cycles: int) -> None:
        registers = self._registers
        if registers[_DWT_CTRL] & _ENABLE:
            registers[_DWT_CYCCNT] = registers[_DWT_CYCCNT] + cycles & 0xFFFF_FFFF
        if registers[_SYST_CSR] & _ENABLE:
            period = (registers[_SYST_RVR] & 0xFF_FFFF) + 1
            if period > 1 and cycles >= (registers[_SYST_CVR] or period):
                registers[_SYST_CSR] |= _COUNTFLAG
            left = registers[_SYST_CVR] - cycles
            registers[_SYST_CVR] = left if left >= 0 else left % period
