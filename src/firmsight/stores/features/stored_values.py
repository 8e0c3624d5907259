"""What the stored value can be: its range, where it is copied from, and what callers pass."""

from itertools import islice
from typing import NamedTuple

from firmsight.stores.dataflow.function_info import FunctionInfo
from firmsight.stores.dataflow.linear_forms import LinearForm
from firmsight.stores.dataflow.member_usage import COMPUTED, STEPPED, ZERO, abstract_constant
from firmsight.stores.dataflow.source_names import allocates
from firmsight.stores.features.site import Features, StoreSite
from firmsight.stores.ir.layout import DataLayout
from firmsight.stores.ir.module import CASTS, Value
from firmsight.stores.store import StoreKind

_MAX_VISITED = 40
_MAX_SOURCES = 8
_MAX_DEPTH = 4
_UNKNOWN_WIDTH = 64
_KEEPS_ZERO = frozenset(("mul", "fmul", "and", "shl", "lshr", "ashr", "sdiv", "udiv", "fdiv", "fneg")) | CASTS
_MAY_BE_NARROW = ("zext", "sext", "trunc", "and", "or", "shl", "lshr", "urem", "srem", "phi", "select")
_UNKNOWN_VALUE = Value("")


class _Source(NamedTuple):
    """A value, with the function that it is in."""

    info: FunctionInfo
    value: Value


def value_range(site: StoreSite) -> Features:
    value = site.known_value
    number = value.integer
    varying_bits = _UNKNOWN_WIDTH
    if number is None and site.store.kind is StoreKind.PLAIN:
        varying_bits = _varying_bits(site.store.value, site.module.layout)
    right_shift = 0
    if value.opcode in ("lshr", "ashr"):
        right_shift = value.operands[1].integer or 0
    features = {
        "Rzr": value.is_zero,
        "Ron": number == 1 or value.name == "1.000000e+00",
        "Rm1": number == -1,
        "Rlg": number is not None and abs(number) > 255,
        "Rb1": varying_bits <= 1,
        "Rb4": varying_bits <= 4,
        "Rhi": right_shift >= 8,
        "Rh2": right_shift >= 16,
        "Rxo": value.opcode == "xor",
        "Rnw": allocates(value),
    }
    if value.type == "ptr":
        base = site.info.values.form(value).base
        features["Rad"] = base is not None and base.is_variable
        features["Rin"] = value.opcode != "load" and base is site.address.base
    return features


def _varying_bits(value: Value, layout: DataLayout, depth: int = _MAX_DEPTH) -> int:
    """At most this many of the value's bits can vary."""
    width = layout.bits(value.type) if value.type else _UNKNOWN_WIDTH
    if value.integer is not None:
        unsigned = value.integer % (1 << width)
        return unsigned.bit_count()
    if not depth or value.opcode not in _MAY_BE_NARROW:
        return width
    of_operands = [_varying_bits(operand, layout, depth - 1) for operand in value.data_operands[:_MAX_SOURCES]]
    constant_operand = value.operands[-1].integer or 0
    match value.opcode:
        case "and":
            return min(of_operands)
        case "or":
            return sum(of_operands)
        case "lshr":
            return min(of_operands[0], width - constant_operand)
        case "urem" | "srem" if constant_operand > 0:
            return (constant_operand - 1).bit_length()
        case "urem" | "srem":
            return width
        case "phi" | "select":
            return max(of_operands)
    return min(width, of_operands[0])


def value_in_loop(site: StoreSite) -> Features:
    loop = site.loop
    if not loop:
        return {}
    is_invariant = site.evolution.is_invariant(site.store.value, loop)
    stride = site.evolution.stride(site.info.values.form(site.known_value), loop)
    return {
        "Liv": is_invariant,
        "Lbo": is_invariant and site.evolution.is_invariant(site.store.pointer, loop),
        "Lct": stride.is_affine and stride.step != 0,
    }


def possible_values(site: StoreSite) -> Features:
    """Follows merges, arguments and results back to the values that they can take."""
    if site.known_value.is_constant:
        return {}
    constants = set()
    has_unknown_source = False
    is_passed_by_caller = False
    found = [_Source(site.info, site.known_value)]
    for info, found_value in islice(found, _MAX_VISITED):  # it grows on the way
        value = info.values.leader(found_value).without_casts()
        if value.is_constant:
            constants.add(abstract_constant(value))
            continue
        sources = _sources(site, info, value)
        if not sources:
            has_unknown_source = True
        elif value.opcode == "argument":
            is_passed_by_caller = True
        found += [source for source in sources[:_MAX_SOURCES] if source not in found]
    are_all_known = not has_unknown_source and len(found) <= _MAX_VISITED
    return {
        "Azs": ZERO in constants,
        "Aza": are_all_known and constants == {ZERO},
        "Acn": bool(constants - {ZERO}),
        "Aal": are_all_known and bool(constants),
        "Aon": are_all_known and len(constants) == 1,
        "Aps": is_passed_by_caller,
        "Afz": _has_zero_factor(site),
    }


def _sources(site: StoreSite, info: FunctionInfo, value: Value) -> list[_Source]:
    """Those of which the value takes one. Empty if they are not known."""
    if value.is_merge or value.opcode in CASTS:
        return [_Source(info, operand) for operand in value.data_operands]
    if value.opcode == "argument":
        return _passed_values(site, info, value.argument_number)
    if callee := site.call_graph.functions.get(value.callee):
        return [_Source(callee, returned) for returned in callee.returned_values()]
    if address := info.loaded_from(value):
        return _loaded_values(site, info, value, address)
    return []


def _passed_values(site: StoreSite, callee: FunctionInfo, argument_number: int) -> list[_Source]:
    sources = []
    for caller, call in site.call_graph.call_sites[callee][:_MAX_SOURCES]:
        if argument_number < len(call.operands):
            sources.append(_Source(caller, call.operands[argument_number]))
    return sources


def _loaded_values(site: StoreSite, info: FunctionInfo, load: Value, address: LinearForm) -> list[_Source]:
    write = site.reaching_writes.before(info, load, address, size=1, depth=0)
    if not write.value:
        return []
    sources = [_Source(info, write.value)]
    if not write.is_on_every_path:
        sources.append(_Source(info, _UNKNOWN_VALUE))
    return sources


def _has_zero_factor(site: StoreSite) -> bool:
    """Whether an operand may be zero, and the result is then zero too."""
    value = site.known_value
    if value.opcode not in _KEEPS_ZERO:
        return False
    for operand in value.operands:
        factor = site.info.values.leader(operand).without_casts()
        if factor.is_zero:
            return True
        if factor.opcode == "phi" and any(incoming.is_zero for incoming in factor.operands):
            return True
    return False


def copy_source(site: StoreSite) -> Features:
    """For a store of a loaded value, or a memcpy: what is known of the memory that it reads."""
    source = site.info.loaded_from(site.value)
    if not source:
        return {}
    return _source_address(site, source) | _source_contents(site, source) | _source_usage(site)


def _source_address(site: StoreSite, source: LinearForm) -> Features:
    base = source.base
    features = {
        "Cob": base is site.address.base,
        "Cix": bool(source.terms) and source.terms == site.address.terms,
        "Cel": bool(source.terms),
        "Csw": source != site.address and source in site.info.stores_by_address,
        "Clo": base is not None and base.opcode == "alloca",
    }
    if base in site.module.variables:
        is_constant = site.module.variables[base].is_constant
        features["Ccn"] = is_constant
        features["Cgl"] = not is_constant
    return features


def _source_contents(site: StoreSite, source: LinearForm) -> Features:
    reader = site.value
    if reader not in site.info.positions:  # as for a memcpy, which does its own reading
        reader = site.store.instruction
    write = site.reaching_writes.before(site.info, reader, source, site.size)
    was_given_old_value = write.value is not None and site.is_old_value(write.value)
    return {
        "Cbk": was_given_old_value or site.is_old_value(site.known_value),
        "Czr": write.is_zero or site.members.initial_value(source) == ZERO,
        "Cfr": write.is_fresh and not write.may_be_clobbered,
    }


def _source_usage(site: StoreSite) -> Features:
    usage = site.members.of_load(site.value)
    if not usage:
        return {}
    written = set(usage.written)
    return {
        "Cmb": usage is site.usage,
        "Cwz": ZERO in written,
        "Cwo": written == {ZERO},
        "Cwc": bool(written) and written.isdisjoint({STEPPED, COMPUTED}),
        "Cct": STEPPED in written,
        "Cts": usage.is_tested_against_zero,
    }


def kind_of_write(site: StoreSite) -> Features:
    store = site.store
    if store.kind is StoreKind.PLAIN:
        text = site.module.text_of(store.instruction)
        return {"Bvo": text.startswith(("  store volatile ", "  store atomic "))}
    size = store.size or 0
    variable_size = 0
    if variable_type := site.variable_type:
        variable_size = site.module.layout.of(variable_type).size
    return {
        "Bfl": store.kind is StoreKind.FILL,
        "Bcp": store.kind is StoreKind.COPY,
        "B64": size >= 64,
        "Bwh": size != 0 and size == variable_size,
    }
