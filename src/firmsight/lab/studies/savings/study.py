"""The energy of each policy: its guards' reads, plus the cost of a write times the writes that remain."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from firmsight.errors import FirmsightError
from firmsight.lab.progress import Report
from firmsight.lab.stores.recipes import Recipe
from firmsight.lab.stores.samples import AS_RUN, Samples
from firmsight.lab.stores.scores import Labels, Values
from firmsight.lab.stores.table import fold_of
from firmsight.lab.studies.savings.held_out import FoldModel, fold_models
from firmsight.lab.studies.savings.single_runs import has_several_inputs, single_runs
from firmsight.stores.counts import read_counts, source_digests
from firmsight.stores.features.extract import describe_stores
from firmsight.stores.ir.parse import parse
from firmsight.stores.prediction import feature_matrix
from firmsight.stores.store import all_stores
from firmsight.stores.verify.policies import Policy, pays
from firmsight.stores.verify.profile import read_profile

WRITE_COSTS = (1.02, 2, 4, 10, 75)  # in reads
ORACLE, TWO_INPUTS = "oracle", "host -O0, profiled on another input"
LIKE_INPUTS = f"{TWO_INPUTS} that ran the stores of 90% of the writes"

_WORD = 4


def study_savings(
    samples: Samples, recipes: Sequence[Recipe], work: Path, on_validation: bool, seed: int, report: Report
) -> pd.DataFrame:
    """A row for each way of building, group, policy and cost, with its energy as a share of that with no guard."""
    samples.require_both_classes(AS_RUN)
    folds = samples.scored_folds(on_validation)
    if len(set(samples.folds)) < 2 or not folds:
        raise FirmsightError(f"the table has too few {samples.grouping}s to hold some out. Measure more code.")
    runs = {}
    for recipe in recipes:
        if fold_of(recipe.name) in folds and has_several_inputs(recipe):
            report(f"Running {recipe.name}")
            runs[recipe.name] = list(single_runs(recipe, work.resolve()))
    models = fold_models(samples, folds, seed, report)
    rows = [row for fold, model in models.items() for row in _of_table(samples, fold, model)]
    for name, programs in runs.items():
        report(f"Profiles of {name}")
        rows += [(way, name, *row) for paths in programs for way, *row in _of_runs(paths, models[fold_of(name)])]
    frame = pd.DataFrame(rows, columns=["built", "group", "policy", "cost", "energy"])
    return frame.groupby(["built", "group", "policy", "cost"], sort=False).mean().reset_index()


@dataclass(frozen=True)
class _Stores:
    writes: Values
    silent_shares: Values
    expected_shares: Values
    meet_a_rule: Labels

    def energies(self, profiled_shares: Values | None = None) -> Iterator[tuple[str, float, float]]:
        for cost in WRITE_COSTS:
            guards: Mapping[str, object] = {
                Policy.NONE: False,
                Policy.ALL: True,
                Policy.RULES: self.meet_a_rule,
                Policy.PREDICTED: _pay(self.expected_shares, cost),
                **({} if profiled_shares is None else {Policy.PROFILE: _pay(profiled_shares, cost)}),
                ORACLE: _pay(self.silent_shares, cost),
            }
            for policy, is_guarded in guards.items():
                each_write = np.where(np.asarray(is_guarded), 1 + cost * (1 - self.silent_shares), cost)
                yield str(policy), cost, float(np.average(each_write, weights=self.writes)) / cost


def _pay(shares: Values, cost: float) -> Labels:
    return np.array([pays(share, cost) for share in shares.tolist()])


def _of_table(samples: Samples, fold: int, model: FoldModel) -> Iterator[tuple[object, ...]]:
    """The table knows only whether all of a memset or memcpy was silent, so each counts as one write."""
    in_fold = np.flatnonzero(samples.folds == fold)
    for (way, group), rows in pd.Series(in_fold).groupby([samples.ways[in_fold], samples.groups[in_fold]], sort=False):
        writes = samples.executions[rows].astype(float)
        stores = _Stores(writes, samples.shares[AS_RUN][rows], *model.judge(samples.features[rows]))
        yield from ((way, group, *row) for row in stores.energies())


def _of_runs(paths: Sequence[Path], model: FoldModel) -> Iterator[tuple[object, ...]]:
    """Each run of a program, with the profile of the one before it. Here memset and memcpy count word by word."""

    @cache
    def judged(digest: str) -> tuple[Values, Labels]:
        module = parse((paths[0].parent.with_name(f"{digest}.ll")).read_text(encoding="utf-8"))
        features = feature_matrix(list(describe_stores(module, all_stores(module))), model.codes)
        return model.judge(features.astype(np.float32))

    for number, path in enumerate(paths):
        profile = read_profile(paths[number - 1])
        counts = read_counts([path])
        rows = []
        digests = source_digests(count.location.file for count in counts.values())
        for (module, store), count in counts.items():
            expected, meets_a_rule = (each[store] for each in judged(module))
            measured = profile.share(digests.get(count.location.file), count.location)
            writes = count.bytes / _WORD or count.executions
            share = count.silent_bytes / count.bytes if count.bytes else count.silent / count.executions
            rows.append((writes, share, expected, meets_a_rule, np.nan if measured is None else measured))
        *columns, profiled = map(np.array, zip(*rows, strict=True))
        stores, is_unseen = _Stores(*columns), np.isnan(profiled)
        is_alike = np.average(is_unseen, weights=stores.writes) <= 0.1
        for row in stores.energies(np.where(is_unseen, stores.expected_shares, profiled)):
            yield TWO_INPUTS, *row
            if is_alike:
                yield LIKE_INPUTS, *row
