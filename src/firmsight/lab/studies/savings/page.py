"""Lays the study of savings out as a page."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from firmsight.lab.stores.table import HOST
from firmsight.lab.studies.page import Page
from firmsight.lab.studies.savings.study import ORACLE, OTHER_INPUT, SIMILAR_INPUT, WRITE_COSTS
from firmsight.stores.verify.policies import Policy

_MOST_PLOTTED_ENERGY = 1.25
_SELECTIVE_POLICIES = (Policy.RULES, Policy.PREDICTED, Policy.PROFILE)
_COLOURS = {policy: f"C{number}" for number, policy in enumerate([*Policy, ORACLE])}


def study_page(energies: pd.DataFrame, grouping: str) -> Page:
    page = Page("What store-verify saves")
    page.text(
        "Energy is the guards' reads plus the cost of a write times the writes, as a share of that with no guard. "
        f"Each {grouping} is held out from the model that judges it. The oracle picks each store knowing the counts of "
        "the very run. Counts on the host are from silicon and those on Cortex-M are simulated; no energy is measured."
    )
    configurations = sorted(set(energies["built"]), key=_place_on_page)
    plotted = [configurations[0]]
    if OTHER_INPUT in configurations:
        plotted.append(OTHER_INPUT)
    page.figure("energy", _energy_plots(energies, plotted), "Each policy's energy, by the cost of a write")

    for number, configuration in enumerate(configurations, 1):
        rows = energies[energies["built"] == configuration]
        page.section(f"{configuration}: {rows['group'].nunique()} {grouping}s")
        page.table(f"energy-{number}", _summary(rows), shown=20)

    page.section(f"By {grouping}")
    page.table("groups", energies, shown=6)
    return page


def _place_on_page(configuration: str) -> tuple[bool, bool, str]:
    is_emulated = not configuration.startswith(HOST)
    is_profiled = configuration in (OTHER_INPUT, SIMILAR_INPUT)
    return is_emulated, is_profiled, configuration


def _energy_plots(energies: pd.DataFrame, configurations: list[str]) -> Figure:
    figure = Figure(figsize=(11, 3.6 * len(configurations)), layout="constrained")
    grid = figure.subplots(len(configurations), 2, squeeze=False)
    for (left, right), configuration in zip(grid, configurations, strict=True):
        rows = energies[energies["built"] == configuration]
        _plot_policies(left, _across_groups(rows, "mean"), f"{configuration}: mean")
        _plot_policies(right, _across_groups(rows, "max"), f"{configuration}: worst")
        left.legend(fontsize=8)
    return figure


def _plot_policies(axes: Axes, by_policy: pd.DataFrame, title: str) -> None:
    for policy, energies in by_policy.iterrows():
        style = "o--" if policy == ORACLE else "o-"
        axes.plot(energies, style, color=_COLOURS[policy], label=policy, markersize=4)
    axes.set(xscale="log", xlabel="the cost of a write, in reads", ylabel="energy, against no guard")
    lowest = by_policy.min(axis=None)
    highest = min(by_policy.max(axis=None), _MOST_PLOTTED_ENERGY)
    axes.set_ylim(lowest - 0.02, highest + 0.02)
    axes.set_xticks(WRITE_COSTS, [f"{cost:g}" for cost in WRITE_COSTS])
    axes.set_title(title, fontsize=10)
    axes.grid(alpha=0.3)


def _summary(rows: pd.DataFrame) -> pd.DataFrame:
    means = _across_groups(rows, "mean")
    savings = 1 - means
    selective = [policy for policy in means.index if policy in _SELECTIVE_POLICIES]
    figures = {
        "mean": means,
        "worst": _across_groups(rows, "max"),
        "share of the oracle's saving": savings.loc[selective] / savings.loc[ORACLE],
    }
    table = pd.concat(figures, names=["figure"])
    table = table.rename(columns=lambda cost: f"cost {cost:g}")
    return table.rename_axis(columns=None).reset_index()


def _across_groups(rows: pd.DataFrame, statistic: str) -> pd.DataFrame:
    """A row for each policy, and a column for each cost."""
    return rows.pivot_table(values="energy", index="policy", columns="cost", aggfunc=statistic, sort=False)
