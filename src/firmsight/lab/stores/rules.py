"""Anchors for the stores that a model flags, and the list of them that goes into its card."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firmsight.explain.anchors import Population, Rule, fewest_to_cover, find_anchor, meets
from firmsight.lab.stores.scores import Labels
from firmsight.stores.rules import PRECISION, StoreRule, term_of

MOST_TERMS = 5

_HELD_OUT_SHARE = 0.25
_TIERS = (PRECISION, 0.8, 0.5, 0.2)  # a store that no rule of one tier fits tries the next
_MOST_SEARCHES = 1500  # in each tier
_LEAST_GAIN = 1 / 1500  # of the flagged stores


@dataclass(frozen=True)
class Anchor:
    rule: Rule
    stated: StoreRule


class AnchorSearch:
    """Finds rules on three quarters of the rows, and takes every figure from the others."""

    def __init__(self, codes: list[str], features: NDArray[np.bool_], flagged: Labels, labels: Labels, seed: int):
        self._codes, self._chance = codes, np.random.default_rng(seed)
        held_out = self._chance.random(len(features)) < _HELD_OUT_SHARE
        self._searched = Population(features[~held_out], flagged[~held_out])
        self._by_model, self._by_label = (Population(features[held_out], each[held_out]) for each in (flagged, labels))
        self.flagged_rows = features[flagged]

    def anchors(self, rows: NDArray[np.bool_], precision: float) -> list[Anchor | None]:
        """For each row, the rule that was found. Its precision on the held-out rows may fall short."""
        distinct = {row.tobytes(): row for row in rows}
        found = {key: find_anchor(row, self._searched, precision, MOST_TERMS) for key, row in distinct.items()}
        checked = {key: Anchor(rule, self._stated(rule)) for key, rule in found.items() if rule is not None}
        return [checked.get(row.tobytes()) for row in rows]

    def sample(self, rows: NDArray[np.bool_], most: int) -> NDArray[np.bool_]:
        return rows[self._chance.permutation(len(rows))[:most]]

    def rule_list(self, tiers: Sequence[float] = _TIERS) -> list[StoreRule]:
        """The most precise tier first, and within each the rule that adds the most flagged stores."""
        left, rules = self.flagged_rows, []
        for precision in tiers:
            anchors = self.anchors(self.sample(left, _MOST_SEARCHES), precision)
            holding = [each.rule for each in anchors if each and each.stated.precision >= precision]
            for rule in fewest_to_cover(holding, left, int(_LEAST_GAIN * len(self.flagged_rows)) + 1):
                rules.append(self._stated(rule))
                left = left[~meets(left, rule)]
        return rules

    def _stated(self, rule: Rule) -> StoreRule:
        tally = self._by_model.tally(rule)
        return StoreRule(
            terms=tuple(term_of(self._codes[column], value) for column, value in rule),
            precision=round(tally.precision, 4),
            label_precision=round(self._by_label.tally(rule).precision, 4),
            coverage=round(tally.support / max(self._by_model.size, 1), 6),
            support=tally.support,
        )
