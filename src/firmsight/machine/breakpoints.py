"""Where a run is to stop.

A plain address becomes an exit of the emulator, which can stop within a block. An exit can neither count calls nor tell
which code is at its address, so the block at each breakpoint is watched too: that serves where there is no exit.
"""

from collections.abc import Sequence

from firmsight.firmware.instructions.instruction import Block
from firmsight.firmware.instructions.isa import Flow
from firmsight.firmware.symbols import SymbolTable
from firmsight.machine.outcome import Breakpoint
from firmsight.machine.recording.blocks import origins_of
from firmsight.machine.recording.recorder import Recorder
from firmsight.machine.unicorn.emulator import Emulator


class Breakpoints:
    def __init__(self, emulator: Emulator, symbols: SymbolTable, recorder: Recorder) -> None:
        self.exits: list[int] = []  # the addresses at which the emulator stops by itself
        self._emulator = emulator
        self._symbols = symbols
        self._recorder = recorder
        self._hits_wanted: dict[int, int] = {}  # by origin, since code may also run at another address
        self._hits_left: dict[int, int] = {}

    @property
    def origins(self) -> set[int]:
        """Of the blocks that `count_hit` must be told of."""
        return set(self._hits_wanted)

    def replace(self, breakpoints: Sequence[Breakpoint]) -> None:
        exits = [each.address for each in breakpoints if each.call is None and not self._may_be_replaced(each)]
        self._emulator.set_exits(exits)
        for address in (*self.exits, *exits):
            self._emulator.retranslate(address, address + 2)
        self.exits = exits
        self._hits_wanted = {each.origin: each.call or 1 for each in breakpoints}

    def reset_counts(self) -> None:
        self._hits_left = self._hits_wanted.copy()

    def count_hit(self, block: Block) -> bool:
        """It is about to run. Return whether to stop first."""
        for origin in origins_of(block):
            if origin in self._hits_left and not self._loops_back_to(block):
                self._hits_left[origin] -= 1
                if self._hits_left[origin] == 0:
                    return True
        return False

    def _may_be_replaced(self, breakpoint: Breakpoint) -> bool:
        """Then its address does not say that it is reached. But only the start of a function surely starts a block."""
        function = self._symbols.function_at(breakpoint.origin)
        is_entry = function is not None and function.is_function and function.origin == breakpoint.origin
        return is_entry and self._recorder.locator.may_change(breakpoint.origin)

    def _loops_back_to(self, entry: Block) -> bool:
        """A function's jump to its own start is no call."""
        block = self._recorder.running_block
        function = self._symbols.function_at(entry.origin)
        if not (block and function and function.origin == entry.origin and block.last.flow is Flow.JUMP):
            return False
        return self._symbols.function_at(block.origin) == function
