"""Remembers how the scoreboard issued each stretch of code, since loops meet the same few cases again and again.

A case is a stretch, its facts and the scoreboard's state on entry. Meeting one only counts it;
`settle` issues it once more, later, to share out the cycles of all those times.
"""

from typing import TypeAlias

import numpy as np

from firmsight.native import Record, Records, helper, rare_helper, record
from firmsight.timing.pipeline.dual_issue.scoreboard import SCOREBOARD, issue_stretch

Place: TypeAlias = np.uint32  # of a case; unsigned, so that indexing needs no check for a minus sign

_CASE_BITS = 15
_MIX = np.uint64(0x9E37_79B9_7F4A_7C15)
_STATE_WORDS = SCOREBOARD.itemsize // 8

_CASE = record(
    [
        ("first_op", "i4"),
        ("end_op", "i4"),
        ("facts", "i8"),
        ("digest_before", "u8"),  # a 64-bit hash stands for a state
        ("digest_after", "u8"),
        ("cycles", "i4"),
        ("last_successor", "u4"),
        ("unsettled", "i8"),
    ]
)
# One more than the hash can pick: the last is a spare, whose `after` is where a run starts from.
SPARE = 1 << _CASE_BITS
START: Place = np.uint32(SPARE)
MEMO = record(
    [
        ("is_trial", "?"),  # a trial's cycles are not tallied
        ("scratch", SCOREBOARD, (1,)),
        ("cases", _CASE, (SPARE + 1,)),
        ("before", SCOREBOARD, (SPARE + 1,)),
        ("after", SCOREBOARD, (SPARE + 1,)),
    ]
)


@helper
def issue(memo: Record, previous: Place, ops: Records, first_op: int, end_op: int, facts: int, tally: Records) -> Place:
    """Issue a stretch straight after the case `previous`, and return the case that this makes."""
    earlier = memo.cases[previous]
    place: Place = earlier.last_successor  # nearly always right in a loop, and quicker than hashing
    if not _is_case(memo.cases[place], earlier.digest_after, end_op, facts):
        place = _find_or_add(memo, previous, ops, first_op, end_op, facts, tally)
    memo.cases[place].unsettled += not memo.is_trial
    return place


@helper
def _is_case(case: Record, digest: np.uint64, end_op: int, facts: int) -> bool:
    return bool(case.end_op == end_op and case.facts == facts and case.digest_before == digest)


@rare_helper
def _find_or_add(
    memo: Record, previous: Place, ops: Records, first_op: int, end_op: int, facts: int, tally: Records
) -> Place:
    digest = memo.cases[previous].digest_after
    place = np.uint32((digest + np.uint64(first_op) + np.uint64(facts) * _MIX) * _MIX >> np.uint64(64 - _CASE_BITS))
    memo.cases[previous].last_successor = place
    case = memo.cases[place]
    if not _is_case(case, digest, end_op, facts):
        _settle_case(memo, case, memo.before[place], ops, tally)
        memo.before[place] = memo.after[previous]
        memo.after[place] = memo.before[place]
        case.first_op, case.end_op, case.facts, case.digest_before = first_op, end_op, facts, digest
        case.cycles = issue_stretch(memo.after[place], ops[first_op:end_op], facts, tally[first_op:end_op], 0)
        case.digest_after = _digest(memo.after[place : place + np.uint32(1)])
    return place


@helper
def keep(memo: Record, place: Place) -> None:
    """Copy the state after a case to the spare, where no new case can take its place."""
    memo.after[SPARE] = memo.after[place]
    memo.cases[SPARE].digest_after = memo.cases[place].digest_after


@helper
def settle(memo: Record, ops: Records, tally: Records) -> None:
    for place in range(SPARE):
        _settle_case(memo, memo.cases[place], memo.before[place], ops, tally)


@helper
def _settle_case(memo: Record, case: Record, before: Record, ops: Records, tally: Records) -> None:
    if case.unsettled:
        memo.scratch[0] = before
        first, end = case.first_op, case.end_op
        issue_stretch(memo.scratch[0], ops[first:end], case.facts, tally[first:end], case.unsettled)
        case.unsettled = 0


@helper
def _digest(state: Records) -> np.uint64:
    words = state.view(np.uint64)
    digest = np.uint64(0)
    for index in range(_STATE_WORDS):
        digest = (digest ^ words[index]) * _MIX
        digest ^= digest >> np.uint64(29)
    return digest
