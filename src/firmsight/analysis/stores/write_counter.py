"""Follows a trace, and counts the writes and silent writes of each site: an instruction, or the few of one store."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from firmsight.analysis.stores.nvm import with_originals
from firmsight.boards.board import Board
from firmsight.firmware.instructions.instruction import Block, Register
from firmsight.firmware.instructions.isa import SP, Flow, Kind
from firmsight.firmware.program import Firmware
from firmsight.native import Record, Records, compiled, helper, record, with_room
from firmsight.trace.chunk import EventKind, Trace

REGIONS = ("static", "heap", "stack")
OPENING = 1  # added to a function's origin, for a site that is its opening line and no instruction
_STATIC = REGIONS.index("static")
_HEAP = REGIONS.index("heap")
_STACK = REGIONS.index("stack")
_STORES = (Kind.STORE, Kind.STORE_MULTIPLE)
_WRITE = EventKind.WRITE.value
_SILENT_WRITE = EventKind.SILENT_WRITE.value
_NO_BLOCK = -1
# With the names that Arm's run-time ABI, other libraries and linkers' veneers give them.
_BULK_FUNCTION = re.compile(r"(compiler_rt\.\w+\.|\w*_)?(mem(cpy|set|move|clr)|bzero)([48_.]\w*|Fast|Small)?")

_BLOCK = record(
    [
        ("address", "i8"),
        ("end", "i8"),
        ("first_halfword", "i8"),  # in the table of halfwords, which has a row for each of each block
        ("last_site", "i4"),
        ("entry_site", "i4"),  # for the registers that memcpy saves
        ("is_bulk", "?"),  # whether it is in memcpy or its like, whose writes count for the caller
        ("falls_through", "?"),
    ]
)
_HALFWORD = record([("site", "i4"), ("is_frame", "?")])
_SPAN = record([("start", "i8"), ("stop", "i8")])
# A step is one pass through code with no branch, which the emulator may have cut into several blocks.
_COUNTER = record(
    [
        ("executions", "i8"),
        ("silent", "i8"),
        ("bytes", "i8"),
        ("silent_bytes", "i8"),
        ("last_step", "i8"),  # in which the site wrote
        ("is_silent", "?"),  # so far in that step
    ]
)
_CURSOR = record(
    [
        ("step", "i8"),
        ("last_block", "i8"),
        ("caller", "i8"),  # the block that called the bulk function that is running, if one is
        ("callers_step", "i8"),
    ]
)


@dataclass(frozen=True)
class Writes:
    executions: int = 0
    silent: int = 0
    bytes: int = 0
    silent_bytes: int = 0

    def __add__(self, other: "Writes") -> "Writes":
        return Writes(
            executions=self.executions + other.executions,
            silent=self.silent + other.silent,
            bytes=self.bytes + other.bytes,
            silent_bytes=self.silent_bytes + other.silent_bytes,
        )


class WriteCounter:
    """Instructions for which `site_of` gives the same answer are one site. Only writes into `spans` count."""

    def __init__(self, board: Board, spans: Sequence[range], site_of: Callable[[int], Hashable]) -> None:
        self._board = board
        self._site_of = site_of
        self._spans = _span_records(spans)
        self._sites: dict[Hashable, int] = {}
        self._origins: list[int] = []  # one of each site: the one that writes, if any does
        self._blocks = np.zeros(0, _BLOCK)
        self._block_count = 0
        self._halfwords = np.zeros(0, _HALFWORD)
        self._halfword_count = 0
        self._counters = np.zeros((0, len(REGIONS)), _COUNTER)  # by site and region
        self._cursor = np.zeros(1, _CURSOR)
        self._cursor["last_block"] = _NO_BLOCK
        self._cursor["caller"] = _NO_BLOCK

    def start(self, firmware: Firmware) -> None:
        """Call it before `add`."""
        self._symbols = firmware.symbols
        variables = []
        for file in firmware.files:
            variables += [range(each.address, each.end) for each in file.sections if each.holds_variables]
        self._static = _span_records(with_originals(variables, self._board))

    def add(self, trace: Trace) -> None:
        self._blocks = with_room(self._blocks, len(trace.table))
        for number in range(self._block_count, len(trace.table)):
            self._describe_block(trace.table[number], self._blocks[number])
        self._block_count = len(trace.table)
        self._counters = with_room(self._counters, len(self._sites))
        _count_writes(
            self._cursor,
            self._blocks,
            self._halfwords,
            self._counters,
            self._spans,
            self._static,
            trace.blocks,
            trace.first_events,
            trace.events,
        )

    def counts(self) -> dict[tuple[int, str], Writes]:
        """By an origin of the site, and the region written to."""
        counts = {}
        for site, region in np.argwhere(self._counters["executions"]):
            counter = self._counters[site, region]
            counts[self._origins[site], REGIONS[region]] = Writes(
                executions=int(counter["executions"]),
                silent=int(counter["silent"]),
                bytes=int(counter["bytes"]),
                silent_bytes=int(counter["silent_bytes"]),
            )
        return counts

    def _describe_block(self, block: Block, row: Record) -> None:
        function = self._symbols.function_at(block.origin)
        entry = function.origin if function else block.origin
        first_halfword = self._halfword_count
        row["address"] = block.address
        row["end"] = block.end
        row["first_halfword"] = first_halfword
        row["last_site"] = self._site_at(block.origins[-1])
        row["entry_site"] = self._site_at(entry | OPENING)
        row["is_bulk"] = bool(function and _BULK_FUNCTION.fullmatch(function.name))
        row["falls_through"] = block.last.flow is Flow.NEXT
        self._halfword_count += (block.end - block.address) // 2
        self._halfwords = with_room(self._halfwords, self._halfword_count)
        for address, instruction in zip(block.addresses, block.instructions, strict=True):
            origin = address + block.shift
            site = self._site_at(origin)
            is_frame = bool(instruction.memory and instruction.memory.base == Register(SP))
            self._halfwords[first_halfword + (address - block.address) // 2] = (site, is_frame)
            if instruction.flow is Flow.CALL or (instruction.kind in _STORES and not is_frame):
                self._origins[site] = origin

    def _site_at(self, origin: int) -> int:
        key = self._site_of(origin)
        if key not in self._sites:
            self._sites[key] = len(self._origins)
            self._origins.append(origin)
        return self._sites[key]


def _span_records(spans: Sequence[range]) -> Records:
    return np.array([(span.start, span.stop) for span in spans], _SPAN)


@compiled
def _count_writes(
    cursors: Records,
    blocks: Records,
    halfwords: Records,
    counters: Records,
    spans: Records,
    static: Records,
    executed: Records,
    first_events: Records,
    events: Records,
) -> None:
    cursor = cursors[0]
    for position in range(len(executed)):
        block = blocks[executed[position]]
        _enter_block(cursor, blocks, executed[position])
        end = first_events[position + 1] if position + 1 < len(executed) else len(events)
        for index in range(first_events[position], end):
            event = events[index]
            if event.kind not in (_WRITE, _SILENT_WRITE) or not event.size:
                continue
            if event.pc >= block.end:  # an instruction that faulted is past the end
                continue
            if not _is_in(spans, event.value):
                continue
            instruction = halfwords[block.first_halfword + (event.pc - block.address) // 2]
            step = cursor.step
            if cursor.caller == _NO_BLOCK:
                site = instruction.site
            elif instruction.is_frame:  # registers that memcpy saves go with those that its caller saves
                site = blocks[cursor.caller].entry_site
            else:
                site = blocks[cursor.caller].last_site
                step = cursor.callers_step
            counter = counters[site, _region_of(event, static)]
            _count_write(counter, step, event.size, event.kind == _SILENT_WRITE)


@helper
def _enter_block(cursor: Record, blocks: Records, number: int) -> None:
    is_first = cursor.last_block == _NO_BLOCK
    if is_first or not blocks[cursor.last_block].falls_through:
        cursor.step += 1
    if not blocks[number].is_bulk:
        cursor.caller = _NO_BLOCK
    elif not is_first and not blocks[cursor.last_block].is_bulk:
        cursor.caller = cursor.last_block
        cursor.callers_step = cursor.step
    cursor.last_block = number


@helper
def _region_of(event: Record, static: Records) -> int:
    if _is_in(static, event.value):
        return _STATIC
    if event.on_stack:
        return _STACK
    return _HEAP


@helper
def _is_in(spans: Records, address: int) -> bool:
    found = False
    for index in range(len(spans)):
        span = spans[index]
        found |= span.start <= address < span.stop
    return found


@helper
def _count_write(counter: Record, step: int, size: int, is_silent: bool) -> None:
    """All that a site writes in one step is one execution, which is silent if every write is."""
    if counter.last_step != step:
        counter.last_step = step
        counter.is_silent = True
        counter.executions += 1
        counter.silent += 1
    counter.bytes += size
    if is_silent:
        counter.silent_bytes += size
    elif counter.is_silent:
        counter.is_silent = False
        counter.silent -= 1
