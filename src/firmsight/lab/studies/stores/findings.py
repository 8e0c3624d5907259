"""Puts each of the paper's findings to a test."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from firmsight.lab.stores.paper_models import FOREST, HIGH_RECALL, NETWORK
from firmsight.lab.stores.rules import MOST_TERMS
from firmsight.lab.studies.stores.study import SIZES, TRIPLES, Study

_TOP_FEATURES = 10


class _Outcome(NamedTuple):
    holds: bool
    figures: str


class _Finding(NamedTuple):
    claim: str
    condition: str  # the test, in words
    test: Callable[[Study], _Outcome]


class _Importance(NamedTuple):
    """Of a feature, to the paper's network."""

    rank: int  # from 1
    value: float  # its mean SHAP value where it is present


class _NoDataError(LookupError):
    """A test cannot be made on this table."""


def findings(study: Study) -> pd.DataFrame:
    rows = []
    for finding in _FINDINGS:
        try:
            holds, figures = finding.test(study)
        except _NoDataError as error:
            verdict = "cannot tell"
            figures = str(error)
        else:
            verdict = "holds" if holds else "does not hold"
        rows.append((finding.claim, verdict, figures, finding.condition))
    return pd.DataFrame(rows, columns=["finding", "here", "figures", "it holds if"])


def _nullifiers(study: Study) -> _Outcome:
    stores_zero = _importance(study, "Ozr")
    uses_zero = _importance(study, "ZER")
    silent_ratio = _silent_ratio(study, "Ozr")
    return _Outcome(
        holds=stores_zero.rank <= 3 and min(stores_zero.value, uses_zero.value) > 0,
        figures=f"Ozr ranks {stores_zero.rank}, with {stores_zero.value:+.3f} where present; "
        f"ZER ranks {uses_zero.rank}, with {uses_zero.value:+.3f}. "
        f"Of stores of zero {silent_ratio:.0%} are silent, against {study.base_rate:.0%} of all.",
    )


def _induction(study: Study) -> _Outcome:
    increment = _importance(study, "Oic").value
    addition = _importance(study, "ADD").value
    silent_ratio = _silent_ratio(study, "Oic")
    return _Outcome(
        holds=max(increment, addition) < 0,
        figures=f"Oic has {increment:+.3f} where present, and ADD {addition:+.3f}. "
        f"Of increments {silent_ratio:.1%} are silent.",
    )


def _static_initialisers(study: Study) -> _Outcome:
    zero = _silent_ratio(study, "Ozr")
    static = _silent_ratio(study, "Ozr", "Msc")
    in_main = _silent_ratio(study, "Ozr", "Msc", "Smn")
    return _Outcome(
        holds=zero < static < in_main,
        figures=f"Silent are {zero:.0%} with Ozr, {static:.0%} with Msc too, and {in_main:.0%} with Smn as well.",
    )


def _loops(study: Study) -> _Outcome:
    ranks = {code: _importance(study, code).rank for code in ("Sl0", "Sl1", "Sl2")}
    listed = ", ".join(f"{code} {rank}" for code, rank in ranks.items())
    return _Outcome(holds=min(ranks.values()) > _TOP_FEATURES, figures=f"They rank: {listed}.")


def _meaningful_explanations(study: Study) -> _Outcome:
    network = study.explained[NETWORK]
    correlation = _correlation(study, NETWORK)
    return _Outcome(
        holds=correlation >= 0.5,
        figures=f"At precision {network.precision:.2f} and recall {network.recall:.2f}, "
        f"the correlation is {correlation:.2f}.",
    )


def _forest(study: Study) -> _Outcome:
    forest = _correlation(study, FOREST)
    network = _correlation(study, NETWORK)
    shared = _top_features(study, FOREST) & _top_features(study, NETWORK)
    return _Outcome(
        holds=forest < network + 0.05 and len(shared) >= _TOP_FEATURES / 2,
        figures=f"The correlation is {forest:.2f}, against the network's {network:.2f}. "
        f"They share {len(shared)} of ten.",
    )


def _high_recall(study: Study) -> _Outcome:
    high_recall = _correlation(study, HIGH_RECALL)
    network = _correlation(study, NETWORK)
    return _Outcome(
        holds=high_recall < network,
        figures=f"The correlation is {high_recall:.2f} with high recall, against {network:.2f}.",
    )


def _negative_values(study: Study) -> _Outcome:
    triples = study.explained[NETWORK].combinations[TRIPLES]
    ratios = triples.ratio[triples.combined < 0].astype(np.float64)  # as the base rate is
    if len(ratios) == 0:
        raise _NoDataError("No triple has a negative value.")
    above_base_rate = (ratios > study.base_rate).mean()
    return _Outcome(
        holds=ratios.max() >= 2 * study.base_rate,
        figures=f"Triples with a negative value are up to {ratios.max():.0%} silent; "
        f"{above_base_rate:.1%} of them are above the base rate.",
    )


def _long_anchors(study: Study) -> _Outcome:
    network = study.explained[NETWORK]
    if not network.anchors:
        raise _NoDataError("The network flags no store.")
    without_anchor = 1 - network.share_with_confirmed_anchor
    return _Outcome(
        holds=without_anchor > 0.1,
        figures=f"Of the stores that the network flags, {without_anchor:.0%} have none that held-out rows confirm.",
    )


def _conflicts(study: Study) -> _Outcome:
    return _Outcome(
        holds=study.conflicting_share >= 0.25,
        figures=f"{study.conflicting_share:.0%} of stores do, with the paper's features.",
    )


def _importance(study: Study, code: str) -> _Importance:
    table = study.explained[NETWORK].importance
    if code not in table.index:
        raise _NoDataError(f"The network has no feature {code}.")
    return _Importance(rank=list(table.index).index(code) + 1, value=table["mean SHAP where present"][code])


def _top_features(study: Study, model: str) -> set[str]:
    return set(study.explained[model].importance.index[:_TOP_FEATURES])


def _silent_ratio(study: Study, *codes: str) -> float:
    """Of the stores that have all these features. None has a feature that the network dropped."""
    network = study.explained[NETWORK].model
    columns = network.features[:, np.isin(network.codes, codes)]
    has_all = columns.sum(axis=1) == len(codes)
    if not has_all.any():
        raise _NoDataError(f"No store has {' and '.join(codes)}.")
    return float(study.labels[has_all].mean())


def _correlation(study: Study, model: str) -> float:
    """Of combined SHAP with the silent ratio: the mean over triples and quadruples."""
    combinations = study.explained[model].combinations
    correlation = float(np.mean([combinations[size].correlation for size in SIZES]))
    if np.isnan(correlation):
        raise _NoDataError("Too few combinations have enough support.")
    return correlation


_FINDINGS = [
    _Finding(
        claim="Nullifiers make stores silent",
        condition="Ozr is among the network's first three features, and it and ZER are positive",
        test=_nullifiers,
    ),
    _Finding(
        claim="Induction makes them noisy",
        condition="Oic and ADD are negative",
        test=_induction,
    ),
    _Finding(
        claim="Static initialisers are the most silent",
        condition="each of Msc and Smn raises the silent ratio of Ozr",
        test=_static_initialisers,
    ),
    _Finding(
        claim="Loops matter little",
        condition="no loop depth is among the first ten features",
        test=_loops,
    ),
    _Finding(
        claim="Insight 1: a middling model gives meaningful explanations",
        condition="combined SHAP and the silent ratio correlate at 0.5 or more",
        test=_meaningful_explanations,
    ),
    _Finding(
        claim="Insight 2: a forest explains no better",
        condition="its correlation is not 0.05 higher, and half of the first ten features are the same",
        test=_forest,
    ),
    _Finding(
        claim="Insight 3: precision explains better than recall",
        condition="the high-recall network's correlation is the lower",
        test=_high_recall,
    ),
    _Finding(
        claim="Pitfall 1: low combined SHAP need not mean noisy",
        condition="some negative triple has twice the base rate",
        test=_negative_values,
    ),
    _Finding(
        claim="Pitfall 2: anchors can be too long to use",
        condition=f"over a tenth get no anchor of at most {MOST_TERMS} terms",
        test=_long_anchors,
    ),
    _Finding(
        claim="Pitfall 3: equal features have unequal labels",
        condition="a quarter of stores share their features with one of the other label",
        test=_conflicts,
    ),
]
