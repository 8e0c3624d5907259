"""Prices passages with the pipeline model, with no run to take addresses from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from firmsight.boards.board import Board
from firmsight.firmware.instruction import Block
from firmsight.firmware.isa import PC, SP
from firmsight.native import Records
from firmsight.timing.model import Passage
from firmsight.timing.pipeline.ops import op_of
from firmsight.timing.pipeline.pipeline import Pipeline
from firmsight.timing.pipeline.vocabulary import Access, Cause
from firmsight.trace.chunk import EVENT, EventKind, Trace

_FRAME_REGISTERS = (7, SP)
_OBJECT_BYTES = 1 << 13  # more than the reach of an offset


class PipelinePassages:
    """A PassageTimer. Caches always hit, and the predictor has seen the passage once before."""

    def __init__(self, board: Board) -> None:
        self._pipeline = Pipeline(replace(board, memories=()))
        self._table: list[Block] = []
        self._numbers: dict[Block, int] = {}
        self._events: list[Records] = []

    def estimate(self, passages: Sequence[Passage], rounded: bool = True) -> list[float]:
        return [self._estimate(passage) for passage in passages]

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        return []

    def stalls(self, passage: Passage) -> dict[Cause, int]:
        """The cycles that its body loses, by cause."""
        self._rehearse(passage)
        if passage.context:
            self._pipeline.advance(self._trace(passage.context))
        self._pipeline.clear_tally()
        self._pipeline.advance(self._trace(passage.body))
        causes = self._pipeline.cycles_by_cause()
        return {cause: cycles for cause, cycles in causes.items() if cycles and cause is not Cause.ISSUE}

    def _estimate(self, passage: Passage) -> float:
        return float(self._pipeline.price(self._rehearse(passage))[len(passage.context) :].sum())

    def _rehearse(self, passage: Passage) -> Trace:
        trace = self._trace((*passage.context, *passage.body))
        self._pipeline.drain()
        self._pipeline.forget_branches()
        self._pipeline.advance(trace)
        self._pipeline.drain()
        return trace

    def _trace(self, blocks: Sequence[Block]) -> Trace:
        numbers = [self._number(block) for block in blocks]
        events = [self._events[number] for number in numbers]
        first_events = np.cumsum([0, *map(len, events[:-1])], dtype=np.int32)
        joined = np.frombuffer(bytearray(b"".join(each.tobytes() for each in events)), EVENT)
        return Trace(self._table, np.array(numbers, np.int32), first_events, joined)

    def _number(self, block: Block) -> int:
        if block not in self._numbers:
            self._numbers[block] = len(self._table)
            self._table.append(block)
            self._events.append(_likely_accesses(block))
        return self._numbers[block]


def _likely_accesses(block: Block) -> Records:
    """Make up addresses that agree with the offsets: each value of a base register points to its own aligned object."""
    bases = {register: register * _OBJECT_BYTES for register in _FRAME_REGISTERS}
    events = []
    for address, instruction in zip(block.addresses, block.instructions, strict=True):
        op, memory = op_of(instruction), instruction.memory
        if memory:
            own_object = (address + 1) * _OBJECT_BYTES & 0xFFFF_FFFF
            base = address + 4 & ~3 if memory.base.number == PC else bases.setdefault(memory.base.number, own_object)
            accessed = own_object if memory.index else base + memory.offset
            is_store = op["access"] in (Access.STORE, Access.STORE_MULTIPLE)
            aligned = accessed & -min(int(op["access_bytes"]) or 1, 4) & 0xFFFF_FFFF
            events.append((address, aligned, EventKind.WRITE if is_store else EventKind.READ, 0, False))
        changed = int(op["writes"] | op["writes_back"])
        bases = {register: base for register, base in bases.items() if not changed >> register & 1}
    return np.array(events, EVENT)
