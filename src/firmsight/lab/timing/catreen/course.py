"""What CATREEN trains on, and what it minimises."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from firmsight.lab.timing.catreen import samples
from firmsight.lab.timing.catreen.losses import instruction_loss, sequence_loss
from firmsight.lab.timing.catreen.network import Catreen, last_steps, load_network
from firmsight.lab.timing.catreen.samples import Choice
from firmsight.lab.timing.dataset import TimingDataset
from firmsight.lab.timing.settings import Settings
from firmsight.timing.learned.card import Card, read_card
from firmsight.timing.learned.network import MEDIAN
from firmsight.timing.learned.tokens import Vocabulary

_VALIDATION_BATCH = 500


class CatreenCourse:
    def __init__(self, dataset: TimingDataset, settings: Settings, start: Path | None) -> None:
        if start:
            self.network = load_network(start, settings)
            self.vocabulary = Vocabulary(read_card(start).vocabulary)
        else:
            self.vocabulary = samples.vocabulary_of(dataset.split("train"))
            self.network = Catreen(len(self.vocabulary.tokens), settings)
        if settings.word2vec and not start:
            vectors = samples.word2vec(dataset.split("train"), self.vocabulary, settings.embedding, settings.seed)
            self.network.instruction.embedding.weight.data.copy_(torch.from_numpy(vectors))
        self.context, self.history = dataset.recipe.context, self.network.settings.history
        self._training, self._validation = (
            samples.encode(dataset.split(name), self.vocabulary) for name in ("train", "validation")
        )

    def batches(self, rng: np.random.Generator) -> Sequence[list[Choice]]:
        settings = self.network.settings
        if settings.label_every_block:
            return samples.epoch_of(self._training, rng)
        return samples.plain_batches(self._training, settings.batch, rng)

    def loss(self, batch: list[Choice], is_late: bool) -> Tensor:
        inputs, labels = samples.batch_of(batch, self._device())
        settings = self.network.settings
        predicted, readings = self.network(inputs)
        if not settings.label_every_block:
            labels = replace(labels, context=labels.context.floor())
        loss = sequence_loss(predicted, labels, symmetric=not is_late)
        if settings.instruction_loss:
            loss += settings.instruction_loss * instruction_loss(readings, labels.instruction_cycles)
        return loss

    def validation_error(self) -> float:
        errors = []
        for choices in samples.plain_batches(self._validation, _VALIDATION_BATCH, None):
            batch, labels = samples.batch_of(choices, self._device())
            cycles = self.network(batch)[0][:, MEDIAN] * labels.instructions
            error = (cycles - labels.median_cycles).abs() / labels.median_cycles.clamp(min=1)
            errors.append(last_steps(error, batch.sequences))
        return float(torch.cat(errors).mean())

    def finished(self, folder: Path, card: Card) -> Card:
        return card

    def _device(self) -> torch.device:
        return next(self.network.parameters()).device
