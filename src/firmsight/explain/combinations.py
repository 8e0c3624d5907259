"""Combined SHAP (Gamatié and Wang, equations 5 and 6), for every combination of features that enough rows have."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Floats = NDArray[np.float32]

_COLUMN_BITS = 15  # of a 16-bit number that is not negative


@dataclass(frozen=True)
class Combinations:
    columns: NDArray[np.int16]  # a row for each combination, rising
    support: NDArray[np.int32]  # how many rows have all of its features
    combined: NDArray[np.float32]  # over those rows, the mean of the sum of its features' attributions
    ratio: NDArray[np.float32]  # of those rows, the share whose label is true

    def where(self, chosen: NDArray[np.bool_] | Indices) -> "Combinations":
        return Combinations(self.columns[chosen], self.support[chosen], self.combined[chosen], self.ratio[chosen])

    def top(self, count: int) -> "Combinations":
        return self.where(np.argsort(-self.combined, kind="stable")[:count])

    @property
    def correlation(self) -> float:
        """Pearson's, between equations 5 and 6; NaN if either never varies."""
        if len(self.ratio) == 0 or np.ptp(self.combined) == 0 or np.ptp(self.ratio) == 0:
            return np.nan
        return float(np.corrcoef(self.combined, self.ratio)[0, 1])

    def extend(self, shorter: "Combinations") -> NDArray[np.bool_]:
        """Which of these add one feature to one of those."""
        size = self.columns.shape[1]
        place_values = 1 << (_COLUMN_BITS * np.arange(size - 1))  # to make a combination one number
        known = shorter.columns @ place_values
        found = np.zeros(len(self.columns), np.bool_)
        for left_out in range(size):
            others = np.delete(self.columns, left_out, axis=1)
            found |= np.isin(others @ place_values, known)
        return found


class _Table(NamedTuple):
    """The distinct rows of features. Each has the sums of the figures of its copies."""

    features: NDArray[np.bool_]
    attributions: Floats
    copies: Floats
    true_labels: Floats


class _Prefix(NamedTuple):
    """All but the last two features of some combinations."""

    columns: Indices
    rows: Indices  # that have them all
    candidates: Indices  # the later columns that enough of those rows have


class _Sums(NamedTuple):
    """For each of some combinations, over the rows that have it."""

    columns: NDArray[np.int16]
    copies: Floats
    attributions: Floats
    true_labels: Floats


def combine(
    features: NDArray[np.bool_], attributions: NDArray[np.floating], labels: NDArray[np.bool_], size: int, support: int
) -> Combinations:
    """All but the last two features of a combination choose rows; matrix products then give every last pair at once."""
    order = np.argsort(features.sum(axis=0), kind="stable")  # the rarest first, as they leave the fewest rows
    table = _distinct_rows(features, attributions, labels)
    table = table._replace(features=table.features[:, order], attributions=table.attributions[:, order])
    all_rows = np.arange(len(table.features))
    prefixes = _prefixes(table, (), all_rows, size - 2, support)
    sums = _joined([_sums_of_pairs(table, prefix, support) for prefix in prefixes], size)
    original_columns = order.astype(np.int16)[sums.columns]
    return Combinations(
        columns=np.sort(original_columns, axis=1),
        support=sums.copies.astype(np.int32),
        combined=sums.attributions / sums.copies,
        ratio=sums.true_labels / sums.copies,
    )


def _distinct_rows(
    features: NDArray[np.bool_], attributions: NDArray[np.floating], labels: NDArray[np.bool_]
) -> _Table:
    packed = np.packbits(features, axis=1)
    order = np.lexsort(packed.T)
    differs_from_previous = np.diff(packed[order], axis=0).any(axis=1)
    starts = np.flatnonzero(np.append(True, differs_from_previous))

    def summed(figures: NDArray[Any]) -> Floats:
        return np.add.reduceat(figures[order], starts, dtype=np.float32)

    return _Table(
        features=features[order[starts]],
        attributions=summed(attributions),
        copies=summed(np.ones(len(labels))),
        true_labels=summed(labels),
    )


def _prefixes(table: _Table, columns: tuple[int, ...], rows: Indices, more: int, support: int) -> Iterator[_Prefix]:
    """Each way to add `more` features to `columns`, which these rows have."""
    start = max(columns, default=-1) + 1
    supports = table.copies[rows] @ table.features[rows, start:]
    candidates = start + np.flatnonzero(supports >= support)
    if more:
        for column in candidates.tolist():
            rows_with_column = rows[table.features[rows, column]]
            yield from _prefixes(table, (*columns, column), rows_with_column, more - 1, support)
    elif len(candidates) >= 2:
        yield _Prefix(np.array(columns, np.intp), rows, candidates)


def _sums_of_pairs(table: _Table, prefix: _Prefix, support: int) -> _Sums:
    """Of the combinations that add two candidates to the prefix."""
    rows = prefix.rows
    has = table.features[rows][:, prefix.candidates].astype(np.float32)
    copies = _pair_weights(has, table.copies[rows])
    true_labels = _pair_weights(has, table.true_labels[rows])
    # Each of the pair carries its own attribution, and half of the prefix's.
    of_prefix = table.attributions[np.ix_(rows, prefix.columns)].sum(axis=1, keepdims=True)
    carried = table.attributions[rows][:, prefix.candidates] + of_prefix / 2
    carried_by_first = (has * carried).T @ has
    attributions = carried_by_first + carried_by_first.T

    pairs = np.nonzero(np.triu(copies >= support, k=1))
    first, second = pairs
    prefix_columns = np.tile(prefix.columns, (len(first), 1))
    columns = np.column_stack([prefix_columns, prefix.candidates[first], prefix.candidates[second]])
    return _Sums(columns.astype(np.int16), copies[pairs], attributions[pairs], true_labels[pairs])


def _pair_weights(has: Floats, weights: Floats) -> Floats:
    """For each two columns, the weight of the rows that have both."""
    counts = weights > 0
    counting = has[counts]
    return (counting.T * weights[counts]) @ counting


def _joined(parts: list[_Sums], size: int) -> _Sums:
    if not parts:
        nothing = np.zeros(0, np.float32)
        return _Sums(np.zeros((0, size), np.int16), nothing, nothing, nothing)
    return _Sums(
        columns=np.concatenate([part.columns for part in parts]),
        copies=np.concatenate([part.copies for part in parts]),
        attributions=np.concatenate([part.attributions for part in parts]),
        true_labels=np.concatenate([part.true_labels for part in parts]),
    )
