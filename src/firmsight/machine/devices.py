"""Everything in the address space that is not memory: the core's own devices, and the stand-ins for the vendor's."""

from collections.abc import Callable

from unicorn import Uc

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware
from firmsight.firmware.origins import NO_IMAGE, address_of, image_of
from firmsight.firmware.vectors import FIRST_IRQ, exception_name
from firmsight.machine.bit_band import map_sram_alias
from firmsight.machine.core.interrupts import Interrupts
from firmsight.machine.core.system_space import Source, SystemSpace
from firmsight.machine.memory import PAGE, SRAM_ALIAS, Start, gaps_in
from firmsight.machine.overrides import resolve_overrides
from firmsight.machine.peripherals.configuration import configuration_words
from firmsight.machine.peripherals.guesses import NOT_MODELLED, last_read, peripheral_assumptions
from firmsight.machine.peripherals.stand_in import Peripherals, Site
from firmsight.machine.recorder import Recorder
from firmsight.machine.traps import Traps
from firmsight.option_names import option_in_outcome

_MOST_NAMED = 8


class Devices:
    def __init__(
        self,
        engine: Uc,
        firmware: Firmware,
        board: Board,
        recorder: Recorder,
        traps: Traps,
        output: Callable[[bytes], object],
        start: Start,
    ) -> None:
        supplies, table = resolve_overrides(firmware, board), firmware.vectors.address if firmware.vectors else None
        self.has_start_up, self.stubs = start is not Start.CALL, supplies.stubs
        sources = [Source(number, period, due=period) for number, period in supplies.periods.items()]
        self.system = SystemSpace(engine, board, recorder, traps, output, sources, table)
        if start is not Start.RESET or table is None:  # whatever ran before would have turned it on
            self.system.fpu.turn_on()
        self.interrupts = Interrupts(engine, board, recorder, self.system)
        self.peripherals = Peripherals(
            engine, board, recorder.locator, recorder.log, traps, supplies.chip, self.system.peek
        )
        self._symbols = firmware.symbols
        self._read_before_fault: Site | None = None
        self._locator = recorder.locator
        self._rates = {each.number: board.clock_mhz * 1e6 / each.period for each in sources}
        if board.bit_band and gaps_in(engine, SRAM_ALIAS) == [SRAM_ALIAS]:
            map_sram_alias(engine, traps)
        if self.has_start_up or firmware.vectors or supplies.registers or supplies.chip.registers:
            self.peripherals.open()
        self.peripherals.programmed = configuration_words(firmware, board)
        for page in {word // PAGE * PAGE for word in self.peripherals.programmed}:
            self.peripherals.add_page(page)
        for address, value in supplies.registers.items():
            if not self.peripherals.add_page(address):
                raise FirmsightError(f"{address:#010x} is memory or a register of the core, so it cannot be fixed.")
            self.peripherals.fixed[address] = value

    @property
    def are_used(self) -> bool:
        return bool(self.peripherals.accesses or self.interrupts.count or self.interrupts.enabled_irqs)

    def reset(self) -> None:
        for each in (self.system, self.interrupts, self.peripherals):
            each.reset()

    def count_interrupts_afresh(self) -> None:
        self.system.nvic.raised.clear()
        self.system.nvic.lost.clear()

    @property
    def peripheral_caveat(self) -> str | None:
        """The first of the assumptions, if the firmware has touched a peripheral."""
        return NOT_MODELLED if self.peripherals.accesses else None

    def assumptions(self) -> list[str]:
        raised = [f"{exception_name(number)} is raised at {hertz:,.10g} Hz" for number, hertz in self._rates.items()]
        outcomes = ("." if each in self.interrupts.taken else ", but its handler never ran." for each in self._rates)
        return [
            *peripheral_assumptions(self.peripherals),
            *(f"{self._stub_name(at)} is a stub that returns {value:#x}." for at, value in self.stubs.items()),
            *map(str.__add__, raised, outcomes),
            *filter(None, [self.unraised().strip()]),
            *self.system.systick.assumptions,
            *self.system.nvic.assumptions,
        ]

    def unraised(self) -> str:
        """A sentence on the interrupts that the firmware may be waiting for, if there are any."""
        silent = [each for each in self.interrupts.enabled_irqs if each not in (*self.interrupts.taken, *self._rates)]
        if not silent:
            return ""
        named = (
            f"{exception_name(each)} ({self._locator.label_at(self.interrupts.vector(each) & ~1)})" for each in silent
        )
        listed = ", ".join(list(named)[:_MOST_NAMED]) + " and more" * (len(silent) > _MOST_NAMED)
        remedy = option_in_outcome("--interrupt", "1kHz", key=silent[0] - FIRST_IRQ)
        return f" Enabled, and never raised: {listed}. {remedy} raises the first."

    def disabled(self) -> str:
        """A sentence on the interrupts that are raised in vain, if there are any."""
        names = [exception_name(each) for each in self._rates if each not in self.system.nvic.enabled]
        return f" Raised, but not enabled: {', '.join(names)}." if names else ""

    def last_read(self) -> str:
        """What the handler of a fault reads did not cause that fault."""
        is_in_fault = self.interrupts.faults.unresolved is not None
        return last_read(self.peripherals, self._read_before_fault if is_in_fault else self.peripherals.last_read)

    def note_fault(self) -> None:
        if self.interrupts.faults.unresolved is None:
            self._read_before_fault = self.peripherals.last_read

    def _stub_name(self, origin: int) -> str:
        if image_of(origin) == NO_IMAGE:
            return self._locator.label_at(address_of(origin))
        return self._symbols.label_at(origin)
