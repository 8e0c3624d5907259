"""Calibrates a board from instruction traces, as the CATREEN paper does."""

import math
from collections.abc import Sequence
from pathlib import Path

from firmsight.analysis.static.estimates import CONTEXT_BLOCKS
from firmsight.boards.board import Board
from firmsight.calibrate.result import Calibration, ModelError, save_board
from firmsight.calibrate.trace_samples import dataset_rows, histograms_of
from firmsight.lab.progress import Report
from firmsight.lab.timing import training
from firmsight.lab.timing.checkpoint import CHECKPOINT_FILE
from firmsight.lab.timing.dataset import Recipe, TimingDataset
from firmsight.lab.timing.evaluation import block_errors
from firmsight.lab.timing.settings import Settings
from firmsight.timing.selection import PIPELINE
from firmsight.trace.hardware.recording import Recording

_DRAWS = 4000  # of a dataset row, in all epochs together: about a thousand steps
_LEAST_EPOCHS, _MOST_EPOCHS = 3, 200
_FINE_TUNING_RATE = 1e-3


def calibrate_from_traces(
    recordings: Sequence[Recording],
    board: Board,
    folder: Path,
    start_from: str | None,
    warm_up: int,
    epochs: int | None,
    command: str,
    report: Report,
) -> Calibration:
    """With no model to start from, train from scratch."""
    traces = []
    for recording in recordings:
        report(f"Reading {recording.path}")
        traces.append((recording, histograms_of(recording, CONTEXT_BLOCKS, warm_up)))
    rows, unit = dataset_rows(traces)
    dataset = TimingDataset(Recipe(board.name, len(recordings), 0, CONTEXT_BLOCKS, {}), rows)
    epochs = epochs or min(max(math.ceil(_DRAWS / len(dataset.split("train"))), _LEAST_EPOCHS), _MOST_EPOCHS)
    settings = Settings(epochs=epochs, learning_rate=_FINE_TUNING_RATE if start_from else Settings.learning_rate)

    card = training.train(
        dataset,
        board,
        folder,
        settings,
        start_from,
        command,
        lambda done, _: report(f"Epoch {done} of {epochs}"),
        "measured",
    )
    (folder / CHECKPOINT_FILE).unlink()
    helps = card.errors["validation"]["mape"] < block_errors(dataset, board, PIPELINE, "validation").mape
    errors = (
        ModelError("start", block_errors(dataset, board, PIPELINE, "test").mape),
        ModelError("catreen", card.errors["test"]["mape"]),
    )
    data = f"{sum(len(row.sequences) for row in rows):,} traced sequences of blocks, split by {unit}"
    claim = f"{data}, with a mean error of {errors[helps].mean_error:.1%} on an unseen block"
    fitted = save_board(board, folder, claim, has_model=helps)
    return Calibration(board.name, data, "block", errors, errors[helps].model, fitted)
