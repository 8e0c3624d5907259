"""The energy of each policy: its guards' reads, plus the cost of a write times the writes that remain.

Most policies are scored on the table of stores. The profile policy needs two runs of one program, which the table has
summed, so for it the corpus is run again.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from firmsight.errors import FirmsightError
from firmsight.files import replacing
from firmsight.lab.jobs import Report, fingerprint
from firmsight.lab.stores.boosted_trees import BoostedTrees
from firmsight.lab.stores.download import archive_of, unpacked
from firmsight.lab.stores.host_runs import command_lines, host_build, run_instrumented
from firmsight.lab.stores.recipes import Recipe
from firmsight.lab.stores.rules import AnchorSearch
from firmsight.lab.stores.samples import AS_RUN, Samples
from firmsight.lab.stores.scores import SILENT_SHARE, Mask, Matrix, Values
from firmsight.lab.stores.table import fold_of
from firmsight.lab.stores.training import cross_calibrated
from firmsight.stores.counts import read_counts, source_digests
from firmsight.stores.features.extract import extract_features
from firmsight.stores.ir.parse import parse
from firmsight.stores.prediction import EVEN_ODDS, feature_matrix
from firmsight.stores.rules import PRECISION, StoreRule
from firmsight.stores.store import all_stores
from firmsight.stores.verify.policies import Policy, anchor_met, expected_share, guard_pays
from firmsight.stores.verify.profile import read_profile

WRITE_COSTS = (1.02, 2, 4, 10, 75)  # in reads
ORACLE = "oracle"  # beside the policies: it knows the counts of the very run

# Beside the table's configurations.
OTHER_INPUT = "host -O0, profiled on another input"
SIMILAR_INPUT = f"{OTHER_INPUT} that ran the stores of 90% of the writes"

_MOST_UNPROFILED_WRITES = 0.1  # for SIMILAR_INPUT
_WORD_BYTES = 4


class _Energy(NamedTuple):
    """A row of the result."""

    built: str  # the configuration
    group: str
    policy: str
    cost: float  # of a write
    energy: float  # as a share of that with no guard


class _Verdicts(NamedTuple):
    """What the compiler knows of each store without a profile."""

    expected_shares: Values
    meet_an_anchor: Mask


@dataclass(frozen=True)
class _HeldOutModel:
    """Trees and rules that were made without one fold."""

    codes: list[str]
    trees: BoostedTrees
    rules: list[StoreRule]

    def judge(self, features: Matrix) -> _Verdicts:
        """As the compiler does."""
        predicted_shares = self.trees.predict(self.trees.sums(features))[:, SILENT_SHARE]
        expected_shares = []
        meet_an_anchor = []
        for row, predicted in zip(features.tolist(), predicted_shares, strict=True):
            codes = set(compress(self.codes, row))
            expected_shares.append(expected_share(predicted, codes))
            meet_an_anchor.append(anchor_met(self.rules, codes) is not None)
        return _Verdicts(np.array(expected_shares, float), np.array(meet_an_anchor, bool))


@dataclass(frozen=True)
class _Stores:
    """Those of one group of the table, or of one run."""

    writes: Values
    silent_shares: Values
    verdicts: _Verdicts
    profiled_shares: Values | None = None  # in another run; NaN for a store that it did not reach


def study_savings(
    samples: Samples, recipes: Sequence[Recipe], work: Path, on_validation: bool, seed: int, report: Report
) -> pd.DataFrame:
    """A row for each configuration, group, policy and cost, with its energy as a share of that with no guard."""
    samples.require_both_classes(AS_RUN)
    folds = samples.scored_folds(on_validation)
    if len(set(samples.folds)) < 2 or not folds:
        raise FirmsightError(f"the table has too few {samples.grouping}s to hold some out. Measure more code.")
    runs_by_package = {}
    for recipe in recipes:
        has_several_inputs = any(len(program.runs) > 1 for program in recipe.programs)
        if fold_of(recipe.name) in folds and has_several_inputs:
            report(f"Running {recipe.name}")
            runs_by_package[recipe.name] = _runs_by_program(recipe, work.resolve())
    models = _held_out_models(samples, folds, seed, report)

    rows: list[_Energy] = []
    for fold, model in models.items():
        rows += _energies_in_table(samples, fold, model)
    for package, programs in runs_by_package.items():
        report(f"Profiles of {package}")
        for runs in programs:
            rows += _energies_of_runs(package, runs, models[fold_of(package)])
    frame = pd.DataFrame(rows, columns=list(_Energy._fields))
    return frame.groupby(["built", "group", "policy", "cost"], sort=False).mean().reset_index()


def _runs_by_program(recipe: Recipe, work: Path) -> list[list[Path]]:
    """For each program that passed on several inputs, the file of counts of each. Its IR is in the folder above."""
    root = unpacked(recipe, archive_of(recipe, work / "archives"), work / recipe.name)
    folder = work / recipe.name / "O0" / f"runs-{fingerprint(recipe)}"
    stamp = folder / "done"
    if not stamp.exists():
        # Every program runs, since one may make another's input.
        build = host_build(recipe, root, folder.parent, "-O0")
        for number, line in enumerate(command_lines(recipe, build)):
            counts_file = folder / f"{fingerprint(line.program)}-{number:04}.jsonl"
            with suppress(FirmsightError), replacing(counts_file) as draft:
                run_instrumented(line.command, root, draft, junk=False)  # as for the label that the models learn
        folder.mkdir(exist_ok=True)
        stamp.touch()

    by_program = defaultdict(list)
    for path in sorted(folder.glob("*.jsonl")):
        program, _, _ = path.name.partition("-")
        if path.stat().st_size:
            by_program[program].append(path)
    return [paths for paths in by_program.values() if len(paths) > 1]


def _held_out_models(samples: Samples, folds: Sequence[int], seed: int, report: Report) -> dict[int, _HeldOutModel]:
    trees_by_fold, _ = cross_calibrated(samples, AS_RUN, folds, seed, report)
    models = {}
    for fold, trees in trees_by_fold.items():
        report(f"Rules, without fold {fold}")
        training = samples.to_learn_from & (samples.folds != fold)
        features = samples.features[training]
        labels = samples.labels(AS_RUN)[training]
        flagged = trees.probabilities(features) >= EVEN_ODDS
        search = AnchorSearch(samples.codes, features > 0, flagged, labels, seed)
        models[fold] = _HeldOutModel(samples.codes, trees, search.rule_list([PRECISION]))
    return models


def _energies_in_table(samples: Samples, fold: int, model: _HeldOutModel) -> Iterator[_Energy]:
    """The table knows only whether all of a memset or memcpy was silent, so each counts as one write."""
    in_fold = np.flatnonzero(samples.folds == fold)
    keys = [samples.configurations[in_fold], samples.groups[in_fold]]
    for (configuration, group), rows in pd.Series(in_fold).groupby(keys, sort=False):
        stores = _Stores(
            writes=samples.executions[rows].astype(float),
            silent_shares=samples.shares[AS_RUN][rows],
            verdicts=model.judge(samples.features[rows]),
        )
        yield from _energies(stores, configuration, group)


def _energies_of_runs(package: str, runs: Sequence[Path], model: _HeldOutModel) -> Iterator[_Energy]:
    """Each run of a program, with the profile of the one before it. The first takes the last's."""
    build_folder = runs[0].parent.parent

    @cache
    def judge_module(digest: str) -> _Verdicts:
        module = parse((build_folder / f"{digest}.ll").read_text(encoding="utf-8"))
        described = list(extract_features(module, all_stores(module)))
        return model.judge(feature_matrix(described, model.codes).astype(np.float32))

    for number, run in enumerate(runs):
        stores = _stores_of_run(run, runs[number - 1], judge_module)
        assert stores.profiled_shares is not None
        unprofiled_writes = np.average(np.isnan(stores.profiled_shares), weights=stores.writes)
        for energy in _energies(stores, OTHER_INPUT, package):
            yield energy
            if unprofiled_writes <= _MOST_UNPROFILED_WRITES:
                yield energy._replace(built=SIMILAR_INPUT)


def _stores_of_run(run: Path, profiled_run: Path, judge_module: Callable[[str], _Verdicts]) -> _Stores:
    """Here memset and memcpy count word by word."""
    profile = read_profile(profiled_run)
    counts = read_counts([run])
    digests = source_digests(count.location.file for count in counts.values())
    writes = []
    silent_shares = []
    expected_shares = []
    meet_an_anchor = []
    profiled_shares = []
    for (module, store), count in counts.items():
        if count.bytes:
            writes.append(count.bytes / _WORD_BYTES)
            silent_shares.append(count.silent_bytes / count.bytes)
        else:
            writes.append(count.executions)
            silent_shares.append(count.silent / count.executions)
        verdicts = judge_module(module)
        expected_shares.append(verdicts.expected_shares[store])
        meet_an_anchor.append(verdicts.meet_an_anchor[store])
        profiled_shares.append(profile.share(digests.get(count.location.file), count.location))
    return _Stores(
        writes=np.array(writes),
        silent_shares=np.array(silent_shares),
        verdicts=_Verdicts(np.array(expected_shares), np.array(meet_an_anchor)),
        profiled_shares=np.array(profiled_shares, float),  # which makes None a NaN
    )


def _energies(stores: _Stores, configuration: str, group: str) -> Iterator[_Energy]:
    for cost in WRITE_COSTS:
        guarded_cost = 1 + cost * (1 - stores.silent_shares)  # a read, and the write unless it is silent
        for policy, is_guarded in _guarded_by_policy(stores, cost).items():
            mean_cost = np.average(np.where(is_guarded, guarded_cost, cost), weights=stores.writes)
            yield _Energy(configuration, group, str(policy), cost, energy=float(mean_cost) / cost)


def _guarded_by_policy(stores: _Stores, cost: float) -> dict[str, Mask]:
    expected_shares = stores.verdicts.expected_shares
    guarded: dict[str, Mask] = {
        Policy.NONE: np.zeros(len(stores.writes), bool),
        Policy.ALL: np.ones(len(stores.writes), bool),
        Policy.RULES: stores.verdicts.meet_an_anchor,
        Policy.PREDICTED: _guard_pays(expected_shares, cost),
    }
    if stores.profiled_shares is not None:
        best_known = np.where(np.isnan(stores.profiled_shares), expected_shares, stores.profiled_shares)
        guarded[Policy.PROFILE] = _guard_pays(best_known, cost)
    guarded[ORACLE] = _guard_pays(stores.silent_shares, cost)
    return guarded


def _guard_pays(silent_shares: Values, cost: float) -> Mask:
    return np.array([guard_pays(share, cost) for share in silent_shares.tolist()])
