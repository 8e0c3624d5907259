"""A fault of the core, and what has become of those that a run has taken."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum

HARD_FAULT, MEM_MANAGE, BUS_FAULT, USAGE_FAULT = 3, 4, 5, 6

_MMARVALID = 1 << 7
_BFARVALID = 1 << 15


class Cause(Enum):
    """By Arm's name, with its exception and the bits of CFSR that it sets."""

    IACCVIOL = MEM_MANAGE, 1 << 0
    DACCVIOL = MEM_MANAGE, 1 << 1 | _MMARVALID
    MUNSTKERR = MEM_MANAGE, 1 << 3
    MSTKERR = MEM_MANAGE, 1 << 4
    MLSPERR = MEM_MANAGE, 1 << 5
    IBUSERR = BUS_FAULT, 1 << 8
    PRECISERR = BUS_FAULT, 1 << 9 | _BFARVALID
    UNSTKERR = BUS_FAULT, 1 << 11
    STKERR = BUS_FAULT, 1 << 12
    UNDEFINSTR = USAGE_FAULT, 1 << 16
    INVSTATE = USAGE_FAULT, 1 << 17
    INVPC = USAGE_FAULT, 1 << 18
    NOCP = USAGE_FAULT, 1 << 19
    STKOF = USAGE_FAULT, 1 << 20
    UNALIGNED = USAGE_FAULT, 1 << 24
    DIVBYZERO = USAGE_FAULT, 1 << 25
    MASKED_SVC = HARD_FAULT, 0

    def __init__(self, exception: int, status: int) -> None:
        self.exception = exception
        self.status = status


@dataclass(frozen=True)
class Fault:
    cause: Cause
    pc: int  # the instruction to blame
    problem: str  # "{}" stands for the place of `pc`
    address: int = 0  # for MMFAR or BFAR


@dataclass(frozen=True)
class TakenFault:
    fault: Fault
    origin: int  # of the instruction to blame
    handler: int  # its origin


class FaultHistory:
    def __init__(self) -> None:
        self.served: Counter[tuple[int, Cause]] = Counter()  # by origin; their handlers returned
        self.examples: dict[tuple[int, Cause], TakenFault] = {}
        self.reset_after: list[TakenFault] = []  # their handlers reset the chip
        self._open: dict[int, TakenFault] = {}  # by exception, the earliest first

    @property
    def unresolved(self) -> TakenFault | None:
        """The first whose handler has not returned. Any later one only followed from it."""
        return next(iter(self._open.values()), None)

    @property
    def may_be_resolved(self) -> bool:
        """Whether that fault's handler is one that has returned before."""
        taken = self.unresolved
        return taken is not None and any(each.handler == taken.handler for each in self.examples.values())

    def take(self, number: int, taken: TakenFault) -> None:
        self._open.setdefault(number, taken)

    def resolve(self, number: int) -> TakenFault | None:
        """The handler of this exception has returned."""
        taken = self._open.pop(number, None)
        if taken:
            key = taken.origin, taken.fault.cause
            self.served[key] += 1
            self.examples.setdefault(key, taken)
        return taken

    def reset(self) -> None:
        if taken := self.unresolved:
            self.reset_after.append(taken)
        self._open.clear()
