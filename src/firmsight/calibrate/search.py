"""Searches for the parameters under which the pipeline model comes nearest to the measurements."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray

from firmsight.analysis.check.replay import Replay
from firmsight.boards.board import Board
from firmsight.calibrate.parameters import Parameters, board_with, neighbours, starts
from firmsight.timing.pipeline.choice import pipeline_for

Cycles = NDArray[np.float64]  # one for each row
Rows = NDArray[np.bool_]

_DESCENTS = 3
_COST_OF_A_PARAMETER = 0.0002  # in mean error: what does not earn that much stays at its default


class _SampledRun:
    """The ratio of two boards' cycles on its windows stands for that on the whole run."""

    def __init__(self, replay: Replay, board: Board, is_warm: bool) -> None:
        assert replay.windows
        self._windows, self._is_warm, self._pipeline = replay.windows, is_warm, pipeline_for(board)
        self._scale = replay.cycles / max(self._sampled_cycles(board), 1)

    def cycles_on(self, board: Board) -> float:
        return self._scale * self._sampled_cycles(board)

    def _sampled_cycles(self, board: Board) -> float:
        self._pipeline.refit(board)
        if self._is_warm:
            self._pipeline.advance(self._windows.trace)
            self._pipeline.drain()
        return float(self._pipeline.price(self._windows.trace)[self._windows.is_counted].sum(dtype=np.float64))


class Search:
    """Each board is priced once, however many fits try it."""

    def __init__(
        self,
        replays: Sequence[Replay],
        are_warm: Sequence[bool],
        measured: Cycles,
        emulated_on: Board,
        board: Board,
        jobs: int | None,
        on_trial: Callable[[int], None],
    ) -> None:
        self._runs = [_SampledRun(each, emulated_on, warm) for each, warm in zip(replays, are_warm, strict=True)]
        self._measured, self._board, self._on_trial = measured, board, on_trial
        self._pool = ThreadPoolExecutor(jobs or os.cpu_count())  # compiled code releases the GIL
        self._priced: dict[Board, Cycles] = {}

    def fit(self, rows: Rows) -> Parameters:
        """Go downhill from the best few starts, looking at these rows only."""
        loss = partial(self._loss, rows)
        ends = []
        for here in sorted(starts(self._board), key=loss)[:_DESCENTS]:
            while loss(best := min(neighbours(here, self._board), key=loss)) < loss(here):
                here = best
            ends.append(here)
        return min(ends, key=loss)

    def predict(self, parameters: Parameters) -> Cycles:
        board = board_with(parameters, self._board)
        if board not in self._priced:
            self._priced[board] = np.fromiter(self._pool.map(lambda run: run.cycles_on(board), self._runs), np.float64)
            self._on_trial(len(self._priced))
        return self._priced[board]

    def _loss(self, rows: Rows, parameters: Parameters) -> float:
        errors = np.abs(self.predict(parameters) / self._measured - 1)
        return float(errors[rows].mean()) + _COST_OF_A_PARAMETER * parameters.complexity
