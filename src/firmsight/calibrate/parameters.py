"""The parameters of a board that measurements can decide, and the values that each may take.

A core either has caches of its own, or reads the flash through whatever the chip puts before it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from firmsight.boards.board import MOST_CACHE_LINES, REPLACEMENTS, Board, Cache, Flash, Memory
from firmsight.boards.file import LINE_SIZES

_WAITS = (*range(17), 20, 24, 32, 40, 48, 64)
_MISS_CYCLES = (*range(0, 33, 2), 40, 48, 64, 80, 100)
_FLASH_CACHE_SIZES = (0, *(1 << bits for bits in range(6, 16)))
_CORE_CACHE_SIZES = tuple(1 << bits for bits in range(12, 17))
_CORE_INSTRUCTION_WAYS = 2
_CORE_DATA_WAYS = 4

_TRADED_AGAINST_WAITS = ("line_bytes", "prefetch", "cache_line_bytes", "lookup_cycles")
_LONGEST_SHORT_LIST = 6
_LONGEST_STEP = 2  # places along a long list


@dataclass(frozen=True)
class Parameters:
    """The defaults are ideal memory."""

    code_waits: int = 0  # wait states, or the cycles of a miss if the core has its own caches
    data_waits: int = 0
    line_bytes: int = 4
    prefetch: bool = False
    shared_bus: bool = False
    cache_size: int = 0
    cache_ways: int = 4
    cache_line_bytes: int = 0  # 0 for that of the flash
    lookup_cycles: int = 0
    replacement: str = "oldest"
    data_cache_size: int = 0
    restart_cycles: int = 0
    multiply_cycles: int = 1

    @property
    def complexity(self) -> int:
        """How many differ from their defaults."""
        changed = [name for name, value in vars(self).items() if value != getattr(Parameters, name)]
        return len(changed)


def starts(board: Board) -> list[Parameters]:
    """A coarse grid, which owes nothing to any one chip."""
    if board.core.has_own_caches:
        return _grid_for_own_caches()
    return [Parameters(), *_grid_for_flash()]


def _grid_for_own_caches() -> list[Parameters]:
    code_misses = (0, 8, 20, 40)
    data_misses = (0, 12)
    sizes = (4096, 16384)
    return [
        Parameters(code_waits=code, data_waits=data, cache_size=size, data_cache_size=size)
        for code, data, size in product(code_misses, data_misses, sizes)
    ]


def _grid_for_flash() -> list[Parameters]:
    wait_states = (1, 2, 4)
    lines = (4, 8, 16)
    either = (False, True)
    sizes = (0, 1024, 8192)
    return [
        Parameters(code_waits=waits, line_bytes=line, prefetch=prefetch, shared_bus=shared, cache_size=size)
        for waits, line, prefetch, shared, size in product(wait_states, lines, either, either, sizes)
    ]


def neighbours(parameters: Parameters, board: Board) -> Iterator[Parameters]:
    """Those that are one step away. Wait states trade against most else, so they may move along."""
    choices = _choices(board)
    for name, values in choices.items():
        for value in _next_to(getattr(parameters, name), values):
            changed = replace(parameters, **{name: value})
            yield changed
            if name in _TRADED_AGAINST_WAITS:
                for waits in _next_to(parameters.code_waits, choices["code_waits"]):
                    yield replace(changed, code_waits=waits)


def _choices(board: Board) -> dict[str, tuple[Any, ...]]:
    if board.core.has_own_caches:
        return {
            "code_waits": _MISS_CYCLES,
            "data_waits": _MISS_CYCLES,
            "cache_size": _CORE_CACHE_SIZES,
            "data_cache_size": _CORE_CACHE_SIZES,
        }
    return {
        "code_waits": _WAITS,
        "data_waits": _WAITS,
        "line_bytes": LINE_SIZES,
        "prefetch": (False, True),
        "restart_cycles": (0, 1, 2, 3, 4),
        "shared_bus": (False, True),
        "cache_size": _FLASH_CACHE_SIZES,
        "cache_ways": (1, 2, 4, 8, 64),
        "cache_line_bytes": (0, *LINE_SIZES),
        "lookup_cycles": (0, 1, 2),
        "replacement": REPLACEMENTS,
        "data_cache_size": (0, 64, 128, 256, 1024, 4096),
        "multiply_cycles": board.core.multiply_cycles_options,
    }


def _next_to(value: Any, values: tuple[Any, ...]) -> list[Any]:
    """All the others of a short list. Of a long one, the first and those that are near."""
    near = values
    if len(values) > _LONGEST_SHORT_LIST:
        place = values.index(value)
        first = max(place - _LONGEST_STEP, 1)
        near = (values[0], *values[first : place + _LONGEST_STEP + 1])
    return [each for each in near if each != value]


def board_with(parameters: Parameters, board: Board) -> Board:
    board = replace(board, memories=_memories(parameters, board), multiply_cycles=parameters.multiply_cycles)
    if board.core.has_own_caches:
        return replace(
            board,
            instruction_cache=Cache(parameters.cache_size, _CORE_INSTRUCTION_WAYS),
            data_cache=Cache(parameters.data_cache_size, _CORE_DATA_WAYS),
        )
    is_ideal = not (parameters.code_waits or parameters.shared_bus)
    if is_ideal:
        return replace(board, flash=None, instruction_cache=None, data_cache=None)
    flash = Flash(
        line_bytes=parameters.line_bytes,
        prefetch=parameters.prefetch,
        shared_bus=parameters.shared_bus,
        restart_cycles=parameters.restart_cycles if parameters.prefetch else 0,
    )
    instruction_cache = _flash_cache(parameters, parameters.cache_size)
    data_cache = None
    if not parameters.shared_bus:
        data_cache = _flash_cache(parameters, parameters.data_cache_size)
    return replace(board, flash=flash, instruction_cache=instruction_cache, data_cache=data_cache)


def _memories(parameters: Parameters, board: Board) -> tuple[Memory, ...]:
    waits = {
        board.original_of(board.data_memory).name: parameters.data_waits,
        board.original_of(board.code_memory).name: parameters.code_waits,  # which holds if the two are one
    }
    memories = []
    for memory in board.memories:
        if memory.name not in waits:
            memories.append(memory)
        elif board.core.has_own_caches:
            memories.append(replace(memory, miss_cycles=waits[memory.name]))
        else:
            memories.append(replace(memory, wait_states=waits[memory.name]))
    return tuple(memories)


def _flash_cache(parameters: Parameters, size: int) -> Cache | None:
    if not size:
        return None
    line_bytes = parameters.cache_line_bytes or parameters.line_bytes
    size = min(size, line_bytes * MOST_CACHE_LINES)
    return Cache(
        size=size,
        ways=min(parameters.cache_ways, size // line_bytes),
        line_bytes=line_bytes,
        lookup_cycles=parameters.lookup_cycles,
        replacement=parameters.replacement,
    )
