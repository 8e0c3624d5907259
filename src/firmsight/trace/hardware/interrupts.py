"""Finds the interrupts in a trace, which need not mark them: an interrupt is a jump that the code does not explain."""

from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

from firmsight.firmware.instructions.isa import Flow
from firmsight.native import Record, Records, compiled, helper, record
from firmsight.trace.hardware.sites import ANYWHERE, NO_BLOCK


class StepKind(IntEnum):
    """How an executed instruction relates to the one before it. Those before IN_INTERRUPT are the program's own."""

    FOLLOWS = 0
    RESUMES = auto()  # after an interrupt, whose return its time includes
    AFTER_GAP = auto()
    IN_INTERRUPT = auto()
    NO_CODE = auto()


_NO_SITE = -1
_STATE = record(
    [
        ("previous", "i8"),  # these two are sites
        ("interrupted", "i8"),
        ("depth", "i8"),  # of calls and nested interrupts; 0 outside an interrupt
    ]
)


class InterruptFinder:
    """Follows one trace."""

    def __init__(self) -> None:
        self._state = np.zeros(1, _STATE)
        self._state["previous"] = _NO_SITE
        self._state["interrupted"] = _NO_SITE

    def classify(self, sites: Records, steps: NDArray[np.int64]) -> NDArray[np.int8]:
        """The StepKind of each of the next steps, which are indices into `sites`."""
        kinds = np.empty(len(steps), np.int8)
        _classify(self._state, sites, steps, kinds)
        return kinds


@compiled
def _classify(states: Records, sites: Records, steps: Records, kinds: Records) -> None:
    state = states[0]
    for place in range(len(steps)):
        site = sites[steps[place]]
        if site.block == NO_BLOCK:
            kinds[place] = StepKind.NO_CODE.value
            state.previous = _NO_SITE
        else:
            kinds[place] = _follow(state, sites, site).value
            state.previous = steps[place]


@helper
def _follow(state: Record, sites: Records, site: Record) -> StepKind:
    if state.previous == _NO_SITE:
        return StepKind.IN_INTERRUPT if state.depth else StepKind.AFTER_GAP
    previous = sites[state.previous]
    if state.depth:
        return _follow_in_interrupt(state, sites[state.interrupted], previous, site)
    if _leads_to(previous, site):
        return StepKind.FOLLOWS
    if not site.starts_function:
        return StepKind.AFTER_GAP
    state.interrupted = state.previous
    state.depth = 1
    return StepKind.IN_INTERRUPT


@helper
def _follow_in_interrupt(state: Record, interrupted: Record, previous: Record, site: Record) -> StepKind:
    has_branched = site.address != previous.end or not previous.is_conditional
    has_called = has_branched and previous.flow == Flow.CALL
    has_returned = has_branched and previous.flow == Flow.RETURN
    if has_called:
        state.depth += 1
    if has_returned:
        state.depth -= 1
    if has_returned and interrupted.flow == Flow.NEXT and site.address == interrupted.end:
        state.depth = 0  # it is back, whatever the count says
        return StepKind.RESUMES
    if state.depth == 0 and (_leads_to(interrupted, site) or not site.starts_function):
        return StepKind.RESUMES
    if site.starts_function and not _leads_to(previous, site):
        state.depth += 1  # nested, or tail-chained
    return StepKind.IN_INTERRUPT


@helper
def _leads_to(previous: Record, site: Record) -> bool:
    may_fall_through = previous.flow == Flow.NEXT or previous.is_conditional
    if may_fall_through and site.address == previous.end:
        return True
    if previous.flow == Flow.NEXT or previous.target != ANYWHERE:
        return bool(site.address == previous.target)
    if site.starts_handler:
        return False
    return not (previous.flow == Flow.RETURN and site.starts_function)
