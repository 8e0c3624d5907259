"""Trains a timing model on a dataset, on a GPU if there is one."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.lab.timing.catreen.course import CatreenCourse
from firmsight.lab.timing.checkpoint import CHECKPOINT_FILE, resume, save_checkpoint
from firmsight.lab.timing.dataset import SPLITS, TimingDataset
from firmsight.lab.timing.evaluation import held_out_errors
from firmsight.lab.timing.settings import Settings
from firmsight.lab.timing.stored_networks import export
from firmsight.lab.timing.transformer.course import RichCourse
from firmsight.timing.learned.card import Card, model_folder, read_card, write_card

Course = CatreenCourse | RichCourse

_WARM_UP_SHARE = 0.02
_SLOWEST_RATE = 1e-4
_FEWEST_WEIGHTS_FOR_A_GPU = 150_000  # starting a kernel takes longer than a smaller network's sums


def train(
    dataset: TimingDataset,
    board: Board,
    folder: Path,
    settings: Settings,
    start_from: str | None,
    command: str,
    report: Callable[[int, float], None],
    reference: str = "simulated",
) -> Card:
    """Write the model of the best epoch to `folder`, with its held-out errors on its card."""
    start = model_folder(start_from, board.core) if start_from else None
    card = fit(dataset, folder, settings, start, command, report, start_from)
    card = replace(card, errors={"reference": reference, **held_out_errors(dataset, board, str(folder))})
    write_card(folder, card)
    return card


def fit(
    dataset: TimingDataset,
    folder: Path,
    settings: Settings,
    start: Path | None,
    command: str,
    report: Callable[[int, float], None],
    start_name: str | None = None,
) -> Card:
    """It goes on from a checkpoint in `folder`, if there is one."""
    if not all(any(each.sequences for each in dataset.split(name)) for name in SPLITS):
        raise FirmsightError(
            "the dataset lacks training, validation or test programs. Make one of 13 programs or more."
        )
    if start and settings.rich != (read_card(start).interval_scale is not None):
        raise FirmsightError(
            f"{start.name} is another kind of network. Give --preset {'default' if settings.rich else 'learned'}."
        )
    torch.set_flush_denormal(True)  # fading gradients would slow each step several times over
    torch.set_float32_matmul_precision("high")
    torch.manual_seed(settings.seed)
    course: Course = (RichCourse if settings.rich else CatreenCourse)(dataset, settings, start)
    network = course.network
    if torch.cuda.is_available() and sum(map(torch.numel, network.parameters())) >= _FEWEST_WEIGHTS_FOR_A_GPU:
        network.cuda()
    optimiser = _optimiser(network, settings)
    card = _card(course, dataset, command)
    checkpoint = folder / CHECKPOINT_FILE
    job = {"data": card.data, "settings": card.settings, "from": start_name}
    errors = resume(checkpoint, network, optimiser, job) if checkpoint.exists() else []
    for epoch in range(len(errors), settings.epochs):
        _train_epoch(course, optimiser, epoch)
        with torch.no_grad():
            errors.append(course.validation_error())
        if errors[-1] == min(errors) or epoch == 0:
            export(network, folder)
            write_card(folder, card)
        save_checkpoint(checkpoint, network, optimiser, job, errors)
        report(epoch + 1, errors[-1])
    card = course.finished(folder, card)
    write_card(folder, card)
    return card


def _card(course: Course, dataset: TimingDataset, command: str) -> Card:
    packages = sorted({each.package for each in dataset.split("train")} - {""})
    return Card(
        board=dataset.recipe.board,
        context=course.context,
        history=course.history,
        command=command,
        data=asdict(dataset.recipe) | ({"packages": packages} if packages else {}),
        settings=asdict(course.network.settings),
        errors={},
        vocabulary=course.vocabulary.tokens,
        interval_scale=1 if course.network.settings.rich else None,
    )


def _optimiser(network: torch.nn.Module, settings: Settings) -> torch.optim.Optimizer:
    if settings.optimiser == "sgd":
        return torch.optim.SGD(network.parameters(), settings.learning_rate, momentum=0.9)
    return torch.optim.AdamW(
        network.parameters(), settings.learning_rate, betas=(0.9, 0.99), weight_decay=settings.weight_decay, fused=True
    )


def _train_epoch(course: Course, optimiser: torch.optim.Optimizer, epoch: int) -> None:
    settings = course.network.settings
    batches: Any = course.batches(np.random.default_rng([settings.seed, epoch]))  # the same after resuming
    is_late = epoch >= settings.epochs * (1 - settings.mape_share)
    for step, batch in enumerate(batches):
        optimiser.param_groups[0]["lr"] = _learning_rate(settings, epoch + (step + 0.5) / len(batches))
        optimiser.zero_grad()
        torch.autograd.backward(course.loss(batch, is_late))
        torch.nn.utils.clip_grad_norm_(course.network.parameters(), 1.0)
        optimiser.step()


def _learning_rate(settings: Settings, epochs_done: float) -> float:
    done = epochs_done / settings.epochs
    if settings.decay:
        return settings.learning_rate * min(done / _WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)
    slowed = settings.learning_rate / settings.slowing ** max(int(epochs_done) + 1 - settings.full_rate_epochs, 0)
    return max(slowed, min(_SLOWEST_RATE, settings.learning_rate))
