"""What the rich network trains on, and what it minimises."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from firmsight.errors import FirmsightError
from firmsight.lab.timing.dataset import TimingDataset
from firmsight.lab.timing.executions import coverage, executions_of, outputs_without_run
from firmsight.lab.timing.settings import Settings
from firmsight.lab.timing.stored_networks import load_weights, stored_settings
from firmsight.lab.timing.transformer.hazard_costs import hazard_costs
from firmsight.lab.timing.transformer.network import RichModel
from firmsight.lab.timing.transformer.pieces import Pieces, cut_into_pieces
from firmsight.timing.learned.branch_history import FEATURES
from firmsight.timing.learned.card import Card, read_card
from firmsight.timing.learned.network import MEAN, MEDIAN
from firmsight.timing.learned.tokens import UNKNOWN, Vocabulary
from firmsight.timing.learned.transformer import ABOVE, BELOW, TransformerNetwork
from firmsight.timing.learned.transformer_tokens import KIND, OPERATION

COVERAGE = 0.9

_WINDOWS_FOR_A_DRAW = 8  # an epoch draws a piece for so many distinct sequences
_MOST_VALIDATION_BATCHES = 40
_MEAN_WEIGHT, _INTERVAL_WEIGHT = 0.3, 0.5
_FORGOTTEN = {OPERATION: 0.01, KIND: 0.003}
_SCALES = np.geomspace(0.01, 100, 400)


class RichCourse:
    def __init__(self, dataset: TimingDataset, settings: Settings, start: Path | None) -> None:
        if not all(any(each.stretches for each in dataset.split(name)) for name in ("train", "validation")):
            raise FirmsightError("this model needs stretches of runs, which the dataset lacks. Make it again.")
        self._dataset = dataset
        settings = stored_settings(start, settings) if start else settings
        self._training, self._validation = (
            cut_into_pieces(dataset.split(name), settings.context) for name in ("train", "validation")
        )
        self.vocabulary = Vocabulary(read_card(start).vocabulary) if start else self._training.vocabulary()
        self.network = RichModel(len(self.vocabulary.tokens), settings)
        self.context, self.history = settings.context, FEATURES.shape[1]
        self._numbers = [
            list(map(self.vocabulary.numbers, each.instructions)) for each in (self._training, self._validation)
        ]
        if start:
            load_weights(self.network, start)

    def batches(self, rng: np.random.Generator) -> Sequence[NDArray[np.int64]]:
        return self._draw(self._training, rng)

    def loss(self, batch: NDArray[np.int64], is_late: bool) -> Tensor:
        outputs, cycles, weights, of_costs = self._predict(self._training, batch, np.random.default_rng(batch))
        median, mean = outputs[..., MEDIAN], outputs[..., MEAN]
        # The mean and the interval are scaled by the prediction, not the label, or they would err low as MAPE does.
        usual = mean.detach().clamp(min=1)
        miss = cycles - median.detach()
        low_end = _pinball(miss + outputs[..., BELOW], (1 - COVERAGE) / 2)
        ends = low_end + _pinball(miss - outputs[..., ABOVE], (1 + COVERAGE) / 2)
        others = _MEAN_WEIGHT * (mean - cycles) ** 2 / (usual + 4) / usual.sqrt() + _INTERVAL_WEIGHT * ends / usual
        of_blocks = (((median - cycles).abs() / cycles.clamp(min=1) + others) * weights).sum() / weights.sum()
        # An instruction's label is a mean over contexts, so it helps early and would mislead at the end.
        return of_blocks if is_late else of_blocks + self.network.settings.instruction_loss * of_costs

    def validation_error(self) -> float:
        errors = []
        for batch in self._draw(self._validation, np.random.default_rng(0))[:_MOST_VALIDATION_BATCHES]:
            outputs, cycles, weights, _ = self._predict(self._validation, batch, None)
            error = (outputs[..., MEDIAN].round() - cycles).abs() / cycles.clamp(min=1)
            errors.append(float((error * weights).sum() / weights.sum()))
        return float(np.mean(errors))

    def finished(self, folder: Path, card: Card) -> Card:
        network = TransformerNetwork(str(folder), folder, card)
        # A rare operation has no token of its own, yet training met it.
        data = card.data | {"operations": sorted({each[OPERATION] for each in self._training.instructions})}
        costs = hazard_costs(network, self._dataset.split("train"))
        return replace(card, data=data, interval_scale=self._interval_scale(network), hazard_cycles=costs)

    def _interval_scale(self, network: TransformerNetwork) -> float:
        """That at which it covers what it should of the validation blocks: real ones, if there are any."""
        programs = self._dataset.split("validation")
        chosen = list(executions_of([each for each in programs if each.package] or programs))
        outputs = outputs_without_run(network, chosen)
        cycles = np.concatenate([each.cycles for each in chosen])
        return round(float(min(_SCALES, key=lambda each: abs(coverage(outputs, each, cycles) - COVERAGE))), 3)

    def _draw(self, pieces: Pieces, rng: np.random.Generator) -> list[NDArray[np.int64]]:
        """Pieces come as often as they have something of their own to teach."""
        weights = self._weights(pieces.steps).sum(axis=1, dtype=np.float64)
        size = self.network.settings.batch
        count = int(weights.sum() / _WINDOWS_FOR_A_DRAW / size) + 1
        return list(rng.choice(len(weights), (count, size), p=weights / weights.sum()))

    def _weights(self, steps: NDArray[np.void]) -> NDArray[np.float32]:
        return steps["weight"][:, self.context :]

    def _predict(
        self, pieces: Pieces, batch: NDArray[np.int64], rng: np.random.Generator | None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The outputs, the labels and their weights, with a piece in each column; then the loss of the costs."""
        steps = pieces.steps[batch]
        numbers = self._numbers[pieces is self._validation]
        used = np.unique(steps["block"][steps["block"] >= 0])
        distinct, places = np.unique(np.concatenate([pieces.blocks[each] for each in used]), return_inverse=True)
        instructions = [numbers[each] for each in distinct.tolist()]
        if rng:
            self._forget_some(instructions, rng)
        places_in_turn = iter(places.tolist())
        blocks = [list(islice(places_in_turn, len(pieces.blocks[each]))) for each in used]
        device = next(self.network.parameters()).device

        def by_column(values: NDArray[np.generic]) -> Tensor:
            return torch.from_numpy(values.swapaxes(0, 1).copy()).to(device)

        rows = by_column(np.where(steps["block"] < 0, -1, np.searchsorted(used, steps["block"])))
        outputs, totals = self.network(instructions, blocks, rows, by_column(FEATURES[steps["arrival"]]))
        cycles = by_column(steps["cycles"][:, self.context :]).float()
        weights = by_column(self._weights(steps))
        of_costs = cost_loss(totals, [pieces.instruction_cycles[each] for each in used])
        return outputs, cycles, weights / weights.sum(dim=0), of_costs

    def _forget_some(self, instructions: list[tuple[int, ...]], rng: np.random.Generator) -> None:
        """Hide an operation, and more rarely its kind too, so that it can price one that it never met."""
        for first, chance in _FORGOTTEN.items():
            unknown = self.vocabulary.numbers([UNKNOWN] * (OPERATION + 1 - first))
            for at in np.flatnonzero(rng.random(len(instructions)) < chance).tolist():
                instructions[at] = (*instructions[at][:first], *unknown, *instructions[at][OPERATION + 1 :])


def cost_loss(totals: Tensor, blocks: list[list[float]]) -> Tensor:
    """One of a block's running totals must rise by each instruction's cycles."""
    cycles = torch.tensor(list(chain.from_iterable(blocks)), device=totals.device)[1:]
    owners = torch.repeat_interleave(torch.tensor(list(map(len, blocks)), device=totals.device))
    is_later = owners[1:] == owners[:-1]  # not the first of its block
    misses = (totals.diff(dim=0) - cycles[:, None]).abs() * is_later[:, None]
    by_block = totals.new_zeros(len(blocks), totals.shape[1]).index_add(0, owners[1:], misses)
    return by_block.min(dim=1).values.sum() / (cycles * is_later).sum().clamp(min=1)


def _pinball(miss: Tensor, quantile: float) -> Tensor:
    return torch.maximum(quantile * miss, (quantile - 1) * miss)
