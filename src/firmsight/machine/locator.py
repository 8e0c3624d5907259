"""Finds the origin of the code at an address, by comparing memory with the bytes of the files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from unicorn import UC_PROT_WRITE, Uc

from firmsight.boards.board import Board
from firmsight.firmware.elf import Firmware
from firmsight.firmware.image import found_image
from firmsight.firmware.origins import NO_IMAGE, origin_in
from firmsight.firmware.sections import Section
from firmsight.firmware.symbols import Symbol
from firmsight.firmware.vectors import table_that_starts
from firmsight.machine.memory import SRAM_ALIAS, SYSTEM_SPACE
from firmsight.machine.unicorn.log import MOST_CHECKED_BYTES
from firmsight.native import Record

_NEEDLE = 8  # bytes that are searched for
_TELLING_MATCH = 2 * _NEEDLE  # bytes in a row that are not equal by chance
_LONG_MATCH = 64  # bytes in a row that make code a part of a function, whatever has become of the rest
# The shares of their bytes that are left when code is patched:
_FUNCTION_LIKENESS = 0.75
_BLOCK_LIKENESS = 0.5
_MOST_OCCURRENCES = 256  # of a needle in one section
_REACH = 1 << 12  # bytes on each side over which sources are compared
_LARGEST_IMAGE = 1 << 22


@dataclass(frozen=True)
class Location:
    origin: int
    may_change: bool  # as it may in RAM
    witness: range  # the origin holds for as long as these bytes do
    has_twin: bool = False  # other code that may take its place has the same bytes here


@dataclass(frozen=True, eq=False)
class _Source:
    """A section of a file, laid over memory. Like all addresses below, `start` is in no alias."""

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

    def bytes_in(self, span: range) -> bytes:
        return self.section.data[span.start - self.start : span.stop - self.start]

    def function_span(self, address: int) -> range | None:
        origin = self.origin_at(address)
        function = self.file.symbols.function_at(origin)
        if function is None:
            return None
        start = address - (origin - function.origin)
        return _overlap(range(start, start + function.size), self.span)

    def names(self, address: int) -> bool:
        """Whether the file's symbols and lines speak of the code there. They do not of a program that it embeds."""
        if self.section.image == NO_IMAGE:
            return False
        origin = self.origin_at(address)
        has_function = self.file.symbols.function_at(origin) is not None
        if not self.file.has_symbols:  # functions were found only where the file is linked for
            return has_function and self.is_in_place
        return (has_function or self.section.executable) and not self.file.symbols.blob_at(origin)


class Locator:
    """It adds to `firmware` an image for each program that it finds running, and that has no symbols."""

    def __init__(self, engine: Uc, firmware: Firmware, board: Board, log: Record) -> None:
        self._engine = engine
        self._firmware = firmware
        self._board = board
        self._log = log
        self._memories: list[range] = []  # the unbroken stretches of memory that are known
        self._has_aliases = any(each.alias_of for each in board.memories)
        regions = engine.mem_regions()
        self._read_only = [range(first, last + 1) for first, last, rights in regions if not rights & UC_PROT_WRITE]
        self._linked = [self._in_place(file, each) for file in firmware.files for each in _with_code(file.sections)]
        self._linked += [self._in_place(firmware, each) for each in _with_code(firmware.roms)]
        self._copies: dict[_Source, range] = {}  # that have run, each with the span of its function
        self._running = firmware  # the program whose code led to the latest new block
        self._fixed: dict[int, int] = {}  # origins in flash, by address
        self._latest: dict[int, tuple[int, range, bytes]] = {}  # those in RAM, each with the bytes that it rests on

    def locate(self, address: int, code: bytes, after: int) -> Location:
        """Of a block that is about to run after the code at the origin `after`."""
        if (running := self._firmware.file_of(after)) is not self._running:
            self._running = running
            self._latest.clear()
        start = self._unaliased(address)
        block = range(start, start + len(code))
        source = self._source_at(address, len(code))
        if source is None:
            return Location(origin_in(NO_IMAGE, address), True, block)
        if not source.may_change:
            return Location(source.origin_at(start), False, block)
        witness, has_twin = self._witness(source, block, code)
        return Location(source.origin_at(start), True, witness, has_twin)

    def origin_at(self, address: int) -> int:
        """As memory now is."""
        if address in self._fixed:
            return self._fixed[address]
        if address in self._latest:
            origin, span, content = self._latest[address]
            if self._read(span) == content:
                return origin
        start = self._unaliased(address)
        halfword = range(start, start + 2)
        if _overlap(halfword, self._memory_around(start)) != halfword:
            return origin_in(NO_IMAGE, address)
        source = self._source_at(address, len(halfword))
        if source is None:
            return origin_in(NO_IMAGE, address)
        origin = source.origin_at(start)
        if source.may_change:
            witness, _ = self._witness(source, halfword, self._read(halfword))
            span = _overlap(_hull(witness, source.function_span(start) or halfword), self._memory_around(start))
            self._latest[address] = origin, span, self._read(span)
        else:
            self._fixed[address] = origin
        return origin

    def may_change(self, origin: int) -> bool:
        """Whether other code may be at the address for which this was linked."""
        return any(each.may_change and 0 <= origin - each.section.origin < each.section.size for each in self._linked)

    def function_at(self, address: int) -> Symbol | None:
        """With the address at which it now runs."""
        origin = self.origin_at(address)
        function = self._firmware.symbols.function_at(origin)
        if function is None or origin == address:
            return function
        return replace(function, address=address - (origin - function.origin))

    def label_at(self, address: int) -> str:
        return self._firmware.symbols.label_at(self.origin_at(address))

    def _source_at(self, run_address: int, size: int) -> _Source | None:
        address = self._unaliased(run_address)
        placed = self._placed_at(address)
        if not placed and not any(self._read(range(address, address + 2))):  # as where a call of ours returns to
            return None
        named = [each for each in placed if each.names(address)]
        for source in named:
            # In flash, only what the user loads can have taken its place.
            if not source.may_change and (not self._firmware.roms or self._is_whole(source, address)):
                return source
        # Most code in RAM is settled without a search.
        likely = [each for each in named if each.file is self._running and self._is_whole(each, address)]
        if len(likely) == 1:
            return likely[0]
        self._memories.clear()  # more may have been mapped
        candidates = likely or [*placed, *self._search(address)]
        best = max(candidates, key=lambda each: self._evidence(each, address), default=None)
        block = range(address, address + size)
        if best and self._is_whole(best, address):
            # The last instructions of a patched function may by chance be all of a small one.
            length = len(self._match(best, address, _REACH))
            longer = [each for each in named if length < len(self._match(each, address, _REACH))]
            if length >= _TELLING_MATCH or not any(self._resembles(each, block) for each in longer):
                return self._adopt(best, run_address)
            best = None
        if unpacked := self._unpacked_image(run_address):
            return unpacked
        patched = (each for each in (best, *named) if each and self._resembles(each, block))
        return next((self._adopt(each, run_address) for each in patched), None)

    def _placed_at(self, address: int) -> list[_Source]:
        linked = [each for each in self._linked if address in each.span]
        # The rest of a section did not come along with a function that was copied out of it.
        return linked + [copy for copy, function in self._copies.items() if address in function]

    def _search(self, address: int) -> Iterator[_Source]:
        """Each place in the files from which the code may have been copied."""
        memory = self._memory_around(address)
        sides = (range(address, address + _NEEDLE), range(address + 2 - _NEEDLE, address + 2))
        needles = [(side.start, self._read(side)) for side in sides if _overlap(side, memory) == side]
        ahead = self._read(_overlap(range(address, address + _TELLING_MATCH), memory))
        for source in self._linked:
            if source.file.is_found:  # its bytes are another file's
                continue
            data = source.section.data
            starts = {at - offset for at, needle in needles for offset in _occurrences(data, needle)}
            for function in source.file.symbols.small_functions:
                offset = function.origin - source.section.origin
                if 0 <= offset < len(data) and ahead.startswith(data[offset : offset + function.size]):
                    starts.add(address - offset)
            for start in sorted(starts - {source.start}, reverse=True):
                copy = _Source(source.file, source.section, start, is_in_place=False, may_change=True)
                if address in copy.span:
                    yield copy

    def _evidence(self, source: _Source, address: int) -> tuple[bool, bool, int, bool, bool, bool]:
        """The greatest is the source of the code. Whatever lies around equal functions tells them apart."""
        is_named = source.names(address)
        return (
            self._is_whole(source, address),
            is_named and source.is_in_place and self._holds(source, source.span),
            len(self._match(source, address, _REACH)),
            is_named and source.is_in_place,
            source.file is self._running,
            is_named,
        )

    def _is_whole(self, source: _Source, address: int) -> bool:
        """Whether memory has the source's function there; or, if that has no known ends, a good stretch of it."""
        function = source.function_span(address) if source.names(address) else None
        if function and self._holds(source, function):
            return True
        if function and source.file.has_symbols:
            return False
        match = self._match(source, address, _TELLING_MATCH)
        return len(match) >= _TELLING_MATCH or (source.is_in_place and match == source.span)

    def _resembles(self, source: _Source, block: range) -> bool:
        """Code may be patched once it is in RAM, or be copied only in part."""
        address = block.start
        function = source.function_span(address)
        if not (function and source.names(address)):
            return False
        match = self._match(source, address, _LONG_MATCH)
        if len(match) >= _LONG_MATCH:
            return True
        # A function that has no size takes in the variables that follow it.
        if source.is_in_place and match.start <= function.start and block.stop <= match.stop:
            return True
        # Short code may have been put over the start of a long function, so the block must be alike too.
        is_block_alike = self._likeness(source, block) >= _BLOCK_LIKENESS
        return is_block_alike and self._likeness(source, function) >= _FUNCTION_LIKENESS

    def _likeness(self, source: _Source, span: range) -> float:
        present = _overlap(_overlap(span, source.span), self._memory_around(span.start))
        return (len(present) - len(self._differences(source, present))) / len(span)

    def _adopt(self, source: _Source, run_address: int) -> _Source:
        address = self._unaliased(run_address)
        if source.names(address):
            if not source.is_in_place and source not in self._copies:
                self._copies[source] = source.function_span(address) or self._match(source, address, _REACH)
            return source
        span = self._match(source, address, _LARGEST_IMAGE)
        for known in self._placed_at(address):
            if known.file.has_symbols or source.bytes_in(known.span) != known.section.data:
                continue
            if known.names(address):
                return known
            # The code lies before every function that has been found there so far.
            first = next(
                (each for each in known.file.symbols.functions if each.origin > known.origin_at(address)), None
            )
            if first:
                span = _overlap(span, range(span.start, address + first.origin - known.origin_at(address)))
        origin = source.origin_at(address)
        if blob := source.file.symbols.blob_at(origin):
            span = _overlap(span, range(blob.start - origin + address, blob.stop - origin + address))
        span = range(span.start + span.start % 2, span.stop)
        return self._add_image(source.bytes_in(span), span.start - address + run_address, run_address)

    def _unpacked_image(self, run_address: int) -> _Source | None:
        """A program that was decompressed or decrypted is in no file. Its vector table gives it away."""
        address = self._unaliased(run_address)
        span = _overlap(range(address - _LARGEST_IMAGE, address + _LARGEST_IMAGE), self._memory_around(address))
        start = span.start - address + run_address
        table = table_that_starts(self._read(range(span.start, address)), start, run_address)
        if table is None:
            return None
        content = self._read(range(span.start + table - start, span.stop))
        return self._add_image(content, table, run_address)

    def _add_image(self, content: bytes, start: int, entry: int) -> _Source:
        image = self._firmware.add(found_image(content, start, entry))
        self._linked.append(self._in_place(image, image.sections[0]))
        return self._linked[-1]

    def _witness(self, source: _Source, block: range, code: bytes) -> tuple[range, bool]:
        """The block, and enough around it to tell it from the same bytes of other code. Also whether any is known."""
        witness = block
        has_twin = False
        for rival in self._placed_at(block.start):
            if rival is not source and rival.bytes_in(block) == code:
                match = self._match(rival, block.start, _REACH)
                differences = [at for at in (match.start - 1, match.stop) if at in rival.span]
                if differences:
                    nearest = min(differences, key=lambda at: abs(at - block.start))
                    witness = _hull(witness, range(nearest, nearest + 1))
                    has_twin = True
        if not source.is_in_place:  # any function may be copied there next
            witness = _hull(witness, source.function_span(block.start) or block)
        if witness == block:
            return block, False
        reach = MOST_CHECKED_BYTES // 2
        witness = _overlap(witness, range(block.start - reach, block.start + reach))
        return _overlap(witness, self._memory_around(block.start)), has_twin

    def _match(self, source: _Source, address: int, reach: int) -> range:
        """The stretch around the address in which memory equals the source."""
        span = _overlap(_overlap(range(address - reach, address + reach), source.span), self._memory_around(address))
        differences = self._differences(source, span)
        index = int(np.searchsorted(differences, address))
        start = int(differences[index - 1]) + 1 if index else span.start
        stop = int(differences[index]) if index < len(differences) else span.stop
        return range(start, stop) if stop >= address + 2 else range(address, address)

    def _differences(self, source: _Source, span: range) -> NDArray[np.intp]:
        is_different = np.frombuffer(self._read(span), np.uint8) != np.frombuffer(source.bytes_in(span), np.uint8)
        return span.start + np.flatnonzero(is_different)

    def _holds(self, source: _Source, span: range) -> bool:
        return _overlap(span, self._memory_around(span.start)) == span and self._read(span) == source.bytes_in(span)

    def _memory_around(self, address: int) -> range:
        """As far as it can be read without touching a device."""
        if not any(address in span for span in self._memories):
            self._memories = self._stretches_of_memory()
        return next((span for span in self._memories if address in span), range(0))

    def _stretches_of_memory(self) -> list[range]:
        devices = set(self._log["devices"]["lowest"][: self._log["device_count"]].tolist())
        stretches: list[range] = []
        for first, last, _ in sorted(self._engine.mem_regions()):
            if first in devices or first in SYSTEM_SPACE or (self._board.bit_band and first in SRAM_ALIAS):
                continue
            joins_last = bool(stretches) and stretches[-1].stop == first
            stretches.append(range(stretches.pop().start if joins_last else first, last + 1))
        return stretches

    def _read(self, span: range) -> bytes:
        return bytes(self._engine.mem_read(span.start, len(span))) if span else b""

    def _in_place(self, file: Firmware, section: Section) -> _Source:
        start = self._unaliased(section.address)
        may_change = section.is_copied or self._is_ram(start) or self._is_ram(start + section.size - 1)
        return _Source(file, section, start, is_in_place=True, may_change=may_change)

    def _is_ram(self, address: int) -> bool:
        memory = self._board.memory_at(address)
        if memory and not self._board.any_address:
            return memory.writable
        return not any(address in span for span in self._read_only)

    def _unaliased(self, address: int) -> int:
        return self._board.unaliased(address) if self._has_aliases else address


def _with_code(sections: tuple[Section, ...]) -> list[Section]:
    """Any section may hold some, whatever its flags say."""
    return [each for each in sections if each.data and not each.is_stored_copy]


def _occurrences(data: bytes, needle: bytes) -> Iterator[int]:
    def every() -> Iterator[int]:
        offset = -1
        while (offset := data.find(needle, offset + 1)) >= 0:
            yield offset

    return islice(every(), _MOST_OCCURRENCES)


def _overlap(one: range, other: range) -> range:
    start = max(one.start, other.start)
    return range(start, max(start, min(one.stop, other.stop)))


def _hull(one: range, other: range) -> range:
    return range(min(one.start, other.start), max(one.stop, other.stop))
