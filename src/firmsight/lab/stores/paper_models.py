"""The models of Gamatié and Wang, "Explainable AI for Embedded Systems Design", on the features of their paper."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import nn

from firmsight.lab.stores.scores import Labels, Matrix, Values

NETWORK = "paper's network"
HIGH_RECALL = "paper's network, high recall"
FOREST = "paper's random forest"

_HIDDEN_WIDTHS = (64, 32, 16, 8)
_LEARNING_RATE = 3e-4
_BATCH_SIZE = 20_000
_MOST_EPOCHS = 3000

# The paper gives none of these.
_MOST_CORRELATION = 0.9
_EARLY_STOPPING_SHARE = 0.1  # of the training rows
_PATIENCE = 30  # epochs
_LEAST_GAIN = 1e-4
_TREES = 100
_SMALLEST_LEAF = 2


@dataclass(frozen=True)
class PaperModel:
    columns: list[int]  # those that Pearson reduction kept
    fitted: nn.Module | RandomForestClassifier  # it takes only those

    def __call__(self, features: Matrix) -> Values:
        """The probability that each store is always silent."""
        reduced = features[:, self.columns]
        if isinstance(self.fitted, nn.Module):
            with torch.no_grad():
                probabilities = self.fitted(torch.from_numpy(reduced))[:, 0]
        else:
            # A forest that has seen one class gives only one column.
            probabilities = self.fitted.predict_proba(reduced) @ self.fitted.classes_
        return np.asarray(probabilities, np.float64)


def uncorrelated_columns(features: Matrix) -> list[int]:
    """Pearson reduction: drop each column that is constant, or nearly repeats an earlier one."""
    varying = np.flatnonzero(features.std(axis=0) > 0)
    if len(varying) == 0:
        return [0]  # a model needs some input
    correlations = np.atleast_2d(np.corrcoef(features[:, varying], rowvar=False))
    kept: list[int] = []
    for place in range(len(varying)):
        is_too_close = np.abs(correlations[place, kept]) > _MOST_CORRELATION
        if not is_too_close.any():
            kept.append(place)
    return [int(varying[place]) for place in kept]


def fit_network(features: Matrix, labels: Labels, seed: int, high_recall: bool = False) -> PaperModel:
    """For high recall, the two classes weigh the same in the loss."""
    torch.manual_seed(seed)
    columns = uncorrelated_columns(features)
    inputs = torch.from_numpy(features[:, columns])
    targets = torch.from_numpy(labels.astype(np.float32))

    layers: list[nn.Module] = []
    for width_in, width_out in pairwise([len(columns), *_HIDDEN_WIDTHS]):
        layers += [nn.Linear(width_in, width_out), nn.ReLU()]
    layers.append(nn.Linear(_HIDDEN_WIDTHS[-1], 1))

    silent_weight = None
    if high_recall:
        base_rate = targets.mean()
        silent_weight = (1 - base_rate) / base_rate.clamp(min=1e-6)
    loss = nn.BCEWithLogitsLoss(pos_weight=silent_weight)
    _train(nn.Sequential(*layers, nn.Flatten(0)), loss, inputs, targets)
    return PaperModel(columns, nn.Sequential(*layers, nn.Sigmoid()))


def fit_forest(features: Matrix, labels: Labels, seed: int) -> PaperModel:
    columns = uncorrelated_columns(features)
    forest = RandomForestClassifier(_TREES, min_samples_leaf=_SMALLEST_LEAF, n_jobs=-1, random_state=seed)
    forest.fit(features[:, columns], labels)
    return PaperModel(columns, forest)


PAPER_MODELS: dict[str, Callable[..., PaperModel]] = {
    NETWORK: fit_network,
    HIGH_RECALL: partial(fit_network, high_recall=True),
    FOREST: fit_forest,
}


def _train(network: nn.Module, loss: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> None:
    """With early stopping, which leaves the network at its best epoch."""
    order = torch.randperm(len(inputs))
    validation_size = max(1, int(len(order) * _EARLY_STOPPING_SHARE))
    validation = order[:validation_size]
    training = order[validation_size:]

    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
    best_loss = np.inf
    best_epoch = 0
    best_weights = network.state_dict()
    for epoch in range(_MOST_EPOCHS):
        shuffled = training[torch.randperm(len(training))]
        for batch in torch.split(shuffled, _BATCH_SIZE):
            optimiser.zero_grad()
            loss(network(inputs[batch]), targets[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            validation_loss = float(loss(network(inputs[validation]), targets[validation]))
        if validation_loss < best_loss - _LEAST_GAIN:
            best_loss = validation_loss
            best_epoch = epoch
            best_weights = copy.deepcopy(network.state_dict())
        elif epoch - best_epoch > _PATIENCE:
            break
    network.load_state_dict(best_weights)
