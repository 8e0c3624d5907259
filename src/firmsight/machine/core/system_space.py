"""The core's own registers. Those not named here only keep what is written to them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from unicorn import Uc

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.machine.core import fpu, mpu, systick
from firmsight.machine.core.cycle_counter import CycleCounterReader
from firmsight.machine.core.fault import Cause, Fault
from firmsight.machine.core.fpu import Fpu
from firmsight.machine.core.identification import CCSIDR, CSSELR, cache_geometry, identification_of
from firmsight.machine.core.mpu import Mpu
from firmsight.machine.core.nvic import ICSR, STIR, SYSTICK, Nvic
from firmsight.machine.core.systick import SysTick
from firmsight.machine.memory import SYSTEM_SPACE, gaps_in
from firmsight.machine.recorder import Recorder
from firmsight.machine.traps import Traps
from firmsight.machine.unicorn.engine import Registers
from firmsight.machine.unicorn.hidden_registers import HiddenRegisters

VTOR, SCR, CCR = 0xE000_ED08, 0xE000_ED10, 0xE000_ED14
SLEEPONEXIT, SEVONPEND = 1 << 1, 1 << 4  # of SCR
NONBASETHRDENA, BFHFNMIGN, STKALIGN, STKOFHFNMIGN = 1 << 0, 1 << 8, 1 << 9, 1 << 10  # of CCR

_ITM_PORTS, _ITM_TER, _ITM_TCR = range(0xE000_0000, 0xE000_0400), 0xE000_0E00, 0xE000_0E80
_ITM = range(0xE000_0000, 0xE000_1000)
_DWT_CTRL, _DWT_CYCCNT = 0xE000_1000, 0xE000_1004
_AIRCR, _DEMCR = 0xE000_ED0C, 0xE000_EDFC
_CFSR, _HFSR, _DFSR, _MMFAR, _BFAR = range(0xE000_ED28, 0xE000_ED3C, 4)
_SYSTICK = (systick.CSR, systick.RVR, systick.CVR)
_CLEARED_BY_ONES = (_CFSR, _HFSR, _DFSR)
_FAULT_ADDRESSES = {Cause.DACCVIOL: _MMFAR, Cause.PRECISERR: _BFAR}
_ENABLE, _AIRCR_KEY, _SYSRESETREQ, _PRIGROUP = 1, 0x05FA, 4, 0x700
_USERSETMPEND, _UNALIGN_TRP, _DIV_0_TRP = 1 << 1, 1 << 3, 1 << 4  # of CCR
_FORCED = 1 << 30  # of HFSR

# The debug units belong to the probe, and a reset of the system leaves them alone.
_DEBUG_VALUES = {
    _DWT_CTRL: 0x4000_0000 | _ENABLE,  # running, since a call may skip the start-up code that would enable it
    _DWT_CYCCNT: 0,
    _ITM_TER: 0xFFFF_FFFF,  # as a probe that listens would leave these three
    _ITM_TCR: _ENABLE,
    _DEMCR: 1 << 24,
}
_RESET_VALUES = {_AIRCR: 0xFA05_0000, SCR: 0, _CFSR: 0, _HFSR: 0, _DFSR: 0, CSSELR: 0}


@dataclass
class Source:
    """An interrupt that the user raises at a steady rate."""

    number: int
    period: float  # in cycles
    due: float


class SystemSpace:
    def __init__(
        self,
        engine: Uc,
        board: Board,
        recorder: Recorder,
        traps: Traps,
        output: Callable[[bytes], object],
        sources: list[Source],
        vectors: int | None,
    ) -> None:
        self.hidden = HiddenRegisters(engine, is_secure=board.core.architecture is Architecture.V8_M)
        self.nvic = Nvic(board, self._note_pending)
        self.systick = SysTick(board, self.nvic)
        self.mpu = Mpu(board, recorder)
        self.fpu = Fpu(board, self.hidden, self.mpu, recorder)
        self.stopwatch = CycleCounterReader(engine, recorder)
        self.sources = sources
        self.registers = dict(_DEBUG_VALUES)
        self._board = board
        self._recorder = recorder
        self._traps = traps
        self._output = output
        self._vectors = vectors
        self._has_memory_at_0 = not gaps_in(engine, range(4))
        self._identification = identification_of(board)
        self._writable = {VTOR: 0xFFFF_FF80, SCR: 0x1E, CCR: board.core.writable_ccr, CSSELR: 1}
        self._mode = Registers(engine, "IPSR CONTROL")
        self._exception_and_masks = Registers(engine, "IPSR BASEPRI FAULTMASK")
        self._counted_to = 0
        self.reset()
        engine.mmio_map(SYSTEM_SPACE.start, len(SYSTEM_SPACE), self._read, None, self._write, None)

    def reset(self) -> None:
        self.wants_reset = False
        self.registers = {address: self.registers[address] for address in _DEBUG_VALUES} | _RESET_VALUES
        self.registers[CCR] = self._board.core.ccr
        if self._vectors is not None:  # else there is no table until the firmware names one
            self.registers[VTOR] = self._vectors
        for unit in (self.nvic, self.systick, self.mpu, self.fpu):
            unit.reset()
        self._apply_ccr()

    @property
    def vector_table(self) -> int | None:
        """A chip shows at address 0 the memory that it boots from, also where the board does not say so."""
        address = self.registers.get(VTOR)
        if address == 0 and not self._has_memory_at_0:
            return self._vectors
        return address

    def next_due(self) -> float:
        """When SysTick or one of the user's sources next makes an exception pending."""
        pending = self.nvic.pending
        due = inf if SYSTICK in pending else self.systick.due or inf
        for source in self.sources:
            if source.number not in pending:
                due = min(due, source.due)
        return due

    def schedule(self) -> list[tuple[int, float]]:
        return [(SYSTICK, self.systick.due or inf), *((each.number, each.due) for each in self.sources)]

    def raise_what_is_due(self, now: int) -> None:
        self.systick.count_to(now)
        for source in self.sources:
            if source.due <= now:
                # If it is not pending, more than one can be due only because the emulator stopped late.
                is_pending = source.number in self.nvic.pending
                times = int((now - source.due) // source.period) + 1 if is_pending else 1
                self.nvic.signal(source.number, times)
                source.due += times * source.period

    def is_access_privileged(self) -> bool:
        """The one that is under way."""
        exception, control = self._mode.read()
        return bool(exception or not control & 1) and not self._recorder.is_in_unprivileged_access

    def record(self, fault: Fault, is_escalated: bool) -> None:
        """Set the fault status registers, which Armv6-M lacks."""
        if self._board.core.architecture is Architecture.V6_M:
            return
        self.registers[_CFSR] |= fault.cause.status
        if fault.cause in _FAULT_ADDRESSES:
            self.registers[_FAULT_ADDRESSES[fault.cause]] = fault.address
        if is_escalated:
            self.registers[_HFSR] |= _FORCED

    def peek(self, word: int) -> int:
        """What a register holds, with no effect on it or on the time."""
        if word in _SYSTICK:
            return self.systick.peek(word)
        if word in _ITM_PORTS:
            return 1  # ready
        if word == ICSR:
            exception, basepri, faultmask = self._exception_and_masks.read()
            return self.nvic.read(word) | self.nvic.first_unmasked(basepri, faultmask) << 12 | exception
        if self.nvic.holds(word):
            return self.nvic.read(word)
        if word in mpu.REGISTERS:
            return self.mpu.read(word)
        if word in fpu.REGISTERS:
            return self.fpu.read(word)
        if word == CCSIDR:
            return cache_geometry(self._board, self.registers[CSSELR])
        return self._identification.get(word, self.registers.get(word, 0))

    def _read(self, _engine: Uc, offset: int, size: int, _data: None) -> int:
        word = SYSTEM_SPACE.start + (offset & ~3)
        if not self._admits(SYSTEM_SPACE.start + offset, "read from"):
            return 0
        if word == _DWT_CYCCNT:
            self._count_cycles(self.stopwatch.read(is_counter=True))
            value = self.registers[word]
        elif word in _SYSTICK and self.systick.is_running:  # waiting for a stopped one is an endless loop
            self.systick.count_to(self.stopwatch.read(is_counter=word == systick.CVR))
            value = self.systick.read(word)
            if self.nvic.pending:
                self._recorder.pause_soon()
        elif word in _SYSTICK:
            value = self.systick.read(word)
        else:
            if self.nvic.shows_pending(word) and self.next_due() < inf:
                self.stopwatch.reads += 1  # a loop that waits for one of these bits is not endless
            value = self.peek(word)
        return value >> 8 * (offset & 3) & (1 << 8 * size) - 1

    def _write(self, _engine: Uc, offset: int, size: int, value: int, _data: None) -> None:
        if not self._admits(SYSTEM_SPACE.start + offset, "wrote to"):
            return
        word = SYSTEM_SPACE.start + (offset & ~3)
        shift = 8 * (offset & 3)
        mask = (1 << 8 * size) - 1 << shift & 0xFFFF_FFFF
        value = value << shift & mask
        if word == _ITM_PORTS.start:
            self._output((value >> shift).to_bytes(size, "little"))
        elif self.nvic.holds(word):
            if self.nvic.needs_time(word, value) and (self.sources or word == ICSR):
                self.raise_what_is_due(self.stopwatch.now())
            self.nvic.write(word, value, mask)
            self._recorder.pause_soon()
        elif word in _CLEARED_BY_ONES:
            self.registers[word] &= ~value
        elif word == _AIRCR:
            self._write_aircr(value)
        else:
            self._write_word(word, value, mask)

    def _write_word(self, word: int, value: int, mask: int) -> None:
        if word in _SYSTICK:
            self.systick.count_to(self.stopwatch.now())
            self.systick.write(word, self.peek(word) & ~mask | value)
            self._recorder.pause_soon()
        elif word in mpu.REGISTERS:
            self.mpu.write(word, self.peek(word) & ~mask | value)
            self.fpu.update_rights()
        elif word in fpu.REGISTERS:
            self.fpu.write(word, self.peek(word) & ~mask | value)
            self._recorder.pause_soon()  # Unicorn translated what follows for the old settings
        else:
            if word in (_DWT_CTRL, _DWT_CYCCNT):
                self._count_cycles(self.stopwatch.now())
            mask &= self._writable.get(word, mask)
            self.registers[word] = self.registers.get(word, 0) & ~mask | value & mask
            if word == CCR:
                self._apply_ccr()

    def _write_aircr(self, value: int) -> None:
        if value >> 16 != _AIRCR_KEY:
            return
        if self._board.core.architecture is not Architecture.V6_M:
            self.registers[_AIRCR] = _RESET_VALUES[_AIRCR] | value & _PRIGROUP
            self.nvic.grouping = (value & _PRIGROUP) >> 8
        self.wants_reset |= bool(value & _SYSRESETREQ)
        self._recorder.pause_soon()

    def _admits(self, address: int, verb: str) -> bool:
        if self._traps.has_sprung:
            return False
        if self.is_access_privileged() or address in _ITM or (address == STIR and self.registers[CCR] & _USERSETMPEND):
            return True
        problem = f"{{}} {verb} {address:#010x}, a register of the core that only privileged code may use."
        self._traps.spring(Cause.PRECISERR, problem, address)
        return False

    def _apply_ccr(self) -> None:
        ccr = self.registers[CCR]
        self._recorder.head.all_must_align = bool(ccr & _UNALIGN_TRP)
        self._recorder.head.traps_division = bool(ccr & _DIV_0_TRP)
        self.hidden.load().ccr[self.hidden.bank] = ccr
        self.hidden.store()

    def _note_pending(self) -> None:
        if self.registers[SCR] & SEVONPEND:
            self._recorder.head.has_event = True

    def _count_cycles(self, now: int) -> None:
        if self.registers[_DWT_CTRL] & _ENABLE:
            self.registers[_DWT_CYCCNT] = self.registers[_DWT_CYCCNT] + now - self._counted_to & 0xFFFF_FFFF
        self._counted_to = now
