"""Measures of a model of stores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve

from firmsight.stores.prediction import EVEN_ODDS

Matrix = NDArray[np.float32]  # a row of features for each store
Labels = NDArray[np.bool_]  # whether each store is always silent
Mask = NDArray[np.bool_]  # chooses stores
Values = NDArray[np.float64]

# The columns of a model's predictions.
PROBABILITY = 0  # of being always silent
SILENT_SHARE = 1

RECALLS = np.arange(1, 101) / 100  # at which a curve gives the precision

_ROUNDING_SLACK = 1e-12
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Score:
    model: str
    precision: float  # these two when it flags what it gives even odds or better
    recall: float
    precision_at_recall_40: float
    precision_at_recall_50: float
    pr_auc: float
    curve: list[float]  # the precision at each of RECALLS


def score(model: str, labels: Labels, probabilities: Values) -> Score:
    curve = _precision_curve(labels, probabilities)
    precision_at_percent = dict(enumerate(curve, 1))
    precision, recall = precision_and_recall(labels, probabilities >= EVEN_ODDS)
    return Score(
        model=model,
        precision=precision,
        recall=recall,
        precision_at_recall_40=precision_at_percent[40],
        precision_at_recall_50=precision_at_percent[50],
        pr_auc=float(average_precision_score(labels, probabilities)),
        curve=curve,
    )


def _precision_curve(labels: Labels, probabilities: Values) -> list[float]:
    """With no interpolation: the precision at the highest threshold that reaches each recall."""
    precisions, recalls, _ = precision_recall_curve(labels, probabilities)  # by falling recall
    places = np.searchsorted(recalls[::-1], RECALLS - _ROUNDING_SLACK)
    curve: list[float] = precisions[::-1][places].round(4).tolist()
    return curve


def precision_and_recall(labels: Labels, flagged: Mask) -> tuple[float, float]:
    true_positives = int((labels & flagged).sum())
    precision = true_positives / max(int(flagged.sum()), 1)
    recall = true_positives / max(int(labels.sum()), 1)
    return precision, recall


def conflicting_share(features: Matrix, labels: Labels) -> float:
    """Of the stores, those that have the very same features as a store with the other label."""
    _, groups = np.unique(np.packbits(features > 0, axis=1), axis=0, return_inverse=True)
    sizes = np.bincount(groups)
    silent = np.bincount(groups, weights=labels)
    is_mixed = (silent > 0) & (silent < sizes)
    return float(sizes[is_mixed].sum() / len(labels))


def calibration_error(truths: Values, predictions: Values) -> float:
    """The mean gap between what was predicted and what came true, over ten bins of equal width."""
    bins = np.minimum((predictions * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    gaps = np.bincount(bins, weights=truths - predictions)
    return float(np.abs(gaps).sum() / len(truths))


def evenly_spread(predictions: Values, count: int) -> NDArray[np.intp]:
    """The row in the middle of each of `count` equal slices, from the lowest prediction to the highest."""
    order = np.argsort(predictions, kind="stable")
    odd_numbers = np.arange(1, 2 * count, 2)
    middles = odd_numbers * len(predictions) // (2 * count)
    return order.take(middles)
