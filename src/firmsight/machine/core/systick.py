"""The core's timer."""

from firmsight.boards.board import Board
from firmsight.machine.core.nvic import SYSTICK, Nvic

CSR, RVR, CVR = range(0xE000_E010, 0xE000_E01C, 4)

_ENABLE, _INTERRUPTS, _CORE_CLOCK, _COUNTFLAG = 1, 2, 4, 1 << 16
_TICKS_ON_CORE_CLOCK = _ENABLE | _INTERRUPTS | _CORE_CLOCK
_SHORTEST_TICK = 1000  # in cycles; a shorter one is meant for a slow reference clock
_LONGEST_TICK = 15 << 20  # a longer one is a tickless kernel's sleep
_REFERENCE_NOTE = "SysTick counts the chip's reference clock, {}. Give systick_divider in a board file."


class SysTick:
    def __init__(self, board: Board, nvic: Nvic) -> None:
        self.assumptions: set[str] = set()
        self._board, self._nvic = board, nvic
        self._counted_to = 0
        self.reset()

    def reset(self) -> None:
        self._control = self._reload = self._current = 0
        self._divider = 1

    @property
    def is_running(self) -> bool:
        return bool(self._control & _ENABLE)

    @property
    def due(self) -> int | None:
        """When it next raises its interrupt."""
        if ~self._control & (_ENABLE | _INTERRUPTS) or not (self._reload or self._current):
            return None
        return (self._counted_to // self._divider + (self._current or self._reload + 1)) * self._divider

    def count_to(self, now: int) -> None:
        if now <= self._counted_to:
            return
        steps, self._counted_to = now // self._divider - self._counted_to // self._divider, now
        if not self._control & _ENABLE:
            return
        period = self._reload + 1
        if (self._reload or self._current) and steps >= (self._current or period):
            self._control |= _COUNTFLAG
            if self._control & _INTERRUPTS:
                # If it is not pending, it can have wrapped twice only because the emulator stopped late.
                later_wraps = (steps - (self._current or period)) // period if self._reload else 0
                self._nvic.signal(SYSTICK, 1 + later_wraps if SYSTICK in self._nvic.pending else 1)
        left = self._current - steps
        self._current = left if left >= 0 else left % period

    def peek(self, address: int) -> int:
        return self._control if address == CSR else self._reload if address == RVR else self._current

    def read(self, address: int) -> int:
        value = self.peek(address)
        if address == CSR:
            self._control &= ~_COUNTFLAG
        return value

    def write(self, address: int, value: int) -> None:
        if address == CSR:
            self._control = self._control & _COUNTFLAG | value & _TICKS_ON_CORE_CLOCK
        elif address == RVR:
            self._reload = value & 0xFF_FFFF
        else:  # any write clears it
            self._current, self._control = 0, self._control & ~_COUNTFLAG
        if self._control & _TICKS_ON_CORE_CLOCK == _TICKS_ON_CORE_CLOCK:
            self.assumptions = self._doubts_of_the_clock(self._reload + 1)
        self._divider = self._reference_divider() if self._control & (_ENABLE | _CORE_CLOCK) == _ENABLE else 1

    def _doubts_of_the_clock(self, period: int) -> set[str]:
        """Firmware sets its clock in registers that mean nothing here, but its tick gives it away."""
        clock = self._board.clock_mhz
        if period % _SHORTEST_TICK or period > _LONGEST_TICK or clock * 1e6 / period in (1, 10, 100, 1000, 10_000):
            return set()
        length = f"SysTick comes every {period:,} cycles, which is {period / clock / 1000:.4g} ms at {clock:g} MHz."
        return {f"{length} If the firmware sets another clock, give --clock."}

    def _reference_divider(self) -> int:
        if self._board.systick_divider:
            return self._board.systick_divider
        if self._control & _INTERRUPTS and 0 < self._reload < _SHORTEST_TICK - 1:
            self.assumptions = {_REFERENCE_NOTE.format("which is taken to make it tick each millisecond")}
            return max(round(self._board.clock_mhz * 1000 / (self._reload + 1)), 1)
        self.assumptions = {_REFERENCE_NOTE.format("which is taken to be the core's")}
        return 1
