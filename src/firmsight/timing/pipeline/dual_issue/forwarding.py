"""The scoreboard's registers: which results are in flight, and when each can reach an instruction that reads it."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from firmsight.native import Record, helper, record
from firmsight.timing.pipeline.base import Cause
from firmsight.timing.pipeline.dual_issue import cortex_m7
from firmsight.timing.pipeline.dual_issue.vocabulary import UNCONDITIONAL, Access, Producer, Role
from firmsight.timing.pipeline.effects import FLAGS, REGISTER_COUNT

# All zeros is for no result in flight.
REGISTERS = record(
    [
        ("in_flight", "u8"),  # a mask of the registers whose other fields still matter
        ("written_at", "i2", (REGISTER_COUNT,)),
        ("producer", "i1", (REGISTER_COUNT,)),
        ("condition", "i1", (REGISTER_COUNT,)),  # of the instruction that wrote it
    ]
)


def _latency_table() -> NDArray[np.int8]:
    table = np.zeros((len(Producer), len(Role)), np.int8)
    for producer in Producer:
        for role in Role:
            regular = cortex_m7.READY_AT_STAGE[producer] - cortex_m7.READ_AT_STAGE[role]
            table[producer, role] = cortex_m7.IRREGULAR_LATENCIES.get((producer, role), regular)
    return table


def _cause_of_waiting_for(producer: Producer) -> Cause:
    if producer in (Producer.WORD_LOAD, Producer.NARROW_LOAD):
        return Cause.LOAD_USE
    if producer is Producer.MULTIPLY:
        return Cause.MULTIPLY
    if producer >= Producer.FPU:
        return Cause.FPU
    return Cause.DEPENDENCY


_LATENCY = _latency_table()  # cycles from a producer's issue to the earliest issue of a consumer in each role
_LONGEST_LATENCY = _LATENCY.max(axis=1)
_WAIT_CAUSE = np.array([_cause_of_waiting_for(producer) for producer in Producer], np.int8)
_ROLE_COUNT = len(Role)


@helper
def operands_ready_at(registers: Record, op: Record) -> tuple[int, int]:
    """The earliest cycle in which its operands let `op` issue, and the cause of a wait until then."""
    latest = 0
    cause = Cause.ISSUE.value
    for role in range(_ROLE_COUNT):
        waiting = op.reads[role] & registers.in_flight
        while waiting:
            register = trailing_zeros(waiting)
            waiting = _without_lowest(waiting)
            producer = registers.producer[register]
            ready_at = registers.written_at[register] + _LATENCY[producer, role]
            condition = registers.condition[register]
            if condition != UNCONDITIONAL and condition != op.condition:
                ready_at += 1
            if ready_at > latest:
                latest = ready_at
                cause = _WAIT_CAUSE[producer]
    return latest, cause


@helper
def are_ready_for_early_alu(registers: Record, op: Record, now: int) -> bool:
    waiting = op.reads[Role.LATE.value] & registers.in_flight
    while waiting:
        register = trailing_zeros(waiting)
        waiting = _without_lowest(waiting)
        latency = _LATENCY[registers.producer[register], Role.EARLY.value]
        if registers.written_at[register] + latency > now:
            return False
    return True


@helper
def are_flags_early(registers: Record) -> bool:
    return bool(registers.producer[FLAGS] == Producer.LONG_AGO)


@helper
def write_back_base(registers: Record, op: Record, now: int) -> None:
    _write(registers, op.writes_back, Producer.EARLY_ALU.value, UNCONDITIONAL, now)


@helper
def write_results(registers: Record, op: Record, is_early: bool, now: int) -> None:
    """`now` is the last cycle of `op`."""
    flags = op.writes & np.uint64(1 << FLAGS)
    results = op.writes ^ flags
    # Flags come from the late stage, whichever ALU was used.
    _write(registers, flags, Producer.LATE_ALU.value, UNCONDITIONAL, now)
    producer = Producer.EARLY_ALU.value if is_early else op.producer
    _write(registers, results, producer, op.condition, now)
    if op.access == Access.LOAD_MULTIPLE:
        _backdate_loaded(registers, results, op.extra_cycles)


@helper
def rebase_registers(registers: Record, now: int) -> None:
    """Count times from `now`, and forget the results that can no longer delay anything."""
    remaining = registers.in_flight
    while remaining:
        register = trailing_zeros(remaining)
        remaining = _without_lowest(remaining)
        registers.written_at[register] -= now
        age = -registers.written_at[register]
        if age >= _matters_for(registers, register):
            registers.in_flight ^= np.uint64(1) << register
            registers.written_at[register] = 0
            registers.producer[register] = Producer.LONG_AGO.value
            registers.condition[register] = UNCONDITIONAL


@helper
def _matters_for(registers: Record, register: int) -> int:
    """In cycles from its write."""
    if register == FLAGS:
        return cortex_m7.EARLY_FLAGS_AGE
    cycles = int(_LONGEST_LATENCY[registers.producer[register]])
    if registers.condition[register] != UNCONDITIONAL:
        cycles += 1
    return cycles


@helper
def _write(registers: Record, mask: np.uint64, producer: int, condition: int, now: int) -> None:
    registers.in_flight |= mask
    while mask:
        register = trailing_zeros(mask)
        mask = _without_lowest(mask)
        registers.written_at[register] = now
        registers.producer[register] = producer
        registers.condition[register] = condition


@helper
def _backdate_loaded(registers: Record, mask: np.uint64, extra_cycles: int) -> None:
    """A load multiple brings two registers in each cycle, the lowest first."""
    for place in range(2 * extra_cycles):
        if mask:
            register = trailing_zeros(mask)
            mask = _without_lowest(mask)
            registers.written_at[register] -= extra_cycles - place // 2


@helper
def _without_lowest(mask: np.uint64) -> np.uint64:
    return mask & (mask - np.uint64(1))
