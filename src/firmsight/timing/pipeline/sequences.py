"""Prices passages with the pipeline model, with no run to take addresses from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain

import numpy as np

from firmsight.boards.board import Board
from firmsight.firmware.instruction import Address, Block, Instruction
from firmsight.firmware.isa import PC, SP
from firmsight.native import Records
from firmsight.timing.model import BlockSequence
from firmsight.timing.pipeline.causes import Cause
from firmsight.timing.pipeline.choice import pipeline_for
from firmsight.timing.pipeline.effects import STORES, access_bytes, mask_of, written_and_read
from firmsight.trace.chunk import EVENT, EventKind, Trace

_FRAME_REGISTERS = (7, SP)
_OBJECT_BYTES = 1 << 13  # more than the reach of an offset
_UNUSED_MEMORY = range(0xA000_0000, 0xE000_0000)
_BATCH = 1024  # passages


class PipelineSequenceTimer:
    """A PassageTimer. The caches and the predictor have seen the passage once before, and data never wait."""

    def __init__(self, board: Board) -> None:
        apart = [each for each in board.memories if not (each.alias_of and each.start in _UNUSED_MEMORY)]
        memories = tuple(replace(each, miss_cycles=0) for each in apart)
        self._pipeline = pipeline_for(replace(board, memories=memories))
        self._table: list[Block] = []
        self._numbers: dict[Block, int] = {}
        self._events: list[bytes] = []  # of each block in the table

    def estimate(self, passages: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        batches = (passages[first : first + _BATCH] for first in range(0, len(passages), _BATCH))
        return [cycles for batch in batches for cycles in self._estimate(batch)]

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        return []

    def stalls(self, passage: BlockSequence) -> dict[Cause, int]:
        """The cycles that its body loses, by cause."""
        self._rehearse(self._trace((*passage.context, *passage.body)))
        if passage.context:
            self._pipeline.advance(self._trace(passage.context))
        self._pipeline.clear_tally()
        self._pipeline.advance(self._trace(passage.body))
        causes = self._pipeline.cycles_by_cause()
        return {cause: cycles for cause, cycles in causes.items() if cycles and cause is not Cause.ISSUE}

    def _estimate(self, passages: Sequence[BlockSequence]) -> Iterator[float]:
        """Making a trace costs more than pricing it, so each passage gets a slice of one that holds them all."""
        whole = self._trace(list(chain.from_iterable(each.context + each.body for each in passages)))
        event_bounds = [*whole.first_events.tolist(), len(whole.events)]
        end = 0
        for passage in passages:
            start, end = end, end + len(passage.context) + len(passage.body)
            events = whole.events[: event_bounds[end]]
            trace = Trace(whole.table, whole.blocks[start:end], whole.first_events[start:end], events)
            self._rehearse(trace)
            yield sum(self._pipeline.price(trace)[len(passage.context) :].tolist())

    def _rehearse(self, trace: Trace) -> None:
        self._pipeline.drain()
        self._pipeline.forget_history()
        self._pipeline.advance(trace)
        self._pipeline.drain()

    def _trace(self, blocks: Sequence[Block]) -> Trace:
        for block in dict.fromkeys(blocks):
            if block not in self._numbers:
                self._numbers[block] = len(self._table)
                self._table.append(block)
                self._events.append(_likely_accesses(block).tobytes())
        numbers = [self._numbers[block] for block in blocks]
        events = [self._events[number] for number in numbers]
        first_events = np.cumsum([0, *map(len, events[:-1])], dtype=np.int32) // EVENT.itemsize
        joined = np.frombuffer(bytearray().join(events), EVENT)
        return Trace(self._table, np.array(numbers, np.int32), first_events, joined)


def _likely_accesses(block: Block) -> Records:
    """Make up addresses that agree with the offsets: each value of a base register points to its own aligned object."""
    bases = {register: _made_up_object(register) for register in _FRAME_REGISTERS}
    events = []
    for address, instruction in zip(block.addresses, block.instructions, strict=True):
        memory, alignment, changed = _effects(instruction)
        if memory:
            own_object = _made_up_object(address + 1)
            base = address + 4 & ~3 if memory.base.number == PC else bases.setdefault(memory.base.number, own_object)
            accessed = own_object if memory.index else base + memory.offset
            aligned = accessed & -alignment & 0xFFFF_FFFF
            kind = EventKind.WRITE if instruction.kind in STORES else EventKind.READ
            events.append((address, aligned, kind, 0, False))
        bases = {register: base for register, base in bases.items() if not changed >> register & 1}
    return np.array(events, EVENT)


@lru_cache(maxsize=1 << 16)
def _effects(instruction: Instruction) -> tuple[Address | None, int, int]:
    """Its memory operand, the alignment of that, and a mask of the registers that it changes."""
    memory = instruction.memory
    written, _ = written_and_read(instruction)
    written_back = memory.base if memory and memory.writeback else None
    return memory, min(access_bytes(instruction) or 1, 4), mask_of([*written, written_back])


def _made_up_object(number: int) -> int:
    return _UNUSED_MEMORY.start + number * _OBJECT_BYTES % len(_UNUSED_MEMORY)
