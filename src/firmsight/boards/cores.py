"""The cores that firmsight knows, apart from their timing."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

NO_FPU = "none"


class Architecture(IntEnum):
    """Each runs the code of those before it."""

    V6_M = auto()
    V7_M = auto()
    V7E_M = auto()
    V8_M = auto()


class Issue(Enum):
    """How many instructions may issue in a cycle. Each has a pipeline model of its own."""

    SINGLE = auto()
    DUAL = auto()


@dataclass(frozen=True)
class ExceptionCycles:
    """With memory that never waits. docs/models/pipeline.md gives their sources."""

    entry: int = 12
    exit: int = 10  # after the instruction that returns
    tail_chain: int = 6  # in place of an exit and an entry
    floats: int = 17  # to save or to restore S0 to S15 and FPSCR


@dataclass(frozen=True)
class Core:
    name: str  # as -mcpu spells it
    architecture: Architecture
    fpus: tuple[str, ...]  # that a chip may give it, as -mfpu spells them
    cpuid: int
    exceptions: ExceptionCycles = ExceptionCycles()
    ccr: int = 0x200  # after reset
    writable_ccr: int = 0x31B
    pipeline: Issue = Issue.SINGLE
    has_own_caches: bool = False  # the others read the flash through whatever the chip puts before it
    has_branch_predictor: bool = False
    multiplies_by_halves: bool = False  # its long multiplies skip the halves that are zero
    learned_from: str = "cortex-m4"  # the core most like it among those that the shipped networks were trained on


CORES = {
    core.name: core
    for core in (
        Core(
            "cortex-m0",
            Architecture.V6_M,
            (NO_FPU,),
            0x410C_C200,
            ExceptionCycles(16, 12, 8),
            ccr=0x208,
            writable_ccr=0,
        ),
        Core(
            "cortex-m0plus",
            Architecture.V6_M,
            (NO_FPU,),
            0x410C_C601,
            ExceptionCycles(15, 11, 7),
            ccr=0x208,
            writable_ccr=0,
        ),
        Core("cortex-m3", Architecture.V7_M, (NO_FPU,), 0x412F_C231, multiplies_by_halves=True),
        Core("cortex-m4", Architecture.V7E_M, (NO_FPU, "fpv4-sp-d16"), 0x410F_C241),
        Core("cortex-m33", Architecture.V8_M, (NO_FPU, "fpv5-sp-d16"), 0x411F_D210, ccr=0x201, writable_ccr=0x51A),
        Core(
            "cortex-m7",
            Architecture.V7E_M,
            (NO_FPU, "fpv5-sp-d16", "fpv5-d16"),
            0x411F_C271,
            ccr=0x4_0200,
            writable_ccr=0x3_011B,
            pipeline=Issue.DUAL,
            has_own_caches=True,
            has_branch_predictor=True,
            learned_from="cortex-m7",
        ),
    )
}
