"""Finds the origin of the code at an address, by comparing memory with the bytes of the files.

A `run_address` may be in an alias. Every other address of a private method is in none.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from firmsight.boards.board import Board
from firmsight.firmware.flash_image import found_image
from firmsight.firmware.program import Firmware
from firmsight.firmware.sections import NO_IMAGE, Section, origin_in
from firmsight.firmware.symbols import Symbol
from firmsight.firmware.vectors import table_that_starts
from firmsight.machine.recording.matching import TELLING_MATCH, MemoryMatcher, Placement, contains, hull, overlap
from firmsight.machine.unicorn.emulator import Emulator, Permission
from firmsight.machine.unicorn.log import MOST_FINGERPRINT_BYTES

_NEEDLE = TELLING_MATCH // 2  # bytes that are searched for
_MOST_OCCURRENCES = 256  # of a needle in one section
_REACH = 1 << 12  # bytes on each side over which placements are compared
_LARGEST_IMAGE = 1 << 22


@dataclass(frozen=True, kw_only=True)
class Location:
    origin: int
    may_change: bool  # as it may in RAM
    fingerprint: range  # the origin holds for as long as these bytes do
    has_twin: bool = False  # other code that may take its place has the same bytes here


class _OriginInRam(NamedTuple):
    origin: int
    fingerprint: range
    content: bytes  # of the fingerprint


class _Evidence(NamedTuple):
    """That some code came from a placement. The weightiest comes first, so that these can be compared."""

    is_whole: bool
    is_section_intact: bool
    matching_bytes: int  # whatever lies around equal functions tells them apart
    is_linked_here: bool
    is_of_running_program: bool
    is_described: bool


class Locator:
    """It adds to `firmware` an image for each program that it finds running, and that has no symbols."""

    def __init__(self, emulator: Emulator, firmware: Firmware, board: Board) -> None:
        self._firmware = firmware
        self._board = board
        self._memory = MemoryMatcher(emulator, board)
        self._has_aliases = any(each.alias_of for each in board.memories)
        self._read_only = [each.span for each in emulator.regions() if Permission.WRITE not in each.permissions]
        self._linked: list[Placement] = []
        for file in firmware.files:
            self._linked += [self._in_place(file, each) for each in _with_code(file.sections)]
        self._linked += [self._in_place(firmware, each) for each in _with_code(firmware.roms)]
        self._copies: dict[Placement, range] = {}  # that have run, each with the span of its function
        self._running = firmware  # the program whose code led to the latest new block
        self._origins_in_flash: dict[int, int] = {}  # by address
        self._origins_in_ram: dict[int, _OriginInRam] = {}

    def locate(self, address: int, code: bytes, after: int) -> Location:
        """Of a block that is about to run after the code at the origin `after`."""
        running = self._firmware.file_of(after)
        if running is not self._running:
            self._running = running
            self._origins_in_ram.clear()
        start = self._unaliased(address)
        block = range(start, start + len(code))
        placement = self._placement_at(address, len(code))
        if placement is None:
            return Location(origin=origin_in(NO_IMAGE, address), may_change=True, fingerprint=block)
        origin = placement.origin_at(start)
        if not placement.may_change:
            return Location(origin=origin, may_change=False, fingerprint=block)
        fingerprint, has_twin = self._fingerprint(placement, block, code)
        return Location(origin=origin, may_change=True, fingerprint=fingerprint, has_twin=has_twin)

    def origin_at(self, address: int) -> int:
        """As memory now is."""
        if address in self._origins_in_flash:
            return self._origins_in_flash[address]
        known = self._origins_in_ram.get(address)
        if known and self._memory.read(known.fingerprint) == known.content:
            return known.origin

        start = self._unaliased(address)
        halfword = range(start, start + 2)
        if not contains(self._memory.extent_around(start), halfword):
            return origin_in(NO_IMAGE, address)
        placement = self._placement_at(address, len(halfword))
        if placement is None:
            return origin_in(NO_IMAGE, address)
        origin = placement.origin_at(start)
        if placement.may_change:
            fingerprint, _ = self._fingerprint(placement, halfword, self._memory.read(halfword))
            fingerprint = hull(fingerprint, placement.function_span(start) or halfword)
            fingerprint = overlap(fingerprint, self._memory.extent_around(start))
            self._origins_in_ram[address] = _OriginInRam(origin, fingerprint, self._memory.read(fingerprint))
        else:
            self._origins_in_flash[address] = origin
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

    def _placement_at(self, run_address: int, size: int) -> Placement | None:
        memory = self._memory
        address = self._unaliased(run_address)
        placed = self._placed_at(address)
        if not placed and not any(memory.read(range(address, address + 2))):  # as where a call of ours returns to
            return None
        described = [each for each in placed if each.describes(address)]
        for placement in described:
            # In flash, only what the user loads can have taken its place.
            if not placement.may_change and (not self._firmware.roms or memory.is_whole(placement, address)):
                return placement
        # Most code in RAM is settled without a search.
        likely = [each for each in described if each.file is self._running and memory.is_whole(each, address)]
        if len(likely) == 1:
            return likely[0]
        memory.forget_extents()
        candidates = likely or [*placed, *self._search(address)]
        return self._choose(candidates, described, run_address, size)

    def _choose(
        self, candidates: list[Placement], described: list[Placement], run_address: int, size: int
    ) -> Placement | None:
        """An intact copy, or else a program that was unpacked, or else code that was patched."""
        address = self._unaliased(run_address)
        block = range(address, address + size)
        best = max(candidates, key=lambda each: self._evidence(each, address), default=None)
        maybe_patched = described
        if best and not self._memory.is_whole(best, address):
            maybe_patched = [best, *described]
        elif best and not self._is_chance_match(best, described, block):
            return self._adopt(best, run_address)
        if unpacked := self._unpacked_image(run_address):
            return unpacked
        for placement in maybe_patched:
            if self._memory.resembles(placement, block):
                return self._adopt(placement, run_address)
        return None

    def _is_chance_match(self, placement: Placement, rivals: list[Placement], block: range) -> bool:
        """The last instructions of a patched function may by chance be all of a small one."""
        length = self._matching_bytes(placement, block.start)
        if length >= TELLING_MATCH:
            return False
        longer = [each for each in rivals if self._matching_bytes(each, block.start) > length]
        return any(self._memory.resembles(each, block) for each in longer)

    def _placed_at(self, address: int) -> list[Placement]:
        linked = [each for each in self._linked if address in each.span]
        # The rest of a section did not come along with a function that was copied out of it.
        copied = [copy for copy, function in self._copies.items() if address in function]
        return linked + copied

    def _search(self, address: int) -> Iterator[Placement]:
        """Each place in the files from which the code may have been copied."""
        extent = self._memory.extent_around(address)
        sides = (range(address, address + _NEEDLE), range(address + 2 - _NEEDLE, address + 2))
        needles = {side.start: self._memory.read(side) for side in sides if contains(extent, side)}
        ahead = self._memory.read(overlap(range(address, address + TELLING_MATCH), extent))
        for linked in self._linked:
            if linked.file.is_found:  # its bytes are another file's
                continue
            starts = {address - offset for offset in _small_functions_that_start(ahead, linked)}
            for needle_address, needle in needles.items():
                starts.update(needle_address - offset for offset in _occurrences(linked.section.data, needle))
            starts.discard(linked.start)
            for start in sorted(starts, reverse=True):
                copy = Placement(linked.file, linked.section, start, is_in_place=False, may_change=True)
                if address in copy.span:
                    yield copy

    def _evidence(self, placement: Placement, address: int) -> _Evidence:
        is_described = placement.describes(address)
        is_linked_here = is_described and placement.is_in_place
        return _Evidence(
            is_whole=self._memory.is_whole(placement, address),
            is_section_intact=is_linked_here and self._memory.holds(placement, placement.span),
            matching_bytes=self._matching_bytes(placement, address),
            is_linked_here=is_linked_here,
            is_of_running_program=placement.file is self._running,
            is_described=is_described,
        )

    def _matching_bytes(self, placement: Placement, address: int) -> int:
        return len(self._memory.match_around(placement, address, _REACH))

    def _adopt(self, placement: Placement, run_address: int) -> Placement:
        address = self._unaliased(run_address)
        if not placement.describes(address):
            return self._embedded_image(placement, run_address)
        if not placement.is_in_place and placement not in self._copies:
            function = placement.function_span(address)
            self._copies[placement] = function or self._memory.match_around(placement, address, _REACH)
        return placement

    def _embedded_image(self, carrier: Placement, run_address: int) -> Placement:
        """For a program that a file carries as data."""
        address = self._unaliased(run_address)
        span = self._memory.match_around(carrier, address, _LARGEST_IMAGE)
        for known in self._placed_at(address):
            if known.file.has_symbols or carrier.bytes_in(known.span) != known.section.data:
                continue
            if known.describes(address):
                return known
            # The code lies before every function that has been found there so far.
            later = (each for each in known.file.symbols.functions if each.origin > known.origin_at(address))
            if first := next(later, None):
                span = overlap(span, range(span.start, known.address_of(first.origin)))
        if blob := carrier.file.symbols.blob_at(carrier.origin_at(address)):
            span = overlap(span, range(carrier.address_of(blob.start), carrier.address_of(blob.stop)))
        span = range(span.start + span.start % 2, span.stop)
        run_start = run_address - (address - span.start)
        return self._add_image(carrier.bytes_in(span), run_start, run_address)

    def _unpacked_image(self, run_address: int) -> Placement | None:
        """A program that was decompressed or decrypted is in no file. Its vector table gives it away."""
        address = self._unaliased(run_address)
        span = overlap(range(address - _LARGEST_IMAGE, address + _LARGEST_IMAGE), self._memory.extent_around(address))
        run_start = run_address - (address - span.start)
        table = table_that_starts(self._memory.read(range(span.start, address)), run_start, run_address)
        if table is None:
            return None
        content = self._memory.read(range(span.start + table - run_start, span.stop))
        return self._add_image(content, table, run_address)

    def _add_image(self, content: bytes, start: int, entry: int) -> Placement:
        image = self._firmware.add(found_image(content, start, entry))
        placement = self._in_place(image, image.sections[0])
        self._linked.append(placement)
        return placement

    def _fingerprint(self, placement: Placement, block: range, code: bytes) -> tuple[range, bool]:
        """The block, and enough around it to tell it from the same bytes of other code. Also whether any is known."""
        fingerprint = block
        has_twin = False
        for rival in self._placed_at(block.start):
            if rival is placement or rival.bytes_in(block) != code:
                continue
            match = self._memory.match_around(rival, block.start, _REACH)
            differences = [address for address in (match.start - 1, match.stop) if address in rival.span]
            if differences:
                nearest = min(differences, key=lambda address: abs(address - block.start))
                fingerprint = hull(fingerprint, range(nearest, nearest + 1))
                has_twin = True
        if not placement.is_in_place:  # any function may be copied there next
            fingerprint = hull(fingerprint, placement.function_span(block.start) or block)
        if fingerprint == block:
            return block, False
        reach = MOST_FINGERPRINT_BYTES // 2
        fingerprint = overlap(fingerprint, range(block.start - reach, block.start + reach))
        return overlap(fingerprint, self._memory.extent_around(block.start)), has_twin

    def _in_place(self, file: Firmware, section: Section) -> Placement:
        start = self._unaliased(section.address)
        may_change = section.is_copied or self._is_ram(start) or self._is_ram(start + section.size - 1)
        return Placement(file, section, start, is_in_place=True, may_change=may_change)

    def _is_ram(self, address: int) -> bool:
        memory = self._board.memory_at(address)
        if memory and not self._board.any_address:
            return memory.writable
        return not any(address in span for span in self._read_only)

    def _unaliased(self, run_address: int) -> int:
        if self._has_aliases:
            return self._board.unaliased(run_address)
        return run_address


def _with_code(sections: tuple[Section, ...]) -> list[Section]:
    """Any section may hold some, whatever its flags say."""
    return [each for each in sections if each.data and not each.is_stored_copy]


def _small_functions_that_start(code: bytes, linked: Placement) -> Iterator[int]:
    """Their offsets in the section. They are too short to be found by a needle."""
    data = linked.section.data
    for function in linked.file.symbols.small_functions:
        offset = function.origin - linked.section.origin
        if 0 <= offset < len(data) and code.startswith(data[offset : offset + function.size]):
            yield offset


def _occurrences(data: bytes, needle: bytes) -> list[int]:
    offsets: list[int] = []
    offset = data.find(needle)
    while offset >= 0 and len(offsets) < _MOST_OCCURRENCES:
        offsets.append(offset)
        offset = data.find(needle, offset + 1)
    return offsets
