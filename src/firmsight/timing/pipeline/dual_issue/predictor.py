"""The branch predictor: a target cache with a two-bit counter in each entry.

Arm does not document the real one, so this is a guess throughout.
"""

from firmsight.native import Record, helper, record
from firmsight.timing.pipeline.dual_issue.access_signature import Arrival
from firmsight.timing.pipeline.dual_issue.cortex_m7 import PREDICTOR_ENTRIES

_WEAKLY_TAKEN, _STRONGLY_TAKEN = 2, 3

BRANCH = record(
    [
        ("next_address", "i8"),
        ("is_conditional", "?"),
        ("is_direct", "?"),
        ("is_backward", "?"),
        ("counter", "i1"),
        ("target", "i8"),
        ("evicted_at", "i8"),  # entries are replaced in turn, so it stays until this many have been made
    ]
)
PREDICTOR = record([("entries_made", "i8")])


@helper
def follow(predictor: Record, branch: Record, destination: int) -> Arrival:
    """Learn that `branch` led to `destination`, and say whether that was foreseen."""
    taken = destination != branch.next_address
    if predictor.entries_made >= branch.evicted_at:
        return _follow_unknown(predictor, branch, destination, taken)
    wrong_way = taken != (branch.counter >= _WEAKLY_TAKEN)
    wrong_target = taken and destination != branch.target
    if taken:
        branch.counter = min(branch.counter + 1, _STRONGLY_TAKEN)
        branch.target = destination
    else:
        branch.counter = max(branch.counter - 1, 0)
    if wrong_way:
        return Arrival.MISPREDICTED_CONDITION
    return Arrival.MISPREDICTED if wrong_target else Arrival.FORESEEN


@helper
def _follow_unknown(predictor: Record, branch: Record, destination: int, taken: bool) -> Arrival:
    if taken:
        predictor.entries_made += 1
        branch.evicted_at = predictor.entries_made + PREDICTOR_ENTRIES
        branch.counter, branch.target = _WEAKLY_TAKEN, destination
    if branch.is_conditional and taken != branch.is_backward:  # backward branches are guessed taken
        return Arrival.MISPREDICTED_CONDITION
    if not taken:
        return Arrival.FORESEEN
    return Arrival.UNKNOWN_TARGET if branch.is_direct else Arrival.MISPREDICTED
