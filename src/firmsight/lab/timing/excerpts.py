"""Chooses the parts of a run that are worth keeping: loops repeat themselves, so most of it says nothing new."""

import numpy as np
from numpy.typing import NDArray

from firmsight.timing.learned.windows import window_hashes

LEAD_IN = 100  # blocks at the start of a stretch that are only context; the paper's longest
_BODY = 412
_NOVEL_CONTEXT = 3
_SHARE_AT_RANDOM = 0.25


def choose_stretches(path: NDArray[np.int32], first: int, most: int) -> list[slice]:
    """Some are drawn at random, and each of the rest holds the most short sequences that no other has."""
    first = max(first, LEAD_IN)
    starts = np.random.default_rng(0).permutation(np.arange(first, len(path), _BODY))
    if len(starts) > most:
        kinds = np.unique(window_hashes(path, _NOVEL_CONTEXT), return_inverse=True)[1]
        held = [np.unique(kinds[start - _NOVEL_CONTEXT : start - _NOVEL_CONTEXT + _BODY]) for start in starts]
        starts = starts[_greedily(held, most)]
    return [slice(start - LEAD_IN, start + _BODY) for start in np.sort(starts).tolist()]


def _greedily(held: list[NDArray[np.intp]], most: int) -> list[int]:
    kinds, owners = np.concatenate(held), np.repeat(np.arange(len(held)), list(map(len, held)))
    is_new, chosen = np.ones(kinds.max() + 1, np.bool_), []
    for turn in range(most):
        gains = np.bincount(owners, is_new[kinds])
        if turn >= most * _SHARE_AT_RANDOM and not gains.any():
            break
        chosen.append(turn if turn < most * _SHARE_AT_RANDOM else int(gains.argmax()))
        is_new[held[chosen[-1]]] = False
    return chosen
