"""Tells the time in the middle of a block, for firmware that reads a counter."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from firmsight.machine.recording.recorder import Recorder
from firmsight.machine.unicorn.emulator import Emulator, Reg

_LONGEST_ITERATION = 256  # in cycles
_ITERATIONS_TO_TRUST = 1024
_ITERATIONS_BETWEEN_CHECKS = 64
_ITERATIONS_TO_TRUST_AGAIN = 4


@dataclass
class _DelayLoop:
    """The loop around one instruction that reads the time."""

    instructions_left: int = 0  # at the latest read
    time: int = 0
    instructions: int = 0  # in an iteration
    cycles: int = 0
    equal_iterations: int = 0

    def is_trusted_for(self, instructions: int) -> bool:
        return instructions == self.instructions and self.equal_iterations >= _ITERATIONS_TO_TRUST

    def note_iteration(self, instructions: int, cycles: int) -> None:
        """One that was timed in full."""
        if instructions == self.instructions and cycles == self.cycles:
            if cycles <= _LONGEST_ITERATION:
                self.equal_iterations += 1
        elif instructions == self.instructions or self.equal_iterations < _ITERATIONS_TO_TRUST:
            self.instructions = instructions
            self.cycles = cycles
            self.equal_iterations = 0
        else:  # an interrupt came in between, or this is another loop now
            half = self.equal_iterations // 2
            due_for_a_check = half - half % _ITERATIONS_BETWEEN_CHECKS
            self.equal_iterations = max(due_for_a_check, _ITERATIONS_TO_TRUST - _ITERATIONS_TO_TRUST_AGAIN)


class CycleCounterReader:
    def __init__(self, emulator: Emulator, recorder: Recorder) -> None:
        self.reads = 0
        self.on_counter_read: Callable[[int], None] | None = None
        self._emulator = emulator
        self._recorder = recorder
        self._loops: defaultdict[int, _DelayLoop] = defaultdict(_DelayLoop)  # by the address of the read
        self._latest = 0

    def now(self) -> int:
        pc = self._emulator.get(Reg.PC)
        return self._tell(self._recorder.cycles_at(pc))

    def read(self, is_counter: bool) -> int:
        """As `now`, but quicker in a delay loop: after a thousand equal iterations, most are taken to be equal too."""
        if self.on_counter_read:
            now = self.now()
            if is_counter:
                self.on_counter_read(now - self._recorder.cycles_off_clock)
            return now
        loop = self._loops[self._emulator.get(Reg.PC)]
        instructions_left = self._recorder.instructions_left
        instructions = loop.instructions_left - instructions_left
        is_due_for_a_check = loop.equal_iterations % _ITERATIONS_BETWEEN_CHECKS == 0
        if loop.is_trusted_for(instructions) and not is_due_for_a_check:
            now = self._tell(loop.time + loop.cycles)
            loop.equal_iterations += 1
        else:
            now = self.now()
            loop.note_iteration(instructions, cycles=now - loop.time)
        loop.instructions_left = instructions_left
        loop.time = now
        return now

    def _tell(self, time: int) -> int:
        """Time never runs backwards."""
        self.reads += 1
        self._latest = max(self._latest, time)
        return self._latest
