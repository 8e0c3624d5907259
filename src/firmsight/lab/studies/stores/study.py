"""Trains the paper's models, and explains them and ours."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shap

from firmsight.explain.combinations import Combinations, combine
from firmsight.lab.progress import Report
from firmsight.lab.stores.paper_models import PAPER_MODELS
from firmsight.lab.stores.rules import Anchor, AnchorSearch
from firmsight.lab.stores.samples import AS_RUN, Samples
from firmsight.lab.stores.scores import Labels, Matrix, conflicting_share, evenly_spread, precision_and_recall
from firmsight.lab.studies.stores.subjects import Subject, our_subject, paper_subject
from firmsight.stores.prediction import EVEN_ODDS, StoreModel
from firmsight.stores.rules import PRECISION

SIZES = {3: "triples", 4: "quadruples"}

_SWARM, _SWARM_BACKGROUND = 800, 16
_ANCHORED = 1000


@dataclass(frozen=True)
class Explained:
    subject: Subject
    precision: float  # these two on stores that it was not trained on
    recall: float
    attributions: Matrix  # of every row
    swarm: shap.Explanation  # of a sample, with less noise
    combinations: dict[int, Combinations]  # by their size
    seconds: dict[int, float]  # that those took
    anchors: list[Anchor | None]  # for a sample of the stores that it flags

    @property
    def importance(self) -> pd.DataFrame:
        """By code, with the greatest mean absolute value first."""
        present = self.subject.features > 0
        columns = {
            "mean |SHAP|": np.abs(self.swarm.values).mean(axis=0),
            "mean SHAP where present": (self.attributions * present).sum(axis=0) / np.maximum(present.sum(axis=0), 1),
            "stores": present.sum(axis=0),
        }
        return pd.DataFrame(columns, self.subject.codes).sort_values("mean |SHAP|", ascending=False, kind="stable")

    def anchored(self, confirmed: bool) -> float:
        """The share that got an anchor; if `confirmed`, one that reached the precision on held-out rows too."""
        least = PRECISION if confirmed else 0
        return sum(bool(each and each.stated.precision >= least) for each in self.anchors) / max(len(self.anchors), 1)


@dataclass(frozen=True)
class Study:
    model: StoreModel
    labels: Labels
    support: int
    conflicts: float  # with the paper's features
    explained: dict[str, Explained]  # ours comes last


def study_stores(samples: Samples, model: StoreModel, support: int, seed: int, report: Report) -> Study:
    """On the table's first way of building, with the paper's label."""
    samples.require_both_classes(AS_RUN)
    rows = samples.of_first_way
    ours = our_subject(model, samples, rows)
    labels = samples.labels(AS_RUN)[rows]
    is_test = samples.random_fifth(seed)[rows]
    papers = samples.columns(samples.paper_codes)[rows]
    explained = {}
    for name, fit in PAPER_MODELS.items():
        report(f"The {name}: training")
        subject = paper_subject(name, fit(papers[~is_test], labels[~is_test], seed), samples, rows)
        scores = precision_and_recall(labels[is_test], subject.probabilities[is_test] >= EVEN_ODDS)
        explained[name] = _explain(subject, scores, labels, support, seed, report)
    point = model.operating_point(None, None)
    explained[ours.name] = _explain(ours, (point.precision, point.recall), labels, support, seed, report)
    return Study(model, labels, support, conflicting_share(papers, labels), explained)


def _explain(
    subject: Subject, scores: tuple[float, float], labels: Labels, support: int, seed: int, report: Report
) -> Explained:
    report(f"The {subject.name}: SHAP")
    attributions, present = subject.every_attribution(seed), subject.features > 0
    sample = np.random.default_rng(seed).permutation(len(labels))[:_SWARM]
    values = subject.attributions(sample, evenly_spread(subject.probabilities, _SWARM_BACKGROUND))
    swarm = shap.Explanation(values, data=subject.features[sample], feature_names=subject.codes)
    combinations, seconds = {}, {}
    for size, name in SIZES.items():
        report(f"The {subject.name}: {name}")
        start = time.perf_counter()
        combinations[size] = combine(present, attributions, labels, size, support)
        seconds[size] = time.perf_counter() - start
    report(f"The {subject.name}: anchors")
    search = AnchorSearch(subject.codes, present, subject.probabilities >= EVEN_ODDS, labels, seed)
    anchors = search.anchors(search.sample(search.flagged_rows, _ANCHORED), PRECISION)
    return Explained(subject, *scores, attributions, swarm, combinations, seconds, anchors)
