"""Finds the interrupts in a trace, which need not mark them: an interrupt is a jump that the code does not explain."""

from enum import IntEnum, auto

from firmsight.firmware.isa import Flow
from firmsight.native import Record, Records, compiled, helper, record
from firmsight.trace.hardware.sites import ANYWHERE, NO_BLOCK

_NEXT, _CALL, _RETURN = Flow.NEXT.value, Flow.CALL.value, Flow.RETURN.value
NO_SITE = -1


class Verdict(IntEnum):
    FOLLOWS = 0
    RESUMES = auto()  # after an interrupt, whose return its time includes
    AFTER_GAP = auto()
    IN_INTERRUPT = auto()
    NO_CODE = auto()


FOLLOWER = record([("previous", "i8"), ("interrupted", "i8"), ("depth", "i8")])  # of calls and nested interrupts


@compiled
def judge(followers: Records, sites: Records, steps: Records, verdicts: Records) -> None:
    """`steps` are indices into `sites`."""
    follower = followers[0]
    for place in range(len(steps)):
        verdicts[place] = _verdict(follower, sites, sites[steps[place]]).value
        follower.previous = steps[place] if sites[steps[place]].block != NO_BLOCK else NO_SITE


@helper
def _verdict(follower: Record, sites: Records, site: Record) -> Verdict:
    if site.block == NO_BLOCK:
        return Verdict.NO_CODE
    if follower.previous == NO_SITE:
        return Verdict.IN_INTERRUPT if follower.depth else Verdict.AFTER_GAP
    previous = sites[follower.previous]
    if follower.depth:
        return _verdict_in_interrupt(follower, sites[follower.interrupted], previous, site)
    if _leads_to(previous, site):
        return Verdict.FOLLOWS
    if not site.starts_function:
        return Verdict.AFTER_GAP
    follower.interrupted, follower.depth = follower.previous, 1
    return Verdict.IN_INTERRUPT


@helper
def _verdict_in_interrupt(follower: Record, interrupted: Record, previous: Record, site: Record) -> Verdict:
    has_branched = site.address != previous.end or not previous.is_conditional
    has_returned = previous.flow == _RETURN and has_branched
    follower.depth += int(previous.flow == _CALL and has_branched) - int(has_returned)
    is_back = has_returned and interrupted.flow == _NEXT and site.address == interrupted.end
    if is_back or (follower.depth == 0 and (_leads_to(interrupted, site) or not site.starts_function)):
        follower.depth = 0
        return Verdict.RESUMES
    follower.depth += int(site.starts_function and not _leads_to(previous, site))  # nested, or tail-chained
    return Verdict.IN_INTERRUPT


@helper
def _leads_to(previous: Record, site: Record) -> bool:
    if site.address == previous.end and (previous.flow == _NEXT or previous.is_conditional):
        return True
    if previous.flow == _NEXT or previous.target != ANYWHERE:
        return bool(site.address == previous.target)
    return not (site.starts_handler or (previous.flow == _RETURN and site.starts_function))
