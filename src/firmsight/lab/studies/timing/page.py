"""Lays the study of a timing model out as a page."""

from collections import Counter

import numpy as np
import pandas as pd
import shap

from firmsight.explain.combinations import combine
from firmsight.lab.stores.rules import AnchorSearch
from firmsight.lab.studies.beeswarm import beeswarms
from firmsight.lab.studies.page import Page
from firmsight.lab.studies.timing.study import LONGEST_BLOCK, Explained, Study
from firmsight.lab.studies.timing.traits import Trait
from firmsight.stores.rules import PRECISION
from firmsight.timing.pipeline.causes import Cause

_TITLES = [trait.title for trait in Trait]
_SWARM, _ANCHORED, _SUPPORT = 1500, 500, 120


def study_page(study: Study) -> Page:
    page = Page("Why blocks are slow")
    page.text(
        f"The model {next(iter(study.explained))}, on {len(study.traits):,} blocks of up to {LONGEST_BLOCK} "
        f"instructions, in their contexts, from {study.programs} generated programs. Every reference here is "
        "simulated: the true causes are those that the pipeline model gives for the same blocks. It is also explained "
        "itself, which shows what the methods can find in a model that is never wrong."
    )
    for add in (_planted, _traits, _agreement, _combinations, _anchors):
        add(page, study)
    return page


def _planted(page: Page, study: Study) -> None:
    first = study.model.planted
    page.section(
        "Planted stalls",
        "Each block has one stall among harmless instructions. How often does the greatest share of its explanation "
        "fall on an instruction that causes it?",
        "An explanation can show only what the model predicts. It predicts at least half of the stall in "
        f"{first.predicted.mean():.0%} of the blocks. Of those, {first.found[first.predicted].mean():.0%} are found.",
    )
    found = pd.DataFrame({f"found: {name}": each.planted.found for name, each in study.explained.items()})
    page.table("planted", _means_by("planted stall", first.drop(columns="found").join(found)))


def _traits(page: Page, study: Study) -> None:
    page.section(
        "What costs cycles",
        "Boosted trees learn to copy each model from counts that an engineer would make. Their SHAP values are cycles "
        "beyond the best of two instructions in each. Each point is a block: red for a high count, and blue for none. "
        "On programs that the trees have not seen, they copy with an R² of: "
        + "; ".join(f"{each.fidelity:.2f} for {name}" for name, each in study.explained.items())
        + ".",
    )
    shown = np.random.default_rng(0).permutation(len(study.traits))[:_SWARM]
    swarms = {
        name.replace("$", r"\$"): shap.Explanation(
            each.attributions[shown], data=study.traits[shown], feature_names=_TITLES
        )
        for name, each in study.explained.items()
    }
    page.figure("beeswarm", beeswarms(swarms, "cycles"), "The SHAP values of the first ten traits")
    each_costs = {
        f"cycles each: {name}": each.attributions.sum(axis=0) / np.maximum(study.traits.sum(axis=0), 1)
        for name, each in study.explained.items()
    }
    frame = pd.DataFrame({"trait": _TITLES, "blocks": (study.traits > 0).sum(axis=0), **each_costs})
    page.table("traits", frame, shown=len(frame))


def _agreement(page: Page, study: Study) -> None:
    is_stalled = study.stalls.any(axis=1)
    true_causes = study.stalls[is_stalled].argmax(axis=1)
    points_to = np.array([[trait.cause is cause is not Cause.ISSUE for cause in Cause] for trait in Trait])
    agrees = pd.DataFrame(
        {
            name: (each.attributions[is_stalled] @ points_to).argmax(axis=1) == true_causes
            for name, each in study.explained.items()
        }
    )
    causes = [Cause(each).name.lower() for each in true_causes]
    commonest = max(Counter(causes).values(), default=0) / max(len(causes), 1)
    page.section(
        "Does it name the true cause?",
        "For each block that stalls: whether the kind of stall whose traits have the most SHAP is the one that takes "
        f"the most cycles. Always naming the commonest would be right for {commonest:.0%}.",
    )
    page.table("agreement", _means_by("cause", agrees.assign(cause=causes).sort_values("cause")), shown=len(Cause))


def _combinations(page: Page, study: Study) -> None:
    present, values = study.traits[:, 1:] > 0, study.model.attributions[:, 1:]
    pairs, triples = (combine(present, values, _is_slow(study, study.truth), size, _SUPPORT) for size in (2, 3))
    page.section(
        "Combined SHAP",
        f"For the traits that at least {_SUPPORT} blocks have together: their cycles, and the share of those blocks "
        "that are truly slow, with more cycles than instructions. The two correlate at "
        f"{pairs.correlation:.2f} over pairs and {triples.correlation:.2f} over triples.",
    )
    for name, every in (("pairs", pairs), ("triples", triples)):
        top = every.top(len(every.support))
        named = ["; ".join(_TITLES[1 + column] for column in columns) for columns in top.columns]
        columns = {"traits": named, "combined SHAP": top.combined, "share slow": top.ratio, "blocks": top.support}
        page.table(name, pd.DataFrame(columns), shown=6)


def _anchors(page: Page, study: Study) -> None:
    flagged, labels = _is_slow(study, study.model), _is_slow(study, study.truth)
    search = AnchorSearch(_TITLES[1:], study.traits[:, 1:] > 0, flagged, labels, seed=0)
    anchors = search.anchors(search.sample(search.flagged_rows, _ANCHORED), PRECISION)
    counts = Counter(each.stated for each in anchors if each and each.stated.precision >= PRECISION)
    page.section(
        "Anchors",
        f"Of {len(anchors)} blocks that the model calls slow, {counts.total()} have a rule that reaches a precision of "
        f"{PRECISION} on held-out blocks too. For the others, no rule does.",
    )
    rows = [
        ("; ".join(terms).replace("not ", "no "), *figures, count) for (terms, *figures), count in counts.most_common()
    ]
    columns = ["rule", "precision against the model", "against the truth", "coverage", "support", "explains"]
    page.table("anchors", pd.DataFrame(rows, columns=columns))


def _means_by(column: str, frame: pd.DataFrame) -> pd.DataFrame:
    """With a last row for all."""
    groups = pd.concat([frame, frame.assign(**{column: "all"})]).groupby(column, sort=False)
    return groups.mean().assign(blocks=groups.size()).reset_index()


def _is_slow(study: Study, by: Explained) -> np.ndarray:
    """Whether each block takes more cycles than it has instructions."""
    return np.asarray(by.cycles.round() > study.traits[:, 0])
