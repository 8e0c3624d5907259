"""Joins the machine to the timing models."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from firmsight.analysis.call_stack import CallStack
from firmsight.boards.board import Board
from firmsight.firmware.elf import Firmware
from firmsight.firmware.instruction import Block
from firmsight.timing.pipeline.choice import pipeline_for
from firmsight.trace.chunk import Trace

if TYPE_CHECKING:
    from firmsight.timing.learned.network import Network


class Meter:
    """The machine's Clock. While it is `counting`, it also charges each chunk to functions and tells `listener`."""

    def __init__(
        self,
        firmware: Firmware,
        board: Board,
        network: "Network | None",
        progress: Callable[[int], None] | None,
        listener: Callable[[Trace], None] | None = None,
    ) -> None:
        self.counting = False
        self.pipeline = pipeline_for(board)
        self.calls = CallStack(firmware.symbols)
        self.blocks: list[Block] = []  # all that have run
        self._learned = network.run_timer(firmware) if network else None
        self._counts_pipeline = network is None or network.card.is_correction
        self._progress = progress
        self._listener = listener

    def advance(self, trace: Trace) -> None:
        self.blocks = trace.table
        cycles = self.pipeline.price(trace)
        if self.counting:
            if self._learned:
                cycles = self._learned.price(trace) + cycles * self._counts_pipeline
            self.calls.add(trace, cycles)
            if self._listener:
                self._listener(trace)
        if self._progress:
            self._progress(self.calls.instructions)

    def now(self, unfinished: Trace) -> int:
        return self.pipeline.now(unfinished)

    def counted_by(self, now: int) -> float:
        """The cycles counted by the time that `now` has just given. A learned model knows whole blocks only."""
        return self.calls.cycles + (now - self.pipeline.cycles) * self._counts_pipeline

    def cycles_by_address(self) -> dict[int, float]:
        totals: Counter[int] = Counter()
        totals.update(self.pipeline.cycles_by_address() if self._counts_pipeline else {})
        totals.update(self._learned.cycles_by_address() if self._learned else {})
        return {address: cycles for address, cycles in totals.items() if cycles}
