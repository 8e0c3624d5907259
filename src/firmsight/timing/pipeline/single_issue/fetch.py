"""The fetch unit. It reads a word at a time, and on the M3, M4 and M33 runs up to three words ahead."""

from firmsight.native import Record, helper, rare_helper
from firmsight.timing.pipeline.single_issue.memory_system import fetch_waits
from firmsight.timing.pipeline.single_issue.state import RING

QUEUE_BYTES = 12
FETCH_TO_EXECUTE = 3  # cycles: the address, the data, and decoding


@rare_helper
def fetch(system: Record, state: Record, address: int, earliest: int) -> int:
    """Return the cycle in which the word comes."""
    sent = max(earliest, state.bus_free_at)
    state.bus_free_at = sent + 1 + fetch_waits(system, state, address, sent)
    state.can_ask_at = state.bus_free_at if state.fetches_from_ram else sent + 1
    return int(state.bus_free_at)


@helper
def fetch_next(system: Record, state: Record, earliest: int) -> None:
    state.arrivals[state.next_word >> 2 & RING - 1] = fetch(system, state, state.next_word, earliest)
    state.next_word += 4


@helper
def fetch_target(system: Record, state: Record, earliest: int) -> None:
    if state.fetches_from_ram:  # over that bus, and only there, a branch calls off what was asked for
        state.bus_free_at = min(state.bus_free_at, earliest)
    fetch_next(system, state, earliest)


@helper
def arrival_of(system: Record, state: Record, end: int, earliest: int) -> int:
    """When the bytes below `end` have all come."""
    while state.next_word < end:
        fetch_next(system, state, earliest)
    return int(state.arrivals[end - 1 >> 2 & RING - 1])


@helper
def fill_queue(system: Record, state: Record, head: int, earliest: int, deadline: int) -> None:
    """Fetch ahead, as far as can be asked for before `deadline`."""
    while state.next_word + 4 <= head + QUEUE_BYTES and max(earliest, state.can_ask_at) < deadline:
        fetch_next(system, state, earliest)


@helper
def waits_in_lockstep(system: Record, state: Record, end: int) -> int:
    """For a core with no queue: how long the fetch of the bytes below `end` stops it."""
    waits = 0
    while state.next_word < end:
        waits += fetch_waits(system, state, state.next_word, state.ended + waits)
        state.next_word += 4
    return waits
