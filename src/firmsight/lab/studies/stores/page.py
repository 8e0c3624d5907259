"""Lays the study of stores out as a page."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from firmsight.lab.stores.rules import MOST_TERMS
from firmsight.lab.stores.scores import Labels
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
from firmsight.lab.studies.stores.study import SIZES, Explained, Study
from firmsight.stores.features.catalogue import NAMES
from firmsight.stores.prediction import EVEN_ODDS
from firmsight.stores.rules import PRECISION, StoreRule, fits, in_words

_SHORTCUT = 0.2  # the paper extends only the triples above this
_MOST_ROWS = 10_000


def study_page(study: Study, data: Path | None) -> Page:
    page = Page("Why stores are silent")
    if data:
        table = f"'{data}'. Its labels are simulated if stores --measure counted them"
    else:
        table = "the shipped table. They ran on x86-64 at -O0, so the labels' reference is silicon"
    page.text(
        "After Gamatié and Wang, Explainable AI for Embedded Systems Design, on other data than theirs: "
        f"{len(study.labels):,} stores of {table}. Always silent are {study.labels.mean():.1%}.",
        "The paper's models were trained here, on a random 80% of them, and scored on the rest. The boosted trees are "
        f"the model '{study.model.name}', with the scores that its card gives for held-out code. If it was trained on "
        "this table, it agrees with the labels below far better than it would on new code.",
    )
    models = [(name, len(each.subject.codes), each.precision, each.recall) for name, each in study.explained.items()]
    page.table("models", pd.DataFrame(models, columns=["model", "features", "precision", "recall"]))
    page.section("The paper's findings", "SHAP values and ranks here are those of the paper's network.")
    page.table("findings", findings(study))
    for add in (_features, _combinations, _shortcut, _anchors, _rules):
        add(page, study)
    page.section(
        "What mistakes cost",
        "A false alarm wastes a read, and a miss wastes a write less a read. Once a write costs over two reads, a "
        "model should rather raise a false alarm. The paper counts each store once, however often it runs.",
    )
    page.figure("cost", cost_plots(study), "The cost of mistakes against the cost of a write")
    return page


def _features(page: Page, study: Study) -> None:
    page.section("Single features", "Each point is a store: red if it has the feature, and blue if not.")
    swarms = {name: each.swarm for name, each in study.explained.items()}
    page.figure("beeswarm", beeswarms(swarms, "probability"), "The SHAP values of each model's first ten features")
    for name, explained in study.explained.items():
        frame = explained.importance.reset_index(names="feature")
        page.text(f"The {name}:")
        page.table(f"features-{_slug(name)}", frame.assign(meaning=frame["feature"].map(NAMES)), shown=10)


def _combinations(page: Page, study: Study) -> None:
    page.section(
        "Combined SHAP",
        f"For every triple and quadruple of features that at least {study.support} stores have: the mean over those "
        "stores of the sum of its SHAP values (equation 5, not divided by k), against the share of them that are "
        f"silent (equation 6). The correlation r is over all; a plot shows at most {MOST_POINTS:,}, drawn at random.",
    )
    rows = [
        (name, SIZES[size], len(every.support), every.correlation, explained.seconds[size])
        for name, explained in study.explained.items()
        for size, every in explained.combinations.items()
    ]
    page.table("correlations", pd.DataFrame(rows, columns=["model", "of", "combinations", "correlation", "seconds"]))
    page.figure("combined", scatter_plots(study), "Silent ratio against combined SHAP")
    page.figure("contributions", contribution_plots(study), "Each feature's part in the top combinations")
    parts = [
        (name, " ".join(combination), code, value)
        for name, explained in study.explained.items()
        for size in SIZES
        for combination in contributions(explained, size)
        for code, value in combination.items()
    ]
    page.table("contributions", pd.DataFrame(parts, columns=["model", "features", "feature", "mean SHAP"]), shown=3)
    for name, explained in study.explained.items():
        for size, every in explained.combinations.items():
            top = every.top(_MOST_ROWS)
            named = [_named(explained, columns) for columns in top.columns]
            columns = {
                "features": named,
                "combined SHAP": top.combined,
                "silent ratio": top.ratio,
                "stores": top.support,
            }
            page.text(f"The top {SIZES[size]} of the {name}:")
            page.table(f"{SIZES[size]}-{_slug(name)}", pd.DataFrame(columns), shown=4)


def _shortcut(page: Page, study: Study) -> None:
    page.section(
        "What the paper's shortcut misses",
        f"The paper looked only at the quadruples that extend a triple with a combined SHAP above {_SHORTCUT}. "
        "A quadruple is mostly silent if half of its stores are.",
    )
    rows = []
    for name, explained in study.explained.items():
        triples, quadruples = explained.combinations.values()
        is_seen = quadruples.extend(triples.where(triples.combined > _SHORTCUT))
        is_high, is_silent = quadruples.combined > _SHORTCUT, quadruples.ratio >= 0.5
        best = quadruples.where(~is_seen).top(1)
        rows.append(
            {
                "model": name,
                "quadruples seen": _part(is_seen),
                "correlation of those": quadruples.where(is_seen).correlation,
                f"missed, of those above {_SHORTCUT}": _part(~is_seen[is_high]),
                "missed, of the mostly silent": _part(~is_seen[is_silent]),
                "the highest missed": "".join(
                    f"{_named(explained, columns)} ({value:.2f})"
                    for columns, value in zip(best.columns, best.combined, strict=True)
                ),
            }
        )
    page.table("shortcut", pd.DataFrame(rows))


def _anchors(page: Page, study: Study) -> None:
    page.section(
        "Anchors",
        f"An anchor is a rule of at most {MOST_TERMS} terms that a store meets, such that the model flags "
        f"{PRECISION:.0%} of the real stores that meet it. It is sought on three quarters of the table, for a sample "
        "of the flagged stores. The other quarter confirms it or not, and gives its precision, coverage and support.",
    )
    rows = [
        (name, len(each.anchors), each.anchors.count(None), each.anchored(False), each.anchored(True))
        for name, each in study.explained.items()
    ]
    columns = ["model", "flagged stores tried", "no rule reaches the precision", "share found", "share confirmed"]
    page.table("anchored", pd.DataFrame(rows, columns=columns))
    for name, explained in study.explained.items():
        counts = Counter(each.stated for each in explained.anchors if each).most_common()
        frame = _rule_table(rule for rule, _ in counts).assign(
            confirmed=[rule.precision >= PRECISION for rule, _ in counts], explains=[count for _, count in counts]
        )
        page.text(f"The commonest anchors of the {name}:")
        page.table(f"anchors-{_slug(name)}", frame, shown=5)


def _rules(page: Page, study: Study) -> None:
    *_, ours = study.explained.values()
    codes, rules = ours.subject.codes, study.model.card.rules
    flagged = [set(compress(codes, row)) for row in ours.subject.features[ours.subject.probabilities >= EVEN_ODDS]]
    first = np.array(
        [next((at for at, rule in enumerate(rules) if fits(rule.terms, each)), -1) for each in flagged], int
    )
    covered = np.bincount(first[first >= 0], minlength=len(rules)).cumsum() / max(len(flagged), 1)
    page.section(
        "The model's own rules",
        "These anchors are in the model's card, for firmsight stores --explain, with their figures from its training "
        "table. Each adds the most flagged stores to those before it. Weaker rules follow, for the stores that no "
        "anchor fits. The last column is the share of this table's flagged stores that meet a rule so far.",
        *(f"The first {count + 1} rules cover over half of them." for count in np.flatnonzero(covered > 0.5)[:1]),
    )
    page.table("rules", _rule_table(rules).assign(covered=covered), shown=20)


def _rule_table(rules: Iterable[StoreRule]) -> pd.DataFrame:
    rows = [(", ".join(terms), "; ".join(map(in_words, terms)), *figures) for terms, *figures in rules]
    columns = ["rule", "in words", "precision against the model", "against the labels", "coverage", "support"]
    return pd.DataFrame(rows, columns=columns)


def _named(explained: Explained, columns: Iterable[int]) -> str:
    return " ".join(explained.subject.codes[column] for column in columns)


def _part(chosen: Labels) -> str:
    return f"{chosen.sum():,} of {len(chosen):,}"


def _slug(name: str) -> str:
    return name.removeprefix("paper's ").replace(",", "").replace(" ", "-")
