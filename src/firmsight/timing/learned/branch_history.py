"""What the path so far says about the branch that leads to each block, as one small number: its outcome.

It is what any branch predictor goes by: where the branch went before, whether a table of taken branches would still
hold it, and whether a two-bit counter there would be surprised. Tables of several sizes are tried, and the network
finds out which of them matters.

Datasets store outcomes, so their encoding is fixed. After NO_BRANCH they count in mixed radix, the lowest digit first:

    repeats    a digit in base 3 for each of the branch's latest runs
    held       a bit for each table that holds the branch, or _TABLES_UNKNOWN
    surprised  a bit for each table that holds it and mispredicts it
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instructions.instruction import Block
from firmsight.firmware.instructions.isa import Flow
from firmsight.native import Record, Records, compiled, helper, record, with_room

NO_BRANCH = 0
_FIRST_OUTCOME = 1

_DEPTH = 4  # of the branch's earlier runs
_NEVER_RAN = 0
_SAME_WAY = 1
_OTHER_WAY = 2
_WAYS = 3

_TABLE_SIZES = (32, 64, 128)  # each table replaces its oldest entry
_TABLES = len(_TABLE_SIZES)
_TABLES_UNKNOWN = 1 << _TABLES
_WEAKLY_TAKEN = 2
_STRONGLY_TAKEN = 3

# How many values each digit has, and what one of `held` and of `surprised` is worth.
_REPEATS_VALUES = _WAYS**_DEPTH
_HELD_VALUES = _TABLES_UNKNOWN + 1
_SURPRISED_VALUES = 1 << _TABLES
_HELD_UNIT = _REPEATS_VALUES
_SURPRISED_UNIT = _HELD_UNIT * _HELD_VALUES

_BLOCK = record(
    [
        ("address", "i8"),
        ("end", "i8"),
        ("ends_in_branch", "?"),
        ("evicted_at", "i8", (_TABLES,)),  # it stays until the table has made this many entries
        ("counters", "i1", (_TABLES,)),
        ("target", "i4"),  # the block that it led to when it was last taken
        ("went_to", "i4", (_DEPTH,)),  # the latest first
        ("went_at", "i8", (_DEPTH,)),  # 0 for never
    ]
)
_STATE = record([("time", "i8"), ("last_block", "i8"), ("entries_made", "i8", (_TABLES,))])


def _feature_table() -> NDArray[np.float32]:
    surprised, held, repeats = np.indices((_SURPRISED_VALUES, _HELD_VALUES, _REPEATS_VALUES)).reshape(3, -1)
    ways = (repeats[:, None] // _WAYS ** np.arange(_DEPTH)) % _WAYS
    held_bits = (held[:, None] >> np.arange(_TABLES + 1)) & 1
    surprised_bits = (surprised[:, None] >> np.arange(_TABLES)) & 1
    rows = np.hstack([ways == _SAME_WAY, ways == _OTHER_WAY, held_bits, surprised_bits])
    no_branch = np.zeros(rows.shape[1])
    return np.vstack([no_branch, rows]).astype(np.float32)


FEATURES = _feature_table()  # a row for each outcome, as a network takes it. Older ones take its first columns.


class BranchHistory:
    """Gives the outcome for each step of a path, whose steps are indices into `table`."""

    def __init__(self) -> None:
        self._state = np.zeros(1, _STATE)
        self._blocks = np.zeros(0, _BLOCK)
        self._block_count = 0

    def along(self, table: Sequence[Block], path: NDArray[np.int32]) -> NDArray[np.int16]:
        """For the next part of one long run."""
        return self._outcomes(table, path, np.zeros(len(path), np.bool_), is_run=True)

    def within(self, table: Sequence[Block], path: NDArray[np.int32], is_first: NDArray[np.bool_]) -> NDArray[np.int16]:
        """For block sequences laid end to end. Nothing is known of what ran before each."""
        return self._outcomes(table, path, is_first, is_run=False)

    def _outcomes(
        self, table: Sequence[Block], path: NDArray[np.int32], is_first: NDArray[np.bool_], is_run: bool
    ) -> NDArray[np.int16]:
        self._add_blocks(table)
        outcomes = np.full(len(path), NO_BRANCH, np.int16)
        _follow(self._state, self._blocks, path, is_first, is_run, outcomes)
        return outcomes

    def _add_blocks(self, table: Sequence[Block]) -> None:
        new = table[self._block_count :]
        self._blocks = with_room(self._blocks, len(table))
        rows = self._blocks[self._block_count : len(table)]
        rows["address"] = [block.address for block in new]
        rows["end"] = [block.end for block in new]
        rows["ends_in_branch"] = [block.last.flow is not Flow.NEXT for block in new]
        self._block_count = len(table)


def with_surprises(older: NDArray[np.int16], table: Sequence[Block], path: NDArray[np.int32]) -> NDArray[np.int16]:
    """Complete outcomes that were stored with no counters. Those are worked out from what was kept of the run."""
    replayed = BranchHistory().along(table, path)
    surprised = (replayed - _FIRST_OUTCOME).clip(min=0) // _SURPRISED_UNIT
    held = (older - _FIRST_OUTCOME).clip(min=0) // _HELD_UNIT
    return np.asarray(older + (surprised & held) * _SURPRISED_UNIT, np.int16)


@compiled
def _follow(
    states: Records, blocks: Records, path: Records, is_first: Records, is_run: bool, outcomes: Records
) -> None:
    state = states[0]
    visible_from = 1
    for place in range(len(path)):
        here = path[place]
        branch = blocks[state.last_block]
        if is_first[place]:
            visible_from = state.time + 1
        elif state.time and branch.ends_in_branch:
            outcome = _FIRST_OUTCOME + _repeats(branch, here, visible_from)
            _note_run(branch, here, state.time)
            if is_run:
                is_taken = blocks[here].address != branch.end
                outcome += _look_up(state, branch, here, is_taken)
            else:
                outcome += _TABLES_UNKNOWN * _HELD_UNIT
            outcomes[place] = outcome
        state.time += 1
        state.last_block = here


@helper
def _repeats(branch: Record, here: int, visible_from: int) -> int:
    """Whether each earlier run of the branch led here too."""
    repeats = 0
    for age in range(_DEPTH - 1, -1, -1):
        if branch.went_at[age] < visible_from:
            way = _NEVER_RAN
        elif branch.went_to[age] == here:
            way = _SAME_WAY
        else:
            way = _OTHER_WAY
        repeats = _WAYS * repeats + way
    return repeats


@helper
def _note_run(branch: Record, here: int, time: int) -> None:
    for age in range(_DEPTH - 1, 0, -1):
        branch.went_to[age] = branch.went_to[age - 1]
        branch.went_at[age] = branch.went_at[age - 1]
    branch.went_to[0] = here
    branch.went_at[0] = time


@helper
def _look_up(state: Record, branch: Record, here: int, is_taken: bool) -> int:
    """The tables' part of an outcome. If the branch is taken now, it then enters those that lack it."""
    held = 0
    surprised = 0
    is_wrong_target = is_taken and here != branch.target
    for table, size in enumerate(_TABLE_SIZES):
        if state.entries_made[table] < branch.evicted_at[table]:
            held |= 1 << table
            counter = branch.counters[table]
            is_predicted_taken = counter >= _WEAKLY_TAKEN
            if is_taken != is_predicted_taken or is_wrong_target:
                surprised |= 1 << table
            if is_taken:
                branch.counters[table] = min(counter + 1, _STRONGLY_TAKEN)
            else:
                branch.counters[table] = max(counter - 1, 0)
        elif is_taken:
            state.entries_made[table] += 1
            branch.evicted_at[table] = state.entries_made[table] + size
            branch.counters[table] = _WEAKLY_TAKEN
    if is_taken:
        branch.target = here
    return int(held * _HELD_UNIT + surprised * _SURPRISED_UNIT)
