"""A window is a block of a path with the few before it. Equal windows get equal predictions, so they are hashed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmsight.native import GOLDEN_RATIO, Records, compiled

NO_BLOCK = -1  # before the start of a path

_EMPTY = 0  # no hash is this, since each is made odd
_SLOT_BITS = 20
_SLOTS = 1 << _SLOT_BITS
_MOST_REMEMBERED = _SLOTS // 2
_WINDOWS_AT_ONCE = 1 << 16  # so that the table cannot fill

# From the places of some windows to their values.
Evaluate = Callable[[NDArray[np.int64]], NDArray[np.float32]]


def window_hashes(path: NDArray[np.integer[Any]], context: int) -> NDArray[np.uint64]:
    """One for each step that has `context` steps before it."""
    hashes = np.empty(max(len(path) - context, 0), np.uint64)
    _hash_windows(path.astype(np.int64), context, hashes)
    return hashes


def distinct_rows(rows: NDArray[np.int32]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The place of one row of each kind, and the kind of each row."""
    # Sorting rows as strings of bytes is many times quicker than column by column.
    row_bytes = rows.itemsize * rows.shape[1]
    as_strings = np.ascontiguousarray(rows).view(f"S{row_bytes}")[:, 0]
    _, firsts, groups = np.unique(as_strings, return_index=True, return_inverse=True)
    return firsts, groups


class WindowMemo:
    """Asks for each distinct window's value once. It is a hash table with linear probing."""

    def __init__(self) -> None:
        self._keys = np.zeros(_SLOTS, np.uint64)
        self._values = np.zeros(_SLOTS, np.float32)
        self._count = 0

    def values(self, hashes: NDArray[np.uint64], evaluate: Evaluate) -> NDArray[np.float32]:
        """`evaluate` is given the places in `hashes` of windows that are new."""
        values = np.empty(len(hashes), np.float32)
        for start in range(0, len(hashes), _WINDOWS_AT_ONCE):
            part = slice(start, start + _WINDOWS_AT_ONCE)
            slots, new_places = self._enter(hashes[part])
            if len(new_places):
                self._values[slots[new_places]] = evaluate(new_places + start)
            values[part] = self._values[slots]
        return values

    def _enter(self, hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The slot of each hash, and the places of those that had none."""
        if self._count > _MOST_REMEMBERED:
            self._keys[:] = _EMPTY
            self._count = 0
        slots = np.empty(len(hashes), np.int64)
        new_places = np.empty(len(hashes), np.int64)
        new_count = _find_slots(self._keys, hashes, slots, new_places)
        self._count += new_count
        return slots, new_places[:new_count]


@compiled
def _hash_windows(path: Records, context: int, hashes: Records) -> None:
    for place in range(len(hashes)):
        mixed = np.uint64(1)
        for step in path[place : place + context + 1]:
            mixed ^= mixed >> np.uint64(32)
            mixed = (mixed ^ np.uint64(step)) * GOLDEN_RATIO
        hashes[place] = mixed | np.uint64(1)


@compiled
def _find_slots(keys: Records, hashes: Records, slots: Records, new_places: Records) -> int:
    """Fill `slots`. List in `new_places` the hashes that had none, and return how many."""
    new_count = 0
    for place in range(len(hashes)):
        key = hashes[place]
        slot = np.int64(key >> np.uint64(64 - _SLOT_BITS))
        while keys[slot] and keys[slot] != key:
            slot = (slot + 1) % len(keys)
        if not keys[slot]:
            keys[slot] = key
            new_places[new_count] = place
            new_count += 1
        slots[place] = slot
    return new_count
