"""Lays out the address space: the file's sections, a heap and a stack."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

import numpy as np
from unicorn import UC_PROT_EXEC, UC_PROT_READ, UC_PROT_WRITE, Uc

from firmsight.boards.board import PAGE as PAGE
from firmsight.boards.board import Board, Memory
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware
from firmsight.firmware.sections import NO_INIT, Section
from firmsight.machine.peripherals.configuration import is_configuration
from firmsight.machine.unicorn.host_memory import ERASED, Bytes, fill_with_junk, map_bytes, shared_views
from firmsight.option_names import option

RETURN_ADDRESS = 0x3FFF_F000  # where a call that we made returns to
CLEAR_EXCLUSIVE = RETURN_ADDRESS + 4  # code of ours, which is not recorded
LONGEST_PUSH = 128  # in bytes; it writes before it moves the stack pointer
SYSTEM_SPACE = range(0xE000_0000, 0xE010_0000)
PERIPHERALS = range(0x4000_0000, 0x6000_0000)
SRAM_ALIAS, PERIPHERAL_ALIAS = range(0x2200_0000, 0x2400_0000), range(0x4200_0000, 0x4400_0000)  # for bit-banding

_CLREX_AND_RETURN = bytes.fromhex("bff32f8f fae7")
_IDEAL_RAM_START = 0x1000_0000
_IDEAL_STACK = range(0x3F00_0000, 0x3F80_0000)
_IDEAL_HEAP_BYTES = 16 << 20
_MOST_JUNK = 128 << 20  # bytes, since the host must find room for all of it
_LARGE_RAM = 1 << 20  # spans over this size share that out
_ALWAYS_CLEARED = re.compile(r"bss|^\.data$|^a segment$", re.IGNORECASE)  # TI's linker gives .data no contents
_STACK_SYMBOLS = ("_estack", "__StackTop", "__stack", "_stack_start", "__initial_sp")
RAM = UC_PROT_READ | UC_PROT_WRITE  # not executable: Unicorn would check every store against its translations

Span = tuple[int, int, int]  # start, end and permissions


class Start(Enum):
    CALL = auto()  # with no start-up code
    RESET = auto()
    ENTRY = auto()  # in what may be start-up code, where the user says


@dataclass(frozen=True)
class Stack:
    top: int
    bottom: int  # of the memory that holds it


def map_memory(engine: Uc, firmware: Firmware, board: Board, junk: bool = False, start: Start = Start.CALL) -> Stack:
    """Map and fill memory as start-up code would leave it. Whatever stays unmapped makes a fault.

    Flash that the file does not fill is erased. Such RAM holds zeros, or with `junk` arbitrary bytes, as at power-on.
    """
    sections = [each for each in firmware.sections if not is_configuration(each, board)]
    roms = [each for each in firmware.roms if not is_configuration(each, board)]
    memories = _memories_to_map(board)
    if not board.any_address:
        _check_fit(firmware.name, sections, board)
    _check_views(firmware.name, sections, board)
    own_top = firmware.vectors.stack if firmware.vectors and (start is not Start.CALL or not firmware.elf) else None
    stack = _ideal_stack(firmware, own_top) if board.any_address else _board_stack(firmware, board, own_top)

    spans = _ideal_spans(firmware) if board.any_address else []
    spans += [(each.start, each.end, RAM if each.writable else UC_PROT_READ) for each in memories]
    spans += [(each.address, each.end, _permissions(each, board, start)) for each in (*sections, *roms)]
    spans.append((stack.bottom, stack.top, RAM))
    spans.append((RETURN_ADDRESS, RETURN_ADDRESS + PAGE, UC_PROT_EXEC))
    spare = _spare_spans(firmware, board, start)
    borders = {edge for each in memories for edge in _whole_pages(each.start, each.end)}
    known = _without_overlaps(spans, borders)
    for low, high, _ in known:
        if low < SYSTEM_SPACE.stop and high > SYSTEM_SPACE.start:
            raise FirmsightError(f"{firmware.name} has a section among the core's own registers, at {low:#x}.")
    _map_known(engine, board, memories, _widened(known, spare), junk)
    for low, high, permissions in spare:
        for gap in gaps_in(engine, range(low, high)):
            engine.mem_map(gap.start, len(gap), permissions)

    for section in (*reversed(sections), *roms):
        engine.mem_write(board.unaliased(section.address), _first_contents(section, sections, board, junk, start))
    for alias in (each for each in memories if each.alias_of and not each.writable):
        engine.mem_write(alias.start, bytes(engine.mem_read(board.unaliased(alias.start), alias.size)))
    engine.mem_write(CLEAR_EXCLUSIVE, _CLREX_AND_RETURN)
    return stack


def map_fresh_ram(engine: Uc, span: range) -> None:
    """Add RAM to a running machine. It holds junk."""
    content = np.empty(len(span), np.uint8)
    fill_with_junk(content, span.start)
    map_bytes(engine, span.start, content, RAM)


def gaps_in(engine: Uc, span: range) -> list[range]:
    """The parts of the span that are not mapped."""
    gaps, low = [], span.start
    for first, last, _ in sorted(engine.mem_regions()):
        gaps.append(range(low, min(first, span.stop)))
        low = max(low, last + 1)
    return [gap for gap in (*gaps, range(low, span.stop)) if gap]


def _memories_to_map(board: Board) -> list[Memory]:
    """A board with memory anywhere gets that from the file, apart from what has two addresses."""
    if not board.any_address:
        return list(board.memories)
    return [each for each in board.memories if len(board.views_of(board.original_of(each))) > 1]


def _map_known(engine: Uc, board: Board, memories: list[Memory], spans: list[Span], junk: bool) -> None:
    mirrored = _mirrored_ram(board, memories, junk)
    large = [low for low, high, permissions in spans if permissions & UC_PROT_WRITE and high - low > _LARGE_RAM]
    junk_depth = _MOST_JUNK // 2 // max(len(large), 1)
    for low, high, permissions in spans:
        memory = next((each for each in memories if each.holds(low)), None)
        is_flash = not memory.writable if memory else not permissions & UC_PROT_WRITE
        if memory and memory.name in mirrored:
            content = mirrored[memory.name][low - memory.start : high - memory.start]
        elif is_flash and permissions & UC_PROT_READ:
            content = np.full(high - low, ERASED, np.uint8)
        elif junk and not is_flash:
            content = _junk_from_both_ends(low, high, junk_depth)
        else:
            content = np.zeros(high - low, np.uint8)
        map_bytes(engine, low, content, permissions)


def _junk_from_both_ends(low: int, high: int, depth: int) -> Bytes:
    """A heap grows from one end and a stack from the other. Only a span of many megabytes keeps zeros between."""
    content = np.zeros(high - low, np.uint8)
    upper = max(depth, len(content) - depth)
    fill_with_junk(content[:depth], low)
    fill_with_junk(content[upper:], low + upper)
    return content


def _mirrored_ram(board: Board, memories: list[Memory], junk: bool) -> dict[str, Bytes]:
    """The bytes behind each view of a RAM that has several. An alias of read-only memory needs only a copy."""
    mirrored: dict[str, Bytes] = {}
    for memory in memories:
        names = [each.name for each in board.views_of(memory)]
        if memory.writable and len(names) > 1:
            low, high = _whole_pages(memory.start, memory.end)
            mirrored |= zip(names, shared_views(high - low, len(names)), strict=True)
            if junk:
                fill_with_junk(mirrored[memory.name], low)
    return mirrored


def _first_contents(section: Section, sections: Sequence[Section], board: Board, junk: bool, start: Start) -> bytes:
    """Nothing, where the section keeps what memory holds at power-on."""
    memory = board.memory_at(section.address)
    if not section.writable or (memory and not memory.writable and not board.any_address):
        return section.data
    if NO_INIT.fullmatch(section.name) and not any(section.data):  # clang stores zeros for such a section
        return b""
    if section.data or not junk or not _is_cleared(section, sections, start):
        return section.data
    return bytes(section.size)


def _is_cleared(section: Section, sections: Sequence[Section], start: Start) -> bool:
    """Whether we zero a section with no contents. Start-up code that runs clears whatever else it should."""
    if not section.is_cleared:
        return False
    if _ALWAYS_CLEARED.search(section.name):
        return True
    # Keil's and IAR's sections are named by the user. Elsewhere one that is no .bss was made NOLOAD to be left alone.
    has_gnu_names = any(each.name.startswith(".text") for each in sections)
    return start is not Start.RESET and not has_gnu_names


def _permissions(section: Section, board: Board, start: Start) -> int:
    memory = board.memory_at(section.address)
    is_seen_in_flash = bool(memory and memory.alias_of and not memory.writable)  # so nothing has to copy it
    is_copied = section.is_copied and start is not Start.CALL and not is_seen_in_flash
    permissions = int(RAM if section.writable or is_copied else UC_PROT_READ)
    if section.executable and (memory is None or memory.executable):
        permissions |= UC_PROT_EXEC
    return permissions


def _spare_spans(firmware: Firmware, board: Board, start: Start) -> list[Span]:
    """Wherever RAM may be, if nothing says where it is. That is too much to fill, so it holds zeros."""
    if not board.any_address or (start is not Start.ENTRY and firmware.elf is not None):
        return []
    hole = SRAM_ALIAS if board.bit_band else range(0x2000_0000, 0x2000_0000)
    return [(_IDEAL_RAM_START, hole.start, RAM), (hole.stop, _IDEAL_STACK.start, RAM)]


def _widened(spans: list[Span], spare: list[Span]) -> list[Span]:
    """What a file puts among the spare RAM may be variables."""
    widened = []
    for low, high, permissions in spans:
        is_in_ram = any(start <= low < end for start, end, _ in spare)
        widened.append((low, high, permissions | RAM if is_in_ram else permissions))
    return widened


def _ideal_stack(firmware: Firmware, top: int | None) -> Stack:
    if top is None:
        return Stack(_IDEAL_STACK.stop, _IDEAL_STACK.start)
    constants = [each.end for each in firmware.sections if not each.writable and not each.is_copied and each.end <= top]
    above_constants = max(constants, default=0) + PAGE - 1 & -PAGE
    return Stack(top & ~7, min(top & ~7, max(top - len(_IDEAL_STACK), top - 1 & 0xF000_0000, above_constants)))


def _ideal_spans(firmware: Firmware) -> list[Span]:
    spans = [(_IDEAL_STACK.start, _IDEAL_STACK.stop, RAM)]
    starts = [section.address for section in firmware.sections if not section.writable] + [RETURN_ADDRESS, 1 << 32]
    heaps = [section.end for section in firmware.sections if section.writable and _is_in_ram(section, firmware)]
    heaps += [symbol.address for symbol in [firmware.symbols.get("end")] if symbol and not symbol.is_code]
    for heap in heaps:
        next_start = min(start for start in starts if start >= heap) // PAGE * PAGE
        spans.append((heap, max(heap, min(heap + _IDEAL_HEAP_BYTES, next_start)), RAM))
    return spans


def _is_in_ram(section: Section, firmware: Firmware) -> bool:
    """Linkers mark some sections in flash as writable. A heap after one would hide the chip's factory data."""
    variables = [each for each in firmware.sections if each.writable and (each.is_copied or not each.data)]
    return not variables or any(abs(each.address - section.address) < _IDEAL_HEAP_BYTES for each in variables)


def _check_fit(name: str, sections: Sequence[Section], board: Board) -> None:
    for section in sections:
        if not any(memory.start <= section.address and section.end <= memory.end for memory in board.memories):
            raise FirmsightError(
                f"{name} puts {section.name} at {section.address:#010x}-{section.end:#010x}, where "
                f"{board.name} has no memory. Link it for that chip, or use {option('--board', board.core.name)}."
            )


def _check_views(name: str, sections: Sequence[Section], board: Board) -> None:
    """A linker does not know that two addresses are one place."""
    for section in sections:
        address = board.unaliased(section.address)
        if address == section.address:
            continue
        for other in sections:
            is_own_copy = section.data and section.data == other.data
            if other.address < address + section.size and address < other.end and not is_own_copy:
                raise FirmsightError(
                    f"{name} puts {section.name} at {section.address:#010x} and {other.name} at {other.address:#010x}, "
                    f"which overlap on {board.name}: it shows one memory at both addresses. Link them apart."
                )


def _board_stack(firmware: Firmware, board: Board, own_top: int | None) -> Stack:
    """Where the file puts the stack, or else at the top of the memory that holds its variables."""
    tops = [symbol.address for symbol in map(firmware.symbols.get, _STACK_SYMBOLS) if symbol]
    for top in filter(None, [own_top, *tops]):
        for memory in board.memories:
            if memory.writable and memory.start < top <= memory.end:
                return Stack(top & ~7, memory.start)
    variables = [section.address for section in firmware.sections if section.name in (".data", ".bss")]
    homes = [memory for memory in board.memories if any(memory.start <= at < memory.end for at in variables)]
    home = homes[0] if homes else board.data_memory
    return Stack(home.end, home.start)


def _whole_pages(start: int, end: int) -> tuple[int, int]:
    return start // PAGE * PAGE, end + -end % PAGE


def _without_overlaps(spans: list[Span], borders: Collection[int]) -> list[Span]:
    """Whole pages, each with the permissions of every span that touches it. None reaches across a border."""
    paged = [(*_whole_pages(start, end), permissions) for start, end, permissions in spans]
    merged: list[Span] = []
    for low, high in pairwise(sorted({edge for start, end, _ in paged for edge in (start, end)})):
        allowed = 0
        for start, end, permissions in paged:
            allowed |= permissions if start <= low < end else 0
        if merged and merged[-1][1:] == (low, allowed) and low not in borders:
            low = merged.pop()[0]
        if allowed:
            merged.append((low, high, allowed))
    return merged
