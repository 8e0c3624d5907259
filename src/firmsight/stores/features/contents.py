"""What the memory holds before the store, and what becomes of it afterwards."""

from bisect import bisect_right

from firmsight.stores.dataflow.history import Past, Source
from firmsight.stores.dataflow.members import COMPUTED, COUNTED, ZERO, summary_of
from firmsight.stores.dataflow.names import releases
from firmsight.stores.features.site import Facts, Site
from firmsight.stores.ir.model import Value
from firmsight.stores.store import Kind

_SOURCES = {
    Source.STORE: "Hst",
    Source.FILL: "Hfl",
    Source.COPY: "Hcp",
    Source.LOOP: "Hlp",
    Source.FRESH_STACK: "Hsk",
    Source.FRESH_HEAP: "Hhp",
    Source.CLEARED_HEAP: "Hcl",
}
_MOST_LOOKED_AT = 32


def earlier_writes(site: Site) -> Facts:
    body = site.body
    past = site.history.before(body, site.store.instruction, site.address, site.size)
    if past.source not in _SOURCES:
        return {"Hln": past.may_have_changed} | _at_callers(site)
    assert past.instruction
    is_repeated = site.loop and past.instruction.block not in site.loop.blocks
    is_sure = past.is_certain and not past.may_have_changed
    last_call = bisect_right(body.calls, body.time(site.store.instruction), key=body.time)
    return {
        _SOURCES[past.source]: True,
        "Hpr": is_sure and _is_same(site, past) and (site.address.terms or not is_repeated),
        "Hca": last_call and body.time(body.calls[last_call - 1]) > body.time(past.instruction),
        "Hcv": past.value and past.value.op == "call",
        "Hsm": _is_same(site, past),
        "Hdf": _differs(site, past),
        "Hzr": past.is_zero,
        "Hmb": not past.is_certain,
        "Hln": past.may_have_changed,
        "Hrm": past.is_remote,
        "Hou": is_repeated,
    }


def neighbours(site: Site) -> Facts:
    """Other accesses, in this function, to the same address and the same object."""
    body, instruction = site.body, site.store.instruction
    events = body.events.get(site.address.base, [])
    place = bisect_right(events, body.time(instruction), key=lambda event: event.time)
    earlier = events[max(0, place - 1 - _MOST_LOOKED_AT) : max(0, place - 1)]
    later = events[place : place + _MOST_LOOKED_AT]
    stores = [event.store for event in (*earlier, *later) if event.store and event.address != site.address]
    zeros = sum(store.value.is_zero for store in stores)
    rivals = [each for each in body.writes.get(site.address, ())[:_MOST_LOOKED_AT] if each != site.store]
    following = [each for each in rivals if _follows(site, each.instruction)]
    loads = body.loads.get(site.address, [])[:_MOST_LOOKED_AT]
    reads = [load for load in loads if body.dominates(load, instruction)]
    uses = [event for load in reads for event in body.events.get(body.forms.leader(load), ())[-_MOST_LOOKED_AT:]]
    return {
        "Nrd": reads,
        "Nfr": any(releases(use.instruction) for use in uses),
        "Nor": body.time(body.first_loads.get(site.address.base, instruction)) < body.time(instruction),
        "Nrl": any(_follows(site, load) for load in loads),
        "Nov": following,
        "Nol": site.loop and any(each.instruction.block in site.loop.blocks for each in rivals),
        "Noc": any(body.flow.post_dominates(each.instruction.block, site.block) for each in following),
        "Nal": any(_is_alternative(site, each.instruction) for each in rivals),
        "Nps": any(not event.store for event in later),
        "Nfd": any(releases(event.instruction) for event in later),
        "Ns1": len(stores) >= 1,
        "Ns4": len(stores) >= 4,
        "NsX": len(stores) >= 12,
        "Nzs": zeros,
        "Nzm": zeros and 2 * zeros >= len(stores),
        "Nzp": earlier and earlier[-1].store and earlier[-1].store.value.is_zero,
        "Nzn": later and later[0].store and later[0].store.value.is_zero,
        "Nup": any(summary_of(body, store) == COUNTED for store in stores),
    }


def other_writers(site: Site) -> Facts:
    """What the rest of the file does with the same global or member."""
    ours = COMPUTED if site.store.kind is Kind.COPY else summary_of(site.body, site.store)
    initial = site.members.initial_value(site.address)
    facts: Facts = {"Wi0": initial == ZERO, "Wis": initial == ours, "Wid": initial and ours not in (initial, COMPUTED)}
    usage = site.members.usage(site.store.instruction, site.store.pointer)
    if not usage:
        return facts | {"Wun": True}
    others = usage.written.copy()
    others[ours] -= site.store.kind is not Kind.COPY
    kinds, count = set(+others), others.total()
    constants = kinds - {ZERO, COUNTED, COMPUTED}
    is_constant = ours not in (COUNTED, COMPUTED)
    return facts | {
        "Won": count == 0,
        "Wm3": count >= 3,
        "Wm8": count >= 8,
        "Wzr": ZERO in kinds,
        "Wsm": is_constant and ours in kinds,
        "Wal": is_constant and kinds <= {ours},
        "Wcn": constants - {ours},
        "Wct": COUNTED in kinds,
        "Wcp": COMPUTED in kinds,
        "Waw": usage.always_written - {ours},
        "Wlp": usage.written_in_loops - {ours},
        "Wdp": count and usage.written_shallowly <= {ours},
        "Wcl": usage.container_size in site.members.cleared_sizes,
        "Wr0": usage.loads == 0,
        "Wr8": usage.loads >= 8,
        "Wts": usage.is_tested,
    }


def object_size(site: Site) -> Facts:
    """Large objects hold settings and spare room, which seldom change."""
    base, offset = site.address.base, site.address.offset
    usage = site.members.usage(site.store.instruction, site.store.pointer)
    size = max(usage.container_size if usage else 0, offset)
    if base and base.op in ("alloca", "global"):
        size = max(size, site.module.layout.shape(base.detail).size)
    return {"Zo2": offset >= 16, "Zo6": offset >= 64, "Z64": size >= 64, "Z2H": size >= 256, "Z2K": size >= 2048}


def _at_callers(site: Site) -> Facts:
    pasts = site.history.at_callers(site.body, site.address, site.size)
    if not pasts:
        return {}
    written = [past for past in pasts if past.source in (Source.STORE, Source.FILL, Source.COPY, Source.LOOP)]
    return {
        "Ksm": any(_is_same(site, past) for past in pasts),
        "Kas": all(_is_same(site, past) for past in pasts),
        "Kdf": any(_differs(site, past) for past in pasts),
        "Kzr": any(past.is_zero for past in pasts),
        "Kwr": any(not past.is_zero for past in written),
        "Ksk": any(past.source is Source.FRESH_STACK for past in pasts),
        "Khp": any(past.source is Source.FRESH_HEAP for past in pasts),
        "Ksc": any(past.source is Source.STATIC for past in pasts),
        "Kun": any(past.source is Source.UNKNOWN for past in pasts),
        "Kln": any(past.may_have_changed for past in pasts),
    }


def _is_same(site: Site, past: Past) -> bool:
    if past.is_zero:
        return site.known_value.is_zero
    return past.source is not Source.FILL and site.is_stored_value(past.value)


def _differs(site: Site, past: Past) -> bool:
    is_known = past.is_zero or bool(past.value and past.value.is_constant)
    return is_known and site.known_value.is_constant and not _is_same(site, past)


def _follows(site: Site, instruction: Value) -> bool:
    body = site.body
    is_later = body.time(instruction) > body.time(site.store.instruction) >= 0
    return is_later and body.flow.leads_to(site.block, instruction.block)


def _is_alternative(site: Site, instruction: Value) -> bool:
    return not _follows(site, instruction) and not site.body.flow.leads_to(instruction.block, site.block)
