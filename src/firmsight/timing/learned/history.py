"""CATREEN's branch history."""

import numpy as np
from numpy.typing import NDArray

_HISTORY_SIGNAL = 3.0  # large enough to count beside a block's many features
_NO_EARLIER_RUN = -1


def history(steps: NDArray[np.int64], depth: int) -> NDArray[np.float32]:
    """For each step, and each of the last `depth` times that the block before it ran: did this block follow?

    That is what any branch predictor goes by, and an LSTM is poor at matching a block with one far back.
    `steps` has a sequence of blocks in each column. Yes is positive, no is negative, and 0 is for no such time.
    """
    previous_run = _previous_runs(steps)
    answers = np.zeros((*steps.shape, depth), np.float32)
    runs = previous_run[:-1]
    for age in range(depth):
        has_run = runs != _NO_EARLIER_RUN
        successors = np.take_along_axis(steps, runs + 1, axis=0)
        signals = np.where(successors == steps[1:], _HISTORY_SIGNAL, -_HISTORY_SIGNAL)
        answers[1:, :, age] = np.where(has_run, signals, 0)
        runs_before = np.take_along_axis(previous_run, runs, axis=0)
        runs = np.where(has_run, runs_before, _NO_EARLIER_RUN)
    return answers


def _previous_runs(steps: NDArray[np.int64]) -> NDArray[np.int16]:
    """For each step, the latest place before it in its column that has the same block."""
    places = np.arange(len(steps), dtype=np.int16)[:, None]
    is_same_block = steps[:, None] == steps[None]
    is_earlier = (places > places.T)[..., None]
    latest: NDArray[np.int16] = np.where(is_same_block & is_earlier, places, _NO_EARLIER_RUN).max(axis=1)
    return latest
