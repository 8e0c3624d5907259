"""Rules about stores, and their terms in words. A term is a feature's code, or that code after "not "."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from firmsight.stores.features.catalogue import NAMES

PRECISION = 0.95  # what an anchor must reach

_NOT = "not "
_NEGATED_VERBS = {"is": "is not", "may": "cannot", "has": "does not have", "copies": "does not copy"}
_OPPOSITES = {  # where the usual way would give two negatives
    "sz0": "has a fixed size",
    "Sl0": "is in a loop",
    "Wun": "writes a global or member",
    "Wal": "writes what some store sets to something else",
    "Wr0": "writes what the file may read",
    "Fc0": "is in a function that its file calls",
    "Flf": "is in a function that calls another",
    "Fsl": "is in a function with a branch",
    "Fa0": "is in a function with arguments",
}


class StoreRule(NamedTuple):
    """Its figures are from rows that played no part in finding it."""

    terms: tuple[str, ...]
    precision: float  # of the stores that meet it, the share that the model gives even odds or better
    label_precision: float  # and the share that were always silent
    coverage: float  # the share of all stores that meet it
    support: int  # and their number


def fits(terms: Iterable[str], features: Collection[str]) -> bool:
    """Whether a store with these features meets every term."""
    for term in terms:
        code = code_of(term)
        if term != term_of(code, is_present=code in features):
            return False
    return True


def term_of(code: str, is_present: bool) -> str:
    if is_present:
        return code
    return _NOT + code


def code_of(term: str) -> str:
    return term.removeprefix(_NOT)


def in_words(term: str) -> str:
    code = code_of(term)
    if term == code:
        return NAMES[code]
    if code in _OPPOSITES:
        return _OPPOSITES[code]
    verb, _, rest = NAMES[code].partition(" ")
    return f"{_negated(verb)} {rest}"


def _negated(verb: str) -> str:
    if verb in _NEGATED_VERBS:
        return _NEGATED_VERBS[verb]
    infinitive = verb[:-1]
    return f"does not {infinitive}"
