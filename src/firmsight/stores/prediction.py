"""Runs a model of stores."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray


def feature_matrix(stores: Sequence[Iterable[str]], codes: Sequence[str]) -> NDArray[np.uint8]:
    """A row for each store's features, and a column for each of `codes`."""
    columns = {code: column for column, code in enumerate(codes)}
    matrix = np.zeros((len(stores), len(codes)), np.uint8)
    for row, features in zip(matrix, stores, strict=True):
        row[[columns[code] for code in features if code in columns]] = 1
    return matrix
