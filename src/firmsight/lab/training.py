"""Trains CATREEN on a timing dataset."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from firmsight.boards.catalogue import load_board
from firmsight.errors import FirmsightError
from firmsight.lab import samples
from firmsight.lab.catreen import Catreen, export, last_steps, load_network
from firmsight.lab.checkpoint import CHECKPOINT_FILE, resume, save_checkpoint
from firmsight.lab.evaluation import block_errors
from firmsight.lab.losses import instruction_loss, sequence_loss
from firmsight.lab.samples import Encoded
from firmsight.lab.settings import Settings
from firmsight.lab.timing_dataset import TimingDataset
from firmsight.timing.learned.card import Card, model_folder, read_card, write_card
from firmsight.timing.learned.network import MEDIAN
from firmsight.timing.learned.tokens import Vocabulary

_WARM_UP_SHARE = 0.02


def train(
    dataset: TimingDataset,
    folder: Path,
    settings: Settings,
    start_from: str | None,
    command: str,
    report: Callable[[int, float], None],
    reference: str = "simulated",
) -> Card:
    """Write the model of the best epoch to `folder`, going on from a checkpoint there if there is one."""
    if not all(any(each.sequences for each in dataset.split(name)) for name in ("train", "validation", "test")):
        raise FirmsightError(
            "the dataset lacks training, validation or test programs. Make one of 13 programs or more."
        )
    torch.set_flush_denormal(True)  # fading gradients would slow each step several times over
    torch.manual_seed(settings.seed)
    core = load_board(dataset.recipe.board).core
    network, vocabulary = (
        _fine_tuned(model_folder(start_from, core), settings) if start_from else _untrained(dataset, settings)
    )
    training, validation = (samples.encode(dataset.split(name), vocabulary) for name in ("train", "validation"))
    optimiser = torch.optim.AdamW(
        network.parameters(), settings.learning_rate, betas=(0.9, 0.99), weight_decay=settings.weight_decay, fused=True
    )
    card = Card(
        board=dataset.recipe.board,
        context=dataset.recipe.context,
        history=network.settings.history,
        command=command,
        data=asdict(dataset.recipe),
        settings=asdict(network.settings),
        errors={},
        vocabulary=vocabulary.tokens,
    )
    checkpoint, job = folder / CHECKPOINT_FILE, {"data": card.data, "settings": card.settings, "from": start_from}
    errors = resume(checkpoint, network, optimiser, job) if checkpoint.exists() else []
    for epoch in range(len(errors), settings.epochs):
        _train_epoch(network, optimiser, training, epoch)
        errors.append(_validation_error(network, validation))
        if errors[-1] == min(errors):
            export(network, folder)
            write_card(folder, card)
        save_checkpoint(checkpoint, network, optimiser, job, errors)
        report(epoch + 1, errors[-1])
    held_out = {split: asdict(block_errors(dataset, str(folder), split)) for split in ("validation", "test")}
    card = replace(card, errors={"reference": reference, **held_out})
    write_card(folder, card)
    return card


def _untrained(dataset: TimingDataset, settings: Settings) -> tuple[Catreen, Vocabulary]:
    vocabulary, vectors = samples.word2vec(dataset.split("train"), settings.embedding, settings.seed)
    network = Catreen(len(vocabulary.tokens), settings)
    network.instruction.embedding.weight.data.copy_(torch.from_numpy(vectors))
    return network, vocabulary


def _fine_tuned(folder: Path, settings: Settings) -> tuple[Catreen, Vocabulary]:
    return load_network(folder, settings), Vocabulary(read_card(folder).vocabulary)


def _train_epoch(network: Catreen, optimiser: torch.optim.Optimizer, programs: Sequence[Encoded], epoch: int) -> None:
    settings = network.settings
    batches = samples.epoch_of(programs, np.random.default_rng([settings.seed, epoch]))  # the same after resuming
    symmetric = epoch < settings.epochs * (1 - settings.mape_share)
    for step, (batch, labels) in enumerate(map(samples.batch_of, batches)):
        optimiser.param_groups[0]["lr"] = _learning_rate(
            settings, (epoch + (step + 0.5) / len(batches)) / settings.epochs
        )
        optimiser.zero_grad()
        predicted, readings = network(batch)
        hint = settings.instruction_loss * instruction_loss(readings, labels.instruction_cycles)
        torch.autograd.backward(sequence_loss(predicted, labels, symmetric) + hint)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()


def _learning_rate(settings: Settings, done: float) -> float:
    scale = min(done / _WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2) if settings.decay else 1
    return settings.learning_rate * scale


def _validation_error(network: Catreen, programs: Sequence[Encoded]) -> float:
    errors = []
    with torch.no_grad():
        for batch, labels in map(samples.whole_program, programs):
            cycles = network(batch)[0][:, MEDIAN] * labels.instructions
            error = (cycles - labels.median_cycles).abs() / labels.median_cycles.clamp(min=1)
            errors.append(last_steps(error, batch.sequences))
    return float(torch.cat(errors).mean())
