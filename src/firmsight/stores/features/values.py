"""What the stored value can be: its range, where it is copied from, and what callers pass."""

from itertools import islice

from firmsight.stores.dataflow.body import Body
from firmsight.stores.dataflow.history import returned_values
from firmsight.stores.dataflow.members import COMPUTED, COUNTED, ZERO, uncast
from firmsight.stores.dataflow.names import allocates
from firmsight.stores.features.site import Facts, Site
from firmsight.stores.ir.model import CASTS, Value
from firmsight.stores.store import Kind

_MOST_VISITED = 40
_MOST_BRANCHES = 8
_KEEPS_ZERO = frozenset(("mul", "fmul", "and", "shl", "lshr", "ashr", "sdiv", "udiv", "fdiv", "fneg")) | CASTS
_MAY_BE_NARROW = ("zext", "sext", "trunc", "and", "or", "shl", "lshr", "urem", "srem", "phi", "select")
_ANYTHING = Value("")


def value_range(site: Site) -> Facts:
    value, store = site.known_value, site.store
    number = value.integer
    bits = _significant_bits(site, store.value) if store.kind is Kind.PLAIN else 64
    facts: Facts = {
        "Rzr": value.is_zero,
        "Ron": number == 1 or value.name == "1.000000e+00",
        "Rm1": number == -1,
        "Rlg": number is not None and abs(number) > 255,
        "Rb1": number is None and bits <= 1,
        "Rb4": number is None and bits <= 4,
        "Rhi": value.op in ("lshr", "ashr") and (value.operands[1].integer or 0) >= 8,
        "Rh2": value.op in ("lshr", "ashr") and (value.operands[1].integer or 0) >= 16,
        "Rxo": value.op == "xor",
        "Rnw": allocates(value),
        "Rad": value.type == "ptr" and (base := site.body.forms.of(value).base) and base.op in ("alloca", "global"),
        "Rin": value.type == "ptr" and value.op != "load" and site.body.forms.of(value).base is site.address.base,
    }
    if site.loop:
        is_invariant = site.strides.is_invariant(store.value, site.loop)
        stride = site.strides.of(site.body.forms.of(value), site.loop)
        is_fixed = site.strides.is_invariant(store.pointer, site.loop)
        facts |= {"Liv": is_invariant, "Lbo": is_invariant and is_fixed, "Lct": stride.is_affine and stride.step != 0}
    return facts


def possible_values(site: Site) -> Facts:
    """Follows merges, arguments and results back to the values that they can take."""
    if site.known_value.is_constant:
        return {}
    constants, is_open, is_passed = set(), False, False
    pending = [(site.body, site.known_value)]
    for body, value in islice(pending, _MOST_VISITED):  # it grows on the way
        value = uncast(body.forms.leader(value))
        if value.is_constant:
            constants.add(ZERO if value.is_zero else value.name)
            continue
        sources = _sources(site, body, value)
        is_open |= not sources
        is_passed |= bool(sources) and value.op == "argument"
        pending += [source for source in sources[:_MOST_BRANCHES] if source not in pending]
    is_open |= len(pending) > _MOST_VISITED
    return {
        "Azs": ZERO in constants,
        "Aza": constants == {ZERO} and not is_open,
        "Acn": constants - {ZERO},
        "Aal": constants and not is_open,
        "Aon": len(constants) == 1 and not is_open,
        "Aps": is_passed,
        "Afz": _has_zero_factor(site),
    }


def copy_source(site: Site) -> Facts:
    load = site.value
    source = site.body.loaded_from(load)
    if not source:
        return {}
    moment = load if load in site.body.times else site.store.instruction
    past = site.history.before(site.body, moment, source, site.size)
    variable = site.module.variables.get(source.base) if source.base else None
    usage = site.members.usage(load, load.operands[0])
    written = set(usage.written) if usage else set()
    return {
        "Cob": source.base is site.address.base,
        "Cmb": usage and usage is site.members.usage(site.store.instruction, site.store.pointer),
        "Cix": source.terms and source.terms == site.address.terms,
        "Cel": source.terms,
        "Csw": source != site.address and source in site.body.writes,
        "Cbk": _was_copied_from_target(site, past.value),
        "Ccn": variable and variable.is_constant,
        "Cgl": variable and not variable.is_constant,
        "Clo": source.base and source.base.op == "alloca",
        "Czr": past.is_zero or site.members.initial_value(source) == ZERO,
        "Cfr": past.is_fresh and not past.may_have_changed,
        "Cwz": ZERO in written,
        "Cwo": written == {ZERO},
        "Cwc": written and not written & {COUNTED, COMPUTED},
        "Cct": COUNTED in written,
        "Cts": usage and usage.is_tested,
    }


def bulk(site: Site) -> Facts:
    store, base = site.store, site.address.base
    text = site.module.lines[store.instruction.position]
    facts: Facts = {"Bvo": text.startswith(("  store volatile ", "  store atomic "))}
    if store.kind is Kind.PLAIN:
        return facts
    whole = site.module.layout.shape(base.detail).size if base and base.op in ("alloca", "global") else None
    return {
        "Bfl": store.kind is Kind.FILL,
        "Bcp": store.kind is Kind.COPY,
        "B64": (store.size or 0) >= 64,
        "Bwh": whole and whole == store.size,
    }


def _sources(site: Site, body: Body, value: Value) -> list[tuple[Body, Value]]:
    if value.op in ("phi", "select") or value.op in CASTS:
        return [(body, each) for each in value.operands[value.op == "select" :]]
    if value.op == "argument":
        calls = site.graph.callers[body][:_MOST_BRANCHES]
        return [(at.body, passed) for at in calls for passed in at.call.operands[value.position : value.position + 1]]
    if callee := site.graph.bodies.get(value.callee):
        return [(callee, each) for each in returned_values(callee)]
    if source := body.loaded_from(value):
        past = site.history.before(body, value, source, 1, depth=0)
        return [(body, past.value), *([] if past.is_certain else [(body, _ANYTHING)])] if past.value else []
    return []


def _has_zero_factor(site: Site) -> bool:
    value = site.known_value
    operands = [uncast(site.body.forms.leader(each)) for each in value.operands] if value.op in _KEEPS_ZERO else []
    return any(each.is_zero or (each.op == "phi" and any(one.is_zero for one in each.operands)) for each in operands)


def _was_copied_from_target(site: Site, stored: Value | None) -> bool:
    return bool(stored and site.is_old(stored)) or site.is_old(site.known_value)


def _significant_bits(site: Site, value: Value, depth: int = 4) -> int:
    """At most this many of the value's bits can vary."""
    width = site.module.layout.bits(value.type) if value.type else 64
    if value.integer is not None:
        return min(width, (value.integer % (1 << width)).bit_count())
    if not depth or value.op not in _MAY_BE_NARROW:
        return width
    sources = value.operands[value.op == "select" :][:_MOST_BRANCHES]
    widths = [_significant_bits(site, each, depth - 1) for each in sources]
    amount = value.operands[-1].integer or 0
    match value.op:
        case "and":
            return min(widths)
        case "or":
            return sum(widths)
        case "lshr":
            return min(widths[0], width - amount)
        case "urem" | "srem":
            return (amount - 1).bit_length() if amount > 0 else width
        case "phi" | "select":
            return max(widths)
    return min(width, widths[0])
