"""Shapley values of true-or-false inputs, by sampling the order in which they arrive."""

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
    chance = np.random.default_rng(seed)
    orders, paths, order = [], [], np.arange(0)
    for number, start in enumerate(background):
        order = order[::-1] if number % 2 else chance.permutation(len(row))
        orders.append(differing := order[row[order] != start[order]])
        path = np.tile(start, (len(differing) + 1, 1))
        path[:, differing] ^= np.tri(len(path), len(differing), -1, bool)
        paths.append(path)
    predictions = np.split(predict(np.concatenate(paths)), np.cumsum([len(path) for path in paths[:-1]]))
    changes = np.concatenate([np.diff(each) for each in predictions])
    return np.asarray(np.bincount(np.concatenate(orders), changes, len(row)) / len(background), np.float64)
