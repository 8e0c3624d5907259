"""What to change in the code, for a store that is likely to be silent."""

from collections.abc import Collection

from firmsight.stores.rules import fits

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
            if fits(rule.split(", "), features):
                return text
    return _DEFAULT_ADVICE
