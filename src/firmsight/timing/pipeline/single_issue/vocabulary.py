"""One instruction, as a single-issue pipeline sees it."""

from enum import IntEnum, IntFlag, auto

from firmsight.native import record
from firmsight.timing.pipeline.effects import REGISTER_COUNT

DATA_BUS = REGISTER_COUNT  # in a mask of registers: a buffered store still holds it, and a load needs it


class Gap(IntFlag):
    """A last cycle in which the next instruction may already start."""

    NONE = 0
    AFTER_LOAD = auto()
    AFTER_STORE = auto()


class Events(IntEnum):
    """What the trace tells about an instruction."""

    NONE = 0
    ADDRESSES = auto()
    DIVIDE = auto()
    LONG_MULTIPLY = auto()
    LONG_ACCUMULATE = auto()


class Branch(IntEnum):
    NONE = 0
    AT_DECODE = auto()  # it fetches its target a cycle early, before its condition is known
    AT_EXECUTE = auto()


OP = record(
    [
        ("address", "i8"),
        ("end", "i8"),
        ("target", "i8"),  # of a branch, where the instruction itself says; else 0
        ("writes", "u8"),
        ("address_reads", "u8"),
        ("late_for_address", "u8"),  # what the next instruction waits a cycle for, if it is among its address_reads
        ("reads", "u8"),
        ("late_for_use", "u8"),  # the same for its reads
        ("stored", "u8"),
        ("late_for_store", "u8"),  # and for what it stores
        ("decode_reads", "u8"),  # of a branch: just written, they put it off until it executes
        ("cycles", "i1"),  # for which it holds the execute stage
        ("refill_cycles", "i1"),  # that follow those, if it branches
        ("fpu_cycles", "i1"),  # for which it holds the FPU, while integer instructions go on
        ("cause", "i1"),  # of its cycles after the first
        ("late_cause", "i1"),  # of a wait for its result
        ("leaves_gap", "i1"),
        ("fills_gap", "i1"),
        ("events", "i1"),
        ("branch", "i1"),
        ("alignment", "i1"),  # the bits that are 0 in an aligned address
        ("folds", "?"),  # into the instruction before it, if that one hosts
        ("hosts", "?"),
        ("is_conditional", "?"),
        ("is_signed", "?"),
        ("is_checked", "?"),  # whether its rules were checked against silicon
    ]
)
