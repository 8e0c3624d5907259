"""The shap library's beeswarm plot, for several models side by side."""

from collections.abc import Mapping

import shap
from matplotlib.figure import Figure

_FEATURES = 10


def beeswarms(explanations: Mapping[str, shap.Explanation], unit: str) -> Figure:
    columns = min(2, len(explanations))
    rows = -(-len(explanations) // columns)
    figure = Figure(figsize=(11.5, 4.2 * rows), layout="constrained")
    for number, (title, explanation) in enumerate(explanations.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title)
        settings = {"plot_size": None, "show": False, "color_bar": False, "group_remaining_features": False}
        shap.plots.beeswarm(explanation, _FEATURES, ax=axes, s=9, **settings)
        axes.set_xlabel(f"SHAP value, in {unit}", fontsize=10)
        axes.tick_params(labelsize=10)
    return figure
