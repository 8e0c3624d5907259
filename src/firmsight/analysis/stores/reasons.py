"""Tells why a model flags a store."""

from dataclasses import replace
from functools import cache

from firmsight.analysis.stores.result import StoreEntry
from firmsight.explain.shapley import shapley_values
from firmsight.stores.advice import advice_for
from firmsight.stores.prediction import StoreModel, feature_matrix
from firmsight.stores.rules import fits, term_of


class Explainer:
    def __init__(self, model: StoreModel) -> None:
        self._model = model
        typical = model.card.background or StoreModel().card.background
        self._background = feature_matrix([codes.split() for codes in typical], model.card.features)
        self.base_probability = round(float(model.predict(self._background)[:, 0].mean()), 4)
        self._attributions = cache(self._attribute)

    def explained(self, entry: StoreEntry) -> StoreEntry:
        if not entry.likely_silent:
            return replace(entry, rule=())
        rule = next((rule for rule in self._model.card.rules if fits(rule.terms, entry.features)), None)
        return replace(
            entry,
            rule=rule.terms if rule else (),
            rule_precision=rule.precision if rule else None,
            attributions=self._attributions(entry.features),
            advice=advice_for(entry.features),
        )

    def _attribute(self, features: tuple[str, ...]) -> dict[str, float]:
        """By term, the greatest first."""
        codes = self._model.card.features
        (row,) = feature_matrix([features], codes) > 0
        values = shapley_values(lambda rows: self._model.predict(rows)[:, 0], row, self._background > 0).round(5)
        return {term_of(codes[at], row[at]): float(values[at]) for at in (-values).argsort(kind="stable") if values[at]}
