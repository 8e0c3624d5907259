"""Describes an instruction to the scoreboard: what it reads, writes and occupies."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from firmsight.firmware.instruction import Bank, Immediate, Instruction, Shift
from firmsight.firmware.isa import CONDITIONS, Flow, Kind
from firmsight.native import Record
from firmsight.timing.pipeline.dual_issue import cortex_m7
from firmsight.timing.pipeline.dual_issue.cortex_m7 import Rule
from firmsight.timing.pipeline.dual_issue.vocabulary import (
    OP,
    Access,
    AfterAccumulate,
    Early,
    Producer,
    Role,
    Slot,
    Unit,
)
from firmsight.timing.pipeline.effects import FLAGS, FPU_FLAGS, TRANSFERS, access_bytes, mask_of, written_and_read

_ALU = (Kind.ARITHMETIC, Kind.MOVE, Kind.COMPARE)
_READ_FLAGS = ("adc", "sbc", "rrx", "sel", "vseleq", "vselge", "vselgt", "vselvs")


@lru_cache(maxsize=1 << 16)
def op_of(instruction: Instruction) -> Record:
    rule = _rule(instruction)
    written, read = written_and_read(instruction)
    op = np.zeros(1, OP)[0]
    for place, register in enumerate(read):
        op["reads"][rule.roles[min(place, len(rule.roles) - 1)]] |= mask_of([register])
    op["writes"] = mask_of(written)
    _add_flags(op, instruction)
    if memory := instruction.memory:
        op["reads"][Role.EARLY] |= mask_of([memory.base])
        op["reads"][Role.INDEX] |= mask_of([memory.index])
        op["writes_back"] = mask_of([memory.base] if memory.writeback else [])
    op["producer"], op["units"], op["slot"], op["early"] = rule.producer, rule.units, rule.slot, rule.early
    op["after_accumulate"], op["is_checked"] = rule.after_accumulate, rule.is_checked
    op["extra_cycles"], op["extra_cause"] = rule.cycles - 1, rule.cause
    op["access"], op["access_bytes"] = _access(instruction), access_bytes(instruction)
    op["condition"] = CONDITIONS.index(instruction.condition) + 1 if instruction.condition else 0
    op["is_signed"] = instruction.operation == "sdiv"
    return op


def _rule(instruction: Instruction) -> Rule:
    kind, operation = instruction.kind, instruction.operation
    rule = cortex_m7.RULES[kind]
    rule = replace(
        rule, cycles=cortex_m7.CYCLES.get(operation, rule.cycles), roles=cortex_m7.ROLES.get(operation, rule.roles)
    )
    if kind in _ALU:
        rule = _alu_rule(instruction, rule)
    elif kind in TRANSFERS:
        rule = _transfer_rule(instruction, rule)
    elif kind is Kind.FLOAT_MOVE:
        rule = _float_move_rule(instruction, rule)
    elif kind in cortex_m7.DOUBLES and instruction.data_type == "f64":
        cycles, producer = cortex_m7.DOUBLES[kind]
        rule = replace(rule, cycles=cycles, producer=producer, slot=Slot.OLDER)
    elif operation == "rrx":
        rule = replace(rule, early=Early.NEVER)
    if instruction.flow is not Flow.NEXT:
        return replace(rule, units=rule.units | Unit.BRANCH)
    return replace(rule, is_checked=False) if instruction.condition else rule


def _alu_rule(instruction: Instruction, rule: Rule) -> Rule:
    last = instruction.operands[-1]
    if isinstance(last, Shift):
        is_binary = instruction.kind is not Kind.MOVE
        return replace(rule, roles=(Role.LATE_AFTER_LOAD,) * is_binary + (Role.EARLY,), units=Unit.SHIFTER)
    if isinstance(last, Immediate) and _is_rotated(instruction.operation, last.value or 0):
        return replace(rule, units=Unit.SHIFTER)
    if instruction.operation == "movt":  # it pairs with the MOVW before it
        return replace(rule, roles=(Role.ACCUMULATOR,))
    return replace(rule, early=Early.IF_OLDER) if instruction.operation in cortex_m7.EARLY_IF_OLDER else rule


def _is_rotated(operation: str, constant: int) -> bool:
    """Whether the shifter has to build this constant."""
    constant &= 0xFFFF_FFFF
    byte = constant & 0xFF or constant >> 8 & 0xFF
    is_pattern = constant in (byte, byte * 0x0001_0001, byte * 0x0100_0100, byte * 0x0101_0101)
    return not (constant < 256 or is_pattern or operation in ("addw", "subw", "movw", "movt", "adr"))


def _transfer_rule(instruction: Instruction, rule: Rule) -> Rule:
    size = access_bytes(instruction)
    is_multiple = _access(instruction) in (Access.LOAD_MULTIPLE, Access.STORE_MULTIPLE)
    if is_multiple or instruction.operation.startswith("strex"):
        rule = replace(rule, slot=Slot.ALONE, cycles=max(1, -(-size // 8)))
    if instruction.operation.startswith("v"):
        restriction = AfterAccumulate.WAIT if is_multiple else AfterAccumulate.OLDER_SLOT_ONLY
        return replace(rule, producer=Producer.FPU_LOAD, after_accumulate=restriction, is_checked=False)
    return replace(rule, producer=Producer.NARROW_LOAD) if size < 4 and instruction.kind is Kind.LOAD else rule


def _float_move_rule(instruction: Instruction, rule: Rule) -> Rule:
    registers = instruction.registers
    if isinstance(instruction.operands[-1], Immediate):
        return replace(rule, units=Unit.FPU_IMMEDIATE, after_accumulate=AfterAccumulate.WAIT)
    if registers[0].bank is Bank.CORE:
        rule = replace(rule, producer=Producer.LATE_ALU)
    return replace(rule, slot=Slot.ALONE) if len(registers) > 2 else rule


def _add_flags(op: Record, instruction: Instruction) -> None:
    kind, operation = instruction.kind, instruction.operation
    if instruction.condition or operation in _READ_FLAGS:
        op["reads"][Role.LATE if instruction.flow is Flow.NEXT else Role.BRANCH_CONDITION] |= 1 << FLAGS
    if operation == "vmrs":
        op["reads"][Role.LATE] |= 1 << FPU_FLAGS
    sets_lane_flags = kind is Kind.SIMD and operation != "sel"
    if instruction.sets_flags or kind is Kind.COMPARE or sets_lane_flags or operation == "vmrs":
        op["writes"] |= 1 << FLAGS
    if kind is Kind.FLOAT_COMPARE:
        op["writes"] |= 1 << FPU_FLAGS


def _access(instruction: Instruction) -> Access:
    if instruction.kind is Kind.DIVIDE:
        return Access.DIVIDE
    if instruction.kind not in (*TRANSFERS, Kind.TABLE_BRANCH):
        return Access.NONE
    is_multiple = instruction.kind in (Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE) or access_bytes(instruction) > 4
    if instruction.kind in (Kind.STORE, Kind.STORE_MULTIPLE):
        return Access.STORE_MULTIPLE if is_multiple else Access.STORE
    return Access.LOAD_MULTIPLE if is_multiple else Access.LOAD
