"""An evaluation of the models of stores, as text and as a plot."""

import math
import statistics
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from firmsight.files import replacing
from firmsight.lab.stores.evaluation import Calibration, Comparison, Conflicts, GroupScore, StoreEvaluation
from firmsight.lab.stores.scores import RECALLS, Score
from firmsight.report.formatting import join_paragraphs, printable, table

_MOST_PLOT_COLUMNS = 3


def evaluation_text(evaluation: StoreEvaluation) -> str:
    comparisons = [_comparison_table(each) for each in evaluation.studies]
    notes = [
        f"Folds hold out each {evaluation.held_out_by} whole. Precision and recall are at a probability of 0.5.",
        "Labels from the host were counted on its own processor; those from cortex-m are simulated.",
    ]
    return join_paragraphs(
        _conflicts_table(evaluation.conflicts),
        *comparisons,
        _calibration_table(evaluation.calibration),
        _groups_table("fold", evaluation.folds),
        _groups_table(evaluation.held_out_by, evaluation.groups),
        notes,
    )


def _conflicts_table(conflicts: list[Conflicts]) -> list[str]:
    rows = [(f"{each.share:.1%}", str(each.count), each.features) for each in conflicts]
    return table(("conflicting labels", "features", "which"), rows)


def _comparison_table(comparison: Comparison) -> list[str]:
    title = (
        f"{comparison.name}; {comparison.label} label: "
        f"{comparison.stores:,} stores, {comparison.base_rate:.1%} always silent"
    )
    rows = []
    for each in comparison.scores:
        figures = [each.precision, each.recall, each.precision_at_recall_40, each.precision_at_recall_50, each.pr_auc]
        rows.append(_row(figures, each.model))
    headings = ("precision", "recall", "at recall 0.4", "at 0.5", "PR-AUC", "model")
    return [printable(title), *table(headings, rows)]


def _calibration_table(calibrations: list[Calibration]) -> list[str]:
    rows = []
    for each in calibrations:
        errors = [
            each.probability_error,
            each.share_calibration_error,
            each.share_error,
            each.share_error_of_a_constant,
        ]
        rows.append(_row(errors, each.model))
    headings = ("probability: calibration error", "share: calibration error", "mean error", "of a constant", "model")
    return table(headings, rows)


def _groups_table(grouping: str, groups: list[GroupScore]) -> list[str]:
    if not groups:
        return []
    rows = []
    for group in groups:
        scores = _row([group.precision_at_recall_40, group.pr_auc], group.name)
        rows.append([f"{group.stores:,}", f"{group.base_rate:.1%}", *scores])
    for summary in (min, statistics.median, statistics.mean, max):
        precision = summary(group.precision_at_recall_40 for group in groups)
        area = summary(group.pr_auc for group in groups)
        rows.append(["", "", *_row([precision, area], f"({summary.__name__})")])
    return table(("stores", "always silent", "precision at recall 0.4", "PR-AUC", grouping), rows)


def _row(figures: list[float], name: str) -> list[str]:
    cells = [f"{figure:.3f}" for figure in figures]
    return [*cells, name]


@rc_context({"text.parse_math": False, "svg.fonttype": "none"})  # a name with dollars is no formula
def plot_curves(evaluation: StoreEvaluation, path: Path) -> None:
    """Precision against recall: a plot for each comparison, and one legend."""
    comparisons = [each for each in evaluation.studies if each.scores]
    columns = min(_MOST_PLOT_COLUMNS, len(comparisons))
    rows = math.ceil(len(comparisons) / columns)
    figure = Figure(figsize=(max(4.4 * columns, 8), 3.3 * rows + 0.6), layout="constrained")
    colours: dict[str, str] = {}
    legend = {}
    for number, comparison in enumerate(comparisons, 1):
        axes = figure.add_subplot(
            rows, columns, number, xlim=(0, 1), ylim=(0, 1.02), xlabel="recall", ylabel="precision"
        )
        axes.set_title(f"{comparison.name}\n{comparison.label} label, {comparison.stores:,} stores", fontsize=10)
        axes.grid(alpha=0.3)
        legend["base rate"] = axes.axhline(comparison.base_rate, color="grey", linestyle=":")
        for score in comparison.scores:
            colour = colours.setdefault(score.model, f"C{len(colours)}")
            legend[score.model] = _plot_curve(axes, score, colour)
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=4, frameon=False)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix.removeprefix(".").lower(), dpi=90)


def _plot_curve(axes: Axes, score: Score, colour: str) -> Line2D:
    has_one_threshold = len(set(score.curve)) <= 2  # as a rule has
    if has_one_threshold:
        (line,) = axes.plot(score.recall, score.precision, "o", color=colour)
    else:
        (line,) = axes.plot(RECALLS, score.curve, color=colour)
    return line
