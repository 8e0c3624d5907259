"""Lays the study of stores out as a page. Its sections come here in the page's order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from firmsight.lab.stores.rules import MOST_TERMS
from firmsight.lab.stores.scores import Mask, Values
from firmsight.lab.studies.beeswarm import beeswarms
from firmsight.lab.studies.page import Page
from firmsight.lab.studies.stores.figures import (
    MOST_POINTS,
    contribution_plots,
    contributions,
    cost_plots,
    scatter_plots,
)
from firmsight.lab.studies.stores.findings import findings
from firmsight.lab.studies.stores.shap_values import StudiedModel
from firmsight.lab.studies.stores.study import QUADRUPLES, SIZES, TRIPLES, ExplainedModel, Study
from firmsight.stores.features.catalogue import NAMES
from firmsight.stores.prediction import EVEN_ODDS
from firmsight.stores.rules import PRECISION, StoreRule, in_words, meets_rule

_SHORTCUT_THRESHOLD = 0.2  # the paper extends only the triples whose combined SHAP is above this
_MOSTLY_SILENT = 0.5
_MOST_ROWS = 10_000


def study_page(study: Study, data: Path | None) -> Page:
    page = Page("Why stores are silent")
    _add_introduction(page, study, data)
    _add_findings(page, study)
    _add_single_features(page, study)
    _add_combined_shap(page, study)
    _add_shortcut(page, study)
    _add_anchors(page, study)
    _add_rules(page, study)
    _add_costs(page, study)
    return page


def _add_introduction(page: Page, study: Study, data: Path | None) -> None:
    if data:
        origin = f"'{data}'. Its labels are simulated if stores --measure counted them"
    else:
        origin = "the shipped table. They ran on x86-64 at -O0, so the labels' reference is silicon"
    page.text(
        "After Gamatié and Wang, Explainable AI for Embedded Systems Design, on other data than theirs: "
        f"{len(study.labels):,} stores of {origin}. Always silent are {study.base_rate:.1%}.",
        "The paper's models were trained here, on a random 80% of them, and scored on the rest. The boosted trees are "
        f"the model '{study.model.name}', with the scores that its card gives for held-out code. If it was trained on "
        "this table, it agrees with the labels below far better than it would on new code.",
    )
    rows = [(name, len(each.model.codes), each.precision, each.recall) for name, each in study.explained.items()]
    page.table("models", pd.DataFrame(rows, columns=["model", "features", "precision", "recall"]))


def _add_findings(page: Page, study: Study) -> None:
    page.section("The paper's findings", "SHAP values and ranks here are those of the paper's network.")
    page.table("findings", findings(study))


def _add_single_features(page: Page, study: Study) -> None:
    page.section("Single features", "Each point is a store: red if it has the feature, and blue if not.")
    figure = beeswarms({name: each.beeswarm for name, each in study.explained.items()}, "probability")
    page.figure("beeswarm", figure, "The SHAP values of each model's first ten features")
    for name, explained in study.explained.items():
        table = explained.importance.reset_index(names="feature")
        table["meaning"] = table["feature"].map(NAMES)
        page.text(f"The {name}:")
        page.table(f"features-{_slug(name)}", table, shown=10)


def _add_combined_shap(page: Page, study: Study) -> None:
    page.section(
        "Combined SHAP",
        f"For every triple and quadruple of features that at least {study.support} stores have: the mean over those "
        "stores of the sum of its SHAP values (equation 5, not divided by k), against the share of them that are "
        f"silent (equation 6). The correlation r is over all; a plot shows at most {MOST_POINTS:,}, drawn at random.",
    )
    page.table("correlations", _correlations_table(study))
    page.figure("combined", scatter_plots(study), "Silent ratio against combined SHAP")
    page.figure("contributions", contribution_plots(study), "Each feature's part in the top combinations")
    page.table("contributions", _contributions_table(study), shown=3)
    for name, explained in study.explained.items():
        for size, size_name in SIZES.items():
            page.text(f"The top {size_name} of the {name}:")
            page.table(f"{size_name}-{_slug(name)}", _top_combinations_table(explained, size), shown=4)


def _correlations_table(study: Study) -> pd.DataFrame:
    rows = []
    for name, explained in study.explained.items():
        for size, combinations in explained.combinations.items():
            count = len(combinations.support)
            rows.append((name, SIZES[size], count, combinations.correlation, explained.seconds[size]))
    return pd.DataFrame(rows, columns=["model", "of", "combinations", "correlation", "seconds"])


def _contributions_table(study: Study) -> pd.DataFrame:
    rows = []
    for name, explained in study.explained.items():
        for size in SIZES:
            for means in contributions(explained, size):
                combination = " ".join(means.keys())
                rows += [(name, combination, code, mean) for code, mean in means.items()]
    return pd.DataFrame(rows, columns=["model", "features", "feature", "mean SHAP"])


def _top_combinations_table(explained: ExplainedModel, size: int) -> pd.DataFrame:
    top = explained.combinations[size].top(_MOST_ROWS)
    return pd.DataFrame(
        {
            "features": [_codes_of(explained.model, columns) for columns in top.columns],
            "combined SHAP": top.combined,
            "silent ratio": top.ratio,
            "stores": top.support,
        }
    )


def _add_shortcut(page: Page, study: Study) -> None:
    page.section(
        "What the paper's shortcut misses",
        "The paper looked only at the quadruples that extend a triple with a combined SHAP above "
        f"{_SHORTCUT_THRESHOLD}. A quadruple is mostly silent if half of its stores are.",
    )
    rows = [_shortcut_row(explained) for explained in study.explained.values()]
    page.table("shortcut", pd.DataFrame(rows))


def _shortcut_row(explained: ExplainedModel) -> dict[str, object]:
    triples = explained.combinations[TRIPLES]
    quadruples = explained.combinations[QUADRUPLES]
    is_seen = quadruples.extend(triples.where(triples.combined > _SHORTCUT_THRESHOLD))
    is_missed = ~is_seen
    is_high = quadruples.combined > _SHORTCUT_THRESHOLD
    is_mostly_silent = quadruples.ratio >= _MOSTLY_SILENT
    highest_missed = ""
    if is_missed.any():
        best = quadruples.where(is_missed).top(1)
        highest_missed = f"{_codes_of(explained.model, best.columns[0])} ({best.combined[0]:.2f})"
    return {
        "model": explained.model.name,
        "quadruples seen": _how_many(is_seen),
        "correlation of those": quadruples.where(is_seen).correlation,
        f"missed, of those above {_SHORTCUT_THRESHOLD}": _how_many(is_missed[is_high]),
        "missed, of the mostly silent": _how_many(is_missed[is_mostly_silent]),
        "the highest missed": highest_missed,
    }


def _add_anchors(page: Page, study: Study) -> None:
    page.section(
        "Anchors",
        f"An anchor is a rule of at most {MOST_TERMS} terms that a store meets, such that the model flags "
        f"{PRECISION:.0%} of the real stores that meet it. It is sought on three quarters of the table, for a sample "
        "of the flagged stores. The other quarter confirms it or not, and gives its precision, coverage and support.",
    )
    rows = [
        {
            "model": name,
            "flagged stores tried": len(explained.anchors),
            "no rule reaches the precision": explained.anchors.count(None),
            "share found": explained.share_with_anchor,
            "share confirmed": explained.share_with_confirmed_anchor,
        }
        for name, explained in study.explained.items()
    ]
    page.table("anchored", pd.DataFrame(rows))

    for name, explained in study.explained.items():
        counts = Counter(anchor.stated for anchor in explained.anchors if anchor)
        rules = [rule for rule, _ in counts.most_common()]
        table = _rules_table(rules)
        table["confirmed"] = [rule.precision >= PRECISION for rule in rules]
        table["explains"] = [counts[rule] for rule in rules]
        page.text(f"The commonest anchors of the {name}:")
        page.table(f"anchors-{_slug(name)}", table, shown=5)


def _add_rules(page: Page, study: Study) -> None:
    page.section(
        "The model's own rules",
        "These anchors are in the model's card, for firmsight stores --explain, with their figures from its training "
        "table. Each adds the most flagged stores to those before it. Weaker rules follow, for the stores that no "
        "anchor fits. The last column is the share of this table's flagged stores that meet a rule so far.",
    )
    rules = study.model.card.rules
    covered = _cumulative_coverage(rules, study.ours.model)
    over_half = np.flatnonzero(covered > 0.5)
    if len(over_half):
        page.text(f"The first {over_half[0] + 1} rules cover over half of them.")
    page.table("rules", _rules_table(rules).assign(covered=covered), shown=20)


def _cumulative_coverage(rules: Sequence[StoreRule], model: StudiedModel) -> Values:
    """For each rule, the share of the flagged stores that meet it or an earlier one."""
    flagged = model.features[model.probabilities >= EVEN_ODDS]
    first_to_fit = np.zeros(len(rules), np.int64)
    for row in flagged:
        codes = set(compress(model.codes, row))
        for number, rule in enumerate(rules):
            if meets_rule(rule.terms, codes):
                first_to_fit[number] += 1
                break
    return np.asarray(first_to_fit.cumsum() / max(len(flagged), 1))


def _add_costs(page: Page, study: Study) -> None:
    page.section(
        "What mistakes cost",
        "A false alarm wastes a read, and a miss wastes a write less a read. Once a write costs over two reads, a "
        "model should rather raise a false alarm. The paper counts each store once, however often it runs.",
    )
    page.figure("cost", cost_plots(study), "The cost of mistakes against the cost of a write")


def _rules_table(rules: Iterable[StoreRule]) -> pd.DataFrame:
    rows = []
    for rule in rules:
        terms = ", ".join(rule.terms)
        words = "; ".join(in_words(term) for term in rule.terms)
        rows.append((terms, words, rule.precision, rule.label_precision, rule.coverage, rule.support))
    columns = ["rule", "in words", "precision against the model", "against the labels", "coverage", "support"]
    return pd.DataFrame(rows, columns=columns)


def _codes_of(model: StudiedModel, columns: Iterable[int]) -> str:
    return " ".join(model.codes[column] for column in columns)


def _how_many(chosen: Mask) -> str:
    return f"{chosen.sum():,} of {len(chosen):,}"


def _slug(model_name: str) -> str:
    """For the name of a file."""
    return model_name.removeprefix("paper's ").replace(",", "").replace(" ", "-")
