"""Shapley values of true-or-false inputs, by sampling the order in which they change."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.bool_]


def shapley_values(
    predict: Callable[[Rows], NDArray[np.floating]], row: Rows, background: Rows, seed: int = 0
) -> NDArray[np.float64]:
    """Turn each row of the background into `row`, one input at a time, and credit that input with the change.

    The values sum to the prediction for `row`, less the mean one for the background. Every other order is the one
    before it reversed, which cancels much of the noise.
    """
    random = np.random.default_rng(seed)
    changed_inputs = []
    paths = []
    order = np.arange(0)
    for number, start in enumerate(background):
        order = order[::-1] if number % 2 else random.permutation(len(row))
        differing = order[row[order] != start[order]]
        changed_inputs.append(differing)
        paths.append(_path(start, differing))

    predictions = predict(np.concatenate(paths))
    path_ends = np.cumsum([len(path) for path in paths])
    changes = [np.diff(along_path) for along_path in np.split(predictions, path_ends[:-1])]
    totals = np.bincount(np.concatenate(changed_inputs), weights=np.concatenate(changes), minlength=len(row))
    return np.asarray(totals / len(background), np.float64)


def _path(start: Rows, inputs: NDArray[np.intp]) -> Rows:
    """`start`, and then that row with each of these inputs flipped in turn, one more in each row."""
    path = np.tile(start, (len(inputs) + 1, 1))
    is_flipped = np.tri(len(path), len(inputs), k=-1, dtype=bool)
    path[:, inputs] ^= is_flipped
    return path
