"""The caches, and what addresses tell the scoreboard."""

import numpy as np

from firmsight.boards.board import MOST_MEMORIES, Board
from firmsight.native import Record, helper, record
from firmsight.timing.pipeline.caches import CACHE, configure_cache, is_hit
from firmsight.timing.pipeline.dual_issue.access_signature import (
    EXTRA_BEAT,
    ODD_BANK,
    RECENT_STORES,
    STORE_AGE_SHIFT,
    UNALIGNED,
    StoreWork,
)
from firmsight.timing.pipeline.dual_issue.vocabulary import Access

_SLOW_MEMORY = record([("start", "i8"), ("end", "i8"), ("miss_cycles", "i8")])
MEMORY_SYSTEM = record(
    [
        ("stored_words", "i8", (RECENT_STORES,)),
        ("narrow_store_address", "i8"),
        ("slow_count", "i8"),
        ("slow", _SLOW_MEMORY, (MOST_MEMORIES,)),
        ("instruction_cache", CACHE),
        ("data_cache", CACHE),
    ]
)


def configure(system: Record, board: Board) -> None:
    """Give `system`, which holds zeros, the board's memories and its caches, empty."""
    costs = {view: board.original_of(view).miss_cycles for view in board.memories}
    slow = [(view.start, view.end, cycles) for view, cycles in costs.items() if cycles]
    system["slow_count"] = len(slow)
    system["slow"][: len(slow)] = np.array(slow, _SLOW_MEMORY)
    configure_cache(system["instruction_cache"], board.instruction_cache)
    configure_cache(system["data_cache"], board.data_cache)


@helper
def miss_cost(system: Record, address: int) -> int:
    """Cycles to fill a line from this address, or 0 if it is not cached."""
    for index in range(system.slow_count):
        if system.slow[index].start <= address < system.slow[index].end:
            return int(system.slow[index].miss_cycles)
    return 0


@helper
def misses(cache: Record, address: int, size: int) -> int:
    """Bring these bytes into the cache, and count the lines that were missing. Writes allocate too."""
    count = 0
    for line in range(address >> cache.line_bits, (address + size - 1 >> cache.line_bits) + 1):
        count += not is_hit(cache, line)
    return count


@helper
def fact_of_access(system: Record, op: Record, address: int) -> int:
    is_unaligned: bool = address & op.access_bytes - 1 != 0
    if op.access == Access.LOAD:
        return _store_age(system, address) << STORE_AGE_SHIFT | is_unaligned * UNALIGNED | address >> 2 & ODD_BANK
    if op.access == Access.STORE:
        note_store(system, address)
        return StoreWork.SAME_BANK.value if is_unaligned else _store_work(system, address, op.access_bytes)
    is_split = op.access == Access.STORE_MULTIPLE and op.access_bytes % 8 == 0 and address % 8 != 0
    return EXTRA_BEAT if is_split else 0


@helper
def note_store(system: Record, address: int) -> None:
    for age in range(RECENT_STORES - 1, 0, -1):
        system.stored_words[age] = system.stored_words[age - 1]
    system.stored_words[0] = address | 3


@helper
def _store_age(system: Record, address: int) -> int:
    for age in range(RECENT_STORES):
        if system.stored_words[age] == address | 3:
            return age + 1
    return 0


@helper
def _store_work(system: Record, address: int, size: int) -> int:
    if size == 4:
        return StoreWork.NONE.value
    previous, system.narrow_store_address = system.narrow_store_address, address
    is_adjacent = abs(address - previous) == size
    if is_adjacent and size == 1:
        return StoreWork.NEXT_BYTE.value
    return StoreWork.OTHER_BANK.value if is_adjacent or (address ^ previous) & 4 else StoreWork.SAME_BANK.value
