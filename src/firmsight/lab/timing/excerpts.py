"""The parts of a run that a dataset keeps. Loops repeat themselves, so most of a run says nothing new."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firmsight.timing.learned.windows import window_hashes

# An excerpt is a lead-in and a body, in blocks.
LEAD_IN = 100  # only context, and the paper's longest
_BODY = 412

_NOVEL_CONTEXT = 3  # the blocks before one that tell whether it is in a new sequence
_SHARE_AT_RANDOM = 0.25


@dataclass(frozen=True)
class Excerpts:
    """Those of one program, end to end. Each array has an entry for each step, which is one executed block."""

    path: NDArray[np.int32]
    outcomes: NDArray[np.int16]  # of the branch that led to the block
    cycles: NDArray[np.int64]
    positions: NDArray[np.int64]  # within the step's own excerpt

    def scored_steps(self) -> NDArray[np.intp]:
        """Those that have a whole lead-in before them."""
        return np.flatnonzero(self.positions >= LEAD_IN)


def choose_excerpts(path: NDArray[np.int32], first: int, most: int) -> list[slice]:
    """Some are drawn at random, and each of the rest holds the most short sequences that no other has."""
    in_order = np.arange(max(first, LEAD_IN), len(path), _BODY)
    starts = np.random.default_rng(0).permutation(in_order)
    if len(starts) > most:
        hashes = window_hashes(path, _NOVEL_CONTEXT)
        _, sequences = np.unique(hashes, return_inverse=True)
        held = [np.unique(sequences[start : start + _BODY]) for start in starts - _NOVEL_CONTEXT]
        starts = starts[_cover_greedily(held, most)]
    return [slice(start - LEAD_IN, start + _BODY) for start in np.sort(starts).tolist()]


def _cover_greedily(held: list[NDArray[np.intp]], most: int) -> list[int]:
    """Which candidates to keep. `held` has the sequences in each, and is in random order."""
    sequences = np.concatenate(held)
    sizes = [len(each) for each in held]
    owners = np.repeat(np.arange(len(held)), sizes)
    is_new = np.ones(sequences.max() + 1, np.bool_)
    chosen = []
    for turn in range(most):
        if turn < most * _SHARE_AT_RANDOM:
            candidate = turn
        else:
            gains = np.bincount(owners, is_new[sequences])
            if not gains.any():
                break
            candidate = int(gains.argmax())
        chosen.append(candidate)
        is_new[held[candidate]] = False
    return chosen
