"""The models of Gamatié and Wang, "Explainable AI for Embedded Systems Design", on the features of their paper."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from torch import nn

from firmsight.lab.stores.scores import Matrix

NETWORK, HIGH_RECALL, FOREST = "paper's network", "paper's network, high recall", "paper's random forest"

_WIDTHS = (64, 32, 16, 8)
_LEARNING_RATE, _BATCH, _MOST_EPOCHS = 3e-4, 20_000, 3000
# The paper gives none of these.
_MOST_CORRELATION = 0.9
_PATIENCE, _LEAST_GAIN, _STOPPING_SHARE = 30, 1e-4, 0.1
_TREES, _SMALLEST_LEAF = 100, 2


@dataclass(frozen=True)
class PaperModel:
    columns: list[int]  # those that Pearson reduction kept
    fitted: nn.Module | RandomForestClassifier  # it takes only those

    def __call__(self, rows: Matrix) -> NDArray[np.float64]:
        if isinstance(self.fitted, nn.Module):
            with torch.no_grad():
                return np.asarray(self.fitted(torch.from_numpy(rows[:, self.columns]))[:, 0], np.float64)
        return np.asarray(self.fitted.predict_proba(rows[:, self.columns]) @ self.fitted.classes_, np.float64)


def uncorrelated_columns(features: Matrix) -> list[int]:
    """Pearson reduction: drop each column that is constant, or nearly repeats an earlier one."""
    varying = np.flatnonzero(features.std(axis=0) > 0)
    correlation = np.atleast_2d(np.corrcoef(features[:, varying], rowvar=False)) if len(varying) else np.zeros((0, 0))
    kept: list[int] = []
    for column in range(len(varying)):
        if not (np.abs(correlation[column, kept]) > _MOST_CORRELATION).any():
            kept.append(column)
    return [int(varying[column]) for column in kept] or [0]


def fit_network(features: Matrix, labels: NDArray[np.bool_], seed: int, high_recall: bool = False) -> PaperModel:
    """For high recall, the two classes weigh the same in the loss."""
    torch.manual_seed(seed)
    columns = uncorrelated_columns(features)
    inputs, targets = torch.from_numpy(features[:, columns]), torch.from_numpy(labels.astype(np.float32))
    sizes = (len(columns), *_WIDTHS)
    hidden = [layer for pair in zip(sizes, _WIDTHS, strict=False) for layer in (nn.Linear(*pair), nn.ReLU())]
    layers = [*hidden, nn.Linear(_WIDTHS[-1], 1)]
    weight = (1 - targets.mean()) / targets.mean().clamp(min=1e-6) if high_recall else None
    _train(nn.Sequential(*layers, nn.Flatten(0)), nn.BCEWithLogitsLoss(pos_weight=weight), inputs, targets)
    return PaperModel(columns, nn.Sequential(*layers, nn.Sigmoid()))


def fit_forest(features: Matrix, labels: NDArray[np.bool_], seed: int) -> PaperModel:
    columns = uncorrelated_columns(features)
    forest = RandomForestClassifier(_TREES, min_samples_leaf=_SMALLEST_LEAF, n_jobs=-1, random_state=seed)
    return PaperModel(columns, forest.fit(features[:, columns], labels))


PAPER_MODELS: dict[str, Callable[..., PaperModel]] = {
    NETWORK: fit_network,
    HIGH_RECALL: partial(fit_network, high_recall=True),
    FOREST: fit_forest,
}


def _train(network: nn.Module, loss: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> None:
    order = torch.randperm(len(inputs))
    watched, training = order.tensor_split([max(1, int(len(order) * _STOPPING_SHARE))])
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
    best_loss, best_epoch, best_weights = np.inf, 0, network.state_dict()
    for epoch in range(_MOST_EPOCHS):
        for batch in torch.split(training[torch.randperm(len(training))], _BATCH):
            optimiser.zero_grad()
            loss(network(inputs[batch]), targets[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            current = float(loss(network(inputs[watched]), targets[watched]))
        if current < best_loss - _LEAST_GAIN:
            best_loss, best_epoch, best_weights = current, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch > _PATIENCE:
            break
    network.load_state_dict(best_weights)
