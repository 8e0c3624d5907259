"""What the scoreboard must know of one access, beyond the instruction itself: its signature.

A signature is a few bits, so that those of a whole segment of code fit in one number. The lowest bits of that number
hold the BranchOutcome that led to the segment, and the signatures follow in order.
"""

from enum import IntEnum, auto

from firmsight.native import Record, helper, record
from firmsight.timing.pipeline.dual_issue.vocabulary import Access
from firmsight.timing.pipeline.effects import DOUBLEWORD_BYTES, WORD_BYTES

SIGNATURE_BITS = 4
SIGNATURE_MASK = (1 << SIGNATURE_BITS) - 1
ACCESSES_PER_SEGMENT = 14  # with the BranchOutcome, 60 bits

# A load's signature: two flags, and which of the latest stores wrote its word (1 is the last; 0 is none).
ODD_BANK = 0b01
UNALIGNED = 0b10
STORE_AGE_SHIFT = 2
RECENT_STORES = 3


class StoreWork(IntEnum):
    """A store's signature: what it leaves the store buffer to do."""

    NONE = 0
    SAME_BANK = auto()
    OTHER_BANK = auto()
    NEXT_BYTE = auto()


# The signature of a store multiple: an even count that is not aligned to the 64-bit bus takes one more beat.
EXTRA_BEAT = 1

STORE_HISTORY = record(
    [
        ("words", "i8", (RECENT_STORES,)),  # the latest first, each by its last byte, so that 0 is none
        ("narrow_address", "i8"),  # of the latest aligned store of a byte or a halfword
    ]
)
_NO_ADDRESS = -1


@helper
def access_signature(stores: Record, op: Record, address: int) -> int:
    """A store also enters the history."""
    if op.access == Access.LOAD:
        return _load_signature(stores, address, op.access_bytes)
    if op.access == Access.STORE:
        _note_store(stores, address)
        return _store_signature(stores, address, op.access_bytes)
    if op.access == Access.STORE_MULTIPLE:
        is_even_count = op.access_bytes % DOUBLEWORD_BYTES == 0
        if is_even_count and address % DOUBLEWORD_BYTES != 0:
            return EXTRA_BEAT
    return 0


@helper
def note_skipped_store(stores: Record) -> None:
    """The scoreboard counts a store that fails its condition among the latest all the same."""
    _note_store(stores, _NO_ADDRESS)


@helper
def _load_signature(stores: Record, address: int, size: int) -> int:
    signature = _store_age(stores, address) << STORE_AGE_SHIFT
    if _is_unaligned(address, size):
        signature |= UNALIGNED
    if _bank(address):
        signature |= ODD_BANK
    return signature


@helper
def _store_signature(stores: Record, address: int, size: int) -> int:
    if _is_unaligned(address, size):
        return StoreWork.SAME_BANK.value
    if size == WORD_BYTES:
        return StoreWork.NONE.value
    previous = stores.narrow_address
    stores.narrow_address = address
    is_adjacent = abs(address - previous) == size
    if is_adjacent and size == 1:
        return StoreWork.NEXT_BYTE.value
    if is_adjacent or _bank(address) != _bank(previous):
        return StoreWork.OTHER_BANK.value
    return StoreWork.SAME_BANK.value


@helper
def _note_store(stores: Record, address: int) -> None:
    for age in range(RECENT_STORES - 1, 0, -1):
        stores.words[age] = stores.words[age - 1]
    stores.words[0] = _last_byte_of_word(address)


@helper
def _store_age(stores: Record, address: int) -> int:
    for age in range(RECENT_STORES):
        if stores.words[age] == _last_byte_of_word(address):
            return age + 1
    return 0


@helper
def _last_byte_of_word(address: int) -> int:
    return address | (WORD_BYTES - 1)


@helper
def _is_unaligned(address: int, size: int) -> bool:
    return (address & (size - 1)) != 0


@helper
def _bank(address: int) -> int:
    """Even words are in one 32-bit bank, and odd words in the other."""
    return (address >> 2) & 1
