"""The parameters of a board that measurements can decide, and the values that each may take."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from firmsight.boards.board import MOST_CACHE_LINES, REPLACEMENTS, Board, Cache, Flash
from firmsight.boards.cores import Architecture
from firmsight.boards.file import LINE_SIZES

_WAITS = (*range(17), 20, 24, 32, 40, 48, 64)
_MISS_CYCLES = (*range(0, 33, 2), 40, 48, 64, 80, 100)
_CACHE_SIZES = (0, *(1 << bits for bits in range(6, 16)))
_M7_CACHE_SIZES = tuple(1 << bits for bits in range(12, 17))


@dataclass(frozen=True)
class Parameters:
    """The defaults are ideal memory."""

    code_waits: int = 0  # wait states, or on the M7 the cycles of a miss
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
        return sum(value != getattr(Parameters, name) for name, value in vars(self).items())


def starts(board: Board) -> list[Parameters]:
    """A coarse grid, which owes nothing to any one chip."""
    if board.core.has_own_caches:
        grid = product((0, 8, 20, 40), (0, 12), (4096, 16384))
        return [Parameters(code, data, cache_size=size, data_cache_size=size) for code, data, size in grid]
    flashes = product((1, 2, 4), (4, 8, 16), (False, True), (False, True), (0, 1024, 8192))
    grid_points = (
        Parameters(code_waits=waits, line_bytes=line, prefetch=ahead, shared_bus=shared, cache_size=size)
        for waits, line, ahead, shared, size in flashes
    )
    return [Parameters(), *grid_points]


def neighbours(parameters: Parameters, board: Board) -> Iterator[Parameters]:
    """Those that are one step away. Wait states trade against most else, so they may move along."""
    choices = _choices(board)
    for name, values in choices.items():
        for value in _next_to(getattr(parameters, name), values):
            changed = replace(parameters, **{name: value})  # type: ignore[arg-type]
            yield changed
            if name in ("line_bytes", "prefetch", "cache_line_bytes", "lookup_cycles"):
                for waits in _next_to(parameters.code_waits, choices["code_waits"]):
                    yield replace(changed, code_waits=waits)  # type: ignore[arg-type]


def board_with(parameters: Parameters, board: Board) -> Board:
    field = "miss_cycles" if board.core.has_own_caches else "wait_states"
    waits = {
        board.original_of(board.data_memory).name: parameters.data_waits,
        board.original_of(board.code_memory).name: parameters.code_waits,
    }
    memories = tuple(
        replace(each, **{field: waits[each.name]}) if each.name in waits else each  # type: ignore[arg-type]
        for each in board.memories
    )
    board = replace(board, memories=memories, multiply_cycles=parameters.multiply_cycles)
    if board.core.has_own_caches:
        code_cache, data_cache = Cache(parameters.cache_size, ways=2), Cache(parameters.data_cache_size, ways=4)
        return replace(board, instruction_cache=code_cache, data_cache=data_cache)
    is_ideal = not (parameters.code_waits or parameters.shared_bus)
    restart_cycles = parameters.restart_cycles * parameters.prefetch
    flash = Flash(parameters.line_bytes, parameters.prefetch, parameters.shared_bus, restart_cycles)
    return replace(
        board,
        flash=None if is_ideal else flash,
        instruction_cache=None if is_ideal else _cache(parameters, parameters.cache_size),
        data_cache=None if is_ideal or parameters.shared_bus else _cache(parameters, parameters.data_cache_size),
    )


def _cache(parameters: Parameters, size: int) -> Cache | None:
    line_bytes = parameters.cache_line_bytes or parameters.line_bytes
    size = min(size, line_bytes * MOST_CACHE_LINES)
    ways = min(parameters.cache_ways, size // line_bytes)
    return Cache(size, ways, line_bytes, parameters.lookup_cycles, parameters.replacement) if size else None


def _choices(board: Board) -> dict[str, tuple[object, ...]]:
    if board.core.has_own_caches:
        sizes = dict.fromkeys(("cache_size", "data_cache_size"), _M7_CACHE_SIZES)
        return {"code_waits": _MISS_CYCLES, "data_waits": _MISS_CYCLES, **sizes}
    return {
        "code_waits": _WAITS,
        "data_waits": _WAITS,
        "line_bytes": LINE_SIZES,
        "prefetch": (False, True),
        "restart_cycles": (0, 1, 2, 3, 4),
        "shared_bus": (False, True),
        "cache_size": _CACHE_SIZES,
        "cache_ways": (1, 2, 4, 8, 64),
        "cache_line_bytes": (0, *LINE_SIZES),
        "lookup_cycles": (0, 1, 2),
        "replacement": REPLACEMENTS,
        "data_cache_size": (0, 64, 128, 256, 1024, 4096),
        "multiply_cycles": (1, 32) if board.core.architecture is Architecture.V6_M else (1,),
    }


def _next_to(value: object, values: tuple[object, ...]) -> list[object]:
    """All the others of a short list. Of a long one, the first and those within two places."""
    at = values.index(value)
    near = values if len(values) <= 6 else (values[0], *values[max(at - 2, 0) : at + 3])
    return [each for each in dict.fromkeys(near) if each != value]
