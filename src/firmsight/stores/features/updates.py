"""How the new value relates to the old one, and what the conditions before the store say of both."""

from collections import deque
from itertools import islice

from firmsight.stores.features.site import Features, StoreSite
from firmsight.stores.ir.module import Value

_MINIMA_AND_MAXIMA = ("llvm.smin", "llvm.smax", "llvm.umin", "llvm.umax", "llvm.minnum", "llvm.maxnum", "fmin", "fmax")
_EXCLUDE_EQUALITY = ("ne", "one", "une", "slt", "sgt", "ult", "ugt", "olt", "ogt")
_MAX_CONDITIONS = 12
_MAX_VISITED = 24
_MAX_OPERANDS = 4
_MAX_INSTRUCTIONS_APART = 199


def update(site: StoreSite) -> Features:
    value = site.value
    if site.is_old_value(value):
        is_restored = _may_be_clobbered_since(site, value)
        return {"Urs": is_restored, "Usm": not is_restored}
    if value.opcode == "load" or not _depends_on_old_value(site, value):
        return {}
    others = [operand.without_casts() for operand in value.operands if not site.is_old_value(operand)]
    if len(others) < len(value.operands):
        return {"Udp": True} | _direct_update(value, others)
    return {"Udp": True} | _bit_field_update(site, value)


def _may_be_clobbered_since(site: StoreSite, load: Value) -> bool:
    """Whether a call, or a store to the same object, comes between this load and the store."""
    info = site.info
    start = info.position(load)
    end = site.position
    is_shortly_before = 0 <= start < end <= start + _MAX_INSTRUCTIONS_APART
    if not is_shortly_before:
        return True
    for instruction in info.instructions[start + 1 : end]:
        if instruction.opcode == "call":
            return True
        if instruction.opcode == "store" and info.values.form(instruction.address).base is site.address.base:
            return True
    return False


def _depends_on_old_value(site: StoreSite, value: Value) -> bool:
    pending = deque([value])
    for _ in range(_MAX_VISITED):
        if not pending:
            break
        source = pending.popleft()
        if site.is_old_value(source):
            return True
        if source.opcode != "load":
            pending += source.operands[:_MAX_OPERANDS]
    return False


def _direct_update(value: Value, others: list[Value]) -> Features:
    """The old value is an operand of the last operation, and `others` are the rest."""
    if value.is_merge or value.callee in _MINIMA_AND_MAXIMA:
        return {"Umx": True}
    if value.callee == "llvm.fmuladd":
        return {"Upr": True}
    is_by_constant = all(other.is_constant for other in others)
    if value.opcode in ("add", "sub", "fadd", "fsub", "getelementptr"):
        is_by_product = any(other.opcode in ("mul", "fmul") for other in others)
        return {
            "Unv": is_by_constant,
            "Upr": is_by_product,
            "Ucy": any(map(_has_few_bits, others)),
            "Uad": not is_by_constant and not is_by_product,
        }
    return {
        "Uor": value.opcode == "or",
        "Uan": value.opcode == "and",
        "Uxo": value.opcode == "xor",
        "Unv": value.opcode == "xor" and is_by_constant,
        "Uml": value.opcode in ("mul", "fmul", "sdiv", "udiv", "fdiv", "shl", "lshr", "ashr"),
        "Urm": value.opcode in ("srem", "urem"),
        "Ucn": is_by_constant,
    }


def _has_few_bits(value: Value) -> bool:
    return value.type == "i1" or value.opcode in ("lshr", "ashr", "and", "select")


def _bit_field_update(site: StoreSite, value: Value) -> Features:
    """old & mask | bits"""
    if value.opcode not in ("or", "add"):
        return {}
    left, right = value.operands
    for kept, bits in ((left, right), (right, left)):
        if _is_masked_old_value(site, kept):
            return {"Ubf": True, "Ub0": bits.is_zero, "Ucn": bits.is_constant}
    return {}


def _is_masked_old_value(site: StoreSite, value: Value) -> bool:
    return value.opcode == "and" and site.is_old_value(value.operands[0])


def conditions(site: StoreSite) -> Features:
    flow = site.info.flow
    count = flow.condition_count(site.block)
    features = {"Gn1": count >= 1, "Gn2": count >= 2, "Gn4": count >= 4}
    for branch, is_true in islice(flow.conditions(site.block), _MAX_CONDITIONS):
        if not branch.operands:
            continue
        tested = branch.operands[0]
        if tested.opcode in ("icmp", "fcmp"):
            implied = _implied_by_comparison(site, tested, is_true)
            features |= {code: True for code, holds in implied.items() if holds}
        elif site.is_old_value(tested):  # a switch, or a boolean
            features["Gol"] = True
    return features


def _implied_by_comparison(site: StoreSite, comparison: Value, is_true: bool) -> Features:
    if is_true:
        are_equal = comparison.predicate in ("eq", "oeq")
        differ = comparison.predicate in _EXCLUDE_EQUALITY
    else:
        are_equal = comparison.predicate in ("ne", "une")
        differ = comparison.predicate not in _EXCLUDE_EQUALITY
    left = comparison.operands[0].without_casts()
    right = comparison.operands[1].without_casts()
    of_left = _implied_of_operand(site, left, right, are_equal, differ)
    of_right = _implied_of_operand(site, right, left, are_equal, differ)
    return of_left | of_right


def _implied_of_operand(site: StoreSite, operand: Value, other: Value, are_equal: bool, differ: bool) -> Features:
    is_zero = other.is_zero and are_equal
    is_nonzero = other.is_zero and differ
    if site.is_old_value(operand):
        if site.is_new_value(other):
            return {"Gol": True, "Goz": is_zero, "Geq": are_equal, "Gne": differ}
        is_another_constant = are_equal and other.is_constant and site.value.is_constant
        return {"Gol": True, "Goz": is_zero, "Geq": False, "Gne": is_another_constant}
    if not operand.is_constant and site.is_new_value(operand):
        return {"Gvl": True, "Gvz": is_zero, "Gvn": is_nonzero}
    if _is_masked_old_value(site, operand):
        return {"Gol": True, "Gbs": is_nonzero, "Gbc": is_zero}
    base = site.address.base
    if operand is base or site.info.values.leader(operand) is base:
        return {"Gpt": True}
    source = site.info.loaded_from(operand)
    if source and source.base is base:
        return {"Gob": True}
    return {}
