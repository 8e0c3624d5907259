"""A set-associative cache, which knows only which lines it holds."""

from firmsight.boards.board import MOST_CACHE_LINES, Cache
from firmsight.native import Record, helper, record

CACHE = record(
    [
        ("sets", "i8"),  # 0 if there is no cache
        ("ways", "i8"),
        ("line_bits", "i8"),
        ("fills", "i8"),
        ("random", "i8"),
        ("drops_oldest", "?"),
        ("lines", "i4", (MOST_CACHE_LINES,)),
    ]
)
_EMPTY = -1


def configure_cache(state: Record, cache: Cache | None) -> None:
    if cache:
        state["sets"], state["ways"] = cache.size // cache.line_bytes // cache.ways, cache.ways
        state["line_bits"], state["drops_oldest"] = cache.line_bytes.bit_length() - 1, cache.replacement == "oldest"
        state["lines"] = _EMPTY


@helper
def is_hit(cache: Record, line: int) -> bool:
    """Whether the cache held this line. Afterwards it does."""
    first = (line & cache.sets - 1) * cache.ways
    last = first + cache.ways - 1
    place = first
    while place < last and cache.lines[place] != line and cache.lines[place] != _EMPTY:
        place += 1
    was_there: bool = cache.lines[place] == line
    if cache.drops_oldest:  # a set is kept in order of use
        while place > first:
            cache.lines[place] = cache.lines[place - 1]
            place -= 1
    elif not was_there and cache.lines[place] != _EMPTY:
        cache.random = cache.random * 1103515245 + 12345 & 0x7FFF_FFFF
        place = first + (cache.random >> 16 & cache.ways - 1)
    cache.lines[place] = line
    cache.fills += not was_there
    return was_there
