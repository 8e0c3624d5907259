"""Packs sequences of unequal length into rectangles, for training and for inference alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

_MOST_STEPS = 1 << 13  # in one rectangle, so that its vectors stay in the processor's cache


@dataclass(frozen=True)
class Rectangle:
    members: NDArray[np.int64]  # which of the sequences it holds
    steps: NDArray[np.int64]  # one column for each, padded at the end
    places: NDArray[np.int64]  # of those steps, counting through all the sequences
    lengths: NDArray[np.int64]


def rectangles(sequences: Sequence[Sequence[int]], growth: float, most_steps: int = _MOST_STEPS) -> Iterator[Rectangle]:
    """Group sequences so that none is padded to more than `growth` times its length."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    flat = np.fromiter(chain.from_iterable(sequences), np.int64)
    starts, order = np.cumsum(lengths) - lengths, np.argsort(lengths, kind="stable")
    while len(order):
        shortest = int(lengths[order[0]])
        count = int(np.searchsorted(lengths[order[: most_steps // shortest + 1]], shortest * growth, "right"))
        members, order = order[:count], order[count:]
        offsets = np.minimum(np.arange(lengths[members[-1]])[:, None], lengths[members] - 1)
        places = starts[members] + offsets
        yield Rectangle(members, flat[places], places, lengths[members])
