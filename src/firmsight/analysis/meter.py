"""Joins the machine to the timing models."""

from collections.abc import Callable

from firmsight.analysis.call_stack import CallStack
from firmsight.boards.board import Board
from firmsight.firmware.elf import Firmware
from firmsight.firmware.instruction import Block
from firmsight.timing.model import RunTimer
from firmsight.timing.pipeline.pipeline import Pipeline
from firmsight.trace.chunk import Trace


class Meter:
    """The machine's Clock. While it is `counting`, it also charges each chunk to functions and tells `listener`."""

    def __init__(
        self,
        firmware: Firmware,
        board: Board,
        learned: RunTimer | None,
        progress: Callable[[int], None] | None,
        listener: Callable[[Trace], None] | None = None,
    ) -> None:
        self.counting = False
        self.pipeline = Pipeline(board)
        self.timer: RunTimer = learned or self.pipeline
        self.calls = CallStack(firmware.symbols)
        self.blocks: list[Block] = []  # all that have run
        self._progress = progress
        self._listener = listener

    def advance(self, trace: Trace) -> None:
        self.blocks = trace.table
        cycles = self.pipeline.price(trace)
        if self.counting:
            self.calls.add(trace, cycles if self.timer is self.pipeline else self.timer.price(trace))
            if self._listener:
                self._listener(trace)
        if self._progress:
            self._progress(self.calls.instructions)

    def now(self, unfinished: Trace) -> int:
        return self.pipeline.now(unfinished)
