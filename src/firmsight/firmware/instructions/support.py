"""Which instructions a board's core and FPU can run, and so which core a file that names none is for."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from firmsight.boards.board import Board
from firmsight.boards.catalogue import load_board
from firmsight.boards.cores import CORES, FPUS, NO_FPU, Architecture
from firmsight.firmware.instructions.control_flow import control_flow_graph
from firmsight.firmware.instructions.instruction import Block, Instruction
from firmsight.firmware.instructions.isa import ARMV8_M_OPERATIONS, Kind
from firmsight.firmware.program import Firmware
from firmsight.option_names import option_in_outcome

_WIDE_IN_V6_M = ("bl", "mrs", "msr", "dmb", "dsb", "isb", "udf")
_DSP_KINDS = (Kind.SIMD, Kind.EXTEND_ADD, Kind.SATURATE, Kind.MULTIPLY, Kind.LONG_ACCUMULATE)
_NOT_DSP = ("usat", "ssat", "mul", "mla", "mls", "umlal", "smlal")
_OTHER_DSP = ("pkhbt", "pkhtb", "uxtb16", "sxtb16")
_NEW_IN_FPV5 = ("vsel", "vmaxnm", "vminnm", "vrint", "vcvta", "vcvtn", "vcvtp", "vcvtm")
_ADDITIONS = {
    Architecture.V7_M: "Armv7-M instructions",
    Architecture.V7E_M: "DSP instructions",
    Architecture.V8_M: "Armv8-M instructions",
}


def first_unsupported(block: Block, board: Board) -> tuple[int, str] | None:
    """The address of an instruction that the board cannot run, and a message with "{}" for its place."""
    for instruction, address, size in zip(block.instructions, block.addresses, block.sizes, strict=True):
        lack = _missing_feature(instruction, size, board.core.architecture, board.fpu)
        if lack:
            problem = f"{{}} holds '{instruction.text}', which {board.name} cannot run: it has no {lack}."
            return address, f"{problem} Build for its core, or choose another {option_in_outcome('--board')}."
    return None


@lru_cache(maxsize=1 << 16)
def _missing_feature(instruction: Instruction, size: int, architecture: Architecture, fpu: str) -> str | None:
    if instruction.kind is Kind.UNKNOWN:
        return None
    if instruction.operation.startswith("v"):
        return _missing_fpu_feature(instruction, fpu)
    needed = _first_architecture_with(instruction, size)
    if architecture < needed:
        return _ADDITIONS[needed]
    return None


def _first_architecture_with(instruction: Instruction, size: int) -> Architecture:
    operation = instruction.operation
    if operation in ARMV8_M_OPERATIONS:
        return Architecture.V8_M
    if (instruction.kind in _DSP_KINDS and operation not in _NOT_DSP) or operation in _OTHER_DSP:
        return Architecture.V7E_M
    if size == 4 and operation not in _WIDE_IN_V6_M:
        return Architecture.V7_M
    if instruction.kind is Kind.IF_THEN or operation in ("cbz", "cbnz"):
        return Architecture.V7_M
    return Architecture.V6_M


def _missing_fpu_feature(instruction: Instruction, fpu_name: str) -> str | None:
    if fpu_name == NO_FPU:
        return "FPU"
    fpu = FPUS[fpu_name]
    if "f64" in instruction.data_type and not fpu.has_double_precision:
        return "double-precision FPU"
    if instruction.operation.startswith(_NEW_IN_FPV5) and fpu.version < 5:
        return "FPv5 instructions"
    return None


_MOST_BYTES = 128 << 10  # of code that is read to pick a core: a second's work
_MOST_BLOCKS = 1 << 15


def likely_core(firmware: Firmware) -> str | None:
    """For a file that names no core: the smallest that can run all of its code, if that is little enough to read."""
    code_bytes = sum(function.size for function in firmware.symbols.functions)
    if not 0 < code_bytes <= _MOST_BYTES:
        return None
    blocks = list(islice(_all_blocks(firmware), _MOST_BLOCKS))
    for core in sorted(CORES.values(), key=lambda each: each.architecture):
        board = load_board(core.name)
        if not any(first_unsupported(block, board) for block in blocks):
            return board.name
    return None


def _all_blocks(firmware: Firmware) -> Iterator[Block]:
    for function in firmware.symbols.functions:
        yield from control_flow_graph(firmware, function).blocks.values()
