"""What each function, handler and task cost. The fields are those of the JSON report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FunctionCost:
    name: str
    calls: int
    cycles: int  # with its callees, but not with what interrupted it; under recursion each cycle counts once
    self_cycles: int
    min_cycles: int | None = None  # of one call with its callees; None if no call was seen from start to end
    mean_cycles: float | None = None
    max_cycles: int | None = None


@dataclass(frozen=True)
class HandlerCost:
    exception: str
    name: str
    calls: int  # that ended
    cycles: int  # with entry and return, but not with what interrupted it
    min_cycles: int
    mean_cycles: float
    max_cycles: int


@dataclass(frozen=True)
class UnfinishedHandler:
    """A call that was still under way when the run ended."""

    exception: str
    name: str
    cycles: int  # so far


@dataclass(frozen=True)
class TaskCost:
    name: str
    cycles: int
    peak_stack_bytes: int | None  # None if it runs on the main stack
