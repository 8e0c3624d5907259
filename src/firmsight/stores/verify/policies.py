"""Which stores are worth a guard."""

from collections.abc import Collection, Sequence
from enum import StrEnum

from firmsight.stores.rules import PRECISION, StoreRule, meets_rule

# Both come from the validation packages.
_HOT_STORE_DISCOUNT = 0.8  # the stores that run most are less silent than predicted
_UNCHANGED_WORD_SHARE = 0.3  # in a memset or memcpy that changes something


class Policy(StrEnum):
    NONE = "none"
    ALL = "all"
    RULES = "rules"
    PREDICTED = "predicted"
    PROFILE = "profile"


def guard_pays(silent_share: float, write_cost: float) -> bool:
    """A guard always costs a read, and saves a write when the store is silent."""
    return silent_share * write_cost > 1


def expected_share(predicted_share: float, features: Collection[str]) -> float:
    """Of the words that a store writes. The model predicts only whether all of a memset or memcpy is silent."""
    share = predicted_share
    is_memset_or_memcpy = "Vby" in features
    if is_memset_or_memcpy:
        share += (1 - predicted_share) * _UNCHANGED_WORD_SHARE
    return _HOT_STORE_DISCOUNT * share


def anchor_met(rules: Sequence[StoreRule], features: Collection[str]) -> StoreRule | None:
    """The first rule that the store meets, of those that are precise enough."""
    for rule in rules:
        if rule.precision >= PRECISION and meets_rule(rule.terms, features):
            return rule
    return None
