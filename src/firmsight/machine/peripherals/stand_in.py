"""Stands in for the vendor's peripherals. A register keeps what is written, and changes only to end a wait."""

from collections.abc import Callable
from dataclasses import dataclass, field

from unicorn import Uc

from firmsight.boards.board import Board
from firmsight.firmware.svd import Chip
from firmsight.machine.bit_band import aliased
from firmsight.machine.locator import Locator
from firmsight.machine.memory import PAGE, PERIPHERAL_ALIAS, PERIPHERALS, SYSTEM_SPACE, gaps_in
from firmsight.machine.overrides import FixedWord
from firmsight.machine.peripherals.lookahead import Lookahead
from firmsight.machine.peripherals.polling import Read, Reason, way_past
from firmsight.machine.traps import Traps
from firmsight.machine.unicorn.engine import Registers
from firmsight.machine.unicorn.log import MOST_DEVICE_SPANS
from firmsight.native import Record

_FIRST_PATIENCE, _LONG_PATIENCE, _FIRST_REVIEW = 3, 12, 64  # in reads
_WORD = 0xFFFF_FFFF


@dataclass
class Site:
    """One instruction's reads of one register."""

    pc: int
    address: int  # of the first byte that it reads
    function: str = ""  # that it is in
    mask: int = 0  # the bits that it is given
    bits: int = 0
    reason: Reason | None = None
    answers: list[int] = field(default_factory=list)
    value: int = 0  # that it last read
    reads: int = 0
    streak: int = 0  # reads since any register changed
    changes: int = 0  # as counted at its last read
    patience: int = _FIRST_PATIENCE  # the streak at which to look ahead
    review: int = 1  # the count of reads at which to look ahead anyway

    @property
    def word(self) -> int:
        return self.address & ~3


class Peripherals:
    def __init__(
        self,
        engine: Uc,
        board: Board,
        locator: Locator,
        log: Record,
        traps: Traps,
        chip: Chip,
        peek_core: Callable[[int], int],
    ) -> None:
        self.fixed: dict[int, FixedWord] = {}
        self.programmed: dict[int, int] = {}  # option bytes and the like: never guessed, and kept over a reset
        self.sites: dict[tuple[int, int], Site] = {}
        self.unwritten: dict[int, Site] = {}  # read before any write: the first reader of each
        self.last_read: Site | None = None
        self.accesses = 0
        self.changes = 0  # by writes
        self.ticks = 0  # reads of what is taken for a counter
        self.chip = chip
        self._engine, self._board, self._locator, self._log, self._peek_core = engine, board, locator, log, peek_core
        self._traps = traps
        self._pc = Registers(engine, "PC")
        self._spans: list[range] = []
        self._values: dict[int, int] = {}
        self._used: dict[int, int] = {}  # the bits of each word that have been read or written
        self._steps: dict[int, int] = {}  # of those taken for counters
        self._ahead: Lookahead | None = None

    def open(self) -> None:
        """Answer wherever the architecture puts peripherals."""
        for span in gaps_in(self._engine, PERIPHERALS):
            self._map(span)

    def reset(self) -> None:
        """What was found to end each wait still holds."""
        self._values.clear()
        self._used.clear()

    def holds(self, address: int) -> bool:
        return any(address in span for span in self._spans)

    def add_page(self, address: int) -> bool:
        """Answer there too, if nothing else does."""
        page = address // PAGE * PAGE
        has_room = len(self._spans) < MOST_DEVICE_SPANS
        for span in gaps_in(self._engine, range(page, page + PAGE)) if has_room else ():
            self._map(span)
        return self.holds(address)

    def _map(self, span: range) -> None:
        self._engine.mmio_map(span.start, len(span), self._read, span.start, self._write, span.start)
        self._log["devices"][len(self._spans)] = span.start, span.stop - 1
        self._spans.append(span)
        self._log["device_count"] = len(self._spans)

    def _locate(self, address: int, size: int) -> tuple[int, int, int]:
        """The register, and the first and all of the bits that an access means."""
        if self._board.bit_band and address in PERIPHERAL_ALIAS:
            word, bit = aliased(address)
            return word, bit, 1 << bit
        shift = 8 * (address & 3)
        return address & ~3, shift, (1 << 8 * size) - 1 << shift & _WORD

    def _stored(self, word: int) -> int:
        if word in self.programmed:
            return self.programmed[word]
        if word not in self._values:
            self._values[word] = self.chip.registers[word].reset_value if word in self.chip.registers else 0
        return self._values[word]

    def _with_fixed(self, word: int, value: int) -> int:
        fixed = self.fixed.get(word)
        return value & ~fixed.mask | fixed.bits if fixed else value

    def _read(self, _engine: Uc, offset: int, size: int, start: int) -> int:
        if self._traps.has_sprung:
            return 0
        address, (pc,) = start + offset, self._pc.read()
        word, shift, bits = self._locate(address, size)
        site = self.sites.get((pc, address))
        if site is None:
            site = self.sites[pc, address] = Site(pc, word + shift // 8, self._locator.label_at(pc))
        self.last_read = site
        self.accesses += 1
        fixed = self.fixed.get(word)
        if word in self.programmed or (fixed and not bits & ~fixed.mask):
            site.value = self._with_fixed(word, self._stored(word))
            return (site.value & bits) >> shift
        if not bits & self._used.get(word, 0):
            self.unwritten.setdefault(site.address, site)
            self._use(word, bits)
        site.value = (self._stored(word) & ~site.mask | site.bits) + self._steps.get(word, 0) & _WORD
        self.ticks += word in self._steps
        site.reads, site.streak = site.reads + 1, site.streak * (site.changes == self.changes) + 1
        if site.streak >= site.patience or site.reads == site.review:
            self._look_ahead(site, address, bits)
        if fixed:
            site.value = self._with_fixed(word, site.value)
        self._values[word], site.changes = site.value, self.changes
        return (site.value & bits) >> shift

    def _write(self, _engine: Uc, offset: int, size: int, value: int, start: int) -> None:
        if self._traps.has_sprung:
            return
        word, shift, bits = self._locate(start + offset, size)
        old = self._stored(word)
        new = self._values[word] = old & ~bits | value << shift & bits
        self._use(word, bits)
        self.accesses += 1
        self.changes += new != old
        if word in self.programmed:
            self.programmed[word] = new

    def _use(self, word: int, bits: int) -> None:
        """Without an SVD file, a word is taken for one register."""
        self._used[word] = self._used.get(word, 0) | (bits if self.chip.registers else _WORD)

    def _look_ahead(self, site: Site, address: int, bits: int) -> None:
        self._ahead = self._ahead or Lookahead(self._engine, self._board, self._locator, self.holds, self._peek)
        self._ahead.start_at(site.pc, address, is_first_look=site.reads == 1)
        answer = way_past(
            Read(self._ahead, site.value, bits, site.answers), self._locator, site.streak >= _LONG_PATIENCE
        )
        if site.reads == site.review:
            site.review = max(8 * site.review, _FIRST_REVIEW)
        if answer and not answer.comes_back:
            site.streak, site.patience = 0, _FIRST_PATIENCE
        elif site.streak >= site.patience:
            site.patience *= 4
        if answer is None:
            return
        site.reason = answer.reason
        if answer.reason is Reason.COUNTER:
            self._steps[site.word], site.mask, site.bits = max(answer.value, self._steps.get(site.word, 0)), 0, 0
            site.value = site.value + answer.value & _WORD
            return
        site.answers = list(dict.fromkeys((answer.value, site.value, *site.answers)))[:4]
        site.mask |= site.value ^ answer.value
        site.value, site.bits = answer.value, answer.value & site.mask

    def _peek(self, pc: int, address: int, size: int, supposed: int | None) -> int:
        word, shift, bits = self._locate(address, size)
        site = self.sites.get((pc, address)) or Site(pc, word)
        usual = self._peek_core(word) if word in SYSTEM_SPACE else self._stored(word) & ~site.mask | site.bits
        return (self._with_fixed(word, usual if supposed is None else supposed) & bits) >> shift
