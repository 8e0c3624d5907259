"""Combined SHAP (Gamatié and Wang, equations 5 and 6), for every combination of features that enough rows have."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Combinations:
    columns: NDArray[np.int16]  # a row for each combination, rising
    support: NDArray[np.int32]  # how many rows have all of its features
    combined: NDArray[np.float32]  # over those rows, the mean of the sum of its features' attributions
    ratio: NDArray[np.float32]  # of those rows, the share whose label is true

    def where(self, chosen: NDArray[np.bool_] | Indices) -> "Combinations":
        return Combinations(*(each[chosen] for each in vars(self).values()))

    def top(self, count: int) -> "Combinations":
        return self.where(np.argsort(-self.combined, kind="stable")[:count])

    @property
    def correlation(self) -> float:
        """Pearson's, between equations 5 and 6; NaN if either never varies."""
        varies = len(self.ratio) and np.ptp(self.combined) and np.ptp(self.ratio)
        return float(np.corrcoef(self.combined, self.ratio)[0, 1]) if varies else np.nan

    def extend(self, shorter: "Combinations") -> NDArray[np.bool_]:
        """Which of these add one feature to one of those."""
        size = self.columns.shape[1]
        places = 1 << 15 * np.arange(size - 1)  # to make a combination one number
        known = shorter.columns @ places
        return np.asarray(np.any([np.isin(np.delete(self.columns, at, 1) @ places, known) for at in range(size)], 0))


def combine(
    features: NDArray[np.bool_], attributions: NDArray[np.floating], labels: NDArray[np.bool_], size: int, support: int
) -> Combinations:
    """All but the last two features of a combination choose rows; matrix products then give every last pair at once."""
    order = np.argsort(features.sum(axis=0), kind="stable")  # the rarest first, as they leave the fewest rows
    present, (values, copies, trues) = _merged(features, attributions, np.ones(len(labels)), labels)
    present, values = present[:, order], values[:, order]
    parts = [(np.zeros((0, size), np.int16), *[np.zeros(0, np.float32)] * 3)]
    for prefix, rows, rest in _prefixes(present, copies, (), np.arange(len(present)), size - 2, support):
        has = present[rows][:, rest].astype(np.float32)
        # Each of the pair carries half of the prefix's attribution.
        carried = values[rows][:, rest] + values[np.ix_(rows, prefix)].sum(axis=1, keepdims=True) / 2
        counts, sums, true = _pairs(has, copies[rows]), (has * carried).T @ has, _pairs(has, trues[rows])
        first, second = pairs = np.nonzero(np.triu(counts >= support, 1))
        columns = np.column_stack([np.tile(prefix, (len(first), 1)), rest[first], rest[second]])
        parts.append((columns.astype(np.int16), counts[pairs], (sums + sums.T)[pairs], true[pairs]))
    columns, counts, sums, true = map(np.concatenate, zip(*parts, strict=True))
    return Combinations(
        np.sort(order.astype(np.int16)[columns], axis=1), counts.astype(np.int32), sums / counts, true / counts
    )


def _merged(features: NDArray[np.bool_], *figures: NDArray[Any]) -> tuple[NDArray[np.bool_], list[Floats]]:
    """The distinct rows, and for each the sums of its copies' figures."""
    packed = np.packbits(features, axis=1)
    order = np.lexsort(packed.T)
    starts = np.flatnonzero(np.append(True, np.diff(packed[order], axis=0).any(axis=1)))
    return features[order[starts]], [np.add.reduceat(each[order], starts, dtype=np.float32) for each in figures]


def _pairs(has: Floats, weights: Floats) -> Floats:
    """For each two columns, the weight of the rows that have both."""
    counting = has[weights > 0]
    return (counting.T * weights[weights > 0]) @ counting


def _prefixes(
    present: NDArray[np.bool_], copies: Floats, prefix: tuple[int, ...], rows: Indices, more: int, support: int
) -> Iterator[tuple[Indices, Indices, Indices]]:
    """Each way to add `more` features: the prefix, its rows, and the later features that enough of those have."""
    start = prefix[-1] + 1 if prefix else 0
    rest = start + np.flatnonzero(copies[rows] @ present[rows, start:] >= support)
    if more:
        for column in rest.tolist():
            yield from _prefixes(present, copies, (*prefix, column), rows[present[rows, column]], more - 1, support)
    elif len(rest) >= 2:
        yield np.array(prefix, np.intp), rows, rest
