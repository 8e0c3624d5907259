"""Estimates that look at one block alone, and are no LSTM."""

import re
import shutil
import tempfile
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction import DictVectorizer
from sklearn.neural_network import MLPRegressor

from firmsight.boards.board import Board
from firmsight.errors import FirmsightError
from firmsight.firmware.instructions.instruction import Address, Block, Instruction, Target
from firmsight.firmware.instructions.isa import Flow, Kind
from firmsight.lab.timing.executions import Executions
from firmsight.timing.model import BlockSequence
from firmsight.toolchain.compilers import run

# Their names on the page.
COUNTING = "instruction count"
MLP = "MLP"
MCA = "llvm-mca"

_MCA_ITERATIONS = 10
_MCA_OPTIONS = (
    "-mtriple=thumbv7em",
    "-mcpu=cortex-m7",
    f"-iterations={_MCA_ITERATIONS}",
    "-all-views=false",
    "-summary-view",
)
_MCA_CYCLES = re.compile(r"^Total Cycles:\s+(\d+)", re.MULTILINE)
_NOT_FOR_MCA = (Kind.IF_THEN, Kind.UNKNOWN, Kind.HINT, Kind.SYSTEM, Kind.FLOAT_COMPARE)  # LLVM 14 cannot time VCMP


class Baseline(ABC):
    """A SequenceTimer that ignores the context."""

    @abstractmethod
    def cycles(self, blocks: Sequence[Block]) -> list[float]: ...

    def estimate(self, sequences: Sequence[BlockSequence], rounded: bool = True) -> list[float]:
        blocks = [block for sequence in sequences for block in sequence.body]
        distinct = list(dict.fromkeys(blocks))
        cycles = dict(zip(distinct, self.cycles(distinct), strict=True))
        return [sum(cycles[block] for block in sequence.body) for sequence in sequences]

    def warnings(self, board: Board, blocks: Iterable[Block]) -> list[str]:
        return []


class InstructionCount(Baseline):
    def cycles(self, blocks: Sequence[Block]) -> list[float]:
        return _lengths(blocks)


class Mlp(Baseline):
    """The paper's MLPr, on the proportions of each operation and each addressing mode."""

    def __init__(self, training: Sequence[Executions], seed: int) -> None:
        blocks = []
        for program in training:
            blocks += [program.table[number] for number in program.path[program.ends]]
        cycles = np.concatenate([program.cycles for program in training])
        cycles_per_instruction = cycles / _lengths(blocks)
        self._vectoriser = DictVectorizer(sparse=False)
        features = self._vectoriser.fit_transform([_proportions(block) for block in blocks])
        self._network = MLPRegressor(hidden_layer_sizes=(256, 256), learning_rate_init=0.001, random_state=seed)
        with warnings.catch_warnings(action="ignore"):  # that it ran all its epochs
            self._network.fit(features, cycles_per_instruction)

    def cycles(self, blocks: Sequence[Block]) -> list[float]:
        features = self._vectoriser.transform([_proportions(block) for block in blocks])
        cycles_per_instruction = self._network.predict(features)
        return list(cycles_per_instruction * _lengths(blocks))


def _lengths(blocks: Sequence[Block]) -> list[float]:
    return [len(block.instructions) for block in blocks]


def _proportions(block: Block) -> dict[str, float]:
    operations = Counter[str]()
    modes = Counter[str]()
    for instruction in block.instructions:
        operations[instruction.operation] += 1
        modes.update(_addressing_mode(operand) for operand in instruction.operands)
    return _shares(operations) | _shares(modes)


def _shares(counts: Counter[str]) -> dict[str, float]:
    return {name: count / counts.total() for name, count in counts.items()}


def _addressing_mode(operand: object) -> str:
    """The MLP's columns are sorted by these names, so another name gives its weights another start."""
    if not isinstance(operand, Address):
        return type(operand).__name__
    mode = "indirect"
    if operand.index:
        mode += " indexed"
    if operand.offset:
        mode += " offset"
    if operand.writeback:
        mode += "!"
    return mode


class Mca(Baseline):
    """LLVM's model of the M7, on each block in an endless loop."""

    def cycles(self, blocks: Sequence[Block]) -> list[float]:
        lines = []
        for block in blocks:
            lines.append("# LLVM-MCA-BEGIN\n")
            lines += [f"{_text_for_mca(instruction)}\n" for instruction in block.instructions]
            lines.append("# LLVM-MCA-END\n")
        with tempfile.TemporaryDirectory(prefix="firmsight-") as folder:
            source = Path(folder) / "blocks.s"
            source.write_text("".join(lines), encoding="utf-8")
            output = run([MCA, *_MCA_OPTIONS, source], f"running {MCA}")
        totals = _MCA_CYCLES.findall(output)
        if len(totals) != len(blocks):
            raise FirmsightError(f"{MCA} timed {len(totals):,} of {len(blocks):,} blocks.")
        return [int(total) / _MCA_ITERATIONS for total in totals]


def has_mca() -> bool:
    return shutil.which(MCA) is not None


def _text_for_mca(instruction: Instruction) -> str:
    """A block may end inside an IT, which an assembler refuses. So an IT becomes a NOP, and conditions go."""
    if instruction.kind in _NOT_FOR_MCA or instruction.flow is Flow.TRAP:
        return "nop"
    has_target = any(isinstance(operand, Target) for operand in instruction.operands)
    if has_target and instruction.flow is Flow.NEXT:
        return "nop"
    if has_target or instruction.flow is Flow.CALL:
        return "b ."  # it would charge a call 100 cycles
    mnemonic, _, operands = instruction.text.partition(" ")
    stem, dot, suffix = mnemonic.partition(".")
    return f"{stem.removesuffix(instruction.condition)}{dot}{suffix} {operands}"
