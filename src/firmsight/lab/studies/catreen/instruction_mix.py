"""The share of each class of instruction in a program, as in the paper's figure 3."""

from collections import Counter

from firmsight.firmware.instructions.assembly import parse
from firmsight.firmware.instructions.instruction import Instruction
from firmsight.firmware.instructions.isa import Flow, Kind
from firmsight.lab.timing.dataset import ProgramSamples
from firmsight.timing.pipeline.effects import TRANSFERS

CLASSES = ("move", "branch", "load or store", "arithmetic or logic", "floating point")


def class_shares(program: ProgramSamples) -> dict[str, float]:
    """Among the instructions that ran, each counted once."""
    counts = Counter(_class_of(parse(text)) for block in program.blocks for text in block)
    return {name: counts[name] / counts.total() for name in CLASSES}


def _class_of(instruction: Instruction) -> str:
    move, branch, transfer, arithmetic, floating = CLASSES
    if instruction.flow is not Flow.NEXT:
        return branch
    if instruction.kind in TRANSFERS:
        return transfer
    if instruction.kind in (Kind.MOVE, Kind.FLOAT_MOVE):
        return move
    if instruction.operation.startswith("v"):
        return floating
    return arithmetic
