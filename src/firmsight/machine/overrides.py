"""Looks up what the user's stand-ins name, in the firmware and in the SVD file."""

import difflib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware
from firmsight.firmware.svd import Chip, read_svd
from firmsight.firmware.vectors import FIRST_IRQ, MOST_EXCEPTIONS
from firmsight.option_names import option

_SHORTEST_PERIOD = 50  # in cycles


@dataclass
class FixedWord:
    """The bits of a word that always read the same. Registers of 8 and 16 bits share a word."""

    mask: int = 0
    bits: int = 0
    settings: dict[int, int] = field(default_factory=dict)  # the user's values, by the address of each register


@dataclass(frozen=True)
class ResolvedOverrides:
    chip: Chip
    registers: dict[int, FixedWord]  # by address
    stubs: dict[int, int]  # results by origin
    periods: dict[int, float]  # cycles by exception number


def resolve_overrides(firmware: Firmware, board: Board) -> ResolvedOverrides:
    given = board.overrides
    chip = read_svd(given.svd) if given.svd else Chip()
    for name, hertz in given.interrupts:
        if board.clock_mhz * 1e6 / hertz < _SHORTEST_PERIOD:
            raise FirmsightError(f"interrupt {name} would come more often than each {_SHORTEST_PERIOD} cycles.")
    return ResolvedOverrides(
        chip,
        _fixed_words(chip, given.registers),
        {firmware.symbols.code_origin(name): value for name, value in given.stubs},
        {_exception(firmware, chip, name): board.clock_mhz * 1e6 / hertz for name, hertz in given.interrupts},
    )


def _fixed_words(chip: Chip, settings: Iterable[tuple[str, int]]) -> dict[int, FixedWord]:
    words: dict[int, FixedWord] = {}
    for name, value in settings:
        span = _register(chip, name)
        if value >> 8 * len(span):
            raise FirmsightError(f"{name} has {8 * len(span)} bits, so it cannot read as {value:#x}.")
        for address, byte in zip(span, value.to_bytes(len(span), "little"), strict=True):
            word = words.setdefault(address & ~3, FixedWord())
            shift = 8 * (address & 3)
            word.mask |= 0xFF << shift
            word.bits = word.bits & ~(0xFF << shift) | byte << shift
        words[span.start & ~3].settings[span.start] = value
    return words


def _register(chip: Chip, name: str) -> range:
    """Its bytes. An aligned address means the whole word."""
    with suppress(ValueError):
        address = int(name, 0)
        if address % 4 == 0 and 0 <= address < 1 << 32:
            return range(address, address + 4)
        register = chip.register_at(address)
        if register is None or register.address != address:
            raise FirmsightError(f"{name} is no address of a 32-bit register. Give the whole word that holds it.")
        return register.span
    spelled = name.upper().replace("->", ".")
    if spelled in chip.named:
        return chip.named[spelled].span
    if not chip.named:
        raise FirmsightError(
            f"the register '{name}' needs {option('--svd')} to be found. Or give its address, as 0x40021000."
        )
    close = difflib.get_close_matches(spelled, chip.named, n=1)
    raise FirmsightError(
        f"the SVD file has no register '{name}'." + "".join(f" Did you mean {each}?" for each in close)
    )


def _exception(firmware: Firmware, chip: Chip, name: str) -> int:
    irq = chip.interrupts.get(name.upper().removesuffix("_IRQN"))
    with suppress(ValueError):
        irq = int(name.upper().removeprefix("IRQ"), 0)
    if irq is not None:
        if not 0 <= irq < MOST_EXCEPTIONS - FIRST_IRQ:
            raise FirmsightError(f"{name} is no IRQ number. They go from 0 to {MOST_EXCEPTIONS - FIRST_IRQ - 1}.")
        return FIRST_IRQ + irq
    handler = firmware.symbols.require_function(name)
    firmware = firmware.file_of(handler.origin)
    vectors = firmware.vectors.handlers if firmware.vectors else ()
    numbers = [number for number, each in enumerate(vectors) if each == handler.address and number >= FIRST_IRQ]
    if len(numbers) != 1:
        raise FirmsightError(
            f"{name} serves {len(numbers)} IRQs in the vector table of {firmware.name}. Give the IRQ's number instead."
        )
    return numbers[0]
