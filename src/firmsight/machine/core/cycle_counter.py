"""Tells the time in the middle of a block, for firmware that reads a counter."""

from collections.abc import Callable
from dataclasses import dataclass

from unicorn import Uc

from firmsight.machine.recorder import Recorder
from firmsight.machine.unicorn.engine import Registers

_LONGEST_LAP = 256  # in cycles
_LAPS_TO_TRUST = 1024
_LAPS_BETWEEN_CHECKS = 64


@dataclass
class _Laps:
    """Of the loop around one instruction that reads the time."""

    instructions_left: int = 0  # at the latest read
    time: int = 0
    instructions: int = 0  # in a lap
    cycles: int = 0
    alike: int = 0


class CycleCounterReader:
    def __init__(self, engine: Uc, recorder: Recorder) -> None:
        self.reads = 0
        self.on_counter_read: Callable[[int], None] | None = None
        self._recorder, self._pc = recorder, Registers(engine, "PC")
        self._laps: dict[int, _Laps] = {}
        self._latest = 0

    def now(self) -> int:
        self.reads += 1
        self._latest = max(self._latest, self._recorder.cycles_at(self._pc.read()[0]))
        return self._latest

    def read(self, is_counter: bool) -> int:
        """As `now`, but quicker in a delay loop: after a thousand equal laps, most are taken to be equal too."""
        if self.on_counter_read:
            now = self.now()
            if is_counter:
                self.on_counter_read(now - self._recorder.cycles_beside)
            return now
        pc, left = self._pc.read()[0], self._recorder.instructions_left
        laps = self._laps.get(pc) or self._laps.setdefault(pc, _Laps())
        instructions = laps.instructions_left - left
        is_usual = instructions == laps.instructions and laps.alike >= _LAPS_TO_TRUST
        if is_usual and laps.alike % _LAPS_BETWEEN_CHECKS:
            self.reads += 1
            now = self._latest = max(self._latest, laps.time + laps.cycles)
            laps.alike += 1
        else:
            now = self.now()
            if (instructions, now - laps.time) == (laps.instructions, laps.cycles):
                laps.alike += laps.cycles <= _LONGEST_LAP
            elif is_usual or laps.alike < _LAPS_TO_TRUST:
                laps.instructions, laps.cycles, laps.alike = instructions, now - laps.time, 0
            else:  # an interrupt came in between, or this is another loop now
                laps.alike = max(laps.alike // 2 // _LAPS_BETWEEN_CHECKS * _LAPS_BETWEEN_CHECKS, _LAPS_TO_TRUST - 4)
        laps.instructions_left, laps.time = left, now
        return now
