"""For each fold, a model and its rules that were made without that fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from firmsight.lab.progress import Report
from firmsight.lab.stores.boosted import Boosted
from firmsight.lab.stores.rules import AnchorSearch
from firmsight.lab.stores.samples import AS_RUN, Samples
from firmsight.lab.stores.scores import Labels, Matrix, Values
from firmsight.lab.stores.training import cross_calibrated
from firmsight.stores.prediction import EVEN_ODDS
from firmsight.stores.rules import PRECISION, StoreRule
from firmsight.stores.verify.policies import anchor_met, expected_share


@dataclass(frozen=True)
class FoldModel:
    codes: list[str]
    trees: Boosted
    rules: list[StoreRule]

    def judge(self, features: Matrix) -> tuple[Values, Labels]:
        """As the compiler does: each store's expected silent share, and whether it meets an anchor."""
        stores = [set(compress(self.codes, row)) for row in features.tolist()]
        shares = map(expected_share, self.trees.predict(self.trees.sums(features))[:, 1], stores)
        return np.fromiter(shares, float), np.array([anchor_met(self.rules, each) is not None for each in stores], bool)


def fold_models(samples: Samples, folds: Sequence[int], seed: int, report: Report) -> dict[int, FoldModel]:
    features = samples.features
    labels = samples.labels(AS_RUN)
    models = {}
    trees, _ = cross_calibrated(samples, AS_RUN, folds, seed, report)
    for fold, model in trees.items():
        report(f"Rules, without fold {fold}")
        seen = samples.to_learn_from & (samples.folds != fold)
        flagged = model.predict(model.sums(features[seen]))[:, 0] >= EVEN_ODDS
        search = AnchorSearch(samples.codes, features[seen] > 0, flagged, labels[seen], seed)
        models[fold] = FoldModel(samples.codes, model, search.rule_list([PRECISION]))
    return models
