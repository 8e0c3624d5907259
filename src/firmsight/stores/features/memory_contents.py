"""What the memory holds before the store, and what becomes of it afterwards."""

from bisect import bisect_right
from operator import attrgetter

from firmsight.stores.dataflow.function_info import Clobber
from firmsight.stores.dataflow.member_usage import COMPUTED, STEPPED, ZERO, AbstractValue, abstract_value
from firmsight.stores.dataflow.reaching_writes import ReachingWrite, Writer
from firmsight.stores.dataflow.source_names import deallocates
from firmsight.stores.features.site import Features, StoreSite
from firmsight.stores.ir.module import Value
from firmsight.stores.store import StoreKind

_CODES_OF_WRITERS = {
    Writer.STORE: "Hst",
    Writer.FILL: "Hfl",
    Writer.COPY: "Hcp",
    Writer.ARRAY_STORE: "Hlp",
    Writer.FRESH_STACK: "Hsk",
    Writer.FRESH_HEAP: "Hhp",
    Writer.CLEARED_HEAP: "Hcl",
}
_EXPLICIT_WRITERS = (Writer.STORE, Writer.FILL, Writer.COPY, Writer.ARRAY_STORE)
_MAX_NEIGHBOURS = 32


def earlier_write(site: StoreSite) -> Features:
    write = site.reaching_writes.before(site.info, site.store.instruction, site.address, site.size)
    if write.writer not in _CODES_OF_WRITERS:
        return {"Hln": write.may_be_clobbered} | _writes_at_callers(site)
    assert write.instruction
    loop = site.loop
    is_before_loop = loop is not None and write.instruction.block not in loop.blocks
    may_overwrite_itself = is_before_loop and not site.address.terms
    is_certain = write.is_on_every_path and not write.may_be_clobbered and not may_overwrite_itself
    is_same = _wrote_same_value(site, write)
    return {
        _CODES_OF_WRITERS[write.writer]: True,
        "Hpr": is_same and is_certain,
        "Hca": _has_call_since(site, write.instruction),
        "Hcv": write.value is not None and write.value.opcode == "call",
        "Hsm": is_same,
        "Hdf": _wrote_another_constant(site, write),
        "Hzr": write.is_zero,
        "Hmb": not write.is_on_every_path,
        "Hln": write.may_be_clobbered,
        "Hrm": write.is_in_callee,
        "Hou": is_before_loop,
    }


def _writes_at_callers(site: StoreSite) -> Features:
    writes = site.reaching_writes.at_callers(site.info, site.address, site.size)
    if not writes:
        return {}
    are_same = [_wrote_same_value(site, write) for write in writes]
    writers = [write.writer for write in writes]
    return {
        "Ksm": any(are_same),
        "Kas": all(are_same),
        "Kdf": any(_wrote_another_constant(site, write) for write in writes),
        "Kzr": any(write.is_zero for write in writes),
        "Kwr": any(write.writer in _EXPLICIT_WRITERS and not write.is_zero for write in writes),
        "Ksk": Writer.FRESH_STACK in writers,
        "Khp": Writer.FRESH_HEAP in writers,
        "Ksc": Writer.STATIC in writers,
        "Kun": Writer.UNKNOWN in writers,
        "Kln": any(write.may_be_clobbered for write in writes),
    }


def _wrote_same_value(site: StoreSite, write: ReachingWrite) -> bool:
    if write.is_zero:
        return site.known_value.is_zero
    if write.value is None or write.writer is Writer.FILL:
        return False
    return site.is_new_value(write.value)


def _wrote_another_constant(site: StoreSite, write: ReachingWrite) -> bool:
    wrote_constant = write.is_zero or (write.value is not None and write.value.is_constant)
    return wrote_constant and site.known_value.is_constant and not _wrote_same_value(site, write)


def _has_call_since(site: StoreSite, instruction: Value) -> bool:
    info = site.info
    calls_before_store = bisect_right(info.calls, site.position, key=info.position)
    if not calls_before_store:
        return False
    last_call = info.calls[calls_before_store - 1]
    return info.position(last_call) > info.position(instruction)


def accesses_to_address(site: StoreSite) -> Features:
    """The function's other loads and stores of the same address."""
    info = site.info
    loop = site.loop
    loads = info.loads_by_address.get(site.address, [])[:_MAX_NEIGHBOURS]
    earlier_loads = [load for load in loads if info.dominates(load, site.store.instruction)]
    stores = info.stores_by_address.get(site.address, [])[:_MAX_NEIGHBOURS]
    other_stores = [store.instruction for store in stores if store != site.store]
    later_stores = [store for store in other_stores if _follows(site, store)]
    return {
        "Nrd": bool(earlier_loads),
        "Nfr": any(_is_freed(site, load) for load in earlier_loads),
        "Nrl": any(_follows(site, load) for load in loads),
        "Nov": bool(later_stores),
        "Nol": loop is not None and any(store.block in loop.blocks for store in other_stores),
        "Noc": any(info.flow.post_dominates(store.block, site.block) for store in later_stores),
        "Nal": any(_is_on_another_path(site, store) for store in other_stores),
    }


def _is_freed(site: StoreSite, pointer: Value) -> bool:
    clobbers = site.info.clobbers_by_object.get(site.info.values.leader(pointer), [])
    return any(deallocates(clobber.instruction) for clobber in clobbers[-_MAX_NEIGHBOURS:])


def _follows(site: StoreSite, instruction: Value) -> bool:
    is_later = 0 <= site.position < site.info.position(instruction)
    return is_later and site.info.flow.reaches(site.block, instruction.block)


def _is_on_another_path(site: StoreSite, instruction: Value) -> bool:
    return not _follows(site, instruction) and not site.info.flow.reaches(instruction.block, site.block)


def accesses_to_object(site: StoreSite) -> Features:
    """What the function does nearby with the rest of the same object."""
    info = site.info
    address = site.address
    earlier, later = _nearby_clobbers(site)
    stores = [clobber.store for clobber in earlier + later if clobber.store and clobber.address != address]
    zero_stores = [store for store in stores if store.value.is_zero]
    first_load = info.first_loads_by_object.get(address.base)
    return {
        "Nor": first_load is not None and info.position(first_load) < site.position,
        "Nps": any(clobber.store is None for clobber in later),
        "Nfd": any(deallocates(clobber.instruction) for clobber in later),
        "Ns1": len(stores) >= 1,
        "Ns4": len(stores) >= 4,
        "NsX": len(stores) >= 12,
        "Nzs": bool(zero_stores),
        "Nzm": bool(zero_stores) and 2 * len(zero_stores) >= len(stores),
        "Nzp": bool(earlier) and _stores_zero(earlier[-1]),
        "Nzn": bool(later) and _stores_zero(later[0]),
        "Nup": any(abstract_value(info, store) == STEPPED for store in stores),
    }


def _nearby_clobbers(site: StoreSite) -> tuple[list[Clobber], list[Clobber]]:
    """Those before the store, and those after it."""
    clobbers = site.info.clobbers_by_object.get(site.address.base, [])
    next_index = bisect_right(clobbers, site.position, key=attrgetter("position"))
    own_index = max(0, next_index - 1)
    first_index = max(0, own_index - _MAX_NEIGHBOURS)
    earlier = clobbers[first_index:own_index]
    later = clobbers[next_index : next_index + _MAX_NEIGHBOURS]
    return earlier, later


def _stores_zero(clobber: Clobber) -> bool:
    return clobber.store is not None and clobber.store.value.is_zero


def initial_value(site: StoreSite) -> Features:
    initial = site.members.initial_value(site.address)
    if initial is None:
        return {}
    ours = _own_abstract_value(site)
    return {"Wi0": initial == ZERO, "Wis": initial == ours, "Wid": ours not in (initial, COMPUTED)}


def other_writers(site: StoreSite) -> Features:
    """What the rest of the file does with the same global or member."""
    usage = site.usage
    if not usage:
        return {"Wun": True}
    ours = _own_abstract_value(site)
    others = usage.written.copy()
    if site.store.kind is not StoreKind.COPY:  # a copy was never counted
        others[ours] -= 1
    other_count = others.total()
    other_values = {value for value, count in others.items() if count > 0}
    is_constant = ours not in (STEPPED, COMPUTED)
    return {
        "Won": other_count == 0,
        "Wm3": other_count >= 3,
        "Wm8": other_count >= 8,
        "Wzr": ZERO in other_values,
        "Wsm": is_constant and ours in other_values,
        "Wal": is_constant and other_values <= {ours},
        "Wcn": bool(other_values - {ZERO, STEPPED, COMPUTED, ours}),
        "Wct": STEPPED in other_values,
        "Wcp": COMPUTED in other_values,
        "Waw": bool(usage.written_unconditionally - {ours}),
        "Wlp": bool(usage.written_in_loops - {ours}),
        "Wdp": other_count != 0 and usage.written_under_one_condition_at_most <= {ours},
        "Wcl": usage.container_size in site.members.cleared_sizes,
        "Wr0": usage.loads == 0,
        "Wr8": usage.loads >= 8,
        "Wts": usage.is_tested_against_zero,
    }


def _own_abstract_value(site: StoreSite) -> AbstractValue:
    if site.store.kind is StoreKind.COPY:
        return COMPUTED
    return abstract_value(site.info, site.store)


def object_size(site: StoreSite) -> Features:
    """Large objects hold settings and spare room, which seldom change."""
    offset = site.address.offset
    size = offset
    if site.usage:
        size = max(size, site.usage.container_size)
    if variable_type := site.variable_type:
        size = max(size, site.module.layout.of(variable_type).size)
    return {
        "Zo2": offset >= 16,
        "Zo6": offset >= 64,
        "Z64": size >= 64,
        "Z2H": size >= 256,
        "Z2K": size >= 2048,
    }
