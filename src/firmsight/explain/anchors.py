"""Anchors (Ribeiro, Singh and Guestrin) on true-or-false features: a short rule under which a model's verdict holds.

The original perturbs a row, which makes rows that cannot occur. Here a rule's samples are the real rows that meet it,
all counted at once as sets of bits.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
Counts = NDArray[np.int64]

_WORD_BITS = 64
_BEAM_WIDTH = 12
_PRESENT_FIRST = 1e-9  # breaks ties: what a row has says more than what it lacks
_CONFIDENCE = 2.33  # standard deviations, for a one-sided 99%


class Term(NamedTuple):
    column: int
    value: bool


Rule = tuple[Term, ...]


class Tally(NamedTuple):
    support: int  # the rows that meet a rule
    hits: int  # those of them with a true verdict

    @property
    def precision(self) -> float:
        return self.hits / max(self.support, 1)


class Population:
    """Rows, and whether each has the verdict that is to be explained.

    A cover is a set of rows, with a bit for each. The words of the rows with a true verdict come first.
    """

    def __init__(self, features: NDArray[np.bool_], verdicts: NDArray[np.bool_]) -> None:
        self.size = len(features)
        order = np.lexsort(np.packbits(features, axis=1).T[::-1])  # like rows together leave most of a cover empty
        is_row = np.ones(self.size, bool)  # a last column, which tells rows from padding
        rows = np.column_stack([features, is_row])[order]
        is_true = verdicts[order]
        true_words = _words(rows[is_true])
        false_words = _words(rows[~is_true])
        words = np.concatenate([true_words, false_words])
        self._columns = words[:, :-1].copy()
        self._all_rows = words[:, -1].copy()
        self._true_word_count = len(true_words)

    def tally(self, rule: Iterable[Term]) -> Tally:
        counts = np.bitwise_count(self._cover(rule))
        return Tally(support=int(counts.sum()), hits=int(counts[: self._true_word_count].sum()))

    def extensions(self, rule: Rule, row: NDArray[np.bool_]) -> Counts:
        """For each column, the support and the hits of the rule with `row`'s value of that column added."""
        cover = self._cover(rule)
        used_words = np.flatnonzero(cover)
        first_false = np.searchsorted(used_words, self._true_word_count)
        hits = self._agreeing(cover, used_words[:first_false], row)
        misses = self._agreeing(cover, used_words[first_false:], row)
        return np.array([hits + misses, hits], np.int64)

    def _agreeing(self, cover: Bits, words: NDArray[np.intp], row: NDArray[np.bool_]) -> NDArray[np.int32]:
        """For each column, how many rows in these words of the cover have `row`'s value."""
        total = int(np.bitwise_count(cover[words]).sum())
        having = np.bitwise_count(self._columns[words] & cover[words, None]).sum(axis=0, dtype=np.int32)
        return np.asarray(np.where(row, having, total - having))

    def _cover(self, rule: Iterable[Term]) -> Bits:
        cover = self._all_rows.copy()
        for term in rule:
            if term.value:
                cover &= self._columns[:, term.column]
            else:
                cover &= ~self._columns[:, term.column]
        return cover


class _Candidate(NamedTuple):
    rule: Rule
    tally: Tally
    bound: float  # the least that its true precision is likely to be


def find_anchor(row: NDArray[np.bool_], population: Population, precision: float, most_terms: int) -> Rule | None:
    """By beam search: of the shortest rules that surely reach the precision, the widest; else the surest that does."""
    beam: list[Rule] = [()]
    best = None
    best_bound = 0.0
    for _ in range(most_terms):
        candidates = list(_best_extensions(beam, row, population, precision))
        for candidate in candidates:
            if candidate.tally.precision >= precision and best_bound < min(candidate.bound, precision):
                best = candidate.rule
                best_bound = candidate.bound
        if best_bound >= precision:
            break
        beam = [candidate.rule for candidate in candidates]
    if best is None:
        return None
    return _without_redundant_terms(best, population, precision)


def _best_extensions(
    beam: list[Rule], row: NDArray[np.bool_], population: Population, precision: float
) -> Iterator[_Candidate]:
    """The next beam, the best first: those that surely reach the precision by their support, and then by bound."""
    supports, hits = np.stack([population.extensions(rule, row) for rule in beam], axis=1)
    bounds = _lower_bound(supports, hits)
    scores = np.where(bounds >= precision, supports, bounds) + np.where(row, _PRESENT_FIRST, 0)
    seen: set[Tally] = set()  # rules with one tally nearly always cover the same rows
    for place in np.argsort(-scores, axis=None, kind="stable"):
        parent, column = divmod(int(place), len(row))
        tally = Tally(supports[parent, column], hits[parent, column])
        if tally in seen:
            continue
        seen.add(tally)
        terms = {*beam[parent], Term(column, bool(row[column]))}
        yield _Candidate(tuple(sorted(terms)), tally, bounds[parent, column])
        if len(seen) == _BEAM_WIDTH:
            return


def meets(features: NDArray[np.bool_], rule: Rule) -> NDArray[np.bool_]:
    columns = [term.column for term in rule]
    values = [term.value for term in rule]
    return np.asarray((features[:, columns] == values).all(axis=1))


def fewest_to_cover(rules: Iterable[Rule], features: NDArray[np.bool_], least_gain: int) -> list[Rule]:
    """Greedily: each is the rule that adds the most rows to those before it."""
    rules = list(dict.fromkeys(rules))
    if not rules:
        return []
    new_rows = np.array([np.packbits(meets(features, rule)) for rule in rules])
    chosen: list[Rule] = []
    while True:
        gains = np.bitwise_count(new_rows).sum(axis=1)
        best = gains.argmax()
        if gains[best] < least_gain:
            return chosen
        chosen.append(rules[best])
        new_rows &= ~new_rows[best]


def _without_redundant_terms(rule: Rule, population: Population, precision: float) -> Rule:
    """A term is redundant if the rule reaches the precision without it."""
    for term in sorted(rule, key=lambda term: term.value):
        shorter = tuple(other for other in rule if other != term)
        if shorter and population.tally(shorter).precision >= precision:
            return _without_redundant_terms(shorter, population, precision)
    return rule


def _lower_bound(supports: Counts, hits: Counts) -> NDArray[np.float64]:
    """Wilson's, of the precision."""
    variance = hits * (supports - hits) / np.maximum(supports, 1)
    spread = _CONFIDENCE * np.sqrt(variance + _CONFIDENCE**2 / 4)
    centre = hits + _CONFIDENCE**2 / 2
    return np.asarray((centre - spread) / (supports + _CONFIDENCE**2))


def _words(features: NDArray[np.bool_]) -> Bits:
    """A word holds one column of 64 rows."""
    padding = -len(features) % _WORD_BITS
    padded = np.pad(features, ((0, padding), (0, 0)))
    packed = np.packbits(padded.T, axis=1)
    return np.ascontiguousarray(packed).view(np.uint64).T
