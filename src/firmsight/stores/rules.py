"""Rules about stores, their terms in words, and the advice that follows from them.

A term is a feature's code, or that code after "not ".
"""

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


def meets_rule(terms: Iterable[str], features: Collection[str]) -> bool:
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


# Each entry has rules, whose terms are joined by commas. A store gets the first advice of which it meets any rule.
_ADVICE = (
    (["Bvo"], "It is volatile or atomic, so the write itself may matter. Leave it unless you know that it does not."),
    (["Usm", "Geq"], "The memory is known to hold this value here. See whether the store can go."),
    (["Hpr"], "An earlier store, memset or calloc has written this value. See whether one of the two can go."),
    (["Kas"], "Code in this file writes this value before it calls here. If nothing else calls, one write can go."),
    (["Hsm", "Ksm"], "This value was written here before. If nothing changes it in between, one of the writes can go."),
    (["Lbo"], "Its loop repeats this very write. If nothing changes the memory in between, once is enough."),
    (
        ["Wis, Sl0, not Flp"],
        "Start-up code has given the global this value. The store is needed only if this code runs after a change.",
    ),
    (["Hsk", "Hhp", "Ksk", "Khp"], "It may initialise fresh memory, which holds this value by chance. Keep it."),
    (["Uor", "Uan", "Ubf", "Ub0", "Umx"], "The update often changes nothing. Write the result only if it differs."),
)
_DEFAULT_ADVICE = "If writes to this memory are dear, write only a value that differs, as firmsight cc does."


def advice_for(features: Collection[str]) -> str:
    for rules, text in _ADVICE:
        for rule in rules:
            if meets_rule(rule.split(", "), features):
                return text
    return _DEFAULT_ADVICE
