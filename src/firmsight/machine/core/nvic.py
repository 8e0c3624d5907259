"""The interrupt controller: what is enabled, pending and active, and which exception comes first."""

from collections import Counter
from collections.abc import Callable

from firmsight.boards.board import Board
from firmsight.boards.cores import Architecture
from firmsight.firmware.vectors import FIRST_IRQ, MOST_EXCEPTIONS
from firmsight.machine.core.fault import BUS_FAULT, HARD_FAULT, MEM_MANAGE, USAGE_FAULT

NMI, SECURE_FAULT, SVC, DEBUG_MONITOR, PENDSV, SYSTICK = 2, 7, 11, 12, 14, 15
THREAD_PRIORITY = 256
ICSR, STIR = 0xE000_ED04, 0xE000_EF00

_ISER, _ICER, _ISPR, _ICPR, _IABR = range(0xE000_E100, 0xE000_E380, 0x80)
_IPR, _SHPR = range(0xE000_E400, 0xE000_E5F0), range(0xE000_ED18, 0xE000_ED24)
_SHCSR = 0xE000_ED24
_BANKS = range(_ISER, _IABR + 0x80)
_FIRST_IN_SHPR = 4
_PEND_BITS = {NMI: 31, PENDSV: 28, SYSTICK: 26}  # of ICSR; the bit below each of the last two clears it
_RETURNS_TO_BASE, _IRQ_IS_PENDING = 1 << 11, 1 << 22
# Of SHCSR.
_ACTIVE_BITS = {MEM_MANAGE: 0, BUS_FAULT: 1, USAGE_FAULT: 3, SVC: 7, DEBUG_MONITOR: 8, PENDSV: 10, SYSTICK: 11}
_V8_ACTIVE_BITS = {HARD_FAULT: 2, NMI: 5}
_PENDED_BITS = {USAGE_FAULT: 12, MEM_MANAGE: 13, BUS_FAULT: 14, SVC: 15}
_ENABLE_BITS = {MEM_MANAGE: 16, BUS_FAULT: 17, USAGE_FAULT: 18}

_ALWAYS_ENABLED = (NMI, HARD_FAULT, SVC, PENDSV, SYSTICK)
_V6_SYSTEM_HANDLERS = (SVC, PENDSV, SYSTICK)  # those with a priority to set
_V7_SYSTEM_HANDLERS = (*_V6_SYSTEM_HANDLERS, MEM_MANAGE, BUS_FAULT, USAGE_FAULT, DEBUG_MONITOR)
_SYSTEM_HANDLERS = {
    Architecture.V6_M: _V6_SYSTEM_HANDLERS,
    Architecture.V7_M: _V7_SYSTEM_HANDLERS,
    Architecture.V7E_M: _V7_SYSTEM_HANDLERS,
    Architecture.V8_M: (*_V7_SYSTEM_HANDLERS, SECURE_FAULT),
}
_USUAL_PRIORITY_BITS = 4
_PROBE_NOTE = (
    f"The program asked how many priority bits the chip has, and was told {_USUAL_PRIORITY_BITS}. "
    "Give priority_bits in a board file."
)


class Nvic:
    def __init__(self, board: Board, on_pending: Callable[[], None]) -> None:
        self.assumptions: set[str] = set()
        self.raised: Counter[int] = Counter()  # by a timer, or at the rate that the user gave
        self.lost: Counter[int] = Counter()  # raised while still pending
        self._architecture = board.core.architecture
        self._on_pending = on_pending
        bits = board.priority_bits or (2 if self._architecture is Architecture.V6_M else 8)
        self._implemented = 0xFF00 >> bits & 0xFF
        self._may_guess = bits == 8 and not board.priority_bits
        self.reset()

    def reset(self) -> None:
        self.pending: set[int] = set()
        self.enabled = set(_ALWAYS_ENABLED)
        self.active: list[int] = []  # the latest last
        self.grouping = 0  # AIRCR.PRIGROUP
        self._ever_enabled = set(_ALWAYS_ENABLED)
        self._priorities = [0] * MOST_EXCEPTIONS
        self._priorities[NMI] = -2
        self._priorities[HARD_FAULT] = -1

    def pend(self, number: int) -> None:
        if number not in self.pending:
            self.pending.add(number)
            self._on_pending()

    def signal(self, number: int, times: int = 1) -> None:
        """Its source has fired. All that find it still pending are lost."""
        self.raised[number] += times
        if number in self.pending:
            self.lost[number] += times
        self.pend(number)

    def activate(self, number: int) -> None:
        self.pending.discard(number)
        self.active.append(number)

    def deactivate(self, number: int) -> bool:
        """Return whether it was active."""
        if number not in self.active:
            return False
        self.active.remove(number)
        return True

    def first_pending(self) -> int | None:
        ready = self.pending & self.enabled
        if len(ready) <= 1:
            return ready.pop() if ready else None
        return min(ready, key=lambda number: (self._priorities[number], number))

    def first_unmasked(self, basepri: int, faultmask: int) -> int:
        """For VECTPENDING, which leaves PRIMASK and the active exceptions aside. It is 0 if there is none."""
        number = self.first_pending()
        if number is None or self.urgency(number) >= self._masked_priority(0, basepri, faultmask):
            return 0
        return number

    def running_priority(self, primask: int, basepri: int, faultmask: int) -> int:
        priority = self._masked_priority(primask, basepri, faultmask)
        for number in self.active:
            priority = min(priority, self.urgency(number))
        return priority

    def _masked_priority(self, primask: int, basepri: int, faultmask: int) -> int:
        priority = THREAD_PRIORITY
        if basepri & self._implemented:
            priority = self._group(basepri & self._implemented)
        if primask:
            priority = 0
        if faultmask:
            priority = -1
        return priority

    def urgency(self, number: int) -> int:
        """An exception preempts code whose running priority is a greater number."""
        return self._group(self._priorities[number])

    def can_preempt(self, number: int, priority: int) -> bool:
        return number in self.enabled and self.urgency(number) < priority

    @staticmethod
    def holds(address: int) -> bool:
        return address in _BANKS or address in _IPR or address in _SHPR or address in (ICSR, _SHCSR, STIR)

    @staticmethod
    def shows_pending(address: int) -> bool:
        return _ISPR <= address < _IABR or address == ICSR

    @staticmethod
    def needs_time(address: int, value: int) -> bool:
        """Whether it matters to this write which interrupts have come by the clock so far."""
        if address == ICSR:
            return bool(value >> _PEND_BITS[SYSTICK] - 1 & 1)
        return address in _BANKS and _bank(address)[0] in (_ISER, _ICPR)

    def read(self, address: int) -> int:
        """ICSR lacks VECTACTIVE and VECTPENDING, which depend on the core."""
        if address in _BANKS:
            return self._read_bank(address)
        if address == ICSR:
            return self._read_icsr()
        if address == _SHCSR:
            return self._read_shcsr()
        if address == STIR:
            return 0
        return int.from_bytes([self._priorities[number] for number in _priorities_at(address)], "little")

    def write(self, address: int, value: int, mask: int) -> None:
        """`value` has only bits of `mask`, which tells the bytes that are written."""
        if address in _BANKS:
            self._write_bank(address, value)
        elif address == ICSR:
            self._write_icsr(value)
        elif address == _SHCSR:
            self._write_shcsr(self._read_shcsr() & ~mask | value)
        elif address == STIR:
            if self._architecture is not Architecture.V6_M:
                self.pend(min(FIRST_IRQ + (value & 0x1FF), MOST_EXCEPTIONS - 1))
        else:
            self._write_priorities(address, value, mask)

    def _read_bank(self, address: int) -> int:
        bank, first = _bank(address)
        if bank == _IABR and self._architecture is Architecture.V6_M:
            return 0
        members = {_ISER: self.enabled, _ICER: self.enabled, _IABR: set(self.active)}.get(bank, self.pending)
        return sum(1 << number - first for number in members if 0 <= number - first < 32)

    def _write_bank(self, address: int, value: int) -> None:
        bank, first = _bank(address)
        numbers = {first + bit for bit in range(32) if value >> bit & 1 and first + bit < MOST_EXCEPTIONS}
        if bank == _ISER:
            self.enabled |= numbers
            for number in numbers - self._ever_enabled:  # until now the firmware was not ready for it
                self.lost.pop(number, None)
                self.raised[number] = int(number in self.pending)
            self._ever_enabled |= numbers
        elif bank == _ICER:
            self.enabled -= numbers
        elif bank == _ICPR:
            self.pending -= numbers
        elif bank == _ISPR:
            for number in numbers:
                self.pend(number)

    def _read_icsr(self) -> int:
        status = _bits_of(self.pending, _PEND_BITS)
        if any(number >= FIRST_IRQ for number in self.pending):
            status |= _IRQ_IS_PENDING
        if len(self.active) <= 1:
            status |= _RETURNS_TO_BASE
        return status

    def _write_icsr(self, value: int) -> None:
        for number, bit in _PEND_BITS.items():
            if value >> bit & 1:
                self.pend(number)
            elif number != NMI and value >> bit - 1 & 1:
                self.pending.discard(number)

    def _read_shcsr(self) -> int:
        if self._architecture is Architecture.V6_M:
            return 0
        status = _bits_of(set(self.active), _ACTIVE_BITS)
        if self._architecture is Architecture.V8_M:
            status |= _bits_of(set(self.active), _V8_ACTIVE_BITS)
        return status | _bits_of(self.pending, _PENDED_BITS) | _bits_of(self.enabled, _ENABLE_BITS)

    def _write_shcsr(self, value: int) -> None:
        if self._architecture is Architecture.V6_M:
            return
        for number, bit in _ACTIVE_BITS.items():
            if not value >> bit & 1:
                self.deactivate(number)
            elif number not in self.active:
                self.active.append(number)
        for members, bits in ((self.pending, _PENDED_BITS), (self.enabled, _ENABLE_BITS)):
            members.difference_update(bits)
            members.update(number for number, bit in bits.items() if value >> bit & 1)

    def _write_priorities(self, address: int, value: int, mask: int) -> None:
        if self._may_guess and (address, value, mask) == (_IPR.start, 0xFF, 0xFF):  # FreeRTOS asserts the answer
            value = 0xFF00 >> _USUAL_PRIORITY_BITS & 0xFF
            self.assumptions.add(_PROBE_NOTE)
        written = self.read(address) & ~mask | value
        for number, priority in zip(_priorities_at(address), written.to_bytes(4, "little"), strict=True):
            if number >= FIRST_IRQ or number in _SYSTEM_HANDLERS[self._architecture]:
                self._priorities[number] = priority & self._implemented

    def _group(self, priority: int) -> int:
        return priority if priority < 0 else priority >> self.grouping + 1 << self.grouping + 1


def _bits_of(members: set[int], bits: dict[int, int]) -> int:
    return sum(1 << bit for number, bit in bits.items() if number in members)


def _bank(address: int) -> tuple[int, int]:
    """The start of the row of registers that this one is in, and the exception of its first bit."""
    return address & ~0x7F, FIRST_IRQ + 8 * (address & 0x7F)


def _priorities_at(address: int) -> range:
    first = FIRST_IRQ + address - _IPR.start if address in _IPR else _FIRST_IN_SHPR + address - _SHPR.start
    return range(first, first + 4)
