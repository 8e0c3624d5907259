"""Which instructions a board's core and FPU can run."""

from functools import lru_cache

from firmsight.boards.board import Board
from firmsight.boards.cores import NO_FPU, Architecture
from firmsight.firmware.instruction import Block, Instruction
from firmsight.firmware.isa import ARMV8_M_OPERATIONS, Kind
from firmsight.option_names import option_in_outcome

_WIDE_IN_V6_M = ("bl", "mrs", "msr", "dmb", "dsb", "isb", "udf")
_DSP_KINDS = (Kind.SIMD, Kind.EXTEND_ADD, Kind.SATURATE, Kind.MULTIPLY, Kind.LONG_ACCUMULATE)
_NOT_DSP = ("usat", "ssat", "mul", "mla", "mls", "umlal", "smlal")
_OTHER_DSP = ("pkhbt", "pkhtb", "uxtb16", "sxtb16")
_NEW_IN_FPV5 = ("vsel", "vmaxnm", "vminnm", "vrint", "vcvta", "vcvtn", "vcvtp", "vcvtm")


def first_unsupported(block: Block, board: Board) -> tuple[int, str] | None:
    """The address of an instruction that the board cannot run, and a message with "{}" for its place."""
    for instruction, address, size in zip(block.instructions, block.addresses, block.sizes, strict=True):
        if lack := _lack(instruction, size, board.core.architecture, board.fpu):
            problem = f"{{}} holds '{instruction.text}', which {board.name} cannot run: it has no {lack}."
            return address, f"{problem} Build for its core, or choose another {option_in_outcome('--board')}."
    return None


@lru_cache(maxsize=1 << 16)
def _lack(instruction: Instruction, size: int, architecture: Architecture, fpu: str) -> str | None:
    kind, operation = instruction.kind, instruction.operation
    if kind is Kind.UNKNOWN:
        return None
    if operation.startswith("v"):
        return _lack_of_fpu(instruction, fpu)
    if operation in ARMV8_M_OPERATIONS:
        return "Armv8-M instructions" if architecture < Architecture.V8_M else None
    if (kind in _DSP_KINDS and operation not in _NOT_DSP) or operation in _OTHER_DSP:
        return "DSP instructions" if architecture < Architecture.V7E_M else None
    is_v7 = operation not in _WIDE_IN_V6_M if size == 4 else kind is Kind.IF_THEN or operation in ("cbz", "cbnz")
    return "Armv7-M instructions" if is_v7 and architecture < Architecture.V7_M else None


def _lack_of_fpu(instruction: Instruction, fpu: str) -> str | None:
    if fpu == NO_FPU:
        return "FPU"
    if "-sp-" in fpu and "f64" in instruction.data_type:
        return "double-precision FPU"
    return "FPv5 instructions" if fpu.startswith("fpv4") and instruction.operation.startswith(_NEW_IN_FPV5) else None
