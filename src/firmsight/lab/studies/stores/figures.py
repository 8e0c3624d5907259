"""The counterparts of the paper's figures 3 to 6, and its cost model."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from firmsight.explain.combinations import Combinations
from firmsight.lab.studies.savings.study import WRITE_COSTS
from firmsight.lab.studies.stores.study import SIZES, ExplainedModel, Study

MOST_POINTS = 60_000

_TOP_COMBINATIONS = 12
_PALETTE = colormaps["Set3"]
_NARROWEST_LABELLED = 0.08  # of a whole bar
_CURVE_POINTS = 200
_LINEAR_BELOW = 0.01  # on a logarithmic axis, since a model may make no mistake


def scatter_plots(study: Study) -> Figure:
    """Silent ratio against combined SHAP, for each model and size of combination."""
    figure = Figure(figsize=(11.5, 3.1 * len(study.explained)), layout="constrained")
    grid = figure.subplots(len(study.explained), len(SIZES), squeeze=False)
    colour_scale = LogNorm(study.support, max(len(study.labels), study.support + 1))
    for row, (name, explained) in zip(grid, study.explained.items(), strict=True):
        for axes, (size, combinations) in zip(row, explained.combinations.items(), strict=True):
            shown = _to_plot(combinations)
            points = axes.scatter(shown.combined, shown.ratio, s=3, c=shown.support, norm=colour_scale, linewidths=0)
            axes.set(xlabel="combined SHAP", ylabel="silent ratio", ylim=(-0.02, 1.02))
            count = len(combinations.support)
            axes.set_title(f"{name}: {count:,} {SIZES[size]}, r = {combinations.correlation:.2f}", fontsize=10)
            axes.grid(alpha=0.3)
    figure.colorbar(points, ax=grid, label="stores with all the features", shrink=0.3)
    return figure


def _to_plot(combinations: Combinations) -> Combinations:
    """A sample. Those with the most stores come last, and so are drawn on top."""
    count = len(combinations.support)
    chosen = np.random.default_rng(0).choice(count, min(count, MOST_POINTS), replace=False)
    sample = combinations.where(chosen)
    return sample.where(np.argsort(sample.support))


def contributions(explained: ExplainedModel, size: int) -> list[dict[str, float]]:
    """For each of the top combinations, the mean SHAP value of each of its features."""
    model = explained.model
    found = []
    for columns in explained.combinations[size].top(_TOP_COMBINATIONS).columns:
        has_all = model.features[:, columns].all(axis=1)
        means = {model.codes[column]: float(explained.shap_values[has_all, column].mean()) for column in columns}
        found.append(means)
    return found


def contribution_plots(study: Study) -> Figure:
    figure = Figure(figsize=(11.5, 3.2 * len(study.explained)), layout="constrained")
    grid = figure.subplots(len(study.explained), len(SIZES), squeeze=False)
    colour_numbers: dict[str, int] = {}  # a feature keeps its colour in every plot
    for row, (name, explained) in zip(grid, study.explained.items(), strict=True):
        for axes, size in zip(row, SIZES, strict=True):
            top = [_greatest_first(means) for means in contributions(explained, size)]
            for place, means in enumerate(top):
                _draw_stacked_bar(axes, place, means, colour_numbers)
            axes.set_yticks(range(len(top)), [" ".join(means) for means in top], fontsize=8)
            axes.set_title(f"{name}: top {SIZES[size]}", fontsize=10)
            axes.set(xlabel="mean SHAP value", ylim=(_TOP_COMBINATIONS - 0.4, -0.6))
    return figure


def _greatest_first(means: dict[str, float]) -> dict[str, float]:
    codes = sorted(means, key=lambda code: -means[code])
    return {code: means[code] for code in codes}


def _draw_stacked_bar(axes: Axes, place: int, means: dict[str, float], colour_numbers: dict[str, int]) -> None:
    """Positive values stack to the right of zero, and negative ones to its left."""
    values = np.array(list(means.values()))
    ends = np.where(values > 0, np.cumsum(values), np.cumsum(np.minimum(values, 0)))
    narrowest_labelled = _NARROWEST_LABELLED * np.abs(values).sum()
    colours = []
    labels = []
    for code, value in means.items():
        number = colour_numbers.setdefault(code, len(colour_numbers))
        colours.append(_PALETTE(number % _PALETTE.N))
        labels.append(code if abs(value) > narrowest_labelled else "")
    bars = axes.barh(place, values, left=ends - values, color=colours, edgecolor="white")
    axes.bar_label(bars, labels, label_type="center", fontsize=7)


def cost_plots(study: Study) -> Figure:
    figure = Figure(figsize=(11.5, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    _plot_cost_of_a_mistake(left)
    _plot_cost_of_each_model(right, study)
    for axes in (left, right):
        axes.set_yscale("symlog", linthresh=_LINEAR_BELOW)
        axes.set_ylim(0, 1.5 * max(axes.dataLim.y1, _LINEAR_BELOW))
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    return figure


def _plot_cost_of_a_mistake(axes: Axes) -> None:
    false_alarm_shares = np.linspace(0, 1, _CURVE_POINTS)
    for cost in WRITE_COSTS:
        reads_lost = (cost - 1) - (cost - 2) * false_alarm_shares
        axes.plot(false_alarm_shares, reads_lost, label=f"a write costs {cost:g} reads")
    axes.set(xlabel="p, the share of mistakes that are false alarms", ylabel="reads lost for each mistake")
    axes.set_title("equation 3", fontsize=10)


def _plot_cost_of_each_model(axes: Axes, study: Study) -> None:
    costs = np.geomspace(WRITE_COSTS[0], WRITE_COSTS[-1], _CURVE_POINTS)
    for name, explained in study.explained.items():
        misses = study.base_rate * (1 - explained.recall)
        false_alarms = 0.0
        if explained.precision:
            false_alarms = study.base_rate * explained.recall * (1 / explained.precision - 1)
        axes.plot(costs, false_alarms + misses * (costs - 1), label=name)
    axes.set(xlabel="the cost of a write, in reads", ylabel="reads lost for each store", xscale="log")
    axes.set_title("equations 1 and 2, with each model's mistakes", fontsize=10)
