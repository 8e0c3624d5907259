"""Finds a value for a peripheral's register that gets the firmware past waiting for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from firmsight.machine.locator import Locator
from firmsight.machine.peripherals.lookahead import Lookahead, Trial

_READS_OF_A_WAIT = 24  # a loop that ends by itself sooner is not waiting
_BLOCKS_AHEAD, _BLOCKS_AFTER = 400, 60
_WIDEST_FIELD, _MOST_STEPS = 3, 8
_COUNTER_BITS = range(24, 31)


class Reason(Enum):
    WAIT = auto()  # a loop waits for the value
    CHECK = auto()  # without it, the code goes straight to an error handler
    COUNTER = auto()  # a loop waits for it to grow, and `value` is a step that is enough


@dataclass(frozen=True)
class Answer:
    reason: Reason
    value: int
    comes_back: bool = False  # at once, to the same read


@dataclass(frozen=True)
class Read:
    """One that the machine is in the middle of."""

    ahead: Lookahead
    value: int
    bits: int  # that the instruction reads
    earlier: Sequence[int]  # values that it was given before

    def flips(self, value: int) -> list[int]:
        return [value ^ 1 << bit for bit in range(32) if self.bits >> bit & 1]


def way_past(read: Read, locator: Locator, is_patient: bool) -> Answer | None:
    """Firmware that `is_patient` has read the same many times, and done nothing else to any peripheral."""
    ahead, flips = read.ahead, read.flips(read.value)
    stuck = ahead.run(read.value, _READS_OF_A_WAIT, _BLOCKS_AHEAD)
    if stuck.is_doomed:
        spared = (each for each in flips if each > read.value and not ahead.run(each, 2, _BLOCKS_AHEAD).is_doomed)
        return next((Answer(Reason.CHECK if stuck.reads == 1 else Reason.WAIT, each) for each in spared), None)
    if stuck.reads >= _READS_OF_A_WAIT or (stuck.ran_out and stuck.reads >= 3):
        loop = _Loop(read, set(stuck.path), len(stuck.path) // stuck.reads + 1)
        if stuck.writes:  # one that was let through before is now at work, as in sending a string
            return None if read.earlier else loop.end_for_good()
        return loop.end_by_one_bit() or loop.end_by_a_value()
    if is_patient and stuck.ran_out and not stuck.writes:
        escapes = (each for each in flips if _parts_for_good(locator, stuck, ahead.run(each, 2, _BLOCKS_AHEAD)))
        return next((Answer(Reason.WAIT, each) for each in escapes), None)
    return None


@dataclass
class _Loop:
    read: Read
    blocks: set[int]
    lap: int  # in blocks

    def end_by_one_bit(self) -> Answer | None:
        value = self.read.value
        found = dict(self._ways_out(self.read.earlier)) or dict(self._ways_out(self.read.flips(value)))
        if value ^ 1 not in found and all(value ^ 1 << bit in found or value >> bit & 1 for bit in _COUNTER_BITS):
            return Answer(Reason.COUNTER, min(each - value for each in [*found, 1 << 32] if each > value))
        # An error flag ends the wait too, but less code follows it.
        best = max(found, key=lambda each: len(set(found[each].path)), default=None)
        return None if best is None else Answer(Reason.WAIT, best, found[best].reads > 1)

    def end_by_a_value(self) -> Answer | None:
        ahead, value = self.read.ahead, self.read.value
        seen = sorted(ahead.run(value, 3, 3 * self.lap, notes_values=True).seen)
        found = self._ways_out(_likely_values(value, seen, ahead.constants_in(self.blocks)))
        return next((Answer(Reason.WAIT, each, trial.reads > 1) for each, trial in found), None)

    def end_for_good(self) -> Answer | None:
        """For a loop that also writes to peripherals. It may be a main loop, or test one flag after another."""
        values = [self.read.value]
        for _ in range(_MOST_STEPS):
            found = list(self._ways_out(self.read.flips(values.pop()))) if values else []
            if ends := [each for each, trial in found if trial.reads == 1]:
                return Answer(Reason.WAIT, ends[0])
            values += [each for each, _ in found]
            self.blocks.update(*(trial.path for _, trial in found))
        return None

    def _ways_out(self, candidates: Iterable[int]) -> Iterator[tuple[int, Trial]]:
        read = self.read
        for candidate in dict.fromkeys(read.value & ~read.bits | each & read.bits for each in candidates):
            trial = read.ahead.run(candidate, 2, self.lap + _BLOCKS_AFTER)
            if not self.blocks.issuperset(trial.path) and not trial.is_doomed:
                yield candidate, trial


def _likely_values(value: int, seen: list[int], constants: list[int]) -> Iterator[int]:
    """Fields of a few bits, and whatever the loop may compare the register with."""
    for width in range(2, _WIDEST_FIELD + 1):
        for shift in range(32 - width + 1):
            yield from (value ^ change << shift for change in range(1 << width - 1 | 1, 1 << width, 2))
    for known in (*constants, *seen):
        yield from (value | known, value & ~known, known)
    yield from (known << shift for known in constants for shift in (8, 16, 24))
    yield from (0, 0xFFFF_FFFF)


def _parts_for_good(locator: Locator, stuck: Trial, trial: Trial) -> bool:
    """For a loop that sleeps between its reads. The two arms of an `if` would meet again in their function."""
    fork = next((at for at, pair in enumerate(zip(stuck.path, trial.path, strict=False)) if pair[0] != pair[1]), 0)
    holder = locator.function_at(stuck.path[fork - 1] - 2)
    rest = {end for end in stuck.path[fork:] if holder and holder.address < end <= holder.end}
    return bool(fork and rest) and not trial.is_doomed and trial.reads == 1 and rest.isdisjoint(trial.path[fork:])
