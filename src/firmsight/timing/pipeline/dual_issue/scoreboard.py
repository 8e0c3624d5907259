"""Issues instructions in order, at most two a cycle, each as soon as its operands allow."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from firmsight.native import Record, Records, helper, rare_helper, record
from firmsight.timing.pipeline.causes import Cause
from firmsight.timing.pipeline.dual_issue import cortex_m7 as core
from firmsight.timing.pipeline.dual_issue.access_signature import (
    EXTRA_BEAT,
    FACT_BITS,
    FACT_MASK,
    ODD_BANK,
    RECENT_STORES,
    STORE_AGE_SHIFT,
    UNALIGNED,
    Arrival,
    StoreWork,
)
from firmsight.timing.pipeline.dual_issue.cortex_m7 import LATENCY, LONGEST_LATENCY, WAIT_CAUSE
from firmsight.timing.pipeline.dual_issue.vocabulary import Access, AfterAccumulate, Early, Producer, Role, Slot, Unit
from firmsight.timing.pipeline.effects import FLAGS, REGISTER_COUNT

_ROLE_COUNT = len(Role)
_SHIFTER = Unit.SHIFTER.value
_TENTHS = 10
_STORE_WORK = (
    np.array([0, core.SAME_BANK_STORE_CYCLES, core.OTHER_BANK_STORE_CYCLES, core.NEXT_BYTE_STORE_CYCLES]) * _TENTHS
)
_STORE_WORK_TENTHS = _STORE_WORK.round().astype(np.int64)
assert len(_STORE_WORK_TENTHS) == len(StoreWork)

# Every time counts from the start of the stretch being issued. All zeros is an empty pipeline.
SCOREBOARD = record(
    [
        ("in_flight", "u8"),  # the registers whose `producer` still matters
        ("now", "i2"),  # the cycle of the latest issue
        ("can_pair", "?"),  # whether that cycle's younger slot is free
        ("older_units", "i1"),
        ("older_bank", "i1"),  # 0 if the older instruction is no load
        ("older_shifted_early", "?"),
        ("accumulate_until", "i2"),
        ("fused_from", "i2"),
        ("stores_done_tenths", "i4"),
        ("stored_word_from", "i2", (RECENT_STORES,)),
        ("written_at", "i2", (REGISTER_COUNT,)),
        ("producer", "i1", (REGISTER_COUNT,)),
        ("condition", "i1", (REGISTER_COUNT,)),
    ]
)


@rare_helper
def issue_stretch(state: Record, ops: Records, facts: int, tally: Records, times: int) -> int:
    """Issue `ops`, and return their cycles. Add these, `times` over, to `tally` by op and cause."""
    _arrive(state, facts & FACT_MASK, tally[0], times)
    for index in range(len(ops)):
        op, fact = ops[index], 0
        if op.access != Access.NONE:
            facts >>= FACT_BITS
            fact = facts & FACT_MASK
        _issue(state, op, fact, tally[index], times)
    cycles: int = state.now
    _restart_clock(state)
    return cycles


@helper
def _arrive(state: Record, arrival: int, tally: Records, times: int) -> None:
    if arrival == Arrival.FORESEEN:
        return
    penalty = core.UNKNOWN_TARGET_CYCLES if arrival == Arrival.UNKNOWN_TARGET else core.MISPREDICT_CYCLES
    flags_are_early = state.producer[FLAGS] == Producer.LONG_AGO
    if arrival == Arrival.MISPREDICTED_CONDITION and flags_are_early:
        penalty = core.MISPREDICT_CYCLES_WITH_EARLY_FLAGS
    _hold(state, penalty, Cause.BRANCH.value, tally, times)
    state.can_pair = False


@helper
def _issue(state: Record, op: Record, fact: int, tally: Records, times: int) -> None:
    ready, cause = _operands_ready(state, op)
    allowed, hazard = _hazards_clear(state, op, fact)
    if allowed > ready:
        ready, cause = allowed, hazard
    is_younger = ready <= state.now and _can_pair(state, op, fact)
    if not is_younger:
        _hold(state, ready - state.now - 1, cause, tally, times)
        _hold(state, 1, Cause.ISSUE.value, tally, times)
    is_early = _goes_early(state, op, is_younger)
    state.can_pair = not is_younger and op.slot != Slot.ALONE
    state.older_units = op.units
    state.older_bank = _bank(op, fact)
    state.older_shifted_early = is_early and op.early == Early.IF_SHIFTER_IS_FREE
    _note_hazards(state, op, fact)
    if op.access == Access.LOAD and fact & UNALIGNED:
        _hold(state, core.UNALIGNED_LOAD_CYCLES + is_younger, Cause.UNALIGNED.value, tally, times)
    _write(state, op.writes_back, Producer.EARLY_ALU.value, 0)
    _hold_for_extra_cycles(state, op, fact, tally, times)
    _write_results(state, op, is_early)


@helper
def _can_pair(state: Record, op: Record, fact: int) -> bool:
    """Whether `op` can take the younger slot of the current cycle."""
    if not state.can_pair or op.slot != Slot.EITHER or op.units & state.older_units:
        return False
    if op.access == Access.LOAD and _bank(op, fact) == state.older_bank:
        return False  # one port for each 32-bit bank
    if op.units & _SHIFTER and state.older_shifted_early:
        return False
    return bool(op.after_accumulate == AfterAccumulate.ANYTHING or state.now >= state.accumulate_until)


@helper
def _bank(op: Record, fact: int) -> int:
    return 1 + (fact & ODD_BANK) if op.access == Access.LOAD else 0


@helper
def _operands_ready(state: Record, op: Record) -> tuple[int, int]:
    ready, cause = 0, 0
    for role in range(_ROLE_COUNT):
        waiting = op.reads[role] & state.in_flight
        while waiting:
            register = trailing_zeros(waiting)
            waiting &= waiting - np.uint64(1)
            producer = state.producer[register]
            condition = state.condition[register]
            other_condition = condition != 0 and condition != op.condition
            at = state.written_at[register] + LATENCY[producer, role] + other_condition
            if at > ready:
                ready, cause = at, WAIT_CAUSE[producer]
    return ready, cause


@helper
def _hazards_clear(state: Record, op: Record, fact: int) -> tuple[int, int]:
    if op.access == Access.LOAD and fact >> STORE_AGE_SHIFT:
        return state.stored_word_from[(fact >> STORE_AGE_SHIFT) - 1], Cause.STORE_TO_LOAD.value
    if op.access == Access.STORE and fact != StoreWork.NONE:
        return state.stores_done_tenths // _TENTHS - core.STORE_BUFFER_CYCLES, Cause.STORE_BUFFER.value
    if op.after_accumulate == AfterAccumulate.WAIT:
        return state.accumulate_until, Cause.FPU.value
    return state.fused_from if op.producer == Producer.FPU_FUSED else 0, Cause.FPU.value


@helper
def _note_hazards(state: Record, op: Record, fact: int) -> None:
    if op.access == Access.STORE:
        for age in range(RECENT_STORES - 1, 0, -1):
            state.stored_word_from[age] = state.stored_word_from[age - 1]
        state.stored_word_from[0] = state.now + core.STORE_TO_LOAD_CYCLES
        state.stores_done_tenths = max(state.stores_done_tenths, state.now * _TENTHS) + _STORE_WORK_TENTHS[fact]
    if op.producer in (Producer.FPU_FUSED.value, Producer.FPU_CHAINED.value):
        state.accumulate_until = state.now + 1 + core.ACCUMULATE_SHADOW
    if op.producer == Producer.FPU_CHAINED:
        state.fused_from = state.now + 2


@helper
def _goes_early(state: Record, op: Record, is_younger: bool) -> bool:
    if op.early == Early.NEVER or op.condition:
        return False
    if is_younger and (op.early == Early.IF_OLDER or state.older_units & _SHIFTER):
        return False
    waiting = op.reads[Role.LATE.value] & state.in_flight
    while waiting:
        register = trailing_zeros(waiting)
        waiting &= waiting - np.uint64(1)
        if state.written_at[register] + LATENCY[state.producer[register], Role.EARLY.value] > state.now:
            return False
    return True


@helper
def _hold_for_extra_cycles(state: Record, op: Record, fact: int, tally: Records, times: int) -> None:
    if op.access == Access.STORE_MULTIPLE and fact == EXTRA_BEAT:
        _hold(state, 1, Cause.MULTIPLE_TRANSFER.value, tally, times)
    _hold(state, op.extra_cycles, op.extra_cause, tally, times)


@helper
def _hold(state: Record, cycles: int, cause: int, tally: Records, times: int) -> None:
    """Let cycles pass. A free younger slot stays free: its instruction waits beside the older one."""
    if cycles > 0:
        state.now += cycles
        tally[cause] += cycles * times


@helper
def _write_results(state: Record, op: Record, is_early: bool) -> None:
    flags = op.writes & np.uint64(1 << FLAGS)
    _write(state, flags, Producer.LATE_ALU.value, 0)  # flags come from the late stage, whichever ALU was used
    results = op.writes ^ flags
    _write(state, results, Producer.EARLY_ALU.value if is_early else op.producer, op.condition)
    if op.access == Access.LOAD_MULTIPLE:  # two registers arrive in each cycle
        for place in range(2 * op.extra_cycles):
            if results:
                state.written_at[trailing_zeros(results)] -= op.extra_cycles - place // 2
                results &= results - np.uint64(1)


@helper
def _write(state: Record, registers: np.uint64, producer: int, condition: int) -> None:
    state.in_flight |= registers
    while registers:
        register = trailing_zeros(registers)
        registers &= registers - np.uint64(1)
        state.written_at[register] = state.now
        state.producer[register] = producer
        state.condition[register] = condition


@helper
def _restart_clock(state: Record) -> None:
    """Count from now on, and forget what no longer matters, so that equal states have equal bytes."""
    now = state.now
    registers = state.in_flight
    while registers:
        register = trailing_zeros(registers)
        registers &= registers - np.uint64(1)
        state.written_at[register] -= now
        matters_for = LONGEST_LATENCY[state.producer[register]] + (state.condition[register] != 0)
        if -state.written_at[register] >= (core.EARLY_FLAGS_AGE if register == FLAGS else matters_for):
            state.in_flight ^= np.uint64(1) << register
            state.written_at[register] = state.producer[register] = state.condition[register] = 0
    for age in range(RECENT_STORES):
        state.stored_word_from[age] = max(0, state.stored_word_from[age] - now)
    state.stores_done_tenths = max(0, state.stores_done_tenths - now * _TENTHS)
    state.accumulate_until = max(0, state.accumulate_until - now)
    state.fused_from = max(0, state.fused_from - now)
    if not state.can_pair:
        state.older_units = state.older_bank = state.older_shifted_early = 0
    state.now = 0
