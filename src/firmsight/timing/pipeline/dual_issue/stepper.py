"""The hot loop: takes a trace's blocks through the predictor, the caches and the scoreboard."""

from typing import NamedTuple

import numpy as np

from firmsight.native import Record, Records, compiled, helper, record
from firmsight.timing.pipeline.causes import Cause
from firmsight.timing.pipeline.dual_issue import memo as memos
from firmsight.timing.pipeline.dual_issue.access_signature import ACCESSES_PER_STRETCH, FACT_BITS, Arrival
from firmsight.timing.pipeline.dual_issue.cortex_m7 import TYPICAL_QUOTIENT_BITS
from firmsight.timing.pipeline.dual_issue.memory_system import (
    MEMORY_SYSTEM,
    fact_of_access,
    miss_cost,
    misses,
    note_store,
)
from firmsight.timing.pipeline.dual_issue.predictor import PREDICTOR, follow
from firmsight.timing.pipeline.dual_issue.vocabulary import Access
from firmsight.timing.pipeline.operands import bit_length

NO_BRANCH = -1
BLOCK = record(
    [
        ("address", "i8"),
        ("all_hit_at", "i8"),  # the instruction cache's count of fills; until that moves, the block is still there
        ("size", "i4"),
        ("fetch_miss_cycles", "i4"),
        ("first_op", "i4"),
        ("end_op", "i4"),
        ("first_site", "i4"),
        ("end_site", "i4"),
        ("branch", "i4"),
    ]
)
SITE = record([("op", "i4"), ("address", "u4")])  # an instruction that the trace has events for
CORE = record([("last_branch", "i8"), ("predictor", PREDICTOR), ("memory", MEMORY_SYSTEM)])


class Code(NamedTuple):
    """Every block met so far."""

    blocks: Records
    ops: Records
    sites: Records
    branches: Records
    tally: Records  # cycles by op and by cause


@compiled
def price_blocks(
    cores: Records,
    memo_array: Records,
    code: Code,
    executed: Records,
    first_events: Records,
    events: Records,
    cycles: Records,
) -> int:
    """Fill `cycles` for the blocks `executed`, and return their sum."""
    core, memo = cores[0], memo_array[0]
    case, total, last_branch = memos.START, 0, core.last_branch
    for place in range(len(executed)):
        block = code.blocks[np.uint32(executed[place])]  # an unsigned index needs no check for a minus sign
        facts = Arrival.FORESEEN.value
        if last_branch != NO_BRANCH:
            facts = follow(core.predictor, code.branches[np.uint32(last_branch)], block.address).value
        last_branch = block.branch
        spent = 0
        if block.fetch_miss_cycles and block.all_hit_at != core.memory.instruction_cache.fills:
            spent += _fetch(core.memory.instruction_cache, memo, code, block)
        first_op = block.first_op
        if block.end_site > block.first_site:
            event, shift = first_events[place], 0
            end_event = first_events[place + 1] if place + 1 < len(executed) else len(events)
            for site in code.sites[block.first_site : block.end_site]:
                if shift == FACT_BITS * ACCESSES_PER_STRETCH:
                    case = memos.issue(memo, case, code.ops, first_op, site.op, facts, code.tally)
                    spent += memo.cases[case].cycles
                    first_op, facts, shift = site.op, Arrival.FORESEEN.value, 0
                while event < end_event and events[event].pc < site.address:
                    event += 1
                fact, stall = _observe(core, memo, code, site, events[event:end_event])
                shift += FACT_BITS
                facts |= fact << shift
                spent += stall
        case = memos.issue(memo, case, code.ops, first_op, block.end_op, facts, code.tally)
        spent += memo.cases[case].cycles
        cycles[place] = spent
        total += spent
    if not memo.is_trial:
        core.last_branch = last_branch
        memos.keep(memo, case)
    return total


@compiled
def settle(memo_array: Records, code: Code) -> None:
    """Bring the tally up to date."""
    memos.settle(memo_array[0], code.ops, code.tally)


@helper
def _fetch(cache: Record, memo: Record, code: Code, block: Record) -> int:
    missing = misses(cache, block.address, block.size)
    if not missing and not memo.is_trial:
        block.all_hit_at = cache.fills
    return _stall(memo, code, block.first_op, Cause.INSTRUCTION_CACHE, missing * block.fetch_miss_cycles)


@helper
def _observe(core: Record, memo: Record, code: Code, site: Record, events: Records) -> tuple[int, int]:
    """Return the site's fact, and the cycles for which it freezes the whole pipeline."""
    op = code.ops[site.op]
    has_run = len(events) > 0 and events[0].pc == site.address
    if op.access == Access.DIVIDE:
        bits = _quotient_bits(events[0].value, events[1].value, op.is_signed) if has_run else TYPICAL_QUOTIENT_BITS
        return 0, _stall(memo, code, site.op, Cause.DIVIDE, (bits + 1) // 2)
    if not has_run:
        if op.access == Access.STORE:
            note_store(core.memory, -1)  # the scoreboard counts it among the latest stores all the same
        return 0, 0
    address = int(np.int64(events[0].value))
    fill = miss_cost(core.memory, address)
    if fill:
        fill *= misses(core.memory.data_cache, address, op.access_bytes)
    return fact_of_access(core.memory, op, address), _stall(memo, code, site.op, Cause.DATA_CACHE, fill)


@helper
def _stall(memo: Record, code: Code, op: int, cause: Cause, cycles: int) -> int:
    if cycles and not memo.is_trial:
        code.tally[op, cause.value] += cycles
    return cycles


@helper
def _quotient_bits(dividend: int, divisor: int, is_signed: bool) -> int:
    if dividend == 0 or divisor == 0:
        return 0
    return max(0, bit_length(dividend, is_signed) - bit_length(divisor, is_signed) + 1)
