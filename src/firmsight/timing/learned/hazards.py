"""Finds the accesses whose addresses may slow them, since no token shows that. Training finds what each kind costs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from firmsight.firmware.instructions.instruction import Block, Instruction
from firmsight.firmware.instructions.isa import Kind
from firmsight.native import Record, Records, compiled, helper, record, with_room
from firmsight.timing.pipeline.effects import WORD_BYTES, access_bytes
from firmsight.trace.chunk import Trace, end_of_events, value_of

_REACH = 6  # in instructions: a load of a word that was stored longer ago is no hazard

_RELOADS = [f"reload {distance} after" for distance in range(1, _REACH + 1)]
KINDS = ("unaligned load", "unaligned store", *_RELOADS)
_NO_HAZARD = -1
_UNALIGNED_LOAD = KINDS.index("unaligned load")
_UNALIGNED_STORE = KINDS.index("unaligned store")
_FIRST_RELOAD = KINDS.index(_RELOADS[0])

HAZARD = record(
    [
        ("step", "i8"),  # a place in the trace's blocks
        ("pc", "i8"),
        ("kind", "i8"),  # an index into KINDS
    ]
)

_UNKNOWN_OPERAND = -1
_OP = record([("pc", "i8"), ("size", "i8"), ("is_store", "?"), ("operand", "i8")])  # an _Access at an address
_STORE = record([("time", "i8"), ("word", "i8"), ("operand", "i8")])


class _Access(NamedTuple):
    size: int  # 0 unless it moves one register
    is_store: bool
    operand: int  # equal ones are the same word from the same base


_NO_ACCESS = _Access(size=0, is_store=False, operand=_UNKNOWN_OPERAND)


class Hazards:
    """Follows one run."""

    def __init__(self) -> None:
        self._ops = np.zeros(0, _OP)  # one for each instruction of each block
        self._first_ops = np.zeros(1, np.int64)  # by block, and then the end
        self._stores = np.zeros(_REACH, _STORE)  # by time, in a ring
        self._block_count = 0
        self._time = _REACH + 1  # in instructions; it starts out of reach of the ring's zeros

    def find(self, trace: Trace) -> Records:
        """Those of the next chunk, of type HAZARD."""
        self._add_blocks(trace.table)
        found = np.empty(len(trace.events), HAZARD)
        count, self._time = _find(
            self._ops, self._first_ops, self._stores, self._time, trace.blocks, trace.first_events, trace.events, found
        )
        return found[:count]

    def _add_blocks(self, table: Sequence[Block]) -> None:
        self._first_ops = with_room(self._first_ops, len(table) + 1)
        for number in range(self._block_count, len(table)):
            block = table[number]
            ops = [(pc, *_access(each)) for pc, each in zip(block.addresses, block.instructions, strict=True)]
            first_op = self._first_ops[number]
            end_op = first_op + len(ops)
            self._first_ops[number + 1] = end_op
            self._ops = with_room(self._ops, end_op)
            self._ops[first_op:end_op] = ops
        self._block_count = len(table)


@lru_cache(maxsize=1 << 16)
def _access(instruction: Instruction) -> _Access:
    memory = instruction.memory
    if instruction.kind not in (Kind.LOAD, Kind.STORE) or not memory:
        return _NO_ACCESS
    size = access_bytes(instruction)
    if size > WORD_BYTES:
        return _NO_ACCESS
    operand = _UNKNOWN_OPERAND
    if not memory.index:
        word = memory.offset // WORD_BYTES
        operand = (memory.base.number << 16) | (word & 0xFFFF)
    return _Access(size=size, is_store=instruction.kind is Kind.STORE, operand=operand)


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
    """Fill `found`. Return the count of hazards, and the time afterwards."""
    count = 0
    for step in range(len(blocks)):
        block = blocks[step]
        event = first_events[step]
        end_event = end_of_events(first_events, events, step)
        for number in range(first_ops[block], first_ops[block + 1]):
            op = ops[number]
            time += 1
            while event < end_event and events[event].pc < op.pc:
                event += 1
            if op.size and event < end_event and events[event].pc == op.pc:
                kind = _follow_access(op, value_of(events[event]), time, stores)
                if kind != _NO_HAZARD:
                    hazard = found[count]
                    hazard.step = step
                    hazard.pc = op.pc
                    hazard.kind = kind
                    count += 1
    return count, time


@helper
def _follow_access(op: Record, address: int, time: int, stores: Records) -> int:
    """Note a store among the latest ones. Return the access's kind of hazard."""
    word = address >> 2
    is_unaligned = (address & (op.size - 1)) != 0
    if op.is_store:
        latest = stores[time % _REACH]
        latest.time = time
        latest.word = word
        latest.operand = op.operand
        return _UNALIGNED_STORE if is_unaligned else _NO_HAZARD
    if is_unaligned:
        return _UNALIGNED_LOAD
    return _reload_kind(op, word, time, stores)


@helper
def _reload_kind(load: Record, word: int, time: int, stores: Records) -> int:
    for distance in range(1, _REACH + 1):
        store = stores[(time - distance) % _REACH]
        if store.time == time - distance and store.word == word:
            if load.operand != _UNKNOWN_OPERAND and load.operand == store.operand:
                return _NO_HAZARD  # the tokens show this one
            return _FIRST_RELOAD + distance - 1
    return _NO_HAZARD
