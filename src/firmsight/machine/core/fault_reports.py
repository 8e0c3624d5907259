"""Puts into words what became of a run's faults and resets. In each sentence, "{}" stands for a place."""

from collections.abc import Iterator, Sequence

from firmsight.firmware.symbols import Symbols
from firmsight.machine.core.fault import Cause, FaultHistory, TakenFault
from firmsight.machine.outcome import Halt, Reached, Stop
from firmsight.option_names import offers, option_in_outcome

_MOST_NOTICES = 5


def fatal_fault(history: FaultHistory, halt: Halt) -> TakenFault | None:
    """However a run ends in the handler of a fault, that fault is what went wrong."""
    was_asked_for = halt.stop is Stop.UNTIL and halt.reached is Reached.PLACE
    if was_asked_for or (_was_cut_short(halt) and history.may_be_resolved):
        return None
    return history.unresolved


def fatal_problem(taken: TakenFault, halt: Halt, symbols: Symbols) -> str:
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


def notices(history: FaultHistory, resets: Sequence[int], symbols: Symbols) -> Iterator[tuple[int, str]]:
    """Of those that the run went on after, each with the origin of its place."""
    sequels = [(each, "then reset the chip") for each in history.reset_after]
    for key, count in history.served.most_common():
        taken = history.examples[key]
        if taken.fault.cause is not Cause.MASKED_SVC:  # a kernel may make its calls that way, as NuttX does
            sequels.append((taken, f"dealt with it{_times(count)}"))
    for taken, sequel in sequels[:_MOST_NOTICES]:
        yield taken.origin, f"{taken.fault.problem} {symbols.label_at(taken.handler)} {sequel}."
    if others := sequels[_MOST_NOTICES:]:
        yield others[0][0].origin, f"The run went on after {len(others):,} more such faults, one of them in {{}}."
    if resets:
        reset = f"The firmware reset the chip{_times(len(resets))}, last in {{}}."
        yield resets[-1], f"{reset} The figures include the start-up after a reset."


def _was_cut_short(halt: Halt) -> bool:
    return halt.stop in (Stop.UNTIL, Stop.LIMIT) and not halt.is_endless


def _times(count: int) -> str:
    return f" {count:,} times" if count > 1 else ""
