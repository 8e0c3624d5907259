"""A table of stores as arrays to learn from, with its folds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from firmsight.errors import FirmsightError
from firmsight.lab.stores.scores import Labels, Mask, Matrix, Values
from firmsight.lab.stores.table import (
    AS_RUN_COUNTS,
    HOST,
    JUNK_COUNTS,
    SHIPPED,
    TEST_FOLDS,
    VALIDATION_FOLD,
    StoreTable,
    fold_of,
    load_table,
)
from firmsight.option_names import option
from firmsight.stores.features.catalogue import PAPER_CODES

# The two labels: silent as the program ran, which is the paper's, and silent with junk in fresh memory.
AS_RUN = "as-run"
JUNK = "junk"

BY_STORE = "store"  # the grouping in which each row is a group of its own

_COUNT_COLUMNS = {AS_RUN: AS_RUN_COUNTS, JUNK: JUNK_COUNTS}
_GROUPINGS = ("package", "file", "function")
_FEWEST_GROUPS = 12
_FEWEST_OF_A_CLASS = 10
_PAPER_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Samples:
    """Each array has a row for each store."""

    codes: list[str]  # of the features
    features: Matrix
    shares: dict[str, Values]  # the silent share of each store's executions, by label
    executions: NDArray[np.int64]
    grouping: str  # what is held out whole
    groups: NDArray[Any]
    folds: NDArray[np.int64]
    configurations: NDArray[Any]  # the target and level, as in "host -O0"
    to_learn_from: Mask  # the rows from the emulator are kept for testing, unless there are no others

    @property
    def paper_codes(self) -> list[str]:
        """Those of the paper's features that the table has; if it has none, all."""
        codes = [code for code in PAPER_CODES if code in self.codes]
        return codes or self.codes

    @property
    def main_configuration(self) -> str:
        """That of the first row. In the shipped table, it is the paper's."""
        return str(self.configurations[0])

    @property
    def in_main_configuration(self) -> Mask:
        return np.asarray(self.configurations == self.main_configuration)

    def random_test_rows(self, seed: int) -> Mask:
        """Those of the paper's 80/20 split."""
        return np.random.default_rng(seed).random(len(self.features)) < _PAPER_TEST_SHARE

    def scored_folds(self, on_validation: bool) -> list[int]:
        folds = (VALIDATION_FOLD,) if on_validation else TEST_FOLDS
        return [fold for fold in folds if (self.folds == fold).any()]

    def labels(self, label: str) -> Labels:
        return np.equal(self.shares[label], 1)

    def columns(self, codes: list[str]) -> Matrix:
        for code in codes:
            if code not in self.codes:
                raise FirmsightError(f"the table has no column '{code}', which is a feature of that model.")
        return self.features[:, [self.codes.index(code) for code in codes]]

    def require_both_classes(self, label: str) -> None:
        if label not in self.shares:
            columns = " and ".join(_COUNT_COLUMNS[label])
            raise FirmsightError(f"the table has no columns {columns}. Use {option('--label', AS_RUN)}.")
        labels = self.labels(label)[self.to_learn_from]
        silent = int(labels.sum())
        noisy = len(labels) - silent
        if min(silent, noisy) < _FEWEST_OF_A_CLASS:
            raise FirmsightError(
                f"of the table's {len(labels):,} stores that ran, {silent:,} are always silent. "
                f"It needs at least {_FEWEST_OF_A_CLASS} that are, and as many that are not."
            )


def load_samples(path: Path | None, most: int | None = None, seed: int = 0) -> Samples:
    """Of the shipped table by default. Past `most` rows, a random choice of them."""
    table = load_table(path or SHIPPED)
    if most and len(table.frame) > most:
        table = StoreTable(table.frame.sample(most, random_state=seed).sort_index())
    return samples_of(table)


def samples_of(table: StoreTable) -> Samples:
    frame = table.frame
    grouping = _grouping_of(frame)
    groups = frame.get(grouping, default=frame.index.to_series()).map(str)
    fold_by_group = {group: fold_of(group) for group in groups.unique()}

    shares = {}
    for label, columns in _COUNT_COLUMNS.items():
        if columns.silent in frame:
            shares[label] = (frame[columns.silent] / frame[columns.executions]).to_numpy()

    to_learn_from = (frame["target"] == HOST).to_numpy()
    if not to_learn_from.any():
        to_learn_from = np.ones(len(frame), bool)

    configurations = frame["target"].map(str) + " -" + frame["level"].map(str)
    return Samples(
        codes=table.codes,
        features=frame[table.codes].to_numpy(np.float32),
        shares=shares,
        executions=frame["executions"].to_numpy(),
        grouping=grouping,
        groups=groups.to_numpy(object),
        folds=groups.map(fold_by_group).to_numpy(),
        configurations=configurations.to_numpy(object),
        to_learn_from=to_learn_from,
    )


def _grouping_of(frame: pd.DataFrame) -> str:
    """A table with few packages is split by file, or else by function, or else by store."""
    for column in _GROUPINGS:
        if column in frame and frame[column].nunique() >= _FEWEST_GROUPS:
            return column
    return BY_STORE
