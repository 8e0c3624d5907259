"""The counterparts of the paper's figures 3 to 6, and its cost model."""

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from firmsight.lab.studies.savings.study import WRITE_COSTS
from firmsight.lab.studies.stores.study import SIZES, Explained, Study

MOST_POINTS = 60_000

_TOP = 12


def scatter_plots(study: Study) -> Figure:
    figure = Figure(figsize=(11.5, 3.1 * len(study.explained)), layout="constrained")
    grid = figure.subplots(len(study.explained), len(SIZES), squeeze=False)
    colours = LogNorm(study.support, max(len(study.labels), study.support + 1))
    for row, (name, explained) in zip(grid, study.explained.items(), strict=True):
        for axes, (size, every) in zip(row, explained.combinations.items(), strict=True):
            count = len(every.support)
            shown = every.where(np.random.default_rng(0).choice(count, min(count, MOST_POINTS), replace=False))
            shown = shown.where(np.argsort(shown.support))
            points = axes.scatter(shown.combined, shown.ratio, 3, shown.support, norm=colours, linewidths=0)
            axes.set(xlabel="combined SHAP", ylabel="silent ratio", ylim=(-0.02, 1.02))
            axes.set_title(f"{name}: {count:,} {SIZES[size]}, r = {every.correlation:.2f}", fontsize=10)
            axes.grid(alpha=0.3)
    figure.colorbar(points, ax=grid, label="stores with all the features", shrink=0.3)
    return figure


def contributions(explained: Explained, size: int) -> list[dict[str, float]]:
    """For each of the top combinations, the mean value of each of its features."""
    features, codes = explained.subject.features, explained.subject.codes
    return [
        {
            codes[column]: float(explained.attributions[features[:, columns].all(axis=1), column].mean())
            for column in columns
        }
        for columns in explained.combinations[size].top(_TOP).columns
    ]


def contribution_plots(study: Study) -> Figure:
    figure = Figure(figsize=(11.5, 3.2 * len(study.explained)), layout="constrained")
    grid = figure.subplots(len(study.explained), len(SIZES), squeeze=False)
    colours: dict[str, int] = {}
    for row, (name, explained) in zip(grid, study.explained.items(), strict=True):
        for axes, size in zip(row, SIZES, strict=True):
            top = [dict(sorted(each.items(), key=lambda item: -item[1])) for each in contributions(explained, size)]
            for place, parts in enumerate(top):
                values = np.array(list(parts.values()))
                starts = np.where(values > 0, np.cumsum(values), np.cumsum(np.minimum(values, 0))) - values
                shades = [colormaps["Set3"](colours.setdefault(code, len(colours)) % 12) for code in parts]
                bars = axes.barh(place, values, left=starts, color=shades, edgecolor="white")
                labels = [code if abs(value) > 0.08 * np.abs(values).sum() else "" for code, value in parts.items()]
                axes.bar_label(bars, labels, label_type="center", fontsize=7)
            axes.set_yticks(range(len(top)), [" ".join(parts) for parts in top], fontsize=8)
            axes.set_title(f"{name}: top {SIZES[size]}", fontsize=10)
            axes.set(xlabel="mean SHAP value", ylim=(_TOP - 0.4, -0.6))
    return figure


def cost_plots(study: Study) -> Figure:
    figure = Figure(figsize=(11.5, 3.8), layout="constrained")
    equation, models = figure.subplots(1, 2)
    false_alarms = np.linspace(0, 1, 200)
    for cost in WRITE_COSTS:
        equation.plot(false_alarms, (cost - 1) - (cost - 2) * false_alarms, label=f"a write costs {cost:g} reads")
    equation.set(xlabel="p, the share of mistakes that are false alarms", ylabel="reads lost for each mistake")
    equation.set_title("equation 3", fontsize=10)
    costs, base = np.geomspace(WRITE_COSTS[0], WRITE_COSTS[-1], 200), study.labels.mean()
    for name, each in study.explained.items():
        alarms = base * each.recall * (1 / each.precision - 1) if each.precision else 0
        models.plot(costs, alarms + base * (1 - each.recall) * (costs - 1), label=name)
    models.set(xlabel="the cost of a write, in reads", ylabel="reads lost for each store", xscale="log")
    models.set_title("equations 1 and 2, with each model's mistakes", fontsize=10)
    for axes in (equation, models):
        axes.set_yscale("symlog", linthresh=0.01)  # a model may make no mistake
        axes.set_ylim(0, 1.5 * max(axes.dataLim.y1, 0.01))
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8)
    return figure
