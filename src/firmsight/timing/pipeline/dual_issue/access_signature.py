"""What the scoreboard must know of one execution, beyond the instructions themselves.

Facts are small numbers, so that those of a whole stretch of code fit in one key.
"""

from enum import IntEnum, auto

FACT_BITS = 4
FACT_MASK = (1 << FACT_BITS) - 1
ACCESSES_PER_STRETCH = 14  # with the Arrival, 60 bits


class Arrival(IntEnum):
    """How the fetch unit got to this code."""

    FORESEEN = 0
    UNKNOWN_TARGET = auto()
    MISPREDICTED = auto()
    MISPREDICTED_CONDITION = auto()


# A load's fact: two flags, and which of the latest stores wrote its word (1 is the last; 0 is none).
ODD_BANK, UNALIGNED, STORE_AGE_SHIFT = 1, 2, 2
RECENT_STORES = 3


class StoreWork(IntEnum):
    """A store's fact: what it leaves the store buffer to do."""

    NONE = 0
    SAME_BANK = auto()
    OTHER_BANK = auto()
    NEXT_BYTE = auto()


# The fact of a store multiple: an even count that is not aligned to the 64-bit bus takes one more beat.
EXTRA_BEAT = 1
