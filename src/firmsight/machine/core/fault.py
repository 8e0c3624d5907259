"""A fault of the core, and what has become of those that a run has taken. In each sentence, "{}" stands for a place."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from firmsight.firmware.symbols import SymbolTable
from firmsight.machine.architecture import BUS_FAULT, HARD_FAULT, MEM_MANAGE, USAGE_FAULT
from firmsight.machine.outcome import Halt, Reached, Stop
from firmsight.option_names import offers, option_in_outcome

_MMARVALID = 1 << 7
_BFARVALID = 1 << 15
_MOST_NOTICES = 5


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
        self.reset_after: list[TakenFault] = []  # their handlers reset the chip
        self._resolved: Counter[tuple[int, Cause]] = Counter()  # by origin; their handlers returned
        self._examples: dict[tuple[int, Cause], TakenFault] = {}  # the first of each of those
        self._open: dict[int, TakenFault] = {}  # by exception, the earliest first

    @property
    def unresolved(self) -> TakenFault | None:
        """The first whose handler has not returned. Any later one only followed from it."""
        return next(iter(self._open.values()), None)

    @property
    def may_be_resolved(self) -> bool:
        """Whether that fault's handler is one that has returned before."""
        taken = self.unresolved
        return taken is not None and any(each.handler == taken.handler for each in self._examples.values())

    def take(self, number: int, taken: TakenFault) -> None:
        self._open.setdefault(number, taken)

    def resolve(self, number: int) -> TakenFault | None:
        """The handler of this exception has returned."""
        taken = self._open.pop(number, None)
        if taken:
            key = (taken.origin, taken.fault.cause)
            self._resolved[key] += 1
            self._examples.setdefault(key, taken)
        return taken

    def reset(self) -> None:
        if taken := self.unresolved:
            self.reset_after.append(taken)
        self._open.clear()

    def to_blame_for(self, halt: Halt) -> TakenFault | None:
        """However a run ends in the handler of a fault, that fault is what went wrong."""
        is_at_breakpoint = halt.stop is Stop.UNTIL and halt.reached is Reached.PLACE
        if is_at_breakpoint or (_was_cut_short(halt) and self.may_be_resolved):
            return None
        return self.unresolved

    def notices(self, symbols: SymbolTable) -> Iterator[tuple[int, str]]:
        """Of those that the run went on after, each with the origin of its place."""
        sequels = [(each, "then reset the chip") for each in self.reset_after]
        for key, count in self._resolved.most_common():
            taken = self._examples[key]
            if taken.fault.cause is not Cause.MASKED_SVC:  # a kernel may make its calls that way, as NuttX does
                sequels.append((taken, f"dealt with it{how_often(count)}"))
        for taken, sequel in sequels[:_MOST_NOTICES]:
            yield taken.origin, f"{taken.fault.problem} {symbols.label_at(taken.handler)} {sequel}."
        others = [taken for taken, _ in sequels[_MOST_NOTICES:]]
        if others:
            yield others[0].origin, f"The run went on after {len(others):,} more such faults, one of them in {{}}."


def fatal_problem(taken: TakenFault, halt: Halt, symbols: SymbolTable) -> str:
    handler = symbols.function_at(taken.handler)
    if handler is None:
        return taken.fault.problem
    if _was_cut_short(halt):
        ending = "had not returned when the run was stopped."
        if offers("--for"):
            ending += f" To wait longer, give more time with {option_in_outcome('--for')}."
    else:
        ending = "never returned."
    return f"{taken.fault.problem} Its handler, {handler.label}, {ending}"


def how_often(count: int) -> str:
    """To follow a verb. Once goes without saying."""
    return f" {count:,} times" if count > 1 else ""


def _was_cut_short(halt: Halt) -> bool:
    return halt.stop in (Stop.UNTIL, Stop.LIMIT) and not halt.is_endless
