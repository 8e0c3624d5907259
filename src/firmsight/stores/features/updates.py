"""How the new value relates to the old one, and what the conditions before the store say of both."""

from itertools import islice

from firmsight.stores.dataflow.members import uncast
from firmsight.stores.features.site import Facts, Site
from firmsight.stores.ir.model import Value

_EXTREMES = ("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax", "llvm.minnum", "llvm.maxnum", "fmin", "fmax")
_STRICT = ("ne", "one", "une", "slt", "sgt", "ult", "ugt", "olt", "ogt")
_MOST_CONDITIONS = 12
_MOST_OPERANDS = 24


def update(site: Site) -> Facts:
    value = site.value
    if site.is_old(value):
        return {"Urs" if _is_disturbed(site, value) else "Usm": True}
    if value.op == "load" or not _depends_on_old(site, value):
        return {}
    others = [uncast(each) for each in value.operands if not site.is_old(each)]
    is_direct = len(others) < len(value.operands)
    return {"Udp": True} | (_direct_update(value, others) if is_direct else _bit_field(site, value))


def conditions(site: Site) -> Facts:
    facts: Facts = {}
    for branch, is_taken in islice(site.body.flow.conditions(site.block), _MOST_CONDITIONS):
        test = branch.operands[0] if branch.operands else branch
        if test.op in ("icmp", "fcmp"):
            facts |= {code: True for code, holds in _comparison(site, test, is_taken).items() if holds}
        elif site.is_old(test):  # a switch, or a boolean
            facts["Gol"] = True
    count = site.body.flow.condition_count(site.block)
    return facts | {"Gn1": count >= 1, "Gn2": count >= 2, "Gn4": count >= 4}


def _comparison(site: Site, test: Value, is_true: bool) -> Facts:
    left, right = map(uncast, test.operands)
    are_equal = test.detail in (("eq", "oeq") if is_true else ("ne", "une"))
    differ = (test.detail in _STRICT) == is_true
    facts: Facts = {}
    for ours, other in ((left, right), (right, left)):
        if site.is_old(ours):
            is_new = site.is_stored_value(other)
            both_constant = other.is_constant and site.value.is_constant
            facts |= {"Gol": True, "Geq": is_new and are_equal, "Goz": other.is_zero and are_equal}
            facts["Gne"] = differ if is_new else are_equal and both_constant
        elif not ours.is_constant and site.is_stored_value(ours):
            facts |= {"Gvl": True, "Gvz": other.is_zero and are_equal, "Gvn": other.is_zero and differ}
        elif ours.op == "and" and site.is_old(ours.operands[0]):
            is_set = other.is_zero and differ
            facts |= {"Gol": True, "Gbs": is_set, "Gbc": other.is_zero and are_equal}
        elif ours is site.address.base or site.body.forms.leader(ours) is site.address.base:
            facts["Gpt"] = True
        elif ours.op == "load" and (source := site.body.loaded_from(ours)) and source.base is site.address.base:
            facts["Gob"] = True
    return facts


def _direct_update(value: Value, others: list[Value]) -> Facts:
    """The old value is an operand of the last operation."""
    by_constant = all(each.is_constant for each in others)
    if value.op in ("phi", "select") or value.callee in _EXTREMES:
        return {"Umx": True}
    if value.callee == "llvm.fmuladd":
        return {"Upr": True}
    if value.op in ("add", "sub", "fadd", "fsub", "getelementptr"):
        is_product = any(each.op in ("mul", "fmul") for each in others)
        is_small = any(each.type == "i1" or each.op in ("lshr", "ashr", "and", "select") for each in others)
        return {"Unv": by_constant, "Upr": is_product, "Ucy": is_small, "Uad": not by_constant and not is_product}
    return {
        "Uor": value.op == "or",
        "Uan": value.op == "and",
        "Uxo": value.op == "xor",
        "Unv": value.op == "xor" and by_constant,
        "Uml": value.op in ("mul", "fmul", "sdiv", "udiv", "fdiv", "shl", "lshr", "ashr"),
        "Urm": value.op in ("srem", "urem"),
        "Ucn": by_constant,
    }


def _bit_field(site: Site, value: Value) -> Facts:
    """old & mask | bits"""
    if value.op not in ("or", "add"):
        return {}
    for kept, bits in (value.operands, value.operands[::-1]):
        if kept.op == "and" and site.is_old(kept.operands[0]):
            return {"Ubf": True, "Ub0": bits.is_zero, "Ucn": bits.is_constant}
    return {}


def _depends_on_old(site: Site, value: Value) -> bool:
    pending = [value]
    for each in islice(pending, _MOST_OPERANDS):  # it grows on the way
        if site.is_old(each):
            return True
        pending += each.operands[:4] if each.op != "load" else ()
    return False


def _is_disturbed(site: Site, load: Value) -> bool:
    """Whether a call, or a store to the same object, comes between this load and the store."""
    body = site.body
    start, end = body.time(load), body.time(site.store.instruction)
    between = body.instructions[start + 1 : end] if 0 <= start < end < start + 200 else None
    return between is None or any(
        each.op == "call" or (each.op == "store" and body.forms.of(each.operands[1]).base is site.address.base)
        for each in between
    )
