"""Lays the study of a timing model out as a page. Its sections come here in the page's order."""

from collections import Counter

import numpy as np
import pandas as pd
import shap
from numpy.typing import NDArray

from firmsight.explain.combinations import Combinations, combine
from firmsight.lab.stores.rules import AnchorSearch
from firmsight.lab.studies.beeswarm import beeswarms
from firmsight.lab.studies.page import Page
from firmsight.lab.studies.timing.block_features import BlockFeature
from firmsight.lab.studies.timing.study import INSTRUCTIONS_COLUMN, LONGEST_BLOCK, ExplainedModel, Study
from firmsight.stores.rules import PRECISION
from firmsight.timing.pipeline.base import Cause

_TITLES = [feature.title for feature in BlockFeature]
# Every block has instructions, so combinations and anchors leave that feature out.
_STALL_COLUMNS = slice(INSTRUCTIONS_COLUMN + 1, None)
_STALL_TITLES = _TITLES[_STALL_COLUMNS]

_BEESWARM_BLOCKS = 1500
_MOST_ANCHOR_SEARCHES = 500
_SUPPORT = 120  # the fewest blocks that a combination must have


def study_page(study: Study) -> Page:
    page = Page("Why blocks are slow")
    page.text(
        f"The model {study.model_name}, on {len(study.features):,} blocks of up to {LONGEST_BLOCK} "
        f"instructions, in their contexts, from {study.programs} generated programs. Every reference here is "
        "simulated: the true causes are those that the pipeline model gives for the same blocks. It is also explained "
        "itself, which shows what the methods can find in a model that is never wrong."
    )
    _add_planted_stalls(page, study)
    _add_single_features(page, study)
    _add_true_causes(page, study)
    _add_combined_shap(page, study)
    _add_anchors(page, study)
    return page


def _add_planted_stalls(page: Page, study: Study) -> None:
    planted = study.model.planted
    is_predicted = planted["predicted"]
    found_where_predicted = planted["found"][is_predicted].mean()
    page.section(
        "Planted stalls",
        "Each block has one stall among harmless instructions. How often does the greatest share of its explanation "
        "fall on an instruction that causes it?",
        "An explanation can show only what the model predicts. It predicts at least half of the stall in "
        f"{is_predicted.mean():.0%} of the blocks. Of those, {found_where_predicted:.0%} are found.",
    )
    table = planted.drop(columns="found")
    for name, explained in study.explained.items():
        table[f"found: {name}"] = explained.planted["found"]
    page.table("planted", _means_by("planted stall", table))


def _add_single_features(page: Page, study: Study) -> None:
    fidelities = "; ".join(f"{explained.fidelity:.2f} for {name}" for name, explained in study.explained.items())
    page.section(
        "What costs cycles",
        "Boosted trees learn to copy each model from counts that an engineer would make. Their SHAP values are cycles "
        "beyond the best of two instructions in each. Each point is a block: red for a high count, and blue for none. "
        f"On programs that the trees have not seen, they copy with an R² of: {fidelities}.",
    )
    sample = np.random.default_rng(0).permutation(len(study.features))[:_BEESWARM_BLOCKS]
    explanations = {}
    for name, explained in study.explained.items():
        title = name.replace("$", r"\$")  # or matplotlib would take it for a formula
        values = explained.shap_values[sample]
        explanations[title] = shap.Explanation(values, data=study.features[sample], feature_names=_TITLES)
    page.figure("beeswarm", beeswarms(explanations, "cycles"), "The SHAP values of the first ten traits")

    table = pd.DataFrame({"trait": _TITLES, "blocks": (study.features > 0).sum(axis=0)})
    occurrences = np.maximum(study.features.sum(axis=0), 1)
    for name, explained in study.explained.items():
        table[f"cycles each: {name}"] = explained.shap_values.sum(axis=0) / occurrences
    page.table("traits", table, shown=len(table))


def _add_true_causes(page: Page, study: Study) -> None:
    is_stalled = study.stalls.any(axis=1)
    true_causes = study.stalls[is_stalled].argmax(axis=1)
    cause_names = [Cause(number).name.lower() for number in true_causes]
    commonest_share = max(Counter(cause_names).values(), default=0) / max(len(cause_names), 1)
    page.section(
        "Does it name the true cause?",
        "For each block that stalls: whether the kind of stall whose traits have the most SHAP is the one that takes "
        f"the most cycles. Always naming the commonest would be right for {commonest_share:.0%}.",
    )
    agrees = {}
    for name, explained in study.explained.items():
        shap_by_cause = explained.shap_values[is_stalled] @ _causes_of_features()
        agrees[name] = shap_by_cause.argmax(axis=1) == true_causes
    table = pd.DataFrame(agrees).assign(cause=cause_names).sort_values("cause")
    page.table("agreement", _means_by("cause", table), shown=len(Cause))


def _causes_of_features() -> NDArray[np.bool_]:
    """A row for each feature, which is true in the column of the stall that it points to."""
    points_to = np.zeros((len(BlockFeature), len(Cause)), bool)
    for row, feature in enumerate(BlockFeature):
        if feature.cause is not Cause.ISSUE:
            points_to[row, feature.cause] = True
    return points_to


def _add_combined_shap(page: Page, study: Study) -> None:
    present = study.features[:, _STALL_COLUMNS] > 0
    shap_values = study.model.shap_values[:, _STALL_COLUMNS]
    labels = _is_slow(study, study.truth)
    pairs = combine(present, shap_values, labels, 2, _SUPPORT)
    triples = combine(present, shap_values, labels, 3, _SUPPORT)
    page.section(
        "Combined SHAP",
        f"For the traits that at least {_SUPPORT} blocks have together: their cycles, and the share of those blocks "
        "that are truly slow, with more cycles than instructions. The two correlate at "
        f"{pairs.correlation:.2f} over pairs and {triples.correlation:.2f} over triples.",
    )
    page.table("pairs", _combinations_table(pairs), shown=6)
    page.table("triples", _combinations_table(triples), shown=6)


def _combinations_table(combinations: Combinations) -> pd.DataFrame:
    ranked = combinations.top(len(combinations.support))
    titles = []
    for columns in ranked.columns:
        titles.append("; ".join(_STALL_TITLES[column] for column in columns))
    return pd.DataFrame(
        {"traits": titles, "combined SHAP": ranked.combined, "share slow": ranked.ratio, "blocks": ranked.support}
    )


def _add_anchors(page: Page, study: Study) -> None:
    present = study.features[:, _STALL_COLUMNS] > 0
    flagged = _is_slow(study, study.model)
    labels = _is_slow(study, study.truth)
    anchors = AnchorSearch(_STALL_TITLES, present, flagged, labels, seed=0).anchors_of_flagged(_MOST_ANCHOR_SEARCHES)
    counts = Counter(anchor.stated for anchor in anchors if anchor and anchor.holds_at(PRECISION))
    page.section(
        "Anchors",
        f"Of {len(anchors)} blocks that the model calls slow, {counts.total()} have a rule that reaches a precision of "
        f"{PRECISION} on held-out blocks too. For the others, no rule does.",
    )
    rows = []
    for rule, count in counts.most_common():
        words = "; ".join(rule.terms).replace("not ", "no ")
        rows.append((words, rule.precision, rule.label_precision, rule.coverage, rule.support, count))
    columns = ["rule", "precision against the model", "against the truth", "coverage", "support", "explains"]
    page.table("anchors", pd.DataFrame(rows, columns=columns))


def _means_by(column: str, blocks: pd.DataFrame) -> pd.DataFrame:
    """With a last row for all."""
    as_one_group = blocks.assign(**{column: "all"})
    groups = pd.concat([blocks, as_one_group]).groupby(column, sort=False)
    return groups.mean().assign(blocks=groups.size()).reset_index()


def _is_slow(study: Study, by: ExplainedModel) -> NDArray[np.bool_]:
    """Whether each block takes more cycles than it has instructions."""
    return np.asarray(by.cycles.round() > study.features[:, INSTRUCTIONS_COLUMN])
