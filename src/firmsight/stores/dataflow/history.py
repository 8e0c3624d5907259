"""What an address last had written to it, searching back through the function, its callees and its callers."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from enum import Enum, auto

from firmsight.stores.dataflow.body import Body, Event
from firmsight.stores.dataflow.calls import CallGraph
from firmsight.stores.dataflow.forms import Form
from firmsight.stores.dataflow.names import allocates, allocates_zeros
from firmsight.stores.ir.model import Value
from firmsight.stores.store import Kind

# These keep the time linear in the size of the module.
_MOST_EVENTS = 96
_MOST_CALLERS = 6
_MOST_CALLS_DEEP = 3


class Source(Enum):
    UNKNOWN = auto()
    STORE = auto()
    FILL = auto()
    COPY = auto()
    LOOP = auto()  # a store to some element of the same array
    FRESH_STACK = auto()
    FRESH_HEAP = auto()
    CLEARED_HEAP = auto()
    STATIC = auto()  # nothing in sight has written this global


_NOT_FOUND = (Source.UNKNOWN, Source.STATIC)


@dataclass(frozen=True)
class Past:
    source: Source = Source.UNKNOWN
    value: Value | None = None  # what was stored, or the byte of a fill
    instruction: Value | None = None  # that wrote or made it, in the function that was asked about
    is_certain: bool = True  # on every path
    may_have_changed: bool = False  # since then, by a variable index or in a function that cannot be looked into
    is_remote: bool = False  # found in another function

    @property
    def is_zero(self) -> bool:
        return self.source is Source.CLEARED_HEAP or bool(self.value and self.value.is_zero)

    @property
    def is_fresh(self) -> bool:
        return self.source in (Source.FRESH_STACK, Source.FRESH_HEAP)


class History:
    def __init__(self, graph: CallGraph) -> None:
        self._graph = graph
        self._at_returns: dict[tuple[Body, Form, int, int], Past] = {}

    def before(self, body: Body, instruction: Value, address: Form, size: int, depth: int = _MOST_CALLS_DEEP) -> Past:
        """Within `body` and what it calls."""
        events = body.events.get(address.base, [])
        end = bisect_left(events, body.time(instruction), key=lambda event: event.time)
        may_have_changed = False
        for event in reversed(events[max(0, end - _MOST_EVENTS) : end]):
            if not body.flow.leads_to(event.instruction.block, instruction.block):
                continue
            past = _written(event, address, size) if event.store else self._left_by_call(event, address, size, depth)
            may_have_changed |= past.may_have_changed
            if past.source is not Source.UNKNOWN:
                is_certain = past.is_certain and body.dominates(event.instruction, instruction)
                return replace(
                    past, instruction=event.instruction, is_certain=is_certain, may_have_changed=may_have_changed
                )
        birth = self._birth(address, size, depth)
        return replace(birth, instruction=address.base, may_have_changed=may_have_changed or birth.may_have_changed)

    def at_callers(self, body: Body, address: Form, size: int, depth: int = _MOST_CALLS_DEEP) -> list[Past]:
        """For an address that is a global, or that an argument points to: its past at each call."""
        base, pasts = address.base, []
        if base is None or base.op not in ("argument", "global") or not depth:
            return []
        for site in self._graph.callers[body][:_MOST_CALLERS]:
            if base.op == "global":
                there = address
            elif base.position < len(site.call.operands):
                there = site.body.forms.of(site.call.operands[base.position]).plus(address)
            else:
                continue
            past = self.before(site.body, site.call, there, size, depth - 1)
            further = self.at_callers(site.body, there, size, depth - 1) if past.source in _NOT_FOUND else []
            if past.may_have_changed:
                further = [replace(each, may_have_changed=True) for each in further]
            pasts += further or [past]
        return pasts[: 2 * _MOST_CALLERS]

    def _left_by_call(self, event: Event, address: Form, size: int, depth: int) -> Past:
        callee = self._graph.bodies.get(event.instruction.callee)
        if address.offset + size <= event.address.offset and not address.terms:
            return Past()  # it was given a later member
        if not callee or not depth or event.argument >= len(callee.function.arguments):
            return Past(may_have_changed=True)
        inside = Form(callee.function.arguments[event.argument], 0).plus(address).plus(event.address, -1)
        return self._at_return(callee, inside, size, depth - 1)

    def _birth(self, address: Form, size: int, depth: int) -> Past:
        base = address.base
        if base is None:
            return Past()
        callee = self._graph.bodies.get(base.callee)
        if callee and depth:
            for returned in returned_values(callee):
                past = self._at_return(callee, callee.forms.of(returned).plus(address), size, depth - 1)
                if past.source not in _NOT_FOUND:
                    return past
        if allocates(base):
            return Past(Source.CLEARED_HEAP if allocates_zeros(base) else Source.FRESH_HEAP)
        return Past({"alloca": Source.FRESH_STACK, "global": Source.STATIC}.get(base.op, Source.UNKNOWN))

    def _at_return(self, body: Body, address: Form, size: int, depth: int) -> Past:
        key = body, address, size, depth
        if key not in self._at_returns:
            ends = body.flow.returns
            past = self.before(body, ends[-1].instructions[-1], address, size, depth) if ends else Past()
            self._at_returns[key] = replace(past, is_remote=True)
        return self._at_returns[key]


def returned_values(body: Body) -> list[Value]:
    values = [value for block in body.flow.returns[:_MOST_CALLERS] for value in block.instructions[-1].operands]
    return [each for value in values for each in (value.operands[:_MOST_CALLERS] if value.op == "phi" else [value])]


def _written(event: Event, address: Form, size: int) -> Past:
    """What the store left at the address; unknown if it went elsewhere."""
    store, distance = event.store, address.offset - event.address.offset
    assert store
    if event.address.terms == address.terms or (store.kind is not Kind.PLAIN and not event.address.terms):
        if not -size < distance < (store.size or 1 << 62):
            return Past()
        if distance < 0 or distance + size > (store.size or 1 << 62):
            return Past(Source.STORE, store.value if store.value.is_zero else None, is_certain=False)  # only a part
        source = {Kind.PLAIN: Source.STORE, Kind.FILL: Source.FILL, Kind.COPY: Source.COPY}[store.kind]
        return Past(source, None if store.kind is Kind.COPY else store.value)
    # Other indices of one array. Members of an array of structs are a multiple of the smallest scale apart.
    scale = min(abs(scale) for _, scale in event.address.terms | address.terms)
    if event.address.terms and distance % scale == 0 and store.size in (size, None) and abs(distance) <= 16 * scale:
        return Past(Source.LOOP, None if store.kind is Kind.COPY else store.value)
    return Past(may_have_changed=distance % scale == 0 and distance + size > 0)
