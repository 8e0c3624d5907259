"""Packs sequences of unequal length into rectangles, for training and for inference alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

_MOST_STEPS = 1 << 13  # in one rectangle, so that its vectors stay in the processor's cache


@dataclass(frozen=True)
class Rectangle:
    """A batch of sequences, padded to one length."""

    members: NDArray[np.int64]  # which of the sequences it holds
    steps: NDArray[np.int64]  # one column for each, padded at the end
    places: NDArray[np.int64]  # of those steps, counting through all the sequences
    lengths: NDArray[np.int64]


def rectangles(sequences: Sequence[Sequence[int]], growth: float, most_steps: int = _MOST_STEPS) -> Iterator[Rectangle]:
    """Group sequences so that none is padded to more than `growth` times its length. Training uses this too."""
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    all_steps = np.fromiter(chain.from_iterable(sequences), np.int64)
    starts = np.cumsum(lengths) - lengths
    waiting = np.argsort(lengths, kind="stable")
    while len(waiting):
        shortest = int(lengths[waiting[0]])
        candidates = waiting[: most_steps // shortest + 1]
        count = int(np.searchsorted(lengths[candidates], shortest * growth, "right"))
        members = waiting[:count]
        waiting = waiting[count:]
        longest = lengths[members[-1]]
        offsets = np.minimum(np.arange(longest)[:, None], lengths[members] - 1)  # the padding repeats the last step
        places = starts[members] + offsets
        yield Rectangle(members=members, steps=all_steps[places], places=places, lengths=lengths[members])
