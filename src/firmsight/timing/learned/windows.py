"""A window is a block of a path with the few before it. Equal windows get equal predictions, so they are hashed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmsight.native import Records, compiled

NO_BLOCK = -1  # before the start of a path

_MIX = np.uint64(0x9E37_79B9_7F4A_7C15)
_SLOT_BITS = 20
_MOST_REMEMBERED = 1 << _SLOT_BITS - 1
_PART = 1 << 16  # windows looked up at a time, so that the table cannot fill


def window_hashes(path: NDArray[np.integer[Any]], context: int) -> NDArray[np.uint64]:
    """One for each step that has `context` steps before it."""
    hashes = np.empty(max(len(path) - context, 0), np.uint64)
    _hash(path.astype(np.int64), context, hashes)
    return hashes


def distinct_rows(rows: NDArray[np.int32]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The place of one row of each kind, and the kind of each row."""
    # Sorting rows as strings of bytes is many times quicker than column by column.
    as_bytes = np.ascontiguousarray(rows).view(f"S{rows.itemsize * rows.shape[1]}")[:, 0]
    _, firsts, groups = np.unique(as_bytes, return_index=True, return_inverse=True)
    return firsts, groups


class WindowMemo:
    """Asks for each distinct window's value once."""

    def __init__(self) -> None:
        self._keys = np.zeros(1 << _SLOT_BITS, np.uint64)
        self._values = np.zeros(1 << _SLOT_BITS, np.float32)
        self._count = 0

    def values(
        self, hashes: NDArray[np.uint64], work_out: Callable[[NDArray[np.int64]], NDArray[np.float32]]
    ) -> NDArray[np.float32]:
        """`work_out` is given the places in `hashes` of windows that are new."""
        values = np.empty(len(hashes), np.float32)
        for start in range(0, len(hashes), _PART):
            if self._count > _MOST_REMEMBERED:
                self._keys[:], self._count = 0, 0
            part = hashes[start : start + _PART]
            slots, new = np.empty(len(part), np.int64), np.empty(len(part), np.int64)
            new = new[: _enter(self._keys, part, slots, new)]
            if len(new):
                self._values[slots[new]] = work_out(new + start)
            self._count += len(new)
            values[start : start + _PART] = self._values[slots]
        return values


@compiled
def _hash(path: Records, context: int, hashes: Records) -> None:
    for place in range(len(hashes)):
        mixed = np.uint64(1)
        for step in path[place : place + context + 1]:
            mixed = (mixed ^ mixed >> np.uint64(32) ^ np.uint64(step)) * _MIX
        hashes[place] = mixed | np.uint64(1)  # 0 marks an empty slot


@compiled
def _enter(keys: Records, hashes: Records, slots: Records, new: Records) -> int:
    """Find each hash's slot. List in `new` the places of those that had none, and return how many."""
    count = 0
    for place in range(len(hashes)):
        slot = np.int64(hashes[place] >> np.uint64(64 - _SLOT_BITS))
        while keys[slot] and keys[slot] != hashes[place]:
            slot = (slot + 1) % len(keys)
        if not keys[slot]:
            keys[slot], new[count] = hashes[place], place
            count += 1
        slots[place] = slot
    return count
