"""The fetch unit. It reads a word at a time, and on the M3, M4 and M33 runs up to three words ahead."""

from firmsight.native import Record, helper, record
from firmsight.timing.pipeline.single_issue.memory_system import MEMORY_SYSTEM, fetch_waits

QUEUE_BYTES = 12
FETCH_TO_EXECUTE = 3  # cycles: the address, the data, and decoding

_RING = 8
FETCH_UNIT = record(
    [
        ("next_word", "i8"),
        ("can_ask_at", "i8"),  # it may put an address on the bus while the fetch before is still waiting
        ("arrivals", "i8", (_RING,)),  # the cycle in which each of the latest words came
        ("memory", MEMORY_SYSTEM),
    ]
)


@helper
def fetch(unit: Record, address: int, earliest: int) -> int:
    """Return the cycle in which the word comes."""
    memory = unit.memory
    sent = max(earliest, memory.bus_free_at)
    memory.bus_free_at = sent + 1 + fetch_waits(memory, address, sent)
    unit.can_ask_at = memory.bus_free_at if memory.fetches_from_ram else sent + 1
    return int(memory.bus_free_at)


@helper
def fetch_next(unit: Record, earliest: int) -> None:
    unit.arrivals[unit.next_word >> 2 & _RING - 1] = fetch(unit, unit.next_word, earliest)
    unit.next_word += 4


@helper
def fetch_target(unit: Record, earliest: int) -> None:
    if unit.memory.fetches_from_ram:  # over that bus, and only there, a branch calls off what was asked for
        unit.memory.bus_free_at = min(unit.memory.bus_free_at, earliest)
    fetch_next(unit, earliest)


@helper
def arrival_of(unit: Record, end: int, earliest: int) -> int:
    """When the bytes below `end` have all come."""
    while unit.next_word < end:
        fetch_next(unit, earliest)
    return int(unit.arrivals[end - 1 >> 2 & _RING - 1])


@helper
def fill_queue(unit: Record, head: int, earliest: int, deadline: int) -> None:
    """Fetch ahead, as far as can be asked for before `deadline`."""
    while unit.next_word + 4 <= head + QUEUE_BYTES and max(earliest, unit.can_ask_at) < deadline:
        fetch_next(unit, earliest)


@helper
def waits_in_lockstep(unit: Record, end: int, now: int) -> int:
    """For a core with no queue: how long the fetch of the bytes below `end` stops it."""
    waits = 0
    while unit.next_word < end:
        waits += fetch_waits(unit.memory, unit.next_word, now + waits)
        unit.next_word += 4
    return waits
