"""Finds the accesses whose addresses may slow them, since no token shows that. Training finds what each kind costs."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from firmsight.firmware.instruction import Block, Instruction
from firmsight.firmware.isa import Kind
from firmsight.native import Record, Records, compiled, helper, record, with_room
from firmsight.timing.pipeline.effects import access_bytes
from firmsight.trace.chunk import Trace

_REACH = 6  # in instructions
KINDS = ("unaligned load", "unaligned store", *(f"reload {distance} after" for distance in range(1, _REACH + 1)))
_NONE, _UNALIGNED_LOAD, _UNALIGNED_STORE = -1, 0, 1

HAZARD = record([("step", "i8"), ("pc", "i8"), ("kind", "i8")])  # a step is a place in the trace's blocks

_UNKNOWN_OPERAND = -1
_OP = record([("pc", "i8"), ("size", "i8"), ("is_store", "?"), ("operand", "i8")])
_STORE = record([("time", "i8"), ("word", "i8"), ("operand", "i8")])


class Hazards:
    """Follows one run."""

    def __init__(self) -> None:
        self._ops = np.zeros(0, _OP)  # one for each instruction of each block
        self._first_ops = np.zeros(1, np.int64)  # by block, and then the end
        self._stores = np.zeros(_REACH, _STORE)  # by time, in a ring
        self._known, self._time = 0, _REACH + 1

    def find(self, trace: Trace) -> Records:
        """Those of the next chunk, of type HAZARD."""
        self._learn(trace.table)
        found = np.empty(len(trace.events), HAZARD)
        chunk = trace.blocks, trace.first_events, trace.events
        count, self._time = _find(self._ops, self._first_ops, self._stores, self._time, *chunk, found)
        return found[:count]

    def _learn(self, table: Sequence[Block]) -> None:
        self._first_ops = with_room(self._first_ops, len(table) + 1)
        for number, block in enumerate(table[self._known :], self._known):
            ops = [(pc, *_access(each)) for pc, each in zip(block.addresses, block.instructions, strict=True)]
            first = self._first_ops[number]
            self._first_ops[number + 1] = end = first + len(ops)
            self._ops = with_room(self._ops, end)
            self._ops[first:end] = ops
        self._known = len(table)


@lru_cache(maxsize=1 << 16)
def _access(instruction: Instruction) -> tuple[int, bool, int]:
    """The size is 0 unless it moves one register. Equal operands are the same word from the same base."""
    memory = instruction.memory
    if instruction.kind not in (Kind.LOAD, Kind.STORE) or not memory or access_bytes(instruction) > 4:
        return 0, False, _UNKNOWN_OPERAND
    operand = _UNKNOWN_OPERAND if memory.index else memory.base.number << 16 | memory.offset >> 2 & 0xFFFF
    return access_bytes(instruction), instruction.kind is Kind.STORE, operand


@compiled
def _find(
    ops: Records,
    first_ops: Records,
    stores: Records,
    time: int,
    blocks: Records,
    first_events: Records,
    events: Records,
    found: Records,
) -> tuple[int, int]:
    count = 0
    for step in range(len(blocks)):
        at, end = first_events[step], first_events[step + 1] if step + 1 < len(blocks) else len(events)
        for number in range(first_ops[blocks[step]], first_ops[blocks[step] + 1]):
            op, time = ops[number], time + 1
            while at < end and events[at].pc < op.pc:
                at += 1
            if op.size and at < end and events[at].pc == op.pc:
                kind = _kind_of(op, np.int64(events[at].value), time, stores)
                if kind != _NONE:
                    found[count].step, found[count].pc, found[count].kind = step, op.pc, kind
                    count += 1
    return count, time


@helper
def _kind_of(op: Record, address: np.int64, time: int, stores: Records) -> int:
    if op.is_store:
        latest = stores[time % _REACH]
        latest.time, latest.word, latest.operand = time, address >> 2, op.operand
    if address & op.size - 1:
        return _UNALIGNED_STORE if op.is_store else _UNALIGNED_LOAD
    for distance in range(1, 0 if op.is_store else _REACH + 1):
        store = stores[(time - distance) % _REACH]
        if store.time == time - distance and store.word == address >> 2:
            is_in_the_tokens = store.operand == op.operand != _UNKNOWN_OPERAND
            return _NONE if is_in_the_tokens else _UNALIGNED_STORE + distance
    return _NONE
