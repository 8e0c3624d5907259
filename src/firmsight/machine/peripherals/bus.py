"""Connects peripherals to the address space. It decodes sizes and bit-banding, so that they deal only in words."""

from functools import partial
from typing import Protocol

from firmsight.boards.board import PAGE, Board
from firmsight.machine.architecture import PERIPHERAL_ALIAS, bit_band_target, byte_lanes
from firmsight.machine.memory import page_of
from firmsight.machine.unicorn.emulator import Emulator, Reg
from firmsight.machine.unicorn.log import MOST_PERIPHERAL_SPANS, HookLog, Pause


class Peripheral(Protocol):
    """`word` is the aligned address of a register, and `mask` has the bits of it that are accessed."""

    def read(self, word: int, mask: int, pc: int, address: int) -> int:
        """The whole word. The instruction at `pc` reads it through `address`."""

    def write(self, word: int, mask: int, value: int) -> None:
        """`value` has only bits of `mask`."""


class PeripheralBus:
    def __init__(self, emulator: Emulator, board: Board, log: HookLog) -> None:
        self._emulator = emulator
        self._has_bit_band = board.bit_band
        self._log = log
        self._spans: list[range] = []

    def holds(self, address: int) -> bool:
        return any(address in span for span in self._spans)

    def attach(self, peripheral: Peripheral, span: range) -> None:
        """Wherever in the span nothing else answers."""
        for gap in self._emulator.gaps_in(span):
            self._emulator.map_device(gap, partial(self._read, peripheral), partial(self._write, peripheral))
            self._log.add_peripheral_span(gap)
            self._spans.append(gap)

    def attach_page(self, peripheral: Peripheral, address: int) -> bool:
        """Return whether a peripheral then answers at the address."""
        if len(self._spans) < MOST_PERIPHERAL_SPANS:
            page = page_of(address)
            self.attach(peripheral, range(page, page + PAGE))
        return self.holds(address)

    def decode(self, address: int, size: int) -> tuple[int, int, int]:
        """As `byte_lanes`, but also in the bit-band alias."""
        if self._has_bit_band and address in PERIPHERAL_ALIAS:
            word, bit = bit_band_target(address)
            return word, bit, 1 << bit
        return byte_lanes(address, size)

    def _read(self, peripheral: Peripheral, address: int, size: int) -> int:
        if self._log.head.pause == Pause.TRAP:  # it will be undone
            return 0
        word, shift, mask = self.decode(address, size)
        value = peripheral.read(word, mask, self._emulator.get(Reg.PC), address)
        return (value & mask) >> shift

    def _write(self, peripheral: Peripheral, address: int, size: int, value: int) -> None:
        if self._log.head.pause == Pause.TRAP:
            return
        word, shift, mask = self.decode(address, size)
        peripheral.write(word, mask, (value << shift) & mask)
