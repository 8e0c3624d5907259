"""Anchors for the stores that a model flags, and the list of them that goes into its card."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from firmsight.explain.anchors import Population, Rule, fewest_to_cover, find_anchor, meets
from firmsight.lab.stores.scores import Labels, Mask
from firmsight.stores.rules import PRECISION, StoreRule, term_of

MOST_TERMS = 5

_HELD_OUT_SHARE = 0.25
_TIERS = (PRECISION, 0.8, 0.5, 0.2)  # a store that no rule of one tier fits tries the next
_MOST_SEARCHES = 1500  # in each tier
_LEAST_GAIN = 1 / 1500  # of the flagged stores


@dataclass(frozen=True)
class Anchor:
    rule: Rule  # by column
    stated: StoreRule  # by code, with its figures on the held-out rows

    def holds_at(self, precision: float) -> bool:
        """Whether the held-out rows confirm it."""
        return self.stated.precision >= precision


class AnchorSearch:
    """Finds rules on three quarters of the rows, and takes every figure from the others."""

    def __init__(self, codes: list[str], features: NDArray[np.bool_], flagged: Mask, labels: Labels, seed: int):
        self._codes = codes
        self._random = np.random.default_rng(seed)
        held_out = self._random.random(len(features)) < _HELD_OUT_SHARE
        self._searched = Population(features[~held_out], flagged[~held_out])
        self._held_out_by_model = Population(features[held_out], flagged[held_out])
        self._held_out_by_label = Population(features[held_out], labels[held_out])
        self._flagged_rows = features[flagged]

    def anchors(self, rows: NDArray[np.bool_], precision: float) -> list[Anchor | None]:
        """For each row, the rule that was found. Its precision on the held-out rows may fall short."""
        by_row: dict[bytes, Anchor | None] = {}  # many rows are equal
        anchors = []
        for row in rows:
            key = row.tobytes()
            if key not in by_row:
                by_row[key] = self._anchor_of(row, precision)
            anchors.append(by_row[key])
        return anchors

    def anchors_of_flagged(self, most: int) -> list[Anchor | None]:
        """For a random sample of the flagged rows."""
        return self.anchors(self._sample(self._flagged_rows, most), PRECISION)

    def rule_list(self, tiers: Sequence[float] = _TIERS) -> list[StoreRule]:
        """The most precise tier first, and within each the rule that adds the most flagged stores."""
        least_gain = int(_LEAST_GAIN * len(self._flagged_rows)) + 1
        uncovered = self._flagged_rows
        rules = []
        for precision in tiers:
            anchors = self.anchors(self._sample(uncovered, _MOST_SEARCHES), precision)
            confirmed = [anchor.rule for anchor in anchors if anchor and anchor.holds_at(precision)]
            for rule in fewest_to_cover(confirmed, uncovered, least_gain):
                rules.append(self._stated(rule))
                uncovered = uncovered[~meets(uncovered, rule)]
        return rules

    def _sample(self, rows: NDArray[np.bool_], most: int) -> NDArray[np.bool_]:
        chosen = self._random.permutation(len(rows))[:most]
        return rows[chosen]

    def _anchor_of(self, row: NDArray[np.bool_], precision: float) -> Anchor | None:
        rule = find_anchor(row, self._searched, precision, MOST_TERMS)
        if rule is None:
            return None
        return Anchor(rule, self._stated(rule))

    def _stated(self, rule: Rule) -> StoreRule:
        by_model = self._held_out_by_model.tally(rule)
        by_label = self._held_out_by_label.tally(rule)
        coverage = by_model.support / max(self._held_out_by_model.size, 1)
        return StoreRule(
            terms=tuple(term_of(self._codes[column], value) for column, value in rule),
            precision=round(by_model.precision, 4),
            label_precision=round(by_label.precision, 4),
            coverage=round(coverage, 6),
            support=by_model.support,
        )
