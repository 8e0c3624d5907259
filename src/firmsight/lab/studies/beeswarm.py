"""The shap library's beeswarm plot. It is apart from page.py, since not every study needs that library."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import shap
from matplotlib.figure import Figure

_FEATURES_SHOWN = 10
_MOST_COLUMNS = 2


@contextmanager
def _fixed_jitter() -> Iterator[None]:
    """shap spreads the points with NumPy's global generator, and takes no seed."""
    state = np.random.get_state()
    np.random.seed(0)
    try:
        yield
    finally:
        np.random.set_state(state)


@_fixed_jitter()
def beeswarms(explanations: Mapping[str, shap.Explanation], unit: str) -> Figure:
    """A plot for each model, under its name."""
    columns = min(_MOST_COLUMNS, len(explanations))
    rows = math.ceil(len(explanations) / columns)
    figure = Figure(figsize=(11.5, 4.2 * rows), layout="constrained")
    for number, (title, explanation) in enumerate(explanations.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title)
        shap.plots.beeswarm(
            explanation,
            max_display=_FEATURES_SHOWN,
            ax=axes,
            s=9,
            plot_size=None,
            show=False,
            color_bar=False,
            group_remaining_features=False,
        )
        axes.set_xlabel(f"SHAP value, in {unit}", fontsize=10)
        axes.tick_params(labelsize=10)
    return figure
