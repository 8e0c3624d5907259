"""Compares the models of stores: on the paper's random split, and with whole packages held out.

A StoreEvaluation is written as JSON, under the names of its fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.lab.jobs import Report
from firmsight.lab.stores.boosted_trees import fit_boosted_trees
from firmsight.lab.stores.paper_models import PAPER_MODELS, uncorrelated_columns
from firmsight.lab.stores.samples import AS_RUN, BY_STORE, JUNK, Samples
from firmsight.lab.stores.scores import (
    PROBABILITY,
    Labels,
    Mask,
    Score,
    Values,
    calibration_error,
    conflicting_share,
    score,
)
from firmsight.lab.stores.training import cross_calibrated
from firmsight.stores.prediction import StoreModel

_ZERO_RULE = "it stores zero"
_STORES_ZERO = "Ozr"  # the feature
_OUR_NAMES = {AS_RUN: "boosted trees", JUNK: "boosted trees, junk label"}
_OFTEN = 10  # executions

Probabilities = dict[str, Values]  # by model


@dataclass(frozen=True)
class Comparison:
    """Every model's score on one set of stores, against one label."""

    name: str
    label: str
    stores: int
    base_rate: float
    scores: list[Score]


@dataclass(frozen=True)
class Conflicts:
    """With one set of features, the share of stores that look just like a store with the other label."""

    features: str
    count: int  # of features
    share: float


@dataclass(frozen=True)
class GroupScore:
    """How our model does on one package or fold."""

    name: str
    stores: int
    base_rate: float
    precision_at_recall_40: float
    pr_auc: float


@dataclass(frozen=True)
class Calibration:
    model: str
    label: str
    probability_error: float
    share_calibration_error: float
    share_error: float  # the mean absolute one
    share_error_of_a_constant: float  # the same for the mean share


@dataclass(frozen=True)
class StoreEvaluation:
    held_out_by: str
    conflicts: list[Conflicts]
    studies: list[Comparison]
    calibration: list[Calibration]
    folds: list[GroupScore]
    groups: list[GroupScore]


@dataclass(frozen=True)
class _Predictions:
    """Of a model of ours, which also predicts silent shares."""

    model: str
    label: str  # that it learned
    columns: Values


def evaluate_designs(samples: Samples, on_validation: bool, seed: int, report: Report) -> StoreEvaluation:
    """Train every model anew for each split."""
    samples.require_both_classes(AS_RUN)
    folds = samples.scored_folds(on_validation)
    scored = np.isin(samples.folds, folds)
    main = samples.in_main_configuration
    if not samples.labels(AS_RUN)[main & scored].any():
        raise FirmsightError(
            "no store of the held-out folds is always silent, so there is nothing to score. Measure more code."
        )
    if on_validation:
        title = "validation"
        on_random_split = _compare_on_random_split(samples, main & scored, seed, report)
    else:
        title = "held out"
        on_random_split = _compare_on_random_split(samples, main, seed, report)

    rivals = _zero_rule(samples) | _paper_models_held_out(samples, folds, seed, report)
    ours = [_boosted_trees_held_out(samples, label, folds, seed, report) for label in samples.shares]
    evaluation = _evaluate(samples, scored, title, rivals, ours)
    return replace(evaluation, studies=[on_random_split, *evaluation.studies])


def evaluate_model(samples: Samples, model: StoreModel) -> StoreEvaluation:
    """Score a finished model on the whole table, which is fair only if it was not trained on it."""
    samples.require_both_classes(AS_RUN)
    columns = model.predict(samples.columns(model.card.features).astype(np.uint8))
    label = model.card.label
    if label not in samples.shares:
        label = AS_RUN
    every_row = np.ones(len(columns), bool)
    return _evaluate(samples, every_row, "all", _zero_rule(samples), [_Predictions(model.name, label, columns)])


def _zero_rule(samples: Samples) -> Probabilities:
    if _STORES_ZERO not in samples.codes:
        return {}
    column = samples.codes.index(_STORES_ZERO)
    return {_ZERO_RULE: samples.features[:, column].astype(float)}


def _compare_on_random_split(samples: Samples, rows: Mask, seed: int, report: Report) -> Comparison:
    is_test = samples.random_test_rows(seed)
    training = rows & ~is_test
    test = rows & is_test
    probabilities = _of_rows(_zero_rule(samples), test)
    probabilities |= _paper_models(samples, training, test, seed, report, "on a random split")
    report("Boosted trees, on a random split")
    model = fit_boosted_trees(samples.features[training], samples.shares[AS_RUN][training], seed)
    probabilities[_OUR_NAMES[AS_RUN]] = model.probabilities(samples.features[test])
    name = f"random 80/20 split, {samples.main_configuration}"
    return _compare(name, AS_RUN, samples.labels(AS_RUN)[test], probabilities)


def _paper_models(
    samples: Samples, training: Mask, test: Mask, seed: int, report: Report, split_name: str
) -> Probabilities:
    """Trains each, and predicts the test rows."""
    features = samples.columns(samples.paper_codes)
    labels = samples.labels(AS_RUN)
    probabilities = {}
    for name, fit in PAPER_MODELS.items():
        report(f"The {name}, {split_name}")
        model = fit(features[training], labels[training], seed)
        probabilities[name] = model(features[test])
    return probabilities


def _paper_models_held_out(samples: Samples, folds: Sequence[int], seed: int, report: Report) -> Probabilities:
    probabilities = {name: np.zeros(len(samples.features)) for name in PAPER_MODELS}
    for fold in folds:
        held_out = samples.folds == fold
        training = samples.in_main_configuration & ~held_out
        in_fold = _paper_models(samples, training, held_out, seed, report, f"without fold {fold}")
        for name, values in in_fold.items():
            probabilities[name][held_out] = values
    return probabilities


def _boosted_trees_held_out(
    samples: Samples, label: str, folds: Sequence[int], seed: int, report: Report
) -> _Predictions:
    models, sums = cross_calibrated(samples, label, folds, seed, report)
    columns = np.zeros_like(sums)
    for fold, model in models.items():
        held_out = samples.folds == fold
        columns[held_out] = model.predict(sums[held_out])
    return _Predictions(_OUR_NAMES[label], label, columns)


def _evaluate(
    samples: Samples, scored: Mask, title: str, rivals: Probabilities, ours: list[_Predictions]
) -> StoreEvaluation:
    """The first of `ours` is also scored by fold and by group."""
    probabilities = rivals | {each.model: each.columns[:, PROBABILITY] for each in ours}
    comparisons = []
    for name, subset in _subsets(samples):
        rows = subset & scored
        for label in samples.shares:
            labels = samples.labels(label)[rows]
            if labels.any():
                comparisons.append(_compare(f"{title}, {name}", label, labels, _of_rows(probabilities, rows)))

    rows = samples.in_main_configuration & scored
    labels = samples.labels(ours[0].label)[rows]
    our_probabilities = ours[0].columns[rows, PROBABILITY]
    by_group = []
    if samples.grouping != BY_STORE:
        by_group = _group_scores(samples.groups[rows], labels, our_probabilities)
    return StoreEvaluation(
        held_out_by=samples.grouping,
        conflicts=_conflicts(samples),
        studies=comparisons,
        calibration=[_calibration(samples, each, rows) for each in ours],
        folds=_group_scores(samples.folds[rows], labels, our_probabilities),
        groups=by_group,
    )


def _subsets(samples: Samples) -> list[tuple[str, Mask]]:
    """The sets of stores that the models are compared on, with their names."""
    main = samples.main_configuration
    in_main = samples.in_main_configuration
    subsets = [
        (main, in_main),
        (f"{main}, run {_OFTEN} times or more", in_main & (samples.executions >= _OFTEN)),
    ]
    for configuration in dict.fromkeys(samples.configurations):
        if configuration != main:
            subsets.append((configuration, samples.configurations == configuration))
    return subsets


def _of_rows(probabilities: Probabilities, rows: Mask) -> Probabilities:
    return {model: values[rows] for model, values in probabilities.items()}


def _compare(name: str, label: str, labels: Labels, probabilities: Probabilities) -> Comparison:
    scores = []
    if labels.any():
        scores = [score(model, labels, values) for model, values in probabilities.items()]
    return Comparison(name=name, label=label, stores=len(labels), base_rate=float(labels.mean()), scores=scores)


def _conflicts(samples: Samples) -> list[Conflicts]:
    rows = samples.in_main_configuration
    labels = samples.labels(AS_RUN)[rows]
    paper_features = samples.columns(samples.paper_codes)[rows]
    feature_sets = {
        "the paper's": paper_features,
        "the paper's, reduced": paper_features[:, uncorrelated_columns(paper_features)],
        "all": samples.features[rows],
    }
    return [
        Conflicts(features=name, count=features.shape[1], share=conflicting_share(features, labels))
        for name, features in feature_sets.items()
    ]


def _calibration(samples: Samples, predictions: _Predictions, rows: Mask) -> Calibration:
    shares = samples.shares[predictions.label][rows]
    labels = samples.labels(predictions.label)[rows]
    probabilities, predicted_shares = predictions.columns[rows].T
    return Calibration(
        model=predictions.model,
        label=predictions.label,
        probability_error=calibration_error(labels.astype(float), probabilities),
        share_calibration_error=calibration_error(shares, predicted_shares),
        share_error=float(np.abs(shares - predicted_shares).mean()),
        share_error_of_a_constant=float(np.abs(shares - shares.mean()).mean()),
    )


def _group_scores(groups: NDArray[Any], labels: Labels, probabilities: Values) -> list[GroupScore]:
    """Of each group that has a silent store."""
    scores = []
    for group in sorted(set(groups)):
        rows = groups == group
        if not labels[rows].any():
            continue
        scored = score("", labels[rows], probabilities[rows])
        scores.append(
            GroupScore(
                name=str(group),
                stores=int(rows.sum()),
                base_rate=float(labels[rows].mean()),
                precision_at_recall_40=scored.precision_at_recall_40,
                pr_auc=scored.pr_auc,
            )
        )
    return scores
