"""Runs a model's ONNX files on batches. Each distinct instruction and block is encoded once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.inference import open_session
from firmsight.native import with_room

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


Vectors = NDArray[np.float32]
_MOST_STAGE_BYTES = 256 << 20
_PADDING = 1.25


class Stage:
    """From sequences of the stage before to one vector each."""

    def __init__(self, path: Path) -> None:
        content = read_file(path, _MOST_STAGE_BYTES)
        try:
            self._session = open_session(content)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise FirmsightError(f"{path} is damaged. Train or copy the model again.") from error
        self.input_width: int = self._session.get_inputs()[0].shape[-1]
        self.width: int = self._session.get_outputs()[0].shape[1]

    def run(self, sequences: Sequence[Sequence[int]], vectors: Vectors | None, history_depth: int = 0) -> Vectors:
        """A step is a row of `vectors`, or without those a token's number."""
        result = np.empty((len(sequences), self.width), np.float32)
        for batch in rectangles(sequences, _PADDING):
            steps: NDArray[np.generic] = batch.steps
            if vectors is not None:
                steps = vectors[batch.steps]
            if history_depth:
                steps = np.concatenate([steps, history(batch.steps, history_depth)], axis=-1)
            result[batch.members] = self.call(steps=steps, lengths=batch.lengths)
        return result

    def call(self, **inputs: NDArray[np.generic]) -> Vectors:
        result: Vectors = self._session.run(None, inputs)[0]
        return result


class Encodings:
    """The vectors of all sequences seen so far. A step is a row of `source`, or without one a token's number."""

    def __init__(self, stage: Stage, source: "Encodings | None" = None) -> None:
        self.vectors: Vectors = np.zeros((0, stage.width), np.float32)
        self._stage = stage
        self._source = source
        self._rows: dict[tuple[int, ...], int] = {}

    def rows(self, sequences: Sequence[tuple[int, ...]]) -> list[int]:
        """Where each sequence is in `vectors`. Those that are new get encoded."""
        new = [sequence for sequence in dict.fromkeys(sequences) if sequence not in self._rows]
        first_row = len(self._rows)
        for row, sequence in enumerate(new, first_row):
            self._rows[sequence] = row
        end_row = len(self._rows)
        source_vectors = self._source.vectors if self._source else None
        self.vectors = with_room(self.vectors, end_row)
        self.vectors[first_row:end_row] = self._stage.run(new, source_vectors)
        return [self._rows[sequence] for sequence in sequences]
