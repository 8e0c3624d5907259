"""What an address last had written to it, searching back through the function, its callees and its callers."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from enum import Enum, auto
from operator import attrgetter

from firmsight.stores.dataflow.function_info import CallGraph, CallSite, Clobber, FunctionInfo
from firmsight.stores.dataflow.linear_forms import LinearForm
from firmsight.stores.dataflow.source_names import allocates, allocates_zeros
from firmsight.stores.ir.module import Value
from firmsight.stores.store import Store, StoreKind

# These keep the time linear in the size of the module.
_MAX_CLOBBERS = 96
_MAX_CALL_SITES = 6
_MAX_WRITES_AT_CALLERS = 12
_MAX_CALL_DEPTH = 3

_MAX_ELEMENTS_APART = 16
_UNBOUNDED_SIZE = 1 << 62


class Writer(Enum):
    UNKNOWN = auto()
    STORE = auto()
    FILL = auto()
    COPY = auto()
    ARRAY_STORE = auto()  # a store to some element of the same array
    FRESH_STACK = auto()
    FRESH_HEAP = auto()
    CLEARED_HEAP = auto()
    STATIC = auto()  # nothing in sight has written this global


_NOT_FOUND = (Writer.UNKNOWN, Writer.STATIC)
_WRITERS = {StoreKind.PLAIN: Writer.STORE, StoreKind.FILL: Writer.FILL, StoreKind.COPY: Writer.COPY}


@dataclass(frozen=True)
class ReachingWrite:
    """A reaching definition, of memory. An allocation counts as one."""

    writer: Writer = Writer.UNKNOWN
    value: Value | None = None  # what was stored, or the byte of a fill
    instruction: Value | None = None  # that wrote or allocated it, in the function that was asked about
    is_on_every_path: bool = True
    may_be_clobbered: bool = False  # since then, by a variable index or in a function that cannot be looked into
    is_in_callee: bool = False

    @property
    def is_zero(self) -> bool:
        if self.writer is Writer.CLEARED_HEAP:
            return True
        return self.value is not None and self.value.is_zero

    @property
    def is_fresh(self) -> bool:
        return self.writer in (Writer.FRESH_STACK, Writer.FRESH_HEAP)


_NOTHING = ReachingWrite()
_MAYBE_SOMETHING = ReachingWrite(may_be_clobbered=True)


class ReachingWrites:
    """Each search is for `size` bytes at `address`, and goes at most `depth` calls further."""

    def __init__(self, call_graph: CallGraph) -> None:
        self._call_graph = call_graph
        self._at_returns: dict[tuple[FunctionInfo, LinearForm, int, int], ReachingWrite] = {}

    def before(
        self, info: FunctionInfo, instruction: Value, address: LinearForm, size: int, depth: int = _MAX_CALL_DEPTH
    ) -> ReachingWrite:
        """Within the function and what it calls."""
        may_be_clobbered = False
        for clobber in reversed(_clobbers_before(info, instruction, address)):
            if not info.flow.reaches(clobber.instruction.block, instruction.block):
                continue
            if clobber.store:
                write = _left_by_store(clobber.store, clobber.address, address, size)
            else:
                write = self._left_by_call(clobber, address, size, depth)
            may_be_clobbered |= write.may_be_clobbered
            if write.writer is not Writer.UNKNOWN:
                return replace(
                    write,
                    instruction=clobber.instruction,
                    is_on_every_path=write.is_on_every_path and info.dominates(clobber.instruction, instruction),
                    may_be_clobbered=may_be_clobbered,
                )
        write = self._at_allocation(address, size, depth)
        may_be_clobbered |= write.may_be_clobbered
        return replace(write, instruction=address.base, may_be_clobbered=may_be_clobbered)

    def at_callers(
        self, info: FunctionInfo, address: LinearForm, size: int, depth: int = _MAX_CALL_DEPTH
    ) -> list[ReachingWrite]:
        """For an address that is a global, or that an argument points to: what reaches each call of the function."""
        base = address.base
        if base is None or base.opcode not in ("argument", "global") or not depth:
            return []
        writes = []
        for site in self._call_graph.call_sites[info][:_MAX_CALL_SITES]:
            if base.opcode == "global":
                writes += self._at_call_site(site, address, size, depth - 1)
            elif base.argument_number < len(site.call.operands):
                passed = site.caller.values.form(site.call.operands[base.argument_number])
                writes += self._at_call_site(site, passed.plus(address), size, depth - 1)
        return writes[:_MAX_WRITES_AT_CALLERS]

    def _at_call_site(self, site: CallSite, address: LinearForm, size: int, depth: int) -> list[ReachingWrite]:
        write = self.before(site.caller, site.call, address, size, depth)
        if write.writer not in _NOT_FOUND:
            return [write]
        further_up = self.at_callers(site.caller, address, size, depth)
        if write.may_be_clobbered:
            further_up = [replace(earlier, may_be_clobbered=True) for earlier in further_up]
        return further_up or [write]

    def _left_by_call(self, clobber: Clobber, address: LinearForm, size: int, depth: int) -> ReachingWrite:
        is_given_later_member = not address.terms and address.offset + size <= clobber.address.offset
        if is_given_later_member:
            return _NOTHING
        callee = self._call_graph.functions.get(clobber.instruction.callee)
        if not callee or not depth or clobber.argument_number >= len(callee.function.arguments):
            return _MAYBE_SOMETHING
        argument = callee.function.arguments[clobber.argument_number]
        address_in_callee = LinearForm(argument).plus(address).minus(clobber.address)
        return self._at_return(callee, address_in_callee, size, depth - 1)

    def _at_allocation(self, address: LinearForm, size: int, depth: int) -> ReachingWrite:
        """What the object held when the function got it."""
        base = address.base
        if base is None:
            return _NOTHING
        callee = self._call_graph.functions.get(base.callee)
        if callee and depth:
            for returned in callee.returned_values():
                address_in_callee = callee.values.form(returned).plus(address)
                write = self._at_return(callee, address_in_callee, size, depth - 1)
                if write.writer not in _NOT_FOUND:
                    return write
        return ReachingWrite(_first_writer(base))

    def _at_return(self, info: FunctionInfo, address: LinearForm, size: int, depth: int) -> ReachingWrite:
        key = (info, address, size, depth)
        if key not in self._at_returns:
            write = _NOTHING
            if info.flow.returning_blocks:
                last_return = info.flow.returning_blocks[-1].terminator
                write = self.before(info, last_return, address, size, depth)
            self._at_returns[key] = replace(write, is_in_callee=True)
        return self._at_returns[key]


def _clobbers_before(info: FunctionInfo, instruction: Value, address: LinearForm) -> list[Clobber]:
    clobbers = info.clobbers_by_object.get(address.base, [])
    end = bisect_left(clobbers, info.position(instruction), key=attrgetter("position"))
    start = max(0, end - _MAX_CLOBBERS)
    return clobbers[start:end]


def _first_writer(base: Value) -> Writer:
    if allocates_zeros(base):
        return Writer.CLEARED_HEAP
    if allocates(base):
        return Writer.FRESH_HEAP
    if base.opcode == "alloca":
        return Writer.FRESH_STACK
    if base.opcode == "global":
        return Writer.STATIC
    return Writer.UNKNOWN


def _left_by_store(store: Store, target: LinearForm, address: LinearForm, size: int) -> ReachingWrite:
    """What a store to `target` left at the address; unknown if it went elsewhere."""
    distance = address.offset - target.offset
    is_bulk_at_fixed_offset = not target.terms and store.kind is not StoreKind.PLAIN
    if target.terms == address.terms or is_bulk_at_fixed_offset:
        return _left_at_distance(store, distance, size)
    # Other indices of one array. Members of an array of structs are a multiple of the smallest scale apart.
    smallest_scale = min(abs(scale) for _, scale in target.terms | address.terms)
    if distance % smallest_scale:
        return _NOTHING
    is_near = abs(distance) <= _MAX_ELEMENTS_APART * smallest_scale
    if target.terms and is_near and store.size in (size, None):
        return ReachingWrite(Writer.ARRAY_STORE, _known_value(store))
    if distance + size > 0:
        return _MAYBE_SOMETHING
    return _NOTHING


def _left_at_distance(store: Store, distance: int, size: int) -> ReachingWrite:
    written_size = store.size or _UNBOUNDED_SIZE
    overlaps = -size < distance < written_size
    if not overlaps:
        return _NOTHING
    covers = distance >= 0 and distance + size <= written_size
    if covers:
        return ReachingWrite(_WRITERS[store.kind], _known_value(store))
    if store.value.is_zero:  # only of zero is a part known
        return ReachingWrite(Writer.STORE, store.value, is_on_every_path=False)
    return ReachingWrite(Writer.STORE, is_on_every_path=False)


def _known_value(store: Store) -> Value | None:
    if store.kind is StoreKind.COPY:
        return None
    return store.value
