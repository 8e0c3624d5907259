"""Trains the paper's models, and explains them and ours."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shap

from firmsight.explain.combinations import Combinations, combine
from firmsight.lab.jobs import Report
from firmsight.lab.stores.paper_models import PAPER_MODELS
from firmsight.lab.stores.rules import Anchor, AnchorSearch
from firmsight.lab.stores.samples import AS_RUN, Samples
from firmsight.lab.stores.scores import Labels, Matrix, conflicting_share, evenly_spread, precision_and_recall
from firmsight.lab.studies.stores.shap_values import StudiedModel, studied_boosted_trees, studied_paper_model
from firmsight.stores.prediction import EVEN_ODDS, StoreModel
from firmsight.stores.rules import PRECISION

# The sizes of the combinations of features, and their names.
TRIPLES = 3
QUADRUPLES = 4
SIZES = {TRIPLES: "triples", QUADRUPLES: "quadruples"}

_BEESWARM_STORES = 800
_BEESWARM_BACKGROUND = 16
_MOST_ANCHOR_SEARCHES = 1000


@dataclass(frozen=True)
class ExplainedModel:
    model: StudiedModel
    precision: float  # these two on stores that it was not trained on
    recall: float
    shap_values: Matrix  # of every row
    beeswarm: shap.Explanation  # of a sample, with less noise
    combinations: dict[int, Combinations]  # by their size
    seconds: dict[int, float]  # that those took
    anchors: list[Anchor | None]  # for a sample of the stores that it flags

    @property
    def importance(self) -> pd.DataFrame:
        """By code, with the greatest mean absolute value first."""
        present = self.model.features > 0
        store_counts = present.sum(axis=0)
        sums_where_present = (self.shap_values * present).sum(axis=0)
        columns = {
            "mean |SHAP|": np.abs(self.beeswarm.values).mean(axis=0),
            "mean SHAP where present": sums_where_present / np.maximum(store_counts, 1),
            "stores": store_counts,
        }
        frame = pd.DataFrame(columns, index=self.model.codes)
        return frame.sort_values("mean |SHAP|", ascending=False, kind="stable")

    @property
    def share_with_anchor(self) -> float:
        found = [anchor for anchor in self.anchors if anchor]
        return len(found) / max(len(self.anchors), 1)

    @property
    def share_with_confirmed_anchor(self) -> float:
        """One that reached the precision on held-out rows too."""
        confirmed = [anchor for anchor in self.anchors if anchor and anchor.holds_at(PRECISION)]
        return len(confirmed) / max(len(self.anchors), 1)


@dataclass(frozen=True)
class Study:
    model: StoreModel
    labels: Labels
    support: int  # the fewest stores that a combination must have
    conflicting_share: float  # with the paper's features
    explained: dict[str, ExplainedModel]  # ours comes last

    @property
    def base_rate(self) -> float:
        return float(self.labels.mean())

    @property
    def ours(self) -> ExplainedModel:
        return list(self.explained.values())[-1]


def study_stores(samples: Samples, model: StoreModel, support: int, seed: int, report: Report) -> Study:
    """On the table's main configuration, with the paper's label."""
    samples.require_both_classes(AS_RUN)
    rows = samples.in_main_configuration
    ours = studied_boosted_trees(model, samples, rows)  # first, since the table may lack one of its features
    labels = samples.labels(AS_RUN)[rows]
    is_test = samples.random_test_rows(seed)[rows]
    paper_features = samples.columns(samples.paper_codes)[rows]

    explained = {}
    for name, fit in PAPER_MODELS.items():
        report(f"The {name}: training")
        fitted = fit(paper_features[~is_test], labels[~is_test], seed)
        studied = studied_paper_model(name, fitted, samples, rows)
        precision, recall = precision_and_recall(labels[is_test], studied.probabilities[is_test] >= EVEN_ODDS)
        explained[name] = _explain(studied, precision, recall, labels, support, seed, report)
    point = model.operating_point(None, None)
    explained[ours.name] = _explain(ours, point.precision, point.recall, labels, support, seed, report)
    return Study(model, labels, support, conflicting_share(paper_features, labels), explained)


def _explain(
    model: StudiedModel, precision: float, recall: float, labels: Labels, support: int, seed: int, report: Report
) -> ExplainedModel:
    report(f"The {model.name}: SHAP")
    shap_values = model.all_shap_values(seed)
    beeswarm = _beeswarm(model, seed)

    present = model.features > 0
    combinations = {}
    seconds = {}
    for size, size_name in SIZES.items():
        report(f"The {model.name}: {size_name}")
        start = time.perf_counter()
        combinations[size] = combine(present, shap_values, labels, size, support)
        seconds[size] = time.perf_counter() - start

    report(f"The {model.name}: anchors")
    search = AnchorSearch(model.codes, present, model.probabilities >= EVEN_ODDS, labels, seed)
    return ExplainedModel(
        model=model,
        precision=precision,
        recall=recall,
        shap_values=shap_values,
        beeswarm=beeswarm,
        combinations=combinations,
        seconds=seconds,
        anchors=search.anchors_of_flagged(_MOST_ANCHOR_SEARCHES),
    )


def _beeswarm(model: StudiedModel, seed: int) -> shap.Explanation:
    sample = np.random.default_rng(seed).permutation(len(model.features))[:_BEESWARM_STORES]
    background = evenly_spread(model.probabilities, _BEESWARM_BACKGROUND)
    values = model.shap_values(sample, background)
    return shap.Explanation(values, data=model.features[sample], feature_names=model.codes)
