"""Lays out the address space: the file's sections, a heap and a stack."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from unicorn import UC_PROT_EXEC, UC_PROT_READ, UC_PROT_WRITE, Uc

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.elf import Firmware, Section

PAGE = 1024
RETURN_ADDRESS = 0x3FFF_F000  # where a call that we made returns to
SYSTEM_SPACE = range(0xE000_0000, 0xE010_0000)
PERIPHERALS = range(0x4000_0000, 0x6000_0000)

_IDEAL_RAM_START = 0x1000_0000
_IDEAL_STACK = range(0x3F00_0000, 0x3F80_0000)
_IDEAL_HEAP_BYTES = 16 << 20
_STACK_SYMBOLS = ("_estack", "__StackTop", "__stack", "_stack_start", "__initial_sp")
_RAM = UC_PROT_READ | UC_PROT_WRITE  # not executable: Unicorn would check every store against its translations

Span = tuple[int, int, int]  # start, end and permissions


@dataclass(frozen=True)
class Stack:
    top: int
    bottom: int  # of the memory that holds it


def map_memory(engine: Uc, firmware: Firmware, board: Board, junk: bool = False, boots: bool = False) -> Stack:
    """Map and fill memory as start-up code would leave it. Whatever stays unmapped makes a fault.

    The heap and the stack hold zeros, or with `junk` arbitrary bytes, as SRAM does when it is switched on.
    Code that `boots` sets up the chip itself, so it finds plain memory in place of the peripherals.
    """
    spans = _ideal_spans(firmware) if board.any_address else _board_spans(firmware, board)
    spans += [(each.address, each.end, _permissions(each)) for each in firmware.sections]
    spans.append((RETURN_ADDRESS, RETURN_ADDRESS + PAGE, UC_PROT_EXEC))
    plain = [(PERIPHERALS.start, PERIPHERALS.stop, _RAM)] if boots else []
    if board.any_address and (boots or firmware.elf is None):  # nothing says where its RAM is
        plain.append((_IDEAL_RAM_START, _IDEAL_STACK.start, _RAM))
    for start, end, permissions in _without_overlaps(spans + plain):
        if start < SYSTEM_SPACE.stop and end > SYSTEM_SPACE.start:
            raise FirmsightError(f"{firmware.name} has a section among the core's own registers, at {start:#x}.")
        engine.mem_map(start, end - start, permissions)
    for start, end, permissions in _without_overlaps(spans) if junk else ():
        if permissions & UC_PROT_WRITE:
            engine.mem_write(start, np.random.default_rng(start).integers(0x80, 0xFF, end - start, np.uint8).tobytes())
    for section in reversed(firmware.sections):
        needs_clearing = junk and section.holds_variables
        engine.mem_write(section.address, section.data or bytes(section.size if needs_clearing else 0))
    if not board.any_address:
        return _board_stack(firmware, board)
    if firmware.initial_stack:
        return Stack(firmware.initial_stack, _IDEAL_RAM_START)
    return Stack(_IDEAL_STACK.stop, _IDEAL_STACK.start)


def _permissions(section: Section) -> int:
    return int((_RAM if section.writable else UC_PROT_READ) | (UC_PROT_EXEC if section.executable else 0))


def _ideal_spans(firmware: Firmware) -> list[Span]:
    spans = [(_IDEAL_STACK.start, _IDEAL_STACK.stop, _RAM)]
    starts = [section.address for section in firmware.sections if not section.writable] + [RETURN_ADDRESS, 1 << 32]
    heaps = [section.end for section in firmware.sections if section.writable]
    heaps += [symbol.address for symbol in [firmware.symbols.get("end")] if symbol and not symbol.is_code]
    for heap in heaps:
        next_start = min(start for start in starts if start >= heap) // PAGE * PAGE
        spans.append((heap, max(heap, min(heap + _IDEAL_HEAP_BYTES, next_start)), _RAM))
    return spans


def _board_spans(firmware: Firmware, board: Board) -> list[Span]:
    for section in firmware.sections:
        if not any(memory.start <= section.address and section.end <= memory.end for memory in board.memories):
            raise FirmsightError(
                f"{firmware.name} puts {section.name} at {section.address:#010x}-{section.end:#010x}, where "
                f"{board.name} has no memory. Link it for that chip, or use --board {board.core.name}."
            )
    return [(each.start, each.end, _RAM if each.writable else UC_PROT_READ) for each in board.memories]


def _board_stack(firmware: Firmware, board: Board) -> Stack:
    """Where the file puts the stack, or else at the top of the memory that holds its variables."""
    tops = [symbol.address for symbol in map(firmware.symbols.get, _STACK_SYMBOLS) if symbol]
    for top in filter(None, [firmware.initial_stack, *tops]):
        for memory in board.memories:
            if memory.writable and memory.start < top <= memory.end:
                return Stack(top & ~7, memory.start)
    variables = [section.address for section in firmware.sections if section.name in (".data", ".bss")]
    homes = [memory for memory in board.memories if any(memory.start <= at < memory.end for at in variables)]
    home = homes[0] if homes else board.data_memory
    return Stack(home.end, home.start)


def _without_overlaps(spans: list[Span]) -> list[Span]:
    """Whole pages, each with the permissions of every span that touches it."""
    paged = [(start // PAGE * PAGE, end + -end % PAGE, permissions) for start, end, permissions in spans]
    merged: list[Span] = []
    for low, high in pairwise(sorted({edge for start, end, _ in paged for edge in (start, end)})):
        allowed = 0
        for start, end, permissions in paged:
            allowed |= permissions if start <= low < end else 0
        if merged and merged[-1][1:] == (low, allowed):
            low = merged.pop()[0]
        if allowed:
            merged.append((low, high, allowed))
    return merged
