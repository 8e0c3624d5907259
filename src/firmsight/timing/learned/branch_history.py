"""What the path so far says about the branch that leads to each block, as one small number.

It is what any branch predictor goes by: where the branch went before, whether a table of taken branches would still
hold it, and whether a two-bit counter there would be surprised. Tables of several sizes are tried, and the network
finds out which of them matters.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import Flow
from firmsight.native import Record, Records, compiled, helper, record, with_room

NO_BRANCH = 0
_DEPTH = 4  # of the branch's earlier runs
_NEVER_RAN, _SAME_WAY, _OTHER_WAY = range(3)
_ANSWERS = 3**_DEPTH
_TABLE_SIZES = (32, 64, 128)  # each table replaces its oldest entry
_TABLES = len(_TABLE_SIZES)
_TABLES_UNKNOWN = 1 << _TABLES  # the bits below say which of them hold the branch
_WITHOUT_SURPRISES = _ANSWERS * (_TABLES_UNKNOWN + 1)  # the arrivals at which no counter is surprised
_WEAKLY_TAKEN, _STRONGLY_TAKEN = 2, 3

_BLOCK = record(
    [
        ("address", "i8"),
        ("end", "i8"),
        ("branches", "?"),
        ("evicted_at", "i8", (_TABLES,)),  # it stays until the table has made this many entries
        ("counters", "i1", (_TABLES,)),
        ("target", "i4"),  # the block that it led to when it was last taken
        ("went_to", "i4", (_DEPTH,)),  # the latest first
        ("went_at", "i8", (_DEPTH,)),  # 0 for never
    ]
)
_STATE = record([("time", "i8"), ("last", "i8"), ("entries_made", "i8", (_TABLES,))])


def _feature_table() -> NDArray[np.float32]:
    surprised, held, answers = np.indices((1 << _TABLES, _TABLES_UNKNOWN + 1, _ANSWERS)).reshape(3, -1)
    digits = answers[:, None] // 3 ** np.arange(_DEPTH) % 3
    bits = (each[:, None] >> np.arange(count) & 1 for each, count in ((held, _TABLES + 1), (surprised, _TABLES)))
    table = np.hstack([digits == _SAME_WAY, digits == _OTHER_WAY, *bits])
    return np.pad(table, ((1, 0), (0, 0))).astype(np.float32)


FEATURES = _feature_table()  # a row for each arrival, as a network takes it. Older ones take its first columns.


class BranchHistory:
    def __init__(self) -> None:
        self._state = np.zeros(1, _STATE)
        self._blocks = np.zeros(0, _BLOCK)
        self._known = 0

    def along(self, table: Sequence[Block], path: NDArray[np.int32]) -> NDArray[np.int16]:
        """For the next part of one long run."""
        return self._follow(table, path, np.zeros(len(path), np.bool_), is_run=True)

    def within(self, table: Sequence[Block], path: NDArray[np.int32], is_first: NDArray[np.bool_]) -> NDArray[np.int16]:
        """For passages laid end to end. Nothing is known of what ran before each."""
        return self._follow(table, path, is_first, is_run=False)

    def _follow(
        self, table: Sequence[Block], path: NDArray[np.int32], is_first: NDArray[np.bool_], is_run: bool
    ) -> NDArray[np.int16]:
        new = table[self._known :]
        self._blocks = with_room(self._blocks, len(table))
        rows = self._blocks[self._known : len(table)]
        self._known = len(table)
        rows["address"], rows["end"] = [each.address for each in new], [each.end for each in new]
        rows["branches"] = [each.last.flow is not Flow.NEXT for each in new]
        arrivals = np.full(len(path), NO_BRANCH, np.int16)
        _follow(self._state, self._blocks, path, is_first, is_run, arrivals)
        return arrivals


def with_surprises(older: NDArray[np.int16], table: Sequence[Block], path: NDArray[np.int32]) -> NDArray[np.int16]:
    """Arrivals that were stored before there were counters. Those are worked out from what was kept of the run."""
    surprises = (BranchHistory().along(table, path) - 1).clip(min=0) // _WITHOUT_SURPRISES
    held = (older - 1).clip(min=0) // _ANSWERS
    return np.asarray(older + (surprises & held) * _WITHOUT_SURPRISES, np.int16)


@compiled
def _follow(
    states: Records, blocks: Records, path: Records, is_first: Records, is_run: bool, arrivals: Records
) -> None:
    state, visible_from = states[0], 1
    for place in range(len(path)):
        here, branch = path[place], blocks[state.last]
        if is_first[place]:
            visible_from = state.time + 1
        elif state.time and branch.branches:
            is_taken = blocks[here].address != branch.end
            tables = _look_up(state, branch, here, is_taken) if is_run else _TABLES_UNKNOWN * _ANSWERS
            arrivals[place] = 1 + _answers(branch, here, state.time, visible_from) + tables
        state.time, state.last = state.time + 1, here


@helper
def _answers(branch: Record, here: int, time: int, visible_from: int) -> int:
    """Whether each earlier run of the branch led here too, as digits in base 3. It then notes this run."""
    answers = 0
    for run in range(_DEPTH - 1, -1, -1):
        way = _SAME_WAY if branch.went_to[run] == here else _OTHER_WAY
        answers = 3 * answers + (way if branch.went_at[run] >= visible_from else _NEVER_RAN)
        branch.went_to[run] = branch.went_to[run - 1] if run else here
        branch.went_at[run] = branch.went_at[run - 1] if run else time
    return answers


@helper
def _look_up(state: Record, branch: Record, here: int, is_taken: bool) -> int:
    """The tables' part of an arrival. If the branch is taken now, it then enters those that lack it."""
    held = surprised = 0
    for table, size in enumerate(_TABLE_SIZES):
        counter = branch.counters[table]
        if state.entries_made[table] < branch.evicted_at[table]:
            held |= 1 << table
            surprised |= (is_taken != (counter >= _WEAKLY_TAKEN) or (is_taken and here != branch.target)) << table
            branch.counters[table] = min(counter + 1, _STRONGLY_TAKEN) if is_taken else max(counter - 1, 0)
        elif is_taken:
            state.entries_made[table] += 1
            branch.evicted_at[table], branch.counters[table] = state.entries_made[table] + size, _WEAKLY_TAKEN
    if is_taken:
        branch.target = here
    return int(held * _ANSWERS + surprised * _WITHOUT_SURPRISES)
