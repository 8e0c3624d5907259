"""Remembers how each block went, since loops meet the same few cases again and again.

A case is a block, the state on entry, and a digest of what its events mean for its time. One in which a cache missed is
never reused. The others hold until a cache next takes in a line, and till then do not count as uses of their lines.
"""

import numpy as np

from firmsight.native import Record, Records, helper, record
from firmsight.timing.pipeline.single_issue.state import MIX, STATE

_TABLE_BITS = 15
MOST_CASES = 1 << 14
_MOST_CHARGES = 1 << 19
_CHARGES_OF_AN_OP = 8
NEVER = -1

_CASE = record(
    [
        ("key", "u8"),
        ("digest_after", "u8"),
        ("holds_at", "i8"),  # the caches' count of fills, or NEVER
        ("unsettled", "i8"),  # how often it has been met since the tally was last brought up to date
        ("cycles", "i4"),
        ("last_successor", "u4"),
        ("first_charge", "i4"),
        ("end_charge", "i4"),
    ]
)
_CHARGE = record([("op", "i4"), ("cause", "i2"), ("cycles", "i2")])
MEMO = record(
    [
        ("is_trial", "?"),  # a trial's cycles are not tallied
        ("case_count", "i8"),  # the first is no case: its `after` is where a chunk starts from
        ("charge_count", "i8"),
        ("op", "i8"),  # that is being charged
        ("table", "u4", (1 << _TABLE_BITS,)),
        ("cases", _CASE, (MOST_CASES,)),
        ("after", STATE, (MOST_CASES,)),
        ("charges", _CHARGE, (_MOST_CHARGES,)),
    ]
)
START = np.uint32(0)


@helper
def find(memo: Record, previous: np.uint32, key: np.uint64, fills: int) -> np.uint32:
    """The case with this key, or START if there is none that still holds."""
    place: np.uint32 = memo.cases[previous].last_successor  # nearly always right in a loop
    if not _holds(memo, place, key, fills):
        place = memo.table[slot_of(key)]
        memo.cases[previous].last_successor = place
    return place if _holds(memo, place, key, fills) else START


@helper
def slot_of(key: np.uint64) -> np.uint64:
    return key * MIX >> np.uint64(64 - _TABLE_BITS)


@helper
def _holds(memo: Record, place: np.uint32, key: np.uint64, fills: int) -> bool:
    case = memo.cases[place]
    return bool(case.key == key and case.holds_at == fills and place < memo.case_count)


@helper
def has_room(memo: Record, ops: int) -> bool:
    return bool(memo.case_count < MOST_CASES and memo.charge_count + ops * _CHARGES_OF_AN_OP < _MOST_CHARGES)


@helper
def spend(memo: Record, state: Record, cause: int, cycles: int) -> None:
    if cycles > 0:
        state.ended += cycles
        charge = memo.charges[memo.charge_count]
        charge.op, charge.cause, charge.cycles = memo.op, cause, cycles
        memo.charge_count = min(memo.charge_count + 1, _MOST_CHARGES - 1)


@helper
def settle(memo: Record, tally: Records) -> None:
    """Bring the tally up to date, and forget every case."""
    for case in memo.cases[1 : memo.case_count]:
        for charge in memo.charges[case.first_charge : case.end_charge]:
            tally[charge.op, charge.cause] += charge.cycles * case.unsettled
    memo.case_count, memo.charge_count = 1, 0
