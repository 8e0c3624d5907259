"""Fine-tunes CATREEN on whole-run counts, with the sum over blocks as the label.

A few dozen counts cannot teach three LSTMs anything, so those stay as they are, and the output layer is fitted
afresh. A run's cycles are then linear in its weights, and ridge regression finds them.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from firmsight.analysis.check.replay import Replay
from firmsight.boards.board import Board
from firmsight.calibrate.search import Cycles, Rows
from firmsight.lab.timing.catreen.network import load_network
from firmsight.lab.timing.settings import Settings
from firmsight.lab.timing.stored_networks import export
from firmsight.timing.learned.card import CATREEN, model_folder, read_card, write_card
from firmsight.timing.learned.catreen import CatreenNetwork
from firmsight.timing.learned.network import MEAN

Weights = NDArray[np.float64]

_BLOCKS_OF_A_RUN = 2000
_PENALTIES = np.logspace(-4, 4, 9)


class Correction:
    def __init__(self, replays: list[Replay], measured: Cycles, groups: NDArray[np.intp], board: Board) -> None:
        folder = model_folder(CATREEN, board.core)
        self._card = read_card(folder)
        self._network = load_network(folder, Settings())
        self._measured, self._groups = measured, groups
        self._output = self._network.sequence.output
        with tempfile.TemporaryDirectory(prefix="firmsight-") as scratch:
            self._write(Path(scratch), torch.nn.Identity())
            reader = CatreenNetwork(scratch, Path(scratch), self._card)
            totals = np.array([self._totals(reader, each) for each in replays])
        self.untuned: Cycles = totals[:, 0]  # as shipped
        self._features = totals[:, 1:]

    def fit(self, base: Cycles, rows: Rows) -> Weights:
        """The weights that best take these rows from `base` to what was measured."""
        inputs = (self._features / self._measured[:, None])[rows]
        wanted = (1 - base / self._measured)[rows]
        groups = self._groups[rows]

        def held_out_error(penalty: float) -> float:
            parts = (groups == group for group in np.unique(groups))
            misses = (inputs[out] @ _ridge(inputs[~out], wanted[~out], penalty) - wanted[out] for out in parts)
            return float(np.abs(np.concatenate(list(misses))).mean())

        return _ridge(inputs, wanted, min(_PENALTIES[::-1], key=held_out_error))

    def cycles(self, weights: Weights) -> Cycles:
        return self._features @ weights

    def save(self, folder: Path, weights: Weights, **card_fields: object) -> None:
        with torch.no_grad():
            self._output.weight[:] = torch.tensor(weights[1:])
            self._output.bias[:] = float(weights[0])
        self._write(folder, self._output, **card_fields)

    def _write(self, folder: Path, output: torch.nn.Module, **card_fields: object) -> None:
        self._network.sequence.output, self._network.sequence.is_linear = output, True  # type: ignore[assignment]
        export(self._network, folder)
        write_card(folder, replace(self._card, is_correction=True, **card_fields))  # type: ignore[arg-type]

    def _totals(self, reader: CatreenNetwork, replay: Replay) -> NDArray[np.float64]:
        """Summed over the run's instructions: the shipped model's cycles, 1, and what its output layer is given."""
        assert replay.windows
        table, path = replay.windows.basic_trace.table, replay.windows.basic_trace.blocks.tolist()
        ends = np.random.default_rng(0).permutation(len(path))[:_BLOCKS_OF_A_RUN] + 1
        sequences = [path[max(0, end - 1 - self._card.context) : end] for end in ends]
        hidden = reader.cycles_per_instruction(sequences, reader.encode([each.instructions for each in table]))
        cycles = self._output(torch.from_numpy(hidden))[:, MEAN].exp().detach().numpy()
        sizes = [len(table[sequence[-1]].instructions) for sequence in sequences]
        means = np.average(np.column_stack([cycles, np.ones(len(ends)), hidden]), 0, sizes)
        return np.asarray(means * replay.instructions, np.float64)


def _ridge(inputs: NDArray[np.float64], wanted: Cycles, penalty: float) -> Weights:
    """Solved in the space of the rows, which are fewer than the weights."""
    return np.asarray(inputs.T @ np.linalg.solve(inputs @ inputs.T + penalty * np.eye(len(inputs)), wanted), np.float64)
