"""The hot loop: works out in which cycle each instruction is decoded, starts to execute, and ends."""

from typing import NamedTuple

import numpy as np

from firmsight.native import Record, Records, compiled, helper, record
from firmsight.timing.pipeline.causes import Cause
from firmsight.timing.pipeline.single_issue import fetch
from firmsight.timing.pipeline.single_issue.arithmetic import TYPICAL_OPERANDS, cycles_for_operands
from firmsight.timing.pipeline.single_issue.memory_system import SYSTEM_BUS, data_waits
from firmsight.timing.pipeline.single_issue.vocabulary import OP, Branch, Events

BLOCK = record([("first_op", "u4"), ("end_op", "u4")])
CORE = record(
    [
        ("has_queue", "?"),
        ("is_drained", "?"),
        ("has_overlapped", "?"),  # the latest instruction, with the one before
        ("is_on_system_bus", "?"),  # the latest transfer
        ("weight", "i8"),  # in the tally: 0 for a trial, else 1
        ("decoded", "i8"),  # these four are of the latest instruction
        ("started", "i8"),
        ("ended", "i8"),  # the cycle after its last
        ("next_address", "i8"),
        ("early_target_at", "i8"),  # when that, if it is a branch at decode, fetches its target
        ("fpu_free_at", "i8"),
        ("latest", OP, (1,)),
        ("skipped", OP),  # stands in for an instruction that fails its condition
        ("fetch", fetch.FETCH_UNIT),
    ]
)


class Code(NamedTuple):
    """Every block met so far."""

    blocks: Records
    ops: Records
    tally: Records  # cycles by op and by cause


@compiled
def price_blocks(
    cores: Records, code: Code, executed: Records, first_events: Records, events: Records, cycles: Records
) -> int:
    """Fill `cycles` for the blocks `executed`, and return their sum."""
    core = cores[0]
    previous, first_cycle = core.latest[0], core.ended
    for place in range(len(executed)):
        block, block_start = code.blocks[np.uint32(executed[place])], core.ended
        event = first_events[place]
        end_event = first_events[place + 1] if place + 1 < len(executed) else len(events)
        _enter(core, previous, code.ops[block.first_op].address, code.tally[block.first_op])
        for number in range(block.first_op, block.end_op):
            op = rules = code.ops[number]
            first_event = event
            if op.events:
                while event < end_event and events[event].pc == op.address:
                    event += 1
                if event == first_event and op.is_conditional:
                    rules = core.skipped
            _issue(core, previous, op, rules, code.tally[number])
            if rules.events:
                _use_events(core, op, events[first_event:event], code.tally[number])
            previous = rules
        core.next_address = code.ops[block.end_op - 1].end
        cycles[place] = core.ended - block_start
    core.latest[0] = previous
    return int(core.ended - first_cycle)


@helper
def _enter(core: Record, branch: Record, address: int, tally: Records) -> None:
    """Point the fetch unit at a block, now that it is known where the instruction before it went."""
    is_certain = branch.branch != Branch.NONE and not branch.is_conditional
    if address == core.next_address and not is_certain and not core.is_drained:
        if branch.branch == Branch.AT_DECODE and branch.target:
            fetch.fetch(core.fetch, branch.target, core.early_target_at)  # in vain
        return
    refill = max(branch.refill_cycles, 1)
    is_early = branch.branch == Branch.AT_DECODE
    sent = core.early_target_at if is_early else core.ended + refill - fetch.FETCH_TO_EXECUTE
    core.fetch.next_word, core.is_drained = address & ~3, False
    if core.has_queue:
        fetch.fetch_target(core.fetch, sent)
    _spend(core, tally, Cause.TAKEN_BRANCH.value, max(sent + fetch.FETCH_TO_EXECUTE - core.ended, 0))


@helper
def _issue(core: Record, previous: Record, op: Record, rules: Record, tally: Records) -> None:
    """`rules` is `op`, unless that is skipped."""
    overlap = 0
    if core.has_queue:
        overlap = _decode_and_start(core, previous, op, rules, tally)
    else:
        _spend(core, tally, Cause.FETCH.value, fetch.waits_in_lockstep(core.fetch, op.end, core.ended))
        core.started = core.ended + 1  # its address goes out after that of the fetch
    core.has_overlapped = overlap != 0
    own = rules.cycles - overlap
    _spend(core, tally, Cause.ISSUE.value, min(own, 1))
    _spend(core, tally, rules.cause, max(own - 1, 0))


@helper
def _decode_and_start(core: Record, previous: Record, op: Record, rules: Record, tally: Records) -> int:
    """Return the cycles that it shares with the instruction before."""
    unit, queue_moved = core.fetch, core.started
    fetched = fetch.arrival_of(unit, op.end, queue_moved) + 1
    if rules.folds and previous.hosts and fetched <= core.decoded:
        overlap = 1
    else:
        core.decoded = max(queue_moved, fetched)
        overlap = int(rules.fills_gap & previous.leaves_gap != 0 and rules.address_reads & previous.writes == 0)
    is_late = rules.address_reads & previous.late_for_address | rules.reads & previous.late_for_use
    if is_late | rules.stored & previous.late_for_store:
        _spend(core, tally, previous.late_cause, 1)
    _spend(core, tally, Cause.FETCH.value, max(core.decoded + 1 + overlap - core.ended, 0))
    if rules.fpu_cycles:
        _spend(core, tally, Cause.FPU.value, max(core.fpu_free_at + overlap - core.ended, 0))
        core.fpu_free_at = core.ended - overlap + rules.fpu_cycles
    core.started = core.ended - overlap
    if rules.branch == Branch.AT_DECODE:
        core.early_target_at = core.started - int(rules.decode_reads & previous.writes == 0)
        fetch.fill_queue(unit, op.address, queue_moved, core.early_target_at)
    else:
        fetch.fill_queue(unit, op.address, queue_moved, core.started)
        if core.started == core.decoded + 1 and previous.cycles == 1 and not previous.branch:
            fetch.fill_queue(unit, op.end, core.decoded, core.started)  # it counts on this one leaving the queue
    return overlap


@helper
def _use_events(core: Record, op: Record, events: Records, tally: Records) -> None:
    if op.events != Events.ADDRESSES:
        first, second = (_value(events[0]), _value(events[1])) if len(events) else TYPICAL_OPERANDS
        _spend(core, tally, op.cause, cycles_for_operands(op, first, second) - 1)
        return
    if len(events) == 0:
        return
    is_on_system_bus, was_on_system_bus = events[0].value >= SYSTEM_BUS, core.is_on_system_bus
    switch = int(core.has_overlapped and is_on_system_bus != was_on_system_bus)  # transfers pipeline on one bus only
    core.is_on_system_bus, waits = is_on_system_bus, 0
    for index in range(len(events)):
        waits += data_waits(core.fetch.memory, _value(events[index]), core.started + index + waits)
    _spend(core, tally, Cause.MEMORY_ACCESS.value, switch)
    _spend(core, tally, Cause.WAIT_STATES.value, max(waits - switch, 0))
    if events[0].value & op.alignment:
        is_in_three_parts = op.alignment == 3 and events[0].value & 1
        _spend(core, tally, Cause.UNALIGNED.value, 2 if is_in_three_parts else 1)


@helper
def _value(event: Record) -> int:
    return int(np.int64(event.value))


@helper
def _spend(core: Record, tally: Records, cause: int, cycles: int) -> None:
    core.ended += cycles
    tally[cause] += cycles * core.weight
