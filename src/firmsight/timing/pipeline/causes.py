"""The causes by which cycles are tallied."""

from enum import IntEnum, auto


class Cause(IntEnum):
    """Why a cycle passed. All but ISSUE are stalls."""

    ISSUE = 0
    DEPENDENCY = auto()
    LOAD_USE = auto()
    MULTIPLE_TRANSFER = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    FPU = auto()
    BRANCH = auto()
    INSTRUCTION_CACHE = auto()
    DATA_CACHE = auto()
    STORE_TO_LOAD = auto()
    STORE_BUFFER = auto()
    UNALIGNED = auto()
    SYSTEM = auto()
    MEMORY_ACCESS = auto()
    TAKEN_BRANCH = auto()
    FETCH = auto()
    WAIT_STATES = auto()
