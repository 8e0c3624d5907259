"""Lays the study of savings out as a page."""

import pandas as pd
from matplotlib.figure import Figure

from firmsight.lab.studies.page import Page
from firmsight.lab.studies.savings.study import ORACLE, TWO_INPUTS, WRITE_COSTS
from firmsight.stores.verify.policies import Policy

_MOST_PLOTTED = 1.25


def study_page(energies: pd.DataFrame, grouping: str) -> Page:
    page = Page("What store-verify saves")
    page.text(
        "Energy is the guards' reads plus the cost of a write times the writes, as a share of that with no guard. "
        f"Each {grouping} is held out from the model that judges it. The oracle picks each store knowing the counts of "
        "the very run. Counts on the host are from silicon and those on Cortex-M are simulated; no energy is measured."
    )
    ways = sorted(set(energies.built), key=lambda way: (not way.startswith("host"), TWO_INPUTS in way, way))
    plotted = [ways[0], TWO_INPUTS] if TWO_INPUTS in ways else ways[:1]
    page.figure("energy", _plots(energies, plotted), "Each policy's energy, by the cost of a write")
    for number, way in enumerate(ways, 1):
        rows = energies[energies.built == way]
        page.section(f"{way}: {rows.group.nunique()} {grouping}s")
        page.table(f"energy-{number}", _summary(rows), shown=20)
    page.section(f"By {grouping}")
    page.table("groups", energies, shown=6)
    return page


def _across_groups(rows: pd.DataFrame, statistic: str) -> pd.DataFrame:
    return rows.pivot_table("energy", "policy", "cost", statistic, sort=False)


def _summary(rows: pd.DataFrame) -> pd.DataFrame:
    mean = _across_groups(rows, "mean")
    choosing = [policy for policy in mean.index if policy in (Policy.RULES, Policy.PREDICTED, Policy.PROFILE)]
    figures = {
        "mean": mean,
        "worst": _across_groups(rows, "max"),
        "share of the oracle's saving": (1 - mean.loc[choosing]) / (1 - mean.loc[ORACLE]),
    }
    return (
        pd.concat(figures, names=["figure"]).rename(columns="cost {:g}".format).rename_axis(columns=None).reset_index()
    )


def _plots(energies: pd.DataFrame, ways: list[str]) -> Figure:
    figure = Figure(figsize=(11, 3.6 * len(ways)), layout="constrained")
    policies = [*Policy, ORACLE]
    for pair, way in zip(figure.subplots(len(ways), 2, squeeze=False), ways, strict=True):
        for axes, (title, statistic) in zip(pair, {"mean": "mean", "worst": "max"}.items(), strict=True):
            lines = _across_groups(energies[energies.built == way], statistic)
            for policy, line in lines.iterrows():
                axes.plot(
                    line, "o--" if policy == ORACLE else "o-", color=f"C{policies.index(policy)}", label=policy, ms=4
                )
            axes.set(xscale="log", xlabel="the cost of a write, in reads", ylabel="energy, against no guard")
            axes.set_ylim(lines.min(axis=None) - 0.02, min(lines.max(axis=None), _MOST_PLOTTED) + 0.02)
            axes.set_xticks(WRITE_COSTS, [f"{cost:g}" for cost in WRITE_COSTS])
            axes.set_title(f"{way}: {title}", fontsize=10)
            axes.grid(alpha=0.3)
        pair[0].legend(fontsize=8)
    return figure
