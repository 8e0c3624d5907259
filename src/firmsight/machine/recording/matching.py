"""Compares the emulator's memory with a section of a file. No address here is in an alias."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import NO_IMAGE, Section
from firmsight.machine.architecture import SRAM_ALIAS
from firmsight.machine.unicorn.emulator import Emulator

TELLING_MATCH = 16  # bytes in a row that are not equal by chance
_LONG_MATCH = 64  # bytes in a row that make code a part of a function, whatever has become of the rest
# The shares of their bytes that are left when code is patched:
_FUNCTION_LIKENESS = 0.75
_BLOCK_LIKENESS = 0.5


@dataclass(frozen=True, eq=False)
class Placement:
    """A section of a file, laid over memory."""

    file: Firmware
    section: Section
    start: int
    is_in_place: bool  # where it was linked for
    may_change: bool

    @cached_property
    def span(self) -> range:
        return range(self.start, self.start + len(self.section.data))

    def origin_at(self, address: int) -> int:
        return self.section.origin + address - self.start

    def address_of(self, origin: int) -> int:
        return self.start + origin - self.section.origin

    def bytes_in(self, span: range) -> bytes:
        return self.section.data[span.start - self.start : span.stop - self.start]

    def function_span(self, address: int) -> range | None:
        function = self.file.symbols.function_at(self.origin_at(address))
        if function is None:
            return None
        start = self.address_of(function.origin)
        return overlap(range(start, start + function.size), self.span)

    def describes(self, address: int) -> bool:
        """Whether the file's symbols and lines speak of the code there. They do not of a program that it embeds."""
        if self.section.image == NO_IMAGE:
            return False
        origin = self.origin_at(address)
        has_function = self.file.symbols.function_at(origin) is not None
        if not self.file.has_symbols:  # functions were found only where the file is linked for
            return has_function and self.is_in_place
        return (has_function or self.section.executable) and not self.file.symbols.blob_at(origin)


class MemoryMatcher:
    def __init__(self, emulator: Emulator, board: Board) -> None:
        self._emulator = emulator
        self._has_bit_band = board.bit_band
        self._extents: list[range] = []  # of unbroken memory, as far as they are known

    def read(self, span: range) -> bytes:
        if not span:
            return b""
        return self._emulator.read(span.start, len(span))

    def extent_around(self, address: int) -> range:
        """As far as memory can be read without touching a device."""
        if not any(address in extent for extent in self._extents):
            self._extents = self._find_extents()
        return next((extent for extent in self._extents if address in extent), range(0))

    def forget_extents(self) -> None:
        """More may have been mapped."""
        self._extents.clear()

    def holds(self, placement: Placement, span: range) -> bool:
        """Whether memory equals it all over the span."""
        is_readable = contains(self.extent_around(span.start), span)
        return is_readable and self.read(span) == placement.bytes_in(span)

    def match_around(self, placement: Placement, address: int, reach: int) -> range:
        """The span around the address in which memory equals it."""
        span = overlap(range(address - reach, address + reach), placement.span)
        span = overlap(span, self.extent_around(address))
        differences = self._differences(placement, span)
        below = int(np.searchsorted(differences, address))
        start = span.start
        stop = span.stop
        if below > 0:
            start = int(differences[below - 1]) + 1
        if below < len(differences):
            stop = int(differences[below])
        if stop < address + 2:
            return range(address, address)
        return range(start, stop)

    def is_whole(self, placement: Placement, address: int) -> bool:
        """Whether memory has its function there; or, if that has no known ends, a good part of it."""
        if placement.describes(address) and (function := placement.function_span(address)):
            if self.holds(placement, function):
                return True
            if placement.file.has_symbols:
                return False
        match = self.match_around(placement, address, TELLING_MATCH)
        return len(match) >= TELLING_MATCH or (placement.is_in_place and match == placement.span)

    def resembles(self, placement: Placement, block: range) -> bool:
        """Code may be patched once it is in RAM, or be copied only in part."""
        function = placement.function_span(block.start)
        if not (function and placement.describes(block.start)):
            return False
        match = self.match_around(placement, block.start, _LONG_MATCH)
        if len(match) >= _LONG_MATCH:
            return True
        # A function that has no size takes in the variables that follow it.
        if placement.is_in_place and match.start <= function.start and block.stop <= match.stop:
            return True
        # Short code may have been put over the start of a long function, so the block must be alike too.
        is_block_alike = self._likeness(placement, block) >= _BLOCK_LIKENESS
        return is_block_alike and self._likeness(placement, function) >= _FUNCTION_LIKENESS

    def _likeness(self, placement: Placement, span: range) -> float:
        present = overlap(overlap(span, placement.span), self.extent_around(span.start))
        equal_bytes = len(present) - len(self._differences(placement, present))
        return equal_bytes / len(span)

    def _differences(self, placement: Placement, span: range) -> NDArray[np.intp]:
        """Their addresses."""
        in_memory = np.frombuffer(self.read(span), np.uint8)
        in_file = np.frombuffer(placement.bytes_in(span), np.uint8)
        return span.start + np.flatnonzero(in_memory != in_file)

    def _find_extents(self) -> list[range]:
        devices = set(self._emulator.device_spans)
        spans = [region.span for region in self._emulator.regions()]
        extents: list[range] = []
        for span in sorted(spans, key=lambda each: each.start):
            if span in devices or (self._has_bit_band and span.start in SRAM_ALIAS):
                continue
            if extents and extents[-1].stop == span.start:
                extents[-1] = hull(extents[-1], span)
            else:
                extents.append(span)
        return extents


def overlap(one: range, other: range) -> range:
    start = max(one.start, other.start)
    stop = min(one.stop, other.stop)
    return range(start, max(start, stop))


def hull(one: range, other: range) -> range:
    return range(min(one.start, other.start), max(one.stop, other.stop))


def contains(outer: range, inner: range) -> bool:
    return overlap(inner, outer) == inner
