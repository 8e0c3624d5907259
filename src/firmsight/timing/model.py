"""The interface of every timing model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.firmware.instructions.instruction import Block
from firmsight.firmware.instructions.isa import Kind
from firmsight.trace.chunk import Trace

_MOST_NAMED_INSTRUCTIONS = 5


@dataclass(frozen=True)
class BlockSequence:
    """Blocks to be timed without running them, and the blocks that come before."""

    context: tuple[Block, ...]
    body: tuple[Block, ...]

    @property
    def path(self) -> tuple[Block, ...]:
        return (*self.context, *self.body)


class RunTimer(Protocol):
    """Times one run, chunk by chunk."""

    def price(self, trace: Trace) -> NDArray[np.float32]:
        """The cycles of each executed block. A misprediction counts for the block after the branch."""

    def cycles_by_origin(self) -> dict[int, float]:
        """All cycles so far, by instruction."""


class SequenceTimer(Protocol):
    """Times code that is not run."""

    def estimate(self, sequences: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        """The steady-state cycles of each sequence's body. Any one execution takes whole cycles, hence the rounding."""

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        """Why its figures for these blocks on this board may be worse than usual."""


@runtime_checkable
class IntervalTimer(Protocol):
    def intervals(self, sequences: Sequence[BlockSequence]) -> list[tuple[float, ...]]:
        """For each sequence: its estimate, and the two ends of an interval that holds 9 blocks in 10."""


def unknown_instruction_warnings(blocks: Iterable[Block]) -> list[str]:
    """Unlike a timer's own warnings, this one holds for every model."""
    unknown: set[str] = set()
    for block in blocks:
        unknown.update(each.text for each in block.instructions if each.kind is Kind.UNKNOWN)
    if not unknown:
        return []
    listed = "; ".join(sorted(unknown)[:_MOST_NAMED_INSTRUCTIONS])
    if len(unknown) > _MOST_NAMED_INSTRUCTIONS:
        listed += f" and {len(unknown) - _MOST_NAMED_INSTRUCTIONS} more"
    return [f"Unknown instruction, so its time is a guess: {listed}."]
