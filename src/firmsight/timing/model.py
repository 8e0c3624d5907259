"""The interface of every timing model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from firmsight.boards.board import Board
from firmsight.firmware.instruction import Block
from firmsight.trace.chunk import Trace


@dataclass(frozen=True)
class BlockSequence:
    """Blocks to be timed without running them, and the blocks that come before."""

    context: tuple[Block, ...]
    body: tuple[Block, ...]


class RunTimer(Protocol):
    """Times one run, chunk by chunk."""

    def price(self, trace: Trace) -> NDArray[np.float32]:
        """The cycles of each executed block. A misprediction counts for the block after the branch."""

    def cycles_by_origin(self) -> dict[int, float]:
        """All cycles so far, by instruction."""


class SequenceTimer(Protocol):
    def estimate(self, passages: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        """The steady-state cycles of each passage's body. Any one execution takes whole cycles, hence the rounding."""

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        """Why its figures for these blocks on this board may be worse than usual."""


@runtime_checkable
class IntervalTimer(Protocol):
    def intervals(self, passages: Sequence[BlockSequence]) -> list[tuple[float, ...]]:
        """For each passage: its estimate, and the two ends of an interval that holds 9 blocks in 10."""
