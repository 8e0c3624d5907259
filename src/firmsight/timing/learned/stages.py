"""Runs a model's ONNX files on batches. Each distinct instruction and block is encoded once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.files import read_file
from firmsight.inference import open_session
from firmsight.native import with_room
from firmsight.timing.learned.batches import rectangles
from firmsight.timing.learned.history import history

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
