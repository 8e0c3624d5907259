"""Puts each of the paper's findings to a test."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from firmsight.lab.stores.paper_models import FOREST, HIGH_RECALL, NETWORK
from firmsight.lab.stores.rules import MOST_TERMS
from firmsight.lab.studies.stores.study import SIZES, Study

Outcome = tuple[bool, str]  # whether it holds, and the figures


class _NoDataError(LookupError):
    pass


def findings(study: Study) -> pd.DataFrame:
    rows = []
    for finding, condition, test in _FINDINGS:
        try:
            holds, figures = test(study)
            verdict = "holds" if holds else "does not hold"
        except _NoDataError as error:
            verdict, figures = "cannot tell", str(error)
        rows.append((finding, verdict, figures, condition))
    return pd.DataFrame(rows, columns=["finding", "here", "figures", "it holds if"])


def _nullifiers(study: Study) -> Outcome:
    (rank, value), (other_rank, other_value) = _standing(study, "Ozr"), _standing(study, "ZER")
    return (
        rank <= 3 and min(value, other_value) > 0,
        f"Ozr ranks {rank}, with {value:+.3f} where present; ZER ranks {other_rank}, with {other_value:+.3f}. "
        f"Of stores of zero {_ratio(study, 'Ozr'):.0%} are silent, against {study.labels.mean():.0%} of all.",
    )


def _induction(study: Study) -> Outcome:
    (_, increment), (_, addition) = _standing(study, "Oic"), _standing(study, "ADD")
    return (
        max(increment, addition) < 0,
        f"Oic has {increment:+.3f} where present, and ADD {addition:+.3f}. "
        f"Of increments {_ratio(study, 'Oic'):.1%} are silent.",
    )


def _static_initialisers(study: Study) -> Outcome:
    zero, static, in_main = (_ratio(study, *["Ozr", "Msc", "Smn"][:count]) for count in (1, 2, 3))
    return (
        zero < static < in_main,
        f"Silent are {zero:.0%} with Ozr, {static:.0%} with Msc too, and {in_main:.0%} with Smn as well.",
    )


def _loops(study: Study) -> Outcome:
    ranks = {code: _standing(study, code)[0] for code in ("Sl0", "Sl1", "Sl2")}
    return min(ranks.values()) > 10, f"They rank: {', '.join(f'{code} {rank}' for code, rank in ranks.items())}."


def _meaningful(study: Study) -> Outcome:
    network, correlation = study.explained[NETWORK], _correlation(study, NETWORK)
    return (
        correlation >= 0.5,
        f"At precision {network.precision:.2f} and recall {network.recall:.2f}, the correlation is {correlation:.2f}.",
    )


def _forest(study: Study) -> Outcome:
    forest, network = (_correlation(study, name) for name in (FOREST, NETWORK))
    shared = set.intersection(*(set(study.explained[name].importance.index[:10]) for name in (FOREST, NETWORK)))
    return (
        forest < network + 0.05 and len(shared) >= 5,
        f"The correlation is {forest:.2f}, against the network's {network:.2f}. They share {len(shared)} of ten.",
    )


def _high_recall(study: Study) -> Outcome:
    eager, network = (_correlation(study, name) for name in (HIGH_RECALL, NETWORK))
    return eager < network, f"The correlation is {eager:.2f} with high recall, against {network:.2f}."


def _negative_values(study: Study) -> Outcome:
    triples = study.explained[NETWORK].combinations[3]
    ratios = triples.ratio[triples.combined < 0]
    if not len(ratios):
        raise _NoDataError("No triple has a negative value.")
    base = study.labels.mean()
    return (
        ratios.max() >= 2 * base,
        f"Triples with a negative value are up to {ratios.max():.0%} silent; "
        f"{(ratios > base).mean():.1%} of them are above the base rate.",
    )


def _long_anchors(study: Study) -> Outcome:
    if not study.explained[NETWORK].anchors:
        raise _NoDataError("The network flags no store.")
    missed = 1 - study.explained[NETWORK].anchored(confirmed=True)
    return missed > 0.1, f"Of the stores that the network flags, {missed:.0%} have none that held-out rows confirm."


def _conflicts(study: Study) -> Outcome:
    return study.conflicts >= 0.25, f"{study.conflicts:.0%} of stores do, with the paper's features."


def _standing(study: Study, code: str) -> tuple[int, float]:
    """A feature's rank in the network, and its mean value where it is present."""
    importance = study.explained[NETWORK].importance
    if code not in importance.index:
        raise _NoDataError(f"The network has no feature {code}.")
    return list(importance.index).index(code) + 1, importance["mean SHAP where present"][code]


def _ratio(study: Study, *codes: str) -> float:
    subject = study.explained[NETWORK].subject
    rows = subject.features[:, np.isin(subject.codes, codes)].sum(axis=1) == len(codes)
    if not rows.any():
        raise _NoDataError(f"No store has {' and '.join(codes)}.")
    return float(study.labels[rows].mean())


def _correlation(study: Study, name: str) -> float:
    """The mean over triples and quadruples."""
    correlation = float(np.mean([study.explained[name].combinations[size].correlation for size in SIZES]))
    if np.isnan(correlation):
        raise _NoDataError("Too few combinations have enough support.")
    return correlation


_FINDINGS: list[tuple[str, str, Callable[[Study], Outcome]]] = [
    (
        "Nullifiers make stores silent",
        "Ozr is among the network's first three features, and it and ZER are positive",
        _nullifiers,
    ),
    ("Induction makes them noisy", "Oic and ADD are negative", _induction),
    (
        "Static initialisers are the most silent",
        "each of Msc and Smn raises the silent ratio of Ozr",
        _static_initialisers,
    ),
    ("Loops matter little", "no loop depth is among the first ten features", _loops),
    (
        "Insight 1: a middling model gives meaningful explanations",
        "combined SHAP and the silent ratio correlate at 0.5 or more",
        _meaningful,
    ),
    (
        "Insight 2: a forest explains no better",
        "its correlation is not 0.05 higher, and half of the first ten features are the same",
        _forest,
    ),
    (
        "Insight 3: precision explains better than recall",
        "the high-recall network's correlation is the lower",
        _high_recall,
    ),
    (
        "Pitfall 1: low combined SHAP need not mean noisy",
        "some negative triple has twice the base rate",
        _negative_values,
    ),
    (
        "Pitfall 2: anchors can be too long to use",
        f"over a tenth get no anchor of at most {MOST_TERMS} terms",
        _long_anchors,
    ),
    (
        "Pitfall 3: equal features have unequal labels",
        "a quarter of stores share their features with one of the other label",
        _conflicts,
    ),
]
