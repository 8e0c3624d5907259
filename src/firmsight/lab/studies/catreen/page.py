"""The study as a page, with the paper's figures beside ours. Its sections come here in the page's order."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from firmsight.lab.studies.catreen.baselines import COUNTING, MCA, MLP
from firmsight.lab.studies.catreen.instruction_mix import CLASSES
from firmsight.lab.studies.catreen.plan import (
    ABLATION,
    CATREEN,
    FULL,
    GRID,
    ITHEMAL,
    TUNED,
    UNTUNED,
    WITH_HAZARDS,
    Hyperparameters,
)
from firmsight.lab.studies.catreen.study import STATIC_PIPELINE, Study
from firmsight.lab.studies.page import Page
from firmsight.timing.learned.card import LEARNED

# From Amalou, Fromont and Puaut (2022), in percent but for the times. Their reference is silicon.
_PAPER_CONTEXTS = {0: 22, 1: 22, 5: 19, 10: 17.5, 20: 17.5, 100: 18}
_PAPER_GRID = {  # in the order of GRID
    CATREEN: (18, 18, 19, 11, 13, 17, 12, 16, 17, 11, 10, 13),
    ITHEMAL: (39, 24, 38, 18, 17, 21, 20, 27, 28, 25, 25, 25),
}
_PAPER_BLOCKS = {MLP: 28.8, UNTUNED: 27.4, TUNED: 13.9, CATREEN: 11.4}
_PAPER_RUNS = {MLP: 62.2, TUNED: 22.8, CATREEN: 16.5}
_PAPER_MILLISECONDS = {MLP: 0.056, TUNED: 281.1, CATREEN: 334.82}

_PAPER = "paper (silicon)"
_WHOLE_RUN_MODELS = (LEARNED, CATREEN, TUNED, UNTUNED, MLP, MCA, COUNTING)


def study_page(study: Study) -> Page:
    page = Page("CATREEN's evaluation, repeated")
    _add_introduction(page, study)
    _add_context_sizes(page, study)
    _add_hyperparameters(page, study)
    _add_synthetic_blocks(page, study)
    _add_whole_programs(page, study)
    _add_inference_time(page, study)
    _add_instruction_mix(page, study)
    _add_ablation(page, study)
    return page


def _add_introduction(page: Page, study: Study) -> None:
    scale = study.scale
    packages = {title.split("/")[0] for title in study.runs["program"]}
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
        f"In place of MiBench and PolyBench there are {len(study.runs)} builds of programs, from {len(packages)} "
        "packages that no model trained on. A network sums a second output, the mean, over a whole run.",
        "The paper gives no batch size, and trained each network for four days. Ours take minutes, in batches "
        "of 64 that hold up to 12 sequences of one program together.",
    )


def _add_context_sizes(page: Page, study: Study) -> None:
    page.section(
        "Table I: the size of the context",
        f"CATREEN, {study.scale.sweep_width} wide, trained for each size with sMAPE and Adam at 0.001. "
        "The paper's figures are for one small loop; ours are for the test sequences.",
    )
    sizes = study.contexts["context"]
    ours = 100 * study.contexts["mape"]
    papers = sizes.map(_PAPER_CONTEXTS)
    table = pd.DataFrame({"blocks": sizes, "MAPE %": ours, _PAPER: papers})
    page.table("table-1-context", table.round(1))

    figure = Figure((6, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(sizes.astype(str), ours, marker="o", label="ours (simulated)")
    axes.plot(sizes.astype(str), papers, marker="o", label=_PAPER)
    _, top = axes.get_ylim()
    axes.set(xlabel="blocks of context", ylabel="MAPE (%)", ylim=(0, 1.1 * top))
    axes.legend()
    page.figure("context", figure, "Error against the size of the context")


def _add_hyperparameters(page: Page, study: Study) -> None:
    page.section(
        "Table II: loss, optimiser and learning rate",
        f"MAPE in percent on the validation sequences, with networks {study.scale.sweep_width} wide, at the best "
        f"of {study.scale.sweep_epochs} epochs. "
        "The adaptive rate falls from 0.01 to 0.0001, tenfold an epoch. SGD has a momentum of 0.9.",
    )
    order = pd.MultiIndex.from_tuples(GRID, names=Hyperparameters._fields)
    errors = study.grid.pivot(index=order.names, columns="model", values="mape")
    table = 100 * errors.loc[order].rename_axis(columns=None)
    for network, figures in _PAPER_GRID.items():
        table[f"{network}, {_PAPER}"] = figures
    page.table("table-2-grid", table.round(1).reset_index())


def _add_synthetic_blocks(page: Page, study: Study) -> None:
    scale = study.scale
    by_model = study.blocks.groupby("model")
    means = by_model.mean().sort_values("mape", ascending=False)
    best_for_catreen = ", ".join(study.best[CATREEN])
    best_for_ithemal = ", ".join(study.best[ITHEMAL])
    page.section(
        "Table III: synthetic blocks",
        f"Networks {scale.width} wide, at the best of {scale.epochs} epochs. CATREEN and tuned Ithemal "
        f"take their best rows of table II: ({best_for_catreen}) and ({best_for_ithemal}).",
        f"Each figure is a mean over {scale.seeds} seed(s). {_gain_in_words(means['mape'])} The paper finds 18%.",
    )
    errors = {"MAPE %": means["mape"], "least": by_model["mape"].min(), "most": by_model["mape"].max()}
    table = (100 * pd.DataFrame(errors, index=means.index)).round(1)
    table["Spearman"] = means["spearman"]
    table["Pearson"] = means["pearson"]
    table[_PAPER] = pd.Series(_PAPER_BLOCKS)
    page.table("table-3-blocks", table.reset_index())
    if MCA not in means.index:
        page.text(f"{MCA} is left out, since it is not installed.")


def _add_whole_programs(page: Page, study: Study) -> None:
    runs = study.runs.set_index("program").rename(columns={WITH_HAZARDS: LEARNED})
    models = [name for name in _WHOLE_RUN_MODELS if name in runs]
    errors = runs[models].abs()
    page.section(
        "Table IV: whole real programs",
        f"The absolute error in percent, for the first seed. {_gain_in_words(errors.mean())} The paper finds 27.6%. "
        "The last step of the ablation, below, is here as learned.",
    )
    summary = pd.DataFrame({"mean": 100 * errors.mean(), "worst": 100 * errors.max(), _PAPER: pd.Series(_PAPER_RUNS)})
    page.table("table-4-means", summary.loc[models].round(1).reset_index(names="model"))

    figure = Figure((8, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(errors, tick_labels=models, orientation="horizontal")
    axes.xaxis.set_major_formatter(PercentFormatter(xmax=1))
    axes.set(xlabel="absolute error of a whole run (simulated reference)", xlim=(0, None))
    page.figure("runs", figure, "The spread of each model's error over the real programs")

    percentages = (100 * errors).round(1)
    by_program = runs[["cycles"]].join(percentages)
    page.table("table-4-runs", by_program.reset_index(), shown=len(runs))


def _add_inference_time(page: Page, study: Study) -> None:
    page.section("Table V: inference time", "Milliseconds for a sequence on this machine's CPU, alone and in a batch.")
    papers = study.inference["model"].map(_PAPER_MILLISECONDS)
    page.table("table-5-inference", study.inference.assign(paper=papers))


def _add_instruction_mix(page: Page, study: Study) -> None:
    page.section(
        "Figure 3: the instruction mix",
        "The share of each class among the instructions of a program that ran, each counted once. "
        "The table has medians.",
    )
    by_kind = study.mixes.groupby("code", sort=False)
    kinds = [kind for kind, _ in by_kind]
    figure = Figure((11, 2.6), layout="constrained")
    row = figure.subplots(1, len(CLASSES), sharey=True)
    for axes, instruction_class in zip(row, CLASSES, strict=True):
        shares = [programs[instruction_class] for _, programs in by_kind]
        axes.boxplot(shares, orientation="horizontal", showfliers=False)
        axes.set(title=instruction_class, yticks=range(1, len(kinds) + 1), yticklabels=kinds)
        axes.xaxis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))
    page.figure("figure-3-mix", figure, "The instruction mix of generated and of real programs")
    page.table("figure-3-mix", by_kind[list(CLASSES)].median().reset_index())


def _add_ablation(page: Page, study: Study) -> None:
    page.section(
        "Beyond the paper",
        "Each row adds one step to the row above, and trains on every sequence of its programs for "
        f"{study.scale.ablation_epochs} epochs, which is fewer than the shipped models had. Errors are in percent, "
        "on single executions that no model saw. "
        "Coverage is the share of real blocks inside the 90% interval, given 20 blocks and no run.",
        "Hazards are unaligned accesses and loads of a word just stored. They add to whole runs alone.",
        f"The last row, {STATIC_PIPELINE}, is no step: it is the cycle model given the same 20 blocks, and no run.",
    )
    steps = [*ABLATION, WITH_HAZARDS]
    on_blocks = study.ablation.set_index("model").astype(float).reindex([*steps, STATIC_PIPELINE])
    columns = {
        "generated blocks": on_blocks["generated"],
        "real blocks": on_blocks["real"],
        "whole runs": study.runs[steps].abs().mean(),
        "coverage": on_blocks["coverage"],
    }
    table = 100 * pd.DataFrame(columns, index=on_blocks.index)
    page.table("ablation", table.round(1).reset_index())

    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    errors = table.drop(columns="coverage")
    errors.plot.barh(ax=axes, xlabel="error (%), against a simulated reference", ylabel="")
    axes.invert_yaxis()
    page.figure("ablation", figure, "The error after each step")


def _gain_in_words(errors: pd.Series) -> str:
    gain = 1 - errors[CATREEN] / errors[TUNED]
    side = "below" if gain > 0 else "above"
    return f"CATREEN's error is {abs(gain):.1%} {side} tuned Ithemal's."
