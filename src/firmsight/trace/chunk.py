"""The Trace and Clock types."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instruction import Block
from firmsight.native import Records, record


class EventKind(IntEnum):
    """What an event's `value` holds. The machine does not record the last two yet."""

    READ = 0  # an address
    WRITE = auto()  # an address
    OPERAND = auto()  # a source register of an instruction whose time depends on it, in order
    SILENT_WRITE = auto()  # an address that already held what was written; only if writes are watched
    EXCEPTION_ENTRY = auto()  # the exception's number
    EXCEPTION_EXIT = auto()


_WATCHED_FIELDS = [("size", "u1"), ("on_stack", "?")]  # the size is 0 for a device; only a write has the second
EVENT = record([("pc", "u4"), ("value", "u4"), ("kind", "u2"), *_WATCHED_FIELDS])


@dataclass(frozen=True)
class Trace:
    """A chunk of a run. Its arrays are reused for the next chunk, so copy what you keep."""

    table: list[Block]  # shared by all chunks of a run; it only grows
    blocks: NDArray[np.int32]  # what ran, as indices into `table`
    first_events: NDArray[np.int32]  # for each of `blocks`, where its events start
    events: Records  # of type EVENT, in order; an instruction that fails its condition has none


class Clock(Protocol):
    """Tells the machine how much time its work took."""

    def advance(self, trace: Trace) -> None:
        """Take the next chunk of the run."""

    def now(self, unfinished: Trace) -> int:
        """Cycles so far, counting the start of a block that `advance` will be given again, whole."""
