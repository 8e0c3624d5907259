"""The study as a page, with the paper's figures beside ours."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from firmsight.lab.studies.catreen.baselines import MCA
from firmsight.lab.studies.catreen.plan import (
    ABLATION,
    CATREEN,
    FULL,
    ITHEMAL,
    LOSSES,
    OPTIMISERS,
    RATES,
    TUNED,
    UNTUNED,
    WITH_HAZARDS,
)
from firmsight.lab.studies.catreen.study import COUNTING, MLP, STATIC_PIPELINE, Study
from firmsight.lab.studies.page import Page
from firmsight.lab.timing.instruction_mix import CLASSES

# From Amalou, Fromont and Puaut (2022), in percent but for the times. Their reference is silicon.
_PAPER_CONTEXTS = {0: 22, 1: 22, 5: 19, 10: 17.5, 20: 17.5, 100: 18}
_PAPER_GRID = {
    CATREEN: (18, 18, 19, 11, 13, 17, 12, 16, 17, 11, 10, 13),
    ITHEMAL: (39, 24, 38, 18, 17, 21, 20, 27, 28, 25, 25, 25),
}
_PAPER_BLOCKS = {MLP: 28.8, UNTUNED: 27.4, TUNED: 13.9, CATREEN: 11.4}
_PAPER_RUNS = {MLP: 62.2, TUNED: 22.8, CATREEN: 16.5}
_PAPER_MILLISECONDS = {MLP: 0.056, TUNED: 281.1, CATREEN: 334.82}
_PAPER = "paper (silicon)"


def study_page(study: Study) -> Page:
    page = Page("CATREEN's evaluation, repeated")
    _introduce(page, study)
    for section in (_contexts, _grid, _blocks, _runs, _inference, _mixes, _ablation):
        section(page, study)
    return page


def _introduce(page: Page, study: Study) -> None:
    scale = study.scale
    packages = study.runs["program"].str.split("/").str[0].nunique()
    training, validation, test = scale.sequences
    if scale != FULL:
        page.text("This is a quick run, with tiny networks and hardly any training. Its figures mean nothing.")
    page.section(
        "Where the data differ from the paper's",
        "Every figure of ours has a simulated reference: firmsight's pipeline model of a Cortex-M7 with ideal memory. "
        "The paper's are against silicon, an STM32H7 with caches, which is a harder reference.",
        f"The {scale.programs:,} synthetic programs come from our own generator, through GCC and clang at five levels. "
        "A sample is one execution of a block in a warm run; there is no noise to take a median over. "
        f"{training:,} are for training, {validation:,} for validation and {test:,} for testing, "
        "from separate programs. "
        "Their context is 20 blocks, outside table I. A block can take no cycle, so MAPE divides by at least 1.",
        f"In place of MiBench and PolyBench there are {len(study.runs)} builds of programs, from {packages} packages "
        "that no model trained on. A network sums a second output, the mean, over a whole run.",
        "The paper gives no batch size, and trained each network for four days. Ours take minutes, in batches "
        "of 64 that hold up to 12 sequences of one program together.",
    )


def _contexts(page: Page, study: Study) -> None:
    page.section(
        "Table I: the size of the context",
        f"CATREEN, {study.scale.sweep_width} wide, trained for each size with sMAPE and Adam at 0.001. "
        "The paper's figures are for one small loop; ours are for the test sequences.",
    )
    frame = study.contexts
    table = pd.DataFrame({"blocks": frame["context"], "MAPE %": 100 * frame["mape"]})
    table[_PAPER] = table["blocks"].map(_PAPER_CONTEXTS)
    page.table("table-1-context", table.round(1))
    figure = Figure((6, 3), layout="constrained")
    axes = figure.subplots()
    for column, label in (("MAPE %", "ours (simulated)"), (_PAPER, _PAPER)):
        axes.plot(table["blocks"].astype(str), table[column], marker="o", label=label)
    axes.set(xlabel="blocks of context", ylabel="MAPE (%)", ylim=(0, 1.1 * axes.get_ylim()[1]))
    axes.legend()
    page.figure("context", figure, "Error against the size of the context")


def _grid(page: Page, study: Study) -> None:
    page.section(
        "Table II: loss, optimiser and learning rate",
        f"MAPE in percent on the validation sequences, with networks {study.scale.sweep_width} wide, at the best "
        f"of {study.scale.sweep_epochs} epochs. "
        "The adaptive rate falls from 0.01 to 0.0001, tenfold an epoch. SGD has a momentum of 0.9.",
    )
    order = pd.MultiIndex.from_product([LOSSES, OPTIMISERS, RATES], names=["loss", "optimiser", "rate"])
    errors = study.grid.pivot(index=order.names, columns="model", values="mape")
    table = 100 * errors.loc[order].rename_axis(columns=None)
    for name, figures in _PAPER_GRID.items():
        table[f"{name}, {_PAPER}"] = figures
    page.table("table-2-grid", table.round(1).reset_index())


def _blocks(page: Page, study: Study) -> None:
    by_model = study.blocks.groupby("model")
    table = by_model.mean().sort_values("mape", ascending=False)
    page.section(
        "Table III: synthetic blocks",
        f"Networks {study.scale.width} wide, at the best of {study.scale.epochs} epochs. CATREEN and tuned Ithemal "
        f"take their best rows of table II: ({', '.join(study.best[CATREEN])}) and ({', '.join(study.best[ITHEMAL])}).",
        f"Each figure is a mean over {study.scale.seeds} seed(s). {_gain(table['mape'])} The paper finds 18%.",
    )
    columns = {
        "MAPE %": 100 * table["mape"],
        "least": 100 * by_model["mape"].min(),
        "most": 100 * by_model["mape"].max(),
    }
    shown = pd.DataFrame(columns, table.index).round(1).join(table[["spearman", "pearson"]].rename(columns=str.title))
    page.table("table-3-blocks", shown.assign(**{_PAPER: pd.Series(_PAPER_BLOCKS)}).reset_index())
    if MCA not in table.index:
        page.text(f"{MCA} is left out, since it is not installed.")


def _runs(page: Page, study: Study) -> None:
    runs = study.runs.set_index("program").rename(columns={WITH_HAZARDS: "learned"})
    errors = runs[[name for name in ("learned", CATREEN, TUNED, UNTUNED, MLP, MCA, COUNTING) if name in runs]].abs()
    page.section(
        "Table IV: whole real programs",
        f"The absolute error in percent, for the first seed. {_gain(errors.mean())} The paper finds 27.6%. "
        "The last step of the ablation, below, is here as learned.",
    )
    means = pd.DataFrame({"mean": 100 * errors.mean(), "worst": 100 * errors.max(), _PAPER: pd.Series(_PAPER_RUNS)})
    page.table("table-4-means", means.loc[errors.columns].round(1).reset_index(names="model"))
    figure = Figure((8, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(errors, tick_labels=errors.columns, orientation="horizontal")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="absolute error of a whole run (simulated reference)", xlim=(0, None))
    page.figure("runs", figure, "The spread of each model's error over the real programs")
    page.table("table-4-runs", runs[["cycles"]].join((100 * errors).round(1)).reset_index(), len(runs))


def _inference(page: Page, study: Study) -> None:
    page.section("Table V: inference time", "Milliseconds for a sequence on this machine's CPU, alone and in a batch.")
    page.table("table-5-inference", study.inference.assign(paper=study.inference["model"].map(_PAPER_MILLISECONDS)))


def _mixes(page: Page, study: Study) -> None:
    page.section(
        "Figure 3: the instruction mix",
        "The share of each class among the instructions of a program that ran, each counted once. "
        "The table has medians.",
    )
    by_code = dict(iter(study.mixes.groupby("code", sort=False)))
    figure = Figure((11, 2.6), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(CLASSES), sharey=True), CLASSES, strict=True):
        axes.boxplot([each[name] for each in by_code.values()], orientation="horizontal", showfliers=False)
        axes.set(title=name, yticks=range(1, len(by_code) + 1), yticklabels=list(by_code))
        axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    page.figure("figure-3-mix", figure, "The instruction mix of generated and of real programs")
    page.table("figure-3-mix", study.mixes.groupby("code", sort=False)[list(CLASSES)].median().reset_index())


def _ablation(page: Page, study: Study) -> None:
    page.section(
        "Beyond the paper",
        "Each row adds one step to the row above, and trains on every sequence of its programs for "
        f"{study.scale.ablation_epochs} epochs, which is fewer than the shipped models had. Errors are in percent, "
        "on single executions that no model saw. "
        "Coverage is the share of real blocks inside the 90% interval, given 20 blocks and no run.",
        "Hazards are unaligned accesses and loads of a word just stored. They add to whole runs alone.",
        f"The last row, {STATIC_PIPELINE}, is no step: it is the cycle model given the same 20 blocks, and no run.",
    )
    table = 100 * study.ablation.set_index("model").astype(float)
    table = table.reindex([*ABLATION, WITH_HAZARDS, STATIC_PIPELINE])
    table.insert(2, "whole runs", 100 * study.runs[[*ABLATION, WITH_HAZARDS]].abs().mean())
    table = table.rename(columns={"generated": "generated blocks", "real": "real blocks"})
    page.table("ablation", table.round(1).reset_index())
    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    table.drop(columns="coverage").plot.barh(ax=axes, xlabel="error (%), against a simulated reference", ylabel="")
    axes.invert_yaxis()
    page.figure("ablation", figure, "The error after each step")


def _gain(errors: pd.Series) -> str:
    gain = 1 - errors[CATREEN] / errors[TUNED]
    return f"CATREEN's error is {abs(gain):.1%} {'below' if gain > 0 else 'above'} tuned Ithemal's."
