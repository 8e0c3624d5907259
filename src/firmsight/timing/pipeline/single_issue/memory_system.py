"""The memories of a single-issue core, and the buffers and caches before its flash.

An access sends its address in one cycle. With no waits, its data come in the next.
"""

import numpy as np

from firmsight.boards.board import MOST_MEMORIES, Board
from firmsight.native import Record, helper, record
from firmsight.timing.pipeline.caches import CACHE, configure_cache, is_hit

_NO_LINE = -2
SYSTEM_BUS = 0x2000_0000  # from here on, addresses are on another bus, over which a fetch takes a cycle longer

_PORT = record([("last_line", "i8"), ("lookup_cycles", "i8"), ("buffered_line", "i8"), ("cache", CACHE)])
_SLOW_MEMORY = record([("start", "i8"), ("end", "i8"), ("wait_states", "i8")])
MEMORY_SYSTEM = record(
    [
        ("flash_start", "i8"),
        ("flash_end", "i8"),
        ("wait_states", "i8"),
        ("line_bits", "i8"),
        ("restart_cycles", "i8"),
        ("prefetches", "?"),
        ("shares_bus", "?"),
        ("slow_fetch_start", "i8"),
        ("fetches_from_ram", "?"),  # over the system bus, which data then have to share
        ("bus_free_at", "i8"),  # when the next fetch can send its address
        ("flash_free_at", "i8"),
        ("prefetched_line", "i8"),
        ("prefetched_at", "i8"),
        ("slow_count", "i8"),
        ("slow", _SLOW_MEMORY, (MOST_MEMORIES,)),
        ("code_port", _PORT),
        ("data_port", _PORT),
    ]
)


def configure(system: Record, board: Board, has_system_bus: bool) -> None:
    """Give `system`, which holds zeros, the board's memories and its caches, empty."""
    flash = board.code_memory if board.flash else None
    slow = [(each.start, each.end, each.wait_states) for each in board.memories if each.wait_states and each != flash]
    system["slow_count"] = len(slow)
    system["slow"][: len(slow)] = np.array(slow, _SLOW_MEMORY)
    system["slow_fetch_start"] = SYSTEM_BUS if has_system_bus and not board.any_address else 1 << 32
    if flash and board.flash:
        system["flash_start"], system["flash_end"], system["wait_states"] = flash.start, flash.end, flash.wait_states
        system["line_bits"], system["shares_bus"] = board.flash.line_bytes.bit_length() - 1, board.flash.shared_bus
        system["restart_cycles"] = board.flash.restart_cycles
        system["prefetches"], system["prefetched_line"] = board.flash.prefetch and flash.wait_states, _NO_LINE
    for port, cache in ((system["code_port"], board.instruction_cache), (system["data_port"], board.data_cache)):
        port["last_line"] = port["buffered_line"] = _NO_LINE
        port["lookup_cycles"] = cache.lookup_cycles if cache else 0
        configure_cache(port["cache"], cache)


@helper
def fetch_waits(system: Record, address: int, sent: int) -> int:
    system.fetches_from_ram = address >= system.slow_fetch_start
    if system.flash_start <= address < system.flash_end:
        return _flash_waits(system, system.code_port, address, sent, True)
    return _wait_states(system, address) + int(system.fetches_from_ram)


@helper
def data_waits(system: Record, address: int, wanted: int) -> int:
    """`wanted` is when the core would send the address."""
    is_flash = system.flash_start <= address < system.flash_end
    if not (system.shares_bus if is_flash else system.fetches_from_ram and address >= SYSTEM_BUS):
        return (
            _flash_waits(system, system.data_port, address, wanted, False)
            if is_flash
            else _wait_states(system, address)
        )
    sent = max(wanted, system.bus_free_at)
    waits = _flash_waits(system, system.code_port, address, sent, False) if is_flash else _wait_states(system, address)
    system.bus_free_at = sent + 1 + waits
    return int(sent - wanted + waits)


@helper
def _wait_states(system: Record, address: int) -> int:
    for index in range(system.slow_count):
        if system.slow[index].start <= address < system.slow[index].end:
            return int(system.slow[index].wait_states)
    return 0


@helper
def _flash_waits(system: Record, port: Record, address: int, sent: int, is_fetch: bool) -> int:
    lookup = 0
    if port.cache.sets:
        line, last_line = address >> port.cache.line_bits, port.last_line
        if line == last_line:
            return 0
        port.last_line = line
        lookup = 0 if line == last_line + 1 else port.lookup_cycles
        if is_hit(port.cache, line):
            return lookup
    line = address >> system.line_bits
    if line == port.buffered_line:
        return lookup
    port.buffered_line = line
    return _line_ready(system, line, sent + 1 + lookup, is_fetch) - sent - 1


@helper
def _line_ready(system: Record, line: int, asked: int, is_fetch: bool) -> int:
    is_prefetched = is_fetch and line == system.prefetched_line
    ready = max(asked, system.prefetched_at) if is_prefetched else _read_line(system, asked)
    if is_fetch and system.prefetches:
        pause = system.restart_cycles if system.flash_free_at < asked else 0
        system.prefetched_line, system.prefetched_at = line + 1, _read_line(system, asked + 1 + pause)
    return int(ready)


@helper
def _read_line(system: Record, asked: int) -> int:
    """The flash reads one line at a time."""
    system.flash_free_at = max(asked, system.flash_free_at) + system.wait_states + 1
    return int(system.flash_free_at - 1)
