"""Trains a model of stores, and calibrates it on code that it has not seen."""

from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from firmsight.errors import FirmsightError
from firmsight.lab.jobs import Report
from firmsight.lab.stores.boosted_trees import SETTINGS, BoostedTrees, fit_boosted_trees
from firmsight.lab.stores.rules import AnchorSearch
from firmsight.lab.stores.samples import Samples
from firmsight.lab.stores.scores import (
    PROBABILITY,
    Labels,
    Matrix,
    Values,
    calibration_error,
    evenly_spread,
    precision_and_recall,
    score,
)
from firmsight.stores.prediction import EVEN_ODDS, Card, OperatingPoint, StoreModel, write_model

_THRESHOLDS = (0, 0.001, 0.002, 0.005, *(np.arange(1, 100) / 100))
_BACKGROUND_STORES = 32  # explaining a store takes a pass for each
_FEWEST_FLAGGED = 10  # for a precision that means anything


def train(
    samples: Samples, folder: Path, label: str, seed: int, start_from: StoreModel | None, command: str, report: Report
) -> Card:
    """Writes the model and its card to `folder`. With `start_from`, it fine-tunes that model."""
    samples.require_both_classes(label)
    if start_from:
        codes = start_from.card.features
        start = BoostedTrees.from_onnx(start_from.network, len(codes))
        settings = {"seed": seed, "from": start_from.name}
    else:
        codes = samples.codes
        start = None
        settings = {"seed": seed, **SETTINGS}
    all_features = samples.columns(codes)
    rows = samples.to_learn_from
    folds = np.unique(samples.folds[rows])
    _, all_sums = _cross_validated(samples, all_features, label, folds, seed, report, start)

    report("Boosted trees, on all")
    features = all_features[rows]
    shares = samples.shares[label][rows]
    labels = samples.labels(label)[rows]
    held_out_sums = all_sums[rows]
    model = fit_boosted_trees(features, shares, seed, start).calibrated(held_out_sums, labels)
    held_out_predictions = model.predict(held_out_sums)

    report("Rules")
    present = features > 0
    in_sample = model.probabilities(features)
    rules = AnchorSearch(codes, present, in_sample >= EVEN_ODDS, labels, seed).rule_list()
    typical_stores = present[evenly_spread(in_sample, _BACKGROUND_STORES)]

    card = Card(
        features=codes,
        label=label,
        command=command,
        data=_training_data(samples),
        settings=settings,
        errors=_held_out_errors(samples.grouping, labels, shares, held_out_predictions),
        curve=_operating_points(labels, held_out_predictions[:, PROBABILITY]),
        rules=rules,
        background=[" ".join(compress(codes, row)) for row in typical_stores],
    )
    write_model(folder, card, model.as_onnx())
    return card


def cross_calibrated(
    samples: Samples, label: str, folds: Sequence[int], seed: int, report: Report
) -> tuple[dict[int, BoostedTrees], Values]:
    """As `_cross_validated`, with each model calibrated on the other held-out folds, so its own labels play no part."""
    models, sums = _cross_validated(samples, samples.features, label, folds, seed, report)
    labels = samples.labels(label)
    has_sums = np.isin(samples.folds, folds)
    for fold in folds:
        others = has_sums & (samples.folds != fold) & samples.to_learn_from
        models[fold] = models[fold].calibrated(sums[others], labels[others])
    return models, sums


def _cross_validated(
    samples: Samples,
    features: Matrix,
    label: str,
    folds: Iterable[int],
    seed: int,
    report: Report,
    start: BoostedTrees | None = None,
) -> tuple[dict[int, BoostedTrees], Values]:
    """For each of these folds a model that has not seen it, and for each of their stores that model's sums."""
    models = {}
    sums = np.full((len(features), len(SETTINGS)), np.nan)
    for fold in folds:
        report(f"Boosted trees, {label} label, without fold {fold}")
        held_out = samples.folds == fold
        training = samples.to_learn_from & ~held_out
        if not training.any():
            raise FirmsightError(f"every {samples.grouping} of the table falls into one fold. Measure more code.")
        models[fold] = fit_boosted_trees(features[training], samples.shares[label][training], seed, start)
        sums[held_out] = models[fold].sums(features[held_out])
    return models, sums


def _training_data(samples: Samples) -> dict[str, Any]:
    rows = samples.to_learn_from
    return {
        "stores": int(rows.sum()),
        f"{samples.grouping}s": len(set(samples.groups[rows])),
        "ways": sorted(set(samples.configurations[rows])),
    }


def _held_out_errors(grouping: str, labels: Labels, shares: Values, predictions: Values) -> dict[str, Any]:
    probabilities, predicted_shares = predictions.T
    scored = score("", labels, probabilities)
    return {
        "held_out_by": grouping,
        "base_rate": round(float(labels.mean()), 4),
        "pr_auc": round(scored.pr_auc, 4),
        "precision_at_recall_40": scored.precision_at_recall_40,
        "calibration_error": round(calibration_error(labels.astype(float), probabilities), 4),
        "share_error": round(float(np.abs(shares - predicted_shares).mean()), 4),
    }


def _operating_points(labels: Labels, probabilities: Values) -> list[OperatingPoint]:
    points = []
    for threshold in _THRESHOLDS:
        flagged = probabilities >= threshold
        if flagged.sum() >= _FEWEST_FLAGGED:
            precision, recall = precision_and_recall(labels, flagged)
            points.append(OperatingPoint(float(threshold), round(precision, 4), round(recall, 4)))
    return points
