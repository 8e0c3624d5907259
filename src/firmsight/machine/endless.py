"""Notices loops that can be shown never to end, and firmware that has settled into its main loop."""

from dataclasses import dataclass

from unicorn import Uc, arm_const

from firmsight.firmware.instruction import Block
from firmsight.native import Records
from firmsight.trace.chunk import EventKind

_REGISTERS = [
    getattr(arm_const, f"UC_ARM_REG_{name}")
    for name in (*(f"R{n}" for n in range(16)), *(f"D{n}" for n in range(16)), "XPSR", "FPSCR")
]
_MOST_STATES = 1000
_MOST_SCRATCH = 256  # bytes below the top of the stack, for the calls of a loop that waits

QUIET_SECONDS = 5
_QUIET_WORK = 100_000_000  # in instructions
WORK_OF_AN_ACCESS, WORK_OF_AN_EXCEPTION = 200, 5000  # the host's, likewise


def spins(block: Block) -> bool:
    """Whether the block is `for (;;);`."""
    does_nothing = all(each.operation in ("b", "nop") and not each.condition for each in block.instructions)
    return does_nothing and block.last.target == block.address


class PollingWatch:
    """A loop whose registers and stack come round again, and which writes nothing else, waits for a change."""

    def __init__(self, engine: Uc) -> None:
        self._engine = engine
        self._states: set[tuple[object, ...]] = set()
        self._scratch = range(0)

    def forget(self) -> None:
        self._states.clear()

    def is_stuck(self, events: Records, may_use_stack: bool) -> bool:
        """Look at the machine again. `events` must be all that it has done since the last look or `forget`."""
        is_write = events["kind"] == EventKind.WRITE
        scratch: range | None = range(0)
        if is_write.any():
            scratch = self._near_stack(events["value"][is_write]) if may_use_stack else None
        if scratch != self._scratch or len(self._states) > _MOST_STATES:
            self.forget()
        if scratch is None:
            return False
        self._scratch = scratch
        written = bytes(self._engine.mem_read(scratch.start, len(scratch))) if scratch else b""
        state = (*self._engine.reg_read_batch(_REGISTERS), written)
        is_repeat = state in self._states
        self._states.add(state)
        return is_repeat

    def _near_stack(self, addresses: Records) -> range | None:
        span = range(int(addresses.min()) & ~3, (int(addresses.max()) & ~3) + 4)
        stack_pointer = self._engine.reg_read(arm_const.UC_ARM_REG_SP)
        return (
            span if stack_pointer - _MOST_SCRATCH <= span.start and span.stop <= stack_pointer + _MOST_SCRATCH else None
        )


@dataclass
class MainLoopDetector:
    """When the run last reached code that it had not run before."""

    blocks: int = 0
    seconds: float = 0
    work: int = 0

    def quiet_for(self, blocks: int, seconds: float, work: int) -> float:
        """1 is long enough to take the firmware to be in its main loop."""
        if blocks != self.blocks:
            self.blocks, self.seconds, self.work = blocks, seconds, work
        return max((seconds - self.seconds) / QUIET_SECONDS, (work - self.work) / _QUIET_WORK)
