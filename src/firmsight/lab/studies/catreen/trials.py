"""Trains and scores the study's networks. Each is saved when it is done, so a later start goes on from there."""

import io
import json
import tempfile
from collections.abc import Iterable
from concurrent.futures import Executor, as_completed
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from firmsight.boards.board import Board
from firmsight.files import write_file
from firmsight.lab.fingerprint import fingerprint
from firmsight.lab.progress import Report
from firmsight.lab.studies.catreen.plan import Trial
from firmsight.lab.studies.catreen.samples import Drawn, as_dataset, scores_of
from firmsight.lab.timing import training
from firmsight.lab.timing.checkpoint import CHECKPOINT_FILE
from firmsight.lab.timing.dataset import TimingDataset, load_dataset, write_dataset
from firmsight.lab.timing.executions import passage_of
from firmsight.timing.selection import sequence_timer

Files = dict[str, bytes]  # those of a model, by name
_SCORES_FILE = "scores.json"


class Trials:
    def __init__(self, folder: Path, datasets: dict[str, TimingDataset], drawn: Drawn, board: Board) -> None:
        self._folder, self._datasets, self._drawn, self._board = folder, datasets, drawn, board

    def run(self, trials: Iterable[Trial], pool: Executor, report: Report) -> None:
        packed = cache(self._packed)
        by_folder = {self.folder_of(each): each for each in trials}
        waiting = [each for folder, each in by_folder.items() if not (folder / _SCORES_FILE).exists()]
        started = {pool.submit(_train, each, packed(each.data, each.context), self._board): each for each in waiting}
        for count, done in enumerate(as_completed(started), 1):
            for name, content in done.result().items():
                write_file(self.folder_of(started[done]) / name, content)
            report(f"Trained {count} of {len(started)} networks")

    def folder_of(self, trial: Trial) -> Path:
        dataset = self._datasets[trial.data]
        return self._folder / fingerprint(trial, dataset.recipe, [each.name for each in dataset.programs])

    def scores(self, trial: Trial, split: str) -> dict[str, float]:
        """On the drawn sequences."""
        stored: dict[str, Any] = json.loads((self.folder_of(trial) / _SCORES_FILE).read_bytes())
        return dict(stored[split])

    def _packed(self, name: str, context: int | None) -> bytes:
        """As Parquet, which is many times smaller than a pickle to send."""
        dataset, content = self._datasets[name], io.BytesIO()
        write_dataset(dataset if context is None else as_dataset(self._drawn, dataset, context), content)
        return content.getvalue()


def _train(trial: Trial, data: bytes, board: Board) -> Files:
    torch.set_num_threads(1)  # there is a worker on each core
    with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
        (path := Path(scratch) / "data.parquet").write_bytes(data)
        dataset, folder = load_dataset(path), Path(scratch) / "model"
        training.fit(dataset, folder, trial.settings, None, "firmsight lab reproduce catreen", lambda *_: None)
        splits = ("validation", "test") if trial.context is not None else ()
        scores = {split: _score(dataset, split, folder, board) for split in splits}
        files = {each.name: each.read_bytes() for each in folder.iterdir() if each.name != CHECKPOINT_FILE}
    return files | {_SCORES_FILE: json.dumps(scores).encode()}


def _score(dataset: TimingDataset, split: str, folder: Path, board: Board) -> dict[str, float]:
    passages = []
    for program in dataset.split(split):
        blocks = program.placed_blocks()
        passages += [passage_of(sequence, blocks) for sequence in program.sequences]
    predicted = np.array(sequence_timer(folder, board).estimate(passages, rounded=False))
    return asdict(scores_of(predicted, np.concatenate([each.median_cycles for each in dataset.split(split)])))
